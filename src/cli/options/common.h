#pragma once

#include <CLI/CLI.hpp>

#include "base/error.h"
#include "cli/commands.h"

namespace inferrel::cli {

inline constexpr int kMostThreads = 1024;
inline const CLI::Range kPositive(int64_t{1}, int64_t{1} << 24, "");
inline const CLI::Range kCount(int64_t{0}, int64_t{1} << 24, "");

/// CLI11 takes a comma for a thousands separator, and would read 0,7 as 7.
inline std::string without_comma(const std::string& number) {
  return number.find(',') == std::string::npos ? "" : str("{} has a comma; write a decimal point", number);
}

inline void add_common(CLI::App& app, CommonArguments& common, bool with_threads = true) {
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
  add("--device", common.device, "auto, or a name from `inferrel devices`; several, with commas, share a model");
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
  add("--gpu-layers,--n-gpu-layers", common.gpu_layers,
      "The most layers to put on a GPU (also -ngl; default: all that fit)")
      ->check(CLI::IsMember({"auto", "all"}) | CLI::TypeValidator<int>());
  app.add_flag("--cpu-moe", common.cpu_experts, "Keep experts on the CPU even if they fit on the GPU")
      ->group("Common options");
  app.add_flag("--offline", common.offline, "Never use the network")->group("Common options");
}

inline CLI::App& add_model_command(CLI::App& app, const std::string& name, const std::string& help,
                                   CommonArguments& common) {
  CLI::App& command = *app.add_subcommand(name, help);
  command
      .add_option("model,-m,--model", common.model,
                  "A GGUF file, a folder, owner/name[:quant] on the hub, or an Ollama name")
      ->required();
  add_common(command, common, name != "bench");
  return command;
}

inline void add_text(CLI::App& command, TextArguments& text, const std::string& what) {
  CLI::Option* direct = command.add_option("-p,--prompt", text.text, what);
  command.add_option("-f,--file", text.file, what + ", from a file")->excludes(direct);
}

}  // namespace inferrel::cli
