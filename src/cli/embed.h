#pragma once

#include "cli/commands.h"

namespace inferrel::cli {

/// Inputs from files, then texts given directly; or else the lines of standard input.
struct InputArguments {
  std::vector<std::string> files;
  std::vector<std::string> texts;
};

struct RerankArguments : InputArguments {
  std::string query;
  std::optional<size_t> top_n;
};

struct EmbedArguments : InputArguments {
  std::optional<std::string> prompt_name;
  std::string pooling;
  bool windows = false;
  bool frames = false;
  double pass_seconds = 0;
  std::optional<bool> normalize;
  std::string output;
};

void embed(const CommonArguments& common, const EmbedArguments& arguments);
void rerank(const CommonArguments& common, const RerankArguments& arguments);
void classify(const CommonArguments& common, const InputArguments& arguments);

}  // namespace inferrel::cli
