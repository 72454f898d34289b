#include "engine/text_request.h"

#include <utility>

#include "text/text_stream.h"

namespace inferrel {
namespace {

/// Turns a sequence's tokens into calls of `on_text`.
struct TextSink {
  const Tokenizer& tokenizer;
  TextStream stream;
  std::function<void(std::string_view)> on_text;
  bool at_start;

  void show(const std::string& text) const {
    if (on_text && !text.empty()) on_text(text);
  }
};

Request text_request(const Model& model, std::vector<Token> tokens, bool starts_a_text, TextOptions options) {
  Request request{.prompt = std::move(tokens), .sampling = model.default_sampling(), .end_tokens = model.end_tokens()};
  if (model.has_encoder()) request.source = std::exchange(request.prompt, {model.decoder_start()});
  const auto sink =
      std::make_shared<TextSink>(TextSink{model.tokenizer(), TextStream(std::move(options.stop)),
                                          std::move(options.on_text), starts_a_text || model.has_encoder()});
  request.on_token = [sink](Token token) {
    sink->show(sink->stream.push(sink->tokenizer.piece(token, std::exchange(sink->at_start, false))));
    return !sink->stream.stopped();
  };
  request.on_finish = [sink] { sink->show(sink->stream.finish()); };
  return request;
}

}  // namespace

Request completion_request(const Model& model, std::string_view text, TextOptions options) {
  return text_request(model, model.tokenizer().encode(text), text.empty(), std::move(options));
}

Request chat_request(const Model& model, const ChatTemplate& chat, std::span<const Message> messages,
                     TextOptions options) {
  // The template writes every special token that the model expects.
  return text_request(model, model.tokenizer().encode(chat.render(messages), {.add_special = false}), true,
                      std::move(options));
}

}  // namespace inferrel
