#pragma once

#include <memory>
#include <mutex>

#include "architectures/core/definition.h"
#include "engine/sampler.h"
#include "graph/device.h"
#include "text/tokenizer.h"

namespace inferrel {

/// A model with its weights on a device. It is immutable, so any number of contexts and threads may share it.
class Model {
 public:
  Model(Definition definition, std::shared_ptr<Device> device, Precision precision = Precision::automatic);

  const Definition& definition() const { return definition_; }
  const Network& network() const { return definition_.network; }
  const Capabilities& capabilities() const { return definition_.capabilities; }
  Device& device() const { return *device_; }
  const std::shared_ptr<Device>& shared_device() const { return device_; }
  const Program& program() const { return *program_; }

  /// Read when first needed, so that a model without one still takes token ids.
  const Tokenizer& tokenizer() const;
  /// In order, the tokens whose bytes hold any of these texts. The last answer is kept, as requests mostly ask alike.
  std::vector<Token> tokens_holding(const std::vector<std::string>& texts) const;
  /// Fails unless every id is in the vocabulary.
  void check_tokens(std::span<const Token> tokens) const;

  /// The context that the model was trained for.
  int64_t context_length() const;
  bool has_encoder() const { return network().graphs.contains(Entry::encode); }
  /// The token that an encoder-decoder's answer starts from.
  Token decoder_start() const;
  /// Those that end a text or a turn, by the model's settings and by its tokenizer's.
  std::vector<Token> end_tokens() const;
  /// What the model's publisher recommends, with the usual values for the rest.
  SamplingOptions default_sampling() const;
  int64_t sample_rate() const;

 private:
  const Metadata& metadata() const { return definition_.checkpoint.metadata; }

  Definition definition_;
  std::shared_ptr<Device> device_;
  std::unique_ptr<Program> program_;
  mutable std::mutex tokenizer_mutex_;
  mutable std::optional<Tokenizer> tokenizer_;
  mutable std::mutex search_mutex_;
  mutable std::pair<std::vector<std::string>, std::vector<Token>> last_search_;
};

/// Chooses how the keys and values of a sequence's own tokens are kept.
void set_cache_types(Definition& model, CacheType keys, CacheType values);

/// Fails unless the model has a capability, saying what it can do instead.
void require(const Definition& model, bool Capabilities::* capability);

}  // namespace inferrel
