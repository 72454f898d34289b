// The command line's grammar. The commands themselves are declared in commands.h.

#include <CLI/CLI.hpp>
#include <algorithm>
#include <iostream>
#include <map>

#include "architectures/core/plugin_loader.h"
#include "base/error.h"
#include "cli/commands.h"

namespace inferrel::cli {
namespace {

constexpr int kMostThreads = 1024;
const CLI::Range kPositive(int64_t{1}, int64_t{1} << 24, "");
const CLI::Range kCount(int64_t{0}, int64_t{1} << 24, "");

void add_common(CLI::App& app, CommonArguments& common, bool with_threads = true) {
  const auto add = [&](const std::string& name, auto& value, const std::string& help) {
    return app.add_option(name, value, help)->group("Common options");
  };
  if (with_threads) {
    add("-t,--threads", common.threads, "Compute threads (default: one for each usable core)")
        ->check(CLI::Range(-1, kMostThreads, ""));
  }
  add("-q,--quantize", common.quantization, "Quantize while loading: Q8_0, Q4_K_M, Q4_0, F16 and so on");
  add("--precision", common.precision, "f32 computes and caches everything in F32")
      ->check(CLI::IsMember({"auto", "f32"}));
  add("--device", common.device, "auto, or a name from `inferrel devices`");
  // Each use of these adds to the list, before the command or after it.
  const auto add_repeated = [&](const std::string& name, std::vector<std::string>& values, const std::string& help) {
    app.add_option_function<std::string>(
           name, [&values](const std::string& value) { values.push_back(value); }, help)
        ->trigger_on_parse()
        ->group("Common options");
  };
  add_repeated("--lora", common.adapters, "A LoRA adapter: a PEFT folder, a GGUF file or a hub name; may be repeated");
  add_repeated("--lora-scaled", common.scaled_adapters, "The same with a strength, as PATH:SCALE");
  add_repeated("--plugin", common.plugins, "A library of more architectures; may be repeated");
  app.add_option("--gpu-layers,--n-gpu-layers")->description("Has no effect on a CPU")->group("Common options");
  app.add_flag("--offline", common.offline, "Never use the network")->group("Common options");
}

CLI::App& add_model_command(CLI::App& app, const std::string& name, const std::string& help, CommonArguments& common) {
  CLI::App& command = *app.add_subcommand(name, help);
  command
      .add_option("model,-m,--model", common.model,
                  "A GGUF file, a folder, owner/name[:quant] on the hub, or an Ollama name")
      ->required();
  add_common(command, common, name != "bench");
  return command;
}

void add_context(CLI::App& command, ContextArguments& context) {
  command.add_option("-c,--ctx-size", context.length, "Context length (default: the model's, as far as memory allows)")
      ->check(kCount);
  command.add_option("-b,--batch-size", context.batch, "Tokens evaluated at once")
      ->check(kPositive)
      ->capture_default_str();
}

void add_text(CLI::App& command, TextArguments& text, const std::string& what) {
  CLI::Option* direct = command.add_option("-p,--prompt", text.text, what);
  command.add_option("-f,--file", text.file, what + ", from a file")->excludes(direct);
}

/// CLI11 takes a comma for a thousands separator, and would read 0,7 as 7.
std::string without_comma(const std::string& number) {
  return number.find(',') == std::string::npos ? "" : str("{} has a comma; write a decimal point", number);
}

void add_sampling(CLI::App& command, SamplingArguments& sampling) {
  const std::string group = "Sampling (the defaults are the model's own)";
  const auto add = [&](const std::string& name, auto& value, const std::string& help) {
    return command.add_option(name, value, help)->group(group)->check(without_comma);
  };
  add("--temp,--temperature", sampling.temperature, "0 always takes the likeliest token");
  add("--top-k", sampling.top_k, "Keep this many tokens; 0 keeps all");
  add("--top-p", sampling.top_p, "Keep the likeliest tokens that make up this share");
  add("--min-p", sampling.min_p, "Drop tokens below this share of the likeliest");
  add("--repeat-penalty", sampling.repeat_penalty, "Divide the logits of recent tokens; 1 is none");
  add("--presence-penalty", sampling.presence_penalty, "Subtract from the logits of recent tokens");
  add("--frequency-penalty", sampling.frequency_penalty, "Subtract for each recent use of a token");
  add("--repeat-last-n", sampling.repeat_last_n, "How many tokens count as recent; -1 is all");
  add("-l,--logit-bias", sampling.logit_bias, "ID+BIAS or ID-BIAS; ID-inf forbids a token")->allow_extra_args(false);
  add("-s,--seed", sampling.seed, "-1 picks one at random");
  command.add_flag("--ignore-eos", sampling.ignore_eos, "Never end the text")->group(group);
}

void add_run(CLI::App& app, CommonArguments& common, RunArguments& arguments) {
  CLI::App& command = add_model_command(app, "run", "Answer a prompt or a pipe, or chat", common);
  add_text(command, arguments.prompt, "The prompt");
  command.add_option("-n,--n-predict", arguments.max_tokens, "The most tokens to generate; -1 is no limit")
      ->check(CLI::Range(int64_t{-1}, INT64_MAX, ""));
  CLI::Option* raw = command.add_flag("--raw", arguments.raw, "Continue the text, without the chat template");
  command.add_option("--system,--system-prompt", arguments.system, "The system message")->excludes(raw);
  command.add_option("--chat-template-file", arguments.template_file, "A Jinja template in place of the model's")
      ->excludes(raw);
  command.add_option("-r,--stop", arguments.stop, "End the answer before this text; may be repeated")
      ->allow_extra_args(false);
  command.add_flag("-v,--verbose", arguments.verbose, "Report the device, token counts and speed on standard error");
  add_context(command, arguments.context);
  add_sampling(command, arguments.sampling);
  command.callback([&] { run(common, arguments); });
}

void add_embed(CLI::App& app, CommonArguments& common, EmbedArguments& arguments) {
  CLI::App& command = add_model_command(app, "embed", "Turn texts or recordings into vectors", common);
  command.add_option("files", arguments.files, "A vector for each file (default: for each line of standard input)");
  command.add_option("-p,--text", arguments.texts, "Texts to embed");
  // The parser would take an empty name for an absent one.
  command.add_option_function<std::string>(
      "--prompt-name", [&](const std::string& name) { arguments.prompt_name = name; },
      "Which of the model's prompts goes before each text");
  command
      .add_option("--pooling", arguments.pooling,
                  "In place of the model's own; none gives a vector for each token or frame")
      ->check(CLI::IsMember({"none", "mean", "cls", "last"}));
  command.add_flag_function(
      "--normalize,!--no-normalize", [&](int64_t count) { arguments.normalize = count > 0; },
      "Scale to unit length (default: for pooled text only)");
  command.add_option("-o,--output", arguments.output, "Write a .npy file in place of JSON Lines");
  command.callback([&] { embed(common, arguments); });
}

void add_synthesize(CLI::App& app, CommonArguments& common, SynthesizeArguments& arguments) {
  CLI::App& command = add_model_command(app, "synthesize", "Turn an audio codec's codes into sound", common);
  CLI::Option* direct = command.add_option("--codes", arguments.codes.text, "As in 1,2,3 (default: standard input)");
  command.add_option("-f,--file", arguments.codes.file, "The codes, from a file")->excludes(direct);
  command.add_option("-o,--output", arguments.output, "The WAV file to write")->required();
  command.callback([&] { synthesize(common, arguments); });
}

void add_scoring(CLI::App& app, CommonArguments& common, RerankArguments& arguments) {
  CLI::App& ranker = add_model_command(app, "rerank", "Order documents by how well they answer a query", common);
  ranker.add_option("--query", arguments.query, "What the documents should answer")->required();
  ranker.add_option("--top-n", arguments.top_n, "Print only this many of the best")->check(kPositive);
  ranker.callback([&] { rerank(common, arguments); });

  CLI::App& classifier = add_model_command(app, "classify", "Score texts for each of a model's labels", common);
  classifier.callback([&] { classify(common, arguments); });
  for (CLI::App* command : {&ranker, &classifier}) {
    command->add_option("files", arguments.files, "A text in each file (default: on each line of standard input)");
    command->add_option("-p,--text", arguments.texts, "Texts to score");
  }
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
  add_list("-t,--threads", arguments.threads, "Thread counts (default: one for each usable core)")
      ->check(CLI::Range(-1, kMostThreads, ""));
  command.add_option("-r,--repetitions", arguments.repetitions, "Runs of each test")
      ->check(kPositive)
      ->capture_default_str();
  command.add_option("-b,--batch-size", arguments.batch, "Tokens evaluated at once")
      ->check(kPositive)
      ->capture_default_str();
  command.add_option("-o,--output", arguments.format, "The format")
      ->check(CLI::IsMember({"md", "json", "jsonl", "csv"}))
      ->capture_default_str();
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

int report(std::string message, int status) {
  // Names in a message come from files, and must neither break the line nor steer the terminal.
  std::ranges::replace_if(message, [](unsigned char byte) { return byte < ' ' || byte == 127; }, ' ');
  std::cerr << "inferrel: " << message << '\n';
  return status;
}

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
  static const std::map<std::string, std::string> kFlags{
      {"-hf", "--model"}, {"-sys", "--system"}, {"-no-cnv", "--raw"}, {"-ngl", "--gpu-layers"}};
  return kFlags.contains(argument) ? kFlags.at(argument) : argument;
}

int parse_and_run(int argc, char** argv) {
  CLI::App app("Runs open language, embedding and music models.", "inferrel");
  app.set_version_flag("--version", INFERREL_VERSION);
  app.require_subcommand(0, 1);

  CommonArguments common;
  RunArguments run;
  EmbedArguments embed;
  SynthesizeArguments synthesize;
  RerankArguments scoring;
  LogitsArguments logits;
  PerplexityArguments perplexity;
  BenchArguments bench;
  InspectArguments inspect;
  QuantizeArguments quantize;
  bool json = false;
  add_common(app, common);
  add_run(app, common, run);
  add_embed(app, common, embed);
  add_synthesize(app, common, synthesize);
  add_scoring(app, common, scoring);
  add_logits(app, common, logits);
  add_perplexity(app, common, perplexity);
  add_bench(app, common, bench);
  add_inspect(app, common, inspect);
  add_convert(app, common, quantize);
  CLI::App& download = *app.add_subcommand("pull", "Download a model from the hub, or update it, and print its path");
  download.callback([&] { pull(common); })->add_option("model", common.model, "owner/name[:quant]")->required();
  CLI::App& listing = *app.add_subcommand("architectures", "List the supported architectures");
  listing.fallthrough()->callback([&] { list_architectures(json); })->add_flag("--json", json, "Print JSON");
  app.parse_complete_callback([&] { load_plugins(common.plugins); });
  app.add_subcommand("devices", "List what can run models here")
      ->callback([&] { list_devices(common, json); })
      ->add_flag("--json", json, "Print JSON");

  try {
    std::vector<std::string> last_first;
    while (--argc > 0) last_first.push_back(escaped(respelled(argv[argc])));
    app.parse(std::move(last_first));
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    const auto commands = app.get_subcommands();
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
  try {
    return inferrel::cli::parse_and_run(argc, argv);
  } catch (const std::bad_alloc&) {
    return inferrel::cli::report("out of memory; use a smaller model or input", 1);
  } catch (const std::exception& error) {
    return inferrel::cli::report(error.what(), 1);
  }
}
