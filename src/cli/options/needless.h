#pragma once

#include <CLI/CLI.hpp>

#include "cli/console.h"

// llama.cpp's flags that change no answer. They are accepted, and left out of the help, so that scripts keep working.

namespace inferrel::cli {

/// For what inferrel always does, or decides itself.
inline void add_needless_flags(CLI::App& command) {
  for (const char* name : {"--jinja", "--no-context-shift", "--mmap", "--no-mmap", "--mlock", "--swa-full",
                           "--kv-unified", "--no-warmup", "--no-mmproj", "--spec-default"}) {
    command.add_flag(name)->group("");
  }
  for (const char* name : {"--ubatch-size", "--threads-batch", "--load-mode", "--numa", "--cache-reuse",
                           "--ctx-checkpoints", "--keep", "--defrag-thold", "--spec-draft-n-min,--draft-min"}) {
    command.add_option(name)->group("");
  }
  for (const char* name : {"--flash-attn", "--fit"}) command.add_option(name)->expected(0, 1)->group("");
}

/// For a flag whose effect the user would miss.
inline void add_noted_flag(CLI::App& command, const std::string& name, const std::string& instead) {
  const auto tell = [=](const std::string& /*value*/) { note(name + " has no effect here: " + instead + "."); };
  command.add_option_function<std::string>(name, tell)->take_last()->group("");
}

inline void add_placement_hints(CLI::App& command) {
  for (const char* name : {"--split-mode", "--tensor-split", "--main-gpu"})
    add_noted_flag(command, name, "--device takes a list, and layers are shared out by free memory");
  for (const char* name : {"--override-tensor", "--n-cpu-moe"})
    add_noted_flag(command, name, "what does not fit on the GPU stays on the CPU, experts first");
}

inline void add_needless_run_flags(CLI::App& command) {
  add_needless_flags(command);
  add_placement_hints(command);
  for (const char* name : {"--single-turn", "--no-display-prompt", "--simple-io", "--log-disable", "--no-escape"})
    command.add_flag(name)->group("");
}

inline void add_needless_serve_flags(CLI::App& command) {
  add_needless_flags(command);
  add_placement_hints(command);
  for (const char* name : {"--embeddings,--embedding", "--reranking,--rerank", "--cont-batching"})
    command.add_flag(name)->group("");
  command.add_option("--threads-http")->group("");
  command.add_option("--reasoning-format")->check(CLI::IsMember({"auto", "deepseek"}))->group("");
  add_noted_flag(command, "--mmproj", "a request with an image is refused");
  add_noted_flag(command, "--slot-save-path", "--cache-dir keeps prompts over a restart");
}

}  // namespace inferrel::cli
