// The command line's grammar. Only this file includes the parser, through options/, since it is slow to compile.

#include <CLI/CLI.hpp>
#include <iostream>
#include <map>

#include "architectures/core/plugin_loader.h"
#include "base/error.h"
#include "base/terminal.h"
#include "cli/console.h"
#include "cli/evaluate.h"
#include "cli/options/run.h"
#include "cli/options/serve.h"
#include "cli/options/vectors.h"
#include "cli/ranks.h"

namespace inferrel::cli {
namespace {

void add_synthesize(CLI::App& app, CommonArguments& common, SynthesizeArguments& arguments) {
  CLI::App& command = add_model_command(app, "synthesize", "Turn an audio codec's codes into sound", common);
  CLI::Option* direct = command.add_option("--codes", arguments.codes.text, "As in 1,2,3 (default: standard input)");
  command.add_option("-f,--file", arguments.codes.file, "The codes, from a file")->excludes(direct);
  command.add_option("-o,--output", arguments.output, "The WAV file to write")->required();
  command.callback([&] { synthesize(common, arguments); });
}

void add_logits(CLI::App& app, CommonArguments& common, LogitsArguments& arguments) {
  CLI::App& command = add_model_command(app, "logits", "Write the logits that follow each of some token ids", common);
  command.add_option("--tokens", arguments.tokens, "Token ids, as in 5,6,7")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->required();
  command.add_option("--source-tokens", arguments.source_tokens, "An encoder's input (default: the same ids)")
      ->delimiter(',')
      ->allow_extra_args(false);
  command.add_option("-o,--output", arguments.output, "The .npy file to write: F32 [tokens, vocabulary]")->required();
  add_context(command, arguments.context);
  add_overrides(command, common.overrides);
  command
      .add_option("--hidden-state", common.hidden_state,
                  "Write a decoder's hidden state after this many layers instead")
      ->check(kCount);
  command.callback([&] { logits(common, arguments); });
}

void add_perplexity(CLI::App& app, CommonArguments& common, PerplexityArguments& arguments) {
  CLI::App& command = add_model_command(app, "perplexity", "Measure how well a model predicts a text", common);
  add_text(command, arguments.text, "The text");
  command.add_option("--source", arguments.source, "For an encoder-decoder, the prompt that the text answers");
  add_context(command, arguments.context);
  add_overrides(command, common.overrides);
  command.callback([&] { perplexity(common, arguments); });
}

void add_bench(CLI::App& app, CommonArguments& common, BenchArguments& arguments) {
  CLI::App& command = add_model_command(app, "bench", "Measure speed, with llama-bench's flags and fields", common);
  const auto add_list = [&](const std::string& name, auto& values, const std::string& help) {
    return command.add_option(name, values, help)->delimiter(',')->allow_extra_args(false)->capture_default_str();
  };
  add_list("-p,--n-prompt", arguments.prompts, "Prompt lengths; 0 skips the test")->check(kCount);
  add_list("-n,--n-gen", arguments.generations, "Tokens to generate; 0 skips the test")->check(kCount);
  add_list("-d,--n-depth", arguments.depths, "Tokens already in the context")->check(kCount);
  add_list("--streams", arguments.streams, "Sequences that generate at once; the rate is their total")
      ->check(kPositive);
  add_cache_types(command, arguments.key_type, arguments.value_type);
  add_list("-t,--threads", arguments.threads, "Thread counts (default: one for each usable core)")
      ->check(CLI::Range(-1, kMostThreads, ""));
  command.add_option("-r,--repetitions", arguments.repetitions, "Runs of each test")
      ->check(kPositive)
      ->capture_default_str();
  command.add_option("-b,--batch-size", arguments.batch, "Tokens evaluated at once (default: the device's choice)")
      ->check(kPositive);
  command.add_option("-o,--output", arguments.format, "The format")
      ->check(CLI::IsMember({"md", "json", "jsonl", "csv"}))
      ->capture_default_str();
  command.add_flag("--profile", arguments.profile,
                   "Show each operation's time, and the share of the hardware's limits");
  command.callback([&] { bench(common, arguments); });
}

void add_inspect(CLI::App& app, CommonArguments& common, InspectArguments& arguments) {
  CLI::App& command =
      add_model_command(app, "inspect", "Describe a model and check it, without loading its weights", common);
  command.add_flag("--metadata", arguments.metadata, "List its settings");
  command.add_flag("--tensors", arguments.tensors, "List its tensors");
  command.add_flag("--json", arguments.json, "Print JSON");
  command.callback([&] { inspect(common, arguments); });
}

void add_convert(CLI::App& app, CommonArguments& common, QuantizeArguments& arguments) {
  const std::string output = "The GGUF file to write";
  CLI::App& converter = add_model_command(app, "convert", "Write a model as a GGUF file", common);
  converter.add_option("-o,--output", arguments.output, output)->required();
  converter.callback([&] { convert(common, arguments.output); });

  CLI::App& quantizer =
      add_model_command(app, "quantize", "Write a smaller copy of a model, in the type of -q", common);
  quantizer.add_option("-o,--output", arguments.output, output + " (default: ggml-model-TYPE.gguf, beside the model)");
  quantizer.add_option("arguments", arguments.rest, "[OUTPUT] TYPE [THREADS], as llama-quantize takes them");
  quantizer.callback([&] { quantize(common, arguments); });
}

int report(std::string_view message, int status) {
  std::cerr << "inferrel: " + rank_prefix() + harmless(message) + '\n';
  return status;
}

/// Leaves the ranges of numbers out of the help, since most are only the bounds of a type.
class PlainHelp final : public CLI::Formatter {
 public:
  std::string make_option_opts(const CLI::Option* option) const override {
    std::string text = Formatter::make_option_opts(option);
    if (const size_t range = text.find(" in ["); range != text.npos) {
      const size_t start = text.rfind(':', range);
      text.erase(start, text.find(']', range) + 1 - start);
    }
    return text;
  }
};

/// CLI11 would take a text such as "[INST]" or "[1, 2]" for a list. Its escape for that is to double each character.
std::string escaped(const std::string& argument) {
  const size_t value = argument.starts_with("--") ? argument.find('=') + 1 : 0;
  if (!argument.ends_with(']') || argument[value] != '[') return argument;
  std::string doubled = argument.substr(0, value);
  for (const char character : argument.substr(value)) doubled.append(2, character);
  return doubled;
}

/// llama.cpp has long flags with one dash, which CLI11 would read as runs of short ones.
std::string respelled(const std::string& argument) {
  static const std::map<std::string, std::string> kFlags{{"-hf", "--model"},         {"-sys", "--system"},
                                                         {"-no-cnv", "--raw"},       {"-ngl", "--gpu-layers"},
                                                         {"-dev", "--device"},       {"-cmoe", "--cpu-moe"},
                                                         {"-md", "--model-draft"},   {"-ctk", "--cache-type-k"},
                                                         {"-ctv", "--cache-type-v"}, {"-jf", "--json-schema-file"},
                                                         {"-np", "--parallel"},      {"-hfr", "--hf-repo"},
                                                         {"-hff", "--hf-file"},      {"-to", "--timeout"},
                                                         {"-cram", "--cache-ram"},   {"-rea", "--reasoning"},
                                                         {"-ub", "--ubatch-size"},   {"-tb", "--threads-batch"},
                                                         {"-fa", "--flash-attn"},    {"-cb", "--cont-batching"},
                                                         {"-kvu", "--kv-unified"},   {"-fit", "--fit"},
                                                         {"-lm", "--load-mode"},     {"-ctxcp", "--ctx-checkpoints"},
                                                         {"-sm", "--split-mode"},    {"-ts", "--tensor-split"},
                                                         {"-mg", "--main-gpu"},      {"-ot", "--override-tensor"},
                                                         {"-ncmoe", "--n-cpu-moe"},  {"-mm", "--mmproj"},
                                                         {"-st", "--single-turn"}};
  return kFlags.contains(argument) ? kFlags.at(argument) : argument;
}

int parse_and_run(int argc, char** argv) {
  CLI::App app("Runs open language, embedding and music models.", "inferrel");
  app.set_version_flag("--version", INFERREL_VERSION);
  app.require_subcommand(0, 1);
  app.allow_windows_style_options(false);  // else /models/a.gguf would be a flag there
  app.formatter(std::make_shared<PlainHelp>());

  CommonArguments common;
  RunArguments run;
  ServeArguments serve;
  serve.version = INFERREL_VERSION;
  VectorCommands vectors;
  SynthesizeArguments synthesize;
  LogitsArguments logits;
  PerplexityArguments perplexity;
  BenchArguments bench;
  InspectArguments inspect;
  QuantizeArguments quantize;
  bool json = false;
  add_common(app, common);
  add_run(app, common, run);
  add_needless_run_flags(*app.get_subcommand("run"));
  add_serve(app, common, serve);
  vectors.add(app, common);
  add_synthesize(app, common, synthesize);
  add_logits(app, common, logits);
  add_perplexity(app, common, perplexity);
  add_bench(app, common, bench);
  add_inspect(app, common, inspect);
  add_convert(app, common, quantize);
  CLI::App& download = *app.add_subcommand("pull", "Download a model from the hub, or update it, and print its path");
  download.add_option("model", common.model, "owner/name[:quant]")->required();
  download.fallthrough()->callback([&] { pull(common); });
  CLI::App& listing = *app.add_subcommand("architectures", "List the supported architectures");
  listing.fallthrough()->callback([&] { list_architectures(json); })->add_flag("--json", json, "Print JSON");
  app.parse_complete_callback([&] {
    load_plugins(common.plugins);
    if (!app.get_subcommands().empty()) join_ranks(app.get_subcommands()[0]->get_name());
  });
  CLI::App& devices = *app.add_subcommand("devices", "List what can run models here");
  devices.add_flag("--json", json, "Print JSON");
  const CLI::Option& limits = *devices.add_flag("--limits", "Measure how fast the CPU can read and multiply");
  devices.fallthrough()->callback([&] { limits ? show_limits(common, json) : list_devices(common, json); });

  try {
    std::vector<std::string> last_first;
    while (--argc > 0) last_first.push_back(escaped(respelled(argv[argc])));
    app.parse(std::move(last_first));
    leave_ranks();
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    const auto commands = app.get_subcommands();
    if (const auto unknown = app.remaining(); commands.empty() && !unknown.empty()) {
      return report(str("there is no command or flag {}; see `inferrel --help`", unknown[0]), 2);
    }
    return report(
        str("{}; see `inferrel {}--help`", error.what(), commands.empty() ? "" : commands[0]->get_name() + " "), 2);
  }
  if (!app.get_subcommands().empty()) return 0;
  std::cerr << app.help();
  return 2;
}

}  // namespace
}  // namespace inferrel::cli

int main(int argc, char** argv) {
  inferrel::prepare_standard_streams();
  try {
    return inferrel::cli::parse_and_run(argc, argv);
  } catch (const std::bad_alloc&) {
    return inferrel::cli::report("out of memory; use a smaller model or input", 1);
  } catch (const std::exception& error) {
    return inferrel::cli::report(error.what(), 1);
  }
}
