#pragma once

#include "cli/open_context.h"
#include "cli/unmask.h"
#include "server/sampling.h"

namespace inferrel {
struct AnswerForm;
}  // namespace inferrel

namespace inferrel::cli {

struct SamplingArguments {
  server::Sampling plain;  ///< The flags that need no more reading.
  int64_t seed = -1;
  std::vector<std::string> logit_bias;
};

server::Sampling read_sampling(const SamplingArguments& given);

struct FormArguments {
  std::optional<std::string> grammar, schema, regex;
  std::string grammar_file, schema_file;
};

/// Fails for a form that cannot be enforced.
AnswerForm read_form(const FormArguments& given);

struct RunArguments {
  TextArguments prompt;
  std::optional<std::string> system;
  std::string template_file;
  std::string template_arguments;
  std::string reasoning = "auto";
  bool raw = false;
  int64_t max_tokens = -1;
  std::vector<std::string> stop;
  bool verbose = false;
  FormArguments form;
  SamplingArguments sampling;
  ContextArguments context;
  UnmaskArguments unmasking;
};

void run(const CommonArguments& common, const RunArguments& arguments);

}  // namespace inferrel::cli
