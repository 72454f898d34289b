#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "engine/text_request.h"
#include "server/sampling.h"

namespace inferrel::server {

/// Texts and tokens that join to one prompt, as llama.cpp allows.
using MixedPrompt = std::vector<std::variant<std::string, Token>>;
using Prompt = std::variant<Conversation, std::string, MixedPrompt, Infill>;

/// Where a completion of code ends early.
struct LineLimits {
  int64_t indent = 0;                 ///< Before a line, other than the first, that is indented less.
  std::chrono::milliseconds time{0};  ///< At the first end of a line after generating for this long. 0: never.
};

/// What every dialect turns a request for text into.
struct Query {
  std::vector<Prompt> prompts;
  int64_t copies = 1;  ///< Answers to each prompt.
  std::optional<int64_t> max_tokens;
  std::vector<std::string> stop;
  AnswerForm form;
  Sampling sampling;
  LineLimits lines;
  /// Asks for the log-probability of each token, and of this many of the likeliest in its place.
  std::optional<int64_t> alternatives;
  bool echo = false;             ///< Each answer starts with its prompt.
  bool lists_end_token = false;  ///< The token that ends a text counts among an answer's.
  bool use_cache = true;
  bool stream = false;
};

}  // namespace inferrel::server
