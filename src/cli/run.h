#pragma once

#include "cli/open_context.h"
#include "cli/unmask.h"

namespace inferrel {
struct AnswerForm;
struct Request;
}  // namespace inferrel

namespace inferrel::cli {

struct SamplingArguments {
  std::optional<float> temperature, top_p, min_p, repeat_penalty, presence_penalty, frequency_penalty;
  std::optional<int64_t> top_k, repeat_last_n;
  int64_t seed = -1;
  std::vector<std::string> logit_bias;
  bool ignore_eos = false;
};

/// Changes the options that were given. The request must have its end tokens.
void apply_sampling(const SamplingArguments& given, const Model& model, Request& request);

struct FormArguments {
  std::optional<std::string> grammar, schema, regex;
  std::string grammar_file, schema_file;
};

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
