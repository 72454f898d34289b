#include "server/loaded_model.h"

namespace inferrel::server {

LoadedModel::LoadedModel(std::string name, Definition definition, const ModelOpener& opener, double memory_share,
                         int64_t promised)
    : name_(std::move(name)), model_(std::make_shared<Model>(std::move(definition), opener.device, opener.precision)) {
  const Capabilities& can = model_->capabilities();
  if (can.generate) start_generating(opener, memory_share, promised);
  if (can.embed_text || can.embed_audio || can.rerank) {
    embeddings_ = std::make_unique<EmbeddingService>(model_, opener.queue_limit);
  }
}

void LoadedModel::start_generating(const ModelOpener& opener, double memory_share, int64_t promised) {
  const Checkpoint& checkpoint = model_->definition().checkpoint;
  requests_ = std::make_unique<RequestBuilder>(*model_, opener.chat_template
                                                            ? ChatTemplate::of(checkpoint, *opener.chat_template)
                                                            : ChatTemplate::of(checkpoint));
  ContextOptions options = opener.context_options(*model_);
  if (memory_share < 1 || promised > 0) {
    const int64_t free = opener.device->free_memory() - promised;
    const int64_t usable = free - std::min(model_->program().advice().working_memory, free / 2);
    options.memory = std::max<int64_t>(1, static_cast<int64_t>(usable * memory_share));
  }
  service_ = std::make_unique<Service>(std::make_unique<Context>(model_, options), ServiceOptions{opener.queue_limit});
}

int64_t LoadedModel::context_length() const {
  if (service_) return service_->length();
  return model_->capabilities().embed_text || model_->capabilities().rerank ? embeddings_->texts().longest_input() : 0;
}

Service& LoadedModel::service() const {
  require(model_->definition(), &Capabilities::generate);
  return *service_;
}

const RequestBuilder& LoadedModel::requests() const {
  require(model_->definition(), &Capabilities::generate);
  return *requests_;
}

EmbeddingService& LoadedModel::embeddings() const {
  if (!embeddings_) require(model_->definition(), &Capabilities::embed_text);
  return *embeddings_;
}

std::string_view LoadedModel::token_text(Token token) const {
  const Tokenizer& vocabulary = tokenizer();
  const std::string_view bytes = vocabulary.piece(token);
  return bytes.empty() && token < vocabulary.size() ? vocabulary.spelling(token) : bytes;
}

std::string LoadedModel::spell(std::span<const Token> tokens) const {
  model_->check_tokens(tokens);
  const Tokenizer& vocabulary = tokenizer();
  std::string text;
  for (bool at_start = true; const Token token : tokens) {
    const bool is_special = vocabulary.piece(token).empty();
    text += is_special ? token_text(token) : vocabulary.piece(token, at_start);
    at_start &= is_special;
  }
  return text;
}

}  // namespace inferrel::server
