#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/token.h"

namespace inferrel {
class Model;
struct Request;
}  // namespace inferrel

namespace inferrel::server {

/// What is left out is the server's choice, or else the model's. A seed is then drawn at random.
struct Sampling {
  std::optional<float> temperature, top_p, min_p, repeat_penalty, presence_penalty, frequency_penalty;
  std::optional<int64_t> top_k, penalty_window;
  std::optional<uint64_t> seed;
  std::map<Token, float> logit_bias;
  std::map<std::string, float> text_bias;  ///< For each token of a text.
  bool ignore_end = false;
  std::optional<float> dry_multiplier, dry_base;
  std::optional<int64_t> dry_allowed_length, dry_window;
  std::optional<std::vector<std::string>> dry_breakers;
  /// llama.cpp's names of the samplers to use, in their order.
  std::optional<std::vector<std::string>> order;
};

/// Changes a request's options by the server's settings, and then by those `given`. It must have its end tokens.
void apply_sampling(const Sampling& usual, const Sampling& given, const Model& model, Request& request);

}  // namespace inferrel::server
