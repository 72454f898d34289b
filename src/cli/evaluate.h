#pragma once

#include "cli/open_context.h"

namespace inferrel::cli {

struct LogitsArguments {
  std::vector<int32_t> tokens;
  std::vector<int32_t> source_tokens;
  std::string output;
  ContextArguments context;
};

struct PerplexityArguments {
  TextArguments text;
  std::string source;
  ContextArguments context;
};

void logits(const CommonArguments& common, const LogitsArguments& arguments);
void perplexity(const CommonArguments& common, const PerplexityArguments& arguments);

}  // namespace inferrel::cli
