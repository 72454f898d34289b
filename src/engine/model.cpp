#include "engine/model.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/error.h"

namespace inferrel {

Model::Model(Definition definition, std::shared_ptr<Device> device, Precision precision)
    : definition_(std::move(definition)), device_(std::move(device)), program_(device_->load(network(), precision)) {}

const Tokenizer& Model::tokenizer() const {
  const std::scoped_lock lock(tokenizer_mutex_);
  return tokenizer_ ? *tokenizer_ : tokenizer_.emplace(definition_.checkpoint);
}

std::vector<Token> Model::tokens_holding(const std::vector<std::string>& texts) const {
  if (const std::scoped_lock lock(search_mutex_); last_search_.first == texts) return last_search_.second;
  const Tokenizer& vocabulary = tokenizer();
  std::vector<Token> tokens;
  for (Token token = 0; token < vocabulary.size(); ++token) {
    const std::string_view piece = vocabulary.piece(token);
    const auto is_in_piece = [&](const std::string& text) { return !text.empty() && piece.find(text) != piece.npos; };
    if (std::ranges::any_of(texts, is_in_piece)) tokens.push_back(token);
  }
  const std::scoped_lock lock(search_mutex_);
  last_search_ = {texts, tokens};
  return tokens;
}

void Model::check_tokens(std::span<const Token> tokens) const {
  for (const Token token : tokens) {
    if (token < 0 || token >= network().vocabulary) {
      fail("token {} is outside the model's vocabulary; give ids from 0 to {}", token, network().vocabulary - 1);
    }
  }
}

int64_t Model::context_length() const {
  if (definition_.short_context != 0) return definition_.short_context;
  const std::string key = definition_.key("context_length");
  return checked_size(key, metadata().integer(key));
}

Token Model::decoder_start() const {
  return static_cast<Token>(metadata().integer(definition_.key("decoder_start_token_id"), 0));
}

std::vector<Token> Model::end_tokens() const {
  std::vector<Token> tokens(tokenizer().end_tokens().begin(), tokenizer().end_tokens().end());
  for (const int64_t token : metadata().integers("inferrel.end_tokens")) tokens.push_back(static_cast<Token>(token));
  return tokens;
}

SamplingOptions Model::default_sampling() const {
  SamplingOptions options;
  const auto read = [&]<class T>(std::string_view name, T& value) {
    const std::string key = str("general.sampling.{}", name);
    if constexpr (std::is_integral_v<T>) {
      value = metadata().integer(key, value);
    } else {
      value = static_cast<T>(metadata().number(key, value));
    }
  };
  read("temp", options.temperature);
  read("top_k", options.top_k);
  read("top_p", options.top_p);
  read("min_p", options.min_p);
  read("penalty_repeat", options.repeat_penalty);
  read("penalty_last_n", options.penalty_window);
  options.top_k = std::max<int64_t>(options.top_k, 0);  // some publishers write -1 for no limit
  return options;
}

int64_t Model::sample_rate() const {
  constexpr std::string_view kKey = "inferrel.sample_rate";
  return checked_size(kKey, metadata().integer(kKey));
}

void set_cache_types(Definition& model, CacheType keys, CacheType values) {
  for (StateSpec& state : model.network.states) {
    if (state.kind != StateSpec::history) continue;
    state.key_type = keys;
    state.value_type = values;
  }
}

void require(const Definition& model, bool Capabilities::* capability) {
  if (model.capabilities.*capability) return;
  Capabilities wanted;
  wanted.*capability = true;
  const char* advice = wanted.rerank     ? "use a reranker, whose scoring head gives one score"
                       : wanted.classify ? "use a model with a scoring head"
                       : wanted.embed_text && !model.capabilities.embed_audio
                           ? "use an embedding model, or choose a pooling with --pooling"
                           : "`inferrel architectures` shows which have it";
  fail("this {} model lacks the capability {} (it has {}); {}", model.architecture, wanted.names()[0],
       fmt::join(model.capabilities.names(), ", "), advice);
}

}  // namespace inferrel
