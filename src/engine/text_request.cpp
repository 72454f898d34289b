#include "engine/text_request.h"

#include <utility>

#include "text/text_stream.h"

namespace inferrel {
namespace {

/// Turns a sequence's tokens into events.
struct TextSink {
  const Tokenizer& tokenizer;
  TextStream stream;
  TextOptions options;
  bool at_start;

  void show(const std::string& text) const {
    if (text.empty()) return;
    if (options.on_text) options.on_text(text);
    if (options.on_event) options.on_event({TextEvent::Kind::content, text});
  }
};

Request text_request(const Model& model, std::vector<Token> tokens, bool starts_a_text, TextOptions options) {
  if (options.form.kind != AnswerForm::Kind::free) fail("constraints are not supported");
  Request request{.prompt = std::move(tokens), .sampling = model.default_sampling(), .end_tokens = model.end_tokens()};
  if (model.has_encoder()) request.source = std::exchange(request.prompt, {model.decoder_start()});
  const auto sink = std::make_shared<TextSink>(
      TextSink{model.tokenizer(), TextStream(options.stop), std::move(options), starts_a_text || model.has_encoder()});
  request.on_token = [sink](Token token) {
    sink->show(sink->stream.push(sink->tokenizer.piece(token, std::exchange(sink->at_start, false))));
    return !sink->stream.stopped();
  };
  request.on_finish = [sink] {
    sink->show(sink->stream.finish());
    if (sink->stream.stopped() && sink->options.on_event) {
      sink->options.on_event({TextEvent::Kind::stop_string, sink->stream.stop_string()});
    }
  };
  return request;
}

}  // namespace

struct RequestBuilder::Impl {
  const Model& model;
  std::optional<ChatTemplate> chat_template;
  std::optional<InfillTokens> infill = InfillTokens::of(model.definition().checkpoint.metadata, model.tokenizer());
};

RequestBuilder::RequestBuilder(const Model& model, std::optional<ChatTemplate> chat_template)
    : impl_(new Impl{model, std::move(chat_template)}) {}

RequestBuilder::~RequestBuilder() = default;

Request RequestBuilder::chat(const Conversation& conversation, TextOptions options) const {
  return text_request(impl_->model, prompt_tokens(conversation), true, std::move(options));
}

Request RequestBuilder::completion(std::string_view text, TextOptions options) const {
  return text_request(impl_->model, impl_->model.tokenizer().encode(text), text.empty(), std::move(options));
}

Request RequestBuilder::completion(std::vector<Token> tokens, TextOptions options) const {
  return text_request(impl_->model, std::move(tokens), false, std::move(options));
}

Request RequestBuilder::infill(const Infill& infill, TextOptions options) const {
  if (!impl_->infill) fail("this model has no fill-in-the-middle tokens; use a code model that has them");
  Request request = completion(impl_->infill->prompt(infill, impl_->model.tokenizer()), std::move(options));
  for (const Token token : impl_->infill->end_tokens()) request.end_tokens.push_back(token);
  return request;
}

MarkedText RequestBuilder::prompt(const Conversation& conversation) const {
  if (!impl_->chat_template) fail("this model has no chat template; ask for a completion, or give a template");
  if (!conversation.tools.empty()) fail("tools are not supported");
  return impl_->chat_template->render(conversation.messages);
}

std::vector<Token> RequestBuilder::prompt_tokens(const Conversation& conversation) const {
  // The template writes every special token that the model expects.
  return impl_->model.tokenizer().encode(prompt(conversation), {.add_special = false});
}

const std::optional<ChatTemplate>& RequestBuilder::chat_template() const { return impl_->chat_template; }

bool RequestBuilder::knows_tools() const { return false; }

bool RequestBuilder::can_think() const { return false; }

bool RequestBuilder::can_infill() const { return impl_->infill.has_value(); }

Request completion_request(const Model& model, std::string_view text, TextOptions options) {
  return RequestBuilder(model, std::nullopt).completion(text, std::move(options));
}

Request chat_request(const Model& model, const ChatTemplate& chat, std::span<const Message> messages,
                     TextOptions options) {
  return RequestBuilder(model, chat).chat({{messages.begin(), messages.end()}}, std::move(options));
}

}  // namespace inferrel
