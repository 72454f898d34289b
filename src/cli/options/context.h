#pragma once

#include "cli/open_context.h"
#include "cli/options/common.h"

namespace inferrel::cli {

inline void add_cache_types(CLI::App& command, std::string& keys, std::string& values) {
  const CLI::IsMember types({"f16", "q8_0"}, CLI::ignore_case);
  command.add_option("--cache-type-k", keys, "How keys are kept (also -ctk)")->transform(types)->capture_default_str();
  command.add_option("--cache-type-v", values, "How values are kept (also -ctv)")
      ->transform(types)
      ->capture_default_str();
}

inline void add_context(CLI::App& command, ContextArguments& context) {
  command.add_option("-c,--ctx-size", context.length, "Context length (default: the model's, as far as memory allows)")
      ->check(kCount);
  command.add_option("-b,--batch-size", context.batch, "Tokens evaluated at once (default: the device's choice)")
      ->check(kPositive);
  add_cache_types(command, context.key_type, context.value_type);
}

inline void add_overrides(CLI::App& command, OverrideArguments& arguments) {
  const auto add = [&](const std::string& name, auto& value, const std::string& help) {
    return command.add_option(name, value, help)->group("In place of a GGUF file's settings")->allow_extra_args(false);
  };
  add("--override-kv", arguments.keys, "KEY=TYPE:VALUE, where TYPE is int, float, bool or str")->delimiter(',');
  add("--rope-scaling", arguments.rope_scaling, "How positions are stretched")
      ->check(CLI::IsMember({"none", "linear", "yarn"}));
  add("--rope-scale", arguments.rope_scale, "By how much")->check(without_comma)->check(CLI::PositiveNumber);
  add("--rope-freq-base", arguments.rope_base, "RoPE's base")->check(CLI::PositiveNumber);
  add("--yarn-orig-ctx", arguments.original_context, "The context before stretching")->check(kCount);
}

/// For the commands that generate.
inline void add_reuse(CLI::App& command, ContextArguments& context) {
  const std::string group = "Prefix cache and speculation (neither changes the output)";
  const auto add = [&](const std::string& name, auto& value, const std::string& help) {
    return command.add_option(name, value, help)->group(group);
  };
  add("--cache-ram", context.cache_ram, "MiB for the prefix cache; 0 is none, -1 no limit (default: up to 8192)")
      ->check(CLI::Range(int64_t{-1}, int64_t{1} << 24, ""));
  add("--cache-dir", context.cache_dir, "A folder that keeps the prefix cache for the next start");
  add("--cache-dir-size", context.cache_dir_size, "MiB that the folder may hold (default: 16384)")->check(kPositive);
  add("--model-draft", context.draft_model, "A small model of the same family that guesses ahead (also -md)");
  add("--spec-draft-n-max,--draft-max", context.draft_length, "The most tokens guessed ahead (default: 32)")
      ->check(CLI::Range(0, 64, ""));
  command.add_flag("--no-speculation", context.no_speculation, "Guess nothing")->group(group);
}

}  // namespace inferrel::cli
