#pragma once

#include "engine/service.h"
#include "engine/text_request.h"
#include "server/embedding_service.h"
#include "server/options.h"

namespace inferrel::server {

/// A model on the device, with the services that run it. Threads may share it.
class LoadedModel {
 public:
  /// `memory_share` is the part of the device's free memory, less `promised` bytes, that its states may take.
  LoadedModel(std::string name, Definition definition, const ModelOpener& opener, double memory_share,
              int64_t promised);

  const std::string& name() const { return name_; }
  const Model& model() const { return *model_; }
  const std::shared_ptr<const Model>& shared_model() const { return model_; }
  const Tokenizer& tokenizer() const { return model_->tokenizer(); }
  bool generates() const { return service_ != nullptr; }
  /// Of a prompt with its answer, or of an input. 0 for a model that takes no text.
  int64_t context_length() const;
  /// Empty for a model that does not generate.
  ContextStatus status() const { return service_ ? service_->status() : ContextStatus(); }

  // Each fails, saying what the model can do instead, if it does not apply.
  Service& service() const;
  const RequestBuilder& requests() const;
  EmbeddingService& embeddings() const;

  /// A token's bytes, or the spelling of a special one.
  std::string_view token_text(Token token) const;
  /// The text of tokens, special ones included. Fails for an id outside the vocabulary.
  std::string spell(std::span<const Token> tokens) const;

 private:
  void start_generating(const ModelOpener& opener, double memory_share, int64_t promised);

  std::string name_;
  std::shared_ptr<const Model> model_;
  std::unique_ptr<RequestBuilder> requests_;
  std::unique_ptr<EmbeddingService> embeddings_;
  std::unique_ptr<Service> service_;  ///< Last, since its requests' callbacks use the rest until it has gone.
};

}  // namespace inferrel::server
