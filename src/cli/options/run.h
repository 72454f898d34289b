#pragma once

#include "cli/options/context.h"
#include "cli/run.h"

namespace inferrel::cli {

inline void add_sampling(CLI::App& command, SamplingArguments& arguments) {
  const std::string group = "Sampling (the defaults are the model's own)";
  const auto add_words = [&](const std::string& name, auto& value, const std::string& help) {
    return command.add_option(name, value, help)->group(group)->allow_extra_args(false);
  };
  const auto add = [&](const std::string& name, auto& value, const std::string& help) {
    add_words(name, value, help)->check(without_comma);
  };
  server::Sampling& sampling = arguments.plain;
  add("--temp,--temperature", sampling.temperature, "0 always takes the likeliest token");
  add("--top-k", sampling.top_k, "Keep this many tokens; 0 keeps all");
  add("--top-p", sampling.top_p, "Keep the likeliest tokens that make up this share");
  add("--min-p", sampling.min_p, "Drop tokens below this share of the likeliest");
  add("--repeat-penalty", sampling.repeat_penalty, "Divide the logits of recent tokens; 1 is none");
  add("--presence-penalty", sampling.presence_penalty, "Subtract from the logits of recent tokens");
  add("--frequency-penalty", sampling.frequency_penalty, "Subtract for each recent use of a token");
  add("--repeat-last-n", sampling.penalty_window, "How many tokens count as recent; -1 is all");
  add("-l,--logit-bias", arguments.logit_bias, "ID+BIAS or ID-BIAS; ID-inf forbids a token");
  add("-s,--seed", arguments.seed, "-1 picks one at random");
  command.add_flag("--ignore-eos", sampling.ignore_end, "Never end the text")->group(group);
  add("--dry-multiplier", sampling.dry_multiplier, "The penalty for lengthening a repeat; 0 is none");
  add("--dry-base", sampling.dry_base, "Its growth for each further token (default: 1.75)");
  add("--dry-allowed-length", sampling.dry_allowed_length, "Tokens that may repeat freely (default: 2)");
  add("--dry-penalty-last-n", sampling.dry_window, "Tokens that are searched; -1 is all (default: 64)");
  add_words("--dry-sequence-breaker", sampling.dry_breakers, "A text that ends a repeat, or none; may be repeated");
  add_words("--samplers", sampling.order, "The samplers to use, in order, with semicolons between")->delimiter(';');
}

inline void add_form(CLI::App& command, FormArguments& form) {
  const std::array options = {
      command.add_option("-j,--json-schema", form.schema, "A JSON Schema that the answer must fit"),
      command.add_option("--json-schema-file", form.schema_file, "The same, from a file (also -jf)"),
      command.add_option("--grammar", form.grammar, "A GBNF grammar that the answer must fit"),
      command.add_option("--grammar-file", form.grammar_file, "The same, from a file"),
      command.add_option("--regex", form.regex, "A regular expression that the whole answer must match"),
  };
  for (size_t index = 0; index < options.size(); ++index) {
    options[index]->group("The form of the answer (one at most)");
    for (size_t other = 0; other < index; ++other) options[index]->excludes(options[other]);
  }
}

inline void add_unmasking(CLI::App& command, UnmaskArguments& unmasking) {
  const auto add = [&](const std::string& name, int64_t& value, const std::string& help) {
    command.add_option(name, value, help)->group("Diffusion models")->check(CLI::Range(int64_t{1}, INT64_MAX, ""));
  };
  add("--diffusion-steps", unmasking.steps, "Passes over the text; the default is one for each token");
  add("--diffusion-block-length", unmasking.block_length, "Finish this many tokens before the next; the default is 32");
}

inline void add_run(CLI::App& app, CommonArguments& common, RunArguments& arguments) {
  CLI::App& command = add_model_command(app, "run", "Answer a prompt or a pipe, or chat", common);
  add_text(command, arguments.prompt, "The prompt");
  command.add_option("-n,--n-predict", arguments.max_tokens, "The most tokens to generate; -1 is no limit")
      ->check(CLI::Range(int64_t{-1}, INT64_MAX, ""));
  CLI::Option* raw = command.add_flag("--raw", arguments.raw, "Continue the text, without the chat template");
  command.add_option("--system,--system-prompt", arguments.system, "The system message")->excludes(raw);
  command.add_option("--chat-template-file", arguments.template_file, "A Jinja template in place of the model's")
      ->excludes(raw);
  command.add_option("--chat-template-kwargs", arguments.template_arguments, "A JSON object of variables for it")
      ->excludes(raw);
  command.add_option("--reasoning", arguments.reasoning, "Whether the model thinks first")
      ->check(CLI::IsMember({"on", "off", "auto"}))
      ->excludes(raw);
  command.add_option("-r,--stop", arguments.stop, "End the answer before this text; may be repeated")
      ->allow_extra_args(false);
  command.add_flag("-v,--verbose", arguments.verbose, "Report the device, token counts and speed on standard error");
  add_context(command, arguments.context);
  add_reuse(command, arguments.context);
  add_form(command, arguments.form);
  add_sampling(command, arguments.sampling);
  add_overrides(command, common.overrides);
  add_unmasking(command, arguments.unmasking);
  command.callback([&] { run(common, arguments); });
}

}  // namespace inferrel::cli
