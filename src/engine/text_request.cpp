#include "engine/text_request.h"

#include <algorithm>
#include <utility>

#include "text/chat/prompter.h"
#include "text/chat/reply_grammar.h"
#include "text/chat/reply_stream.h"
#include "text/grammar/token_matcher.h"

namespace inferrel {
namespace {

using Texts = std::shared_ptr<const grammar::TokenTexts>;

class GrammarConstraint final : public Constraint {
 public:
  GrammarConstraint(grammar::Matcher matcher, Texts texts, std::vector<Token> end_tokens)
      : texts_(std::move(texts)), matcher_(std::move(matcher), *texts_, std::move(end_tokens)) {}

  bool allows(Token token, std::span<float> logits) override { return matcher_.allows(token, logits); }
  void accept(Token token) override { matcher_.accept(token); }

 private:
  Texts texts_;
  grammar::TokenMatcher matcher_;
};

}  // namespace

struct RequestBuilder::Impl {
  Impl(const Model& own_model, std::optional<ChatTemplate> own_template)
      : model(own_model), chat_template(std::move(own_template)) {
    if (!chat_template) return;
    prompter.emplace(*chat_template);
    chat_texts = std::make_shared<grammar::TokenTexts>(model.tokenizer(), prompter->markup());
    turn_finder = chat::TurnFinder(prompter->habits(), model.tokenizer());
  }

  chat::Prompter::Turn prepare(const Conversation& conversation, AnswerForm form = {}) const {
    if (!prompter) fail("this model has no chat template; ask for a completion, or give a template");
    return prompter->prepare(conversation, std::move(form));
  }

  /// The template writes every special token that the model expects. But llama.cpp adds BOS itself, so makers of GGUF
  /// files take it out of their templates.
  std::vector<Token> encode(const MarkedText& prompt) const {
    const Tokenizer& tokenizer = model.tokenizer();
    std::vector<Token> tokens = tokenizer.encode(prompt, {.add_special = false});
    if (model.definition().checkpoint.naming != Naming::gguf) return tokens;
    const std::vector<Token> added = tokenizer.encode("");
    if (!added.empty() && added[0] == tokenizer.bos() && std::ranges::find(tokens, added[0]) == tokens.end()) {
      tokens.insert(tokens.begin(), added[0]);
    }
    return tokens;
  }

  /// `start` has the prompt, and any further end tokens.
  Request request(Request start, const chat::ReplyShape& shape, bool starts_a_text, TextOptions options) const {
    Request request = std::move(start);
    request.sampling = model.default_sampling();
    std::ranges::copy(model.end_tokens(), std::back_inserter(request.end_tokens));
    if (model.has_encoder()) request.source = std::exchange(request.prompt, {model.decoder_start()});
    const Texts& texts = shape.format ? chat_texts : plain_texts;
    if (std::optional<grammar::Matcher> matcher = chat::reply_matcher(shape, compiler)) {
      request.constraint = std::make_shared<GrammarConstraint>(std::move(*matcher), texts, request.end_tokens);
    }

    const auto stream = std::make_shared<chat::ReplyStream>(
        shape, std::move(options.stop),
        [on_text = std::move(options.on_text), on_event = std::move(options.on_event)](const TextEvent& event) {
          if (on_text && event.kind == TextEvent::Kind::content) on_text(event.text);
          if (on_event) on_event(event);
        });
    // A tokenizer's own leading space is dropped, but never from an answer whose every byte a grammar has approved.
    const bool at_start = (starts_a_text || model.has_encoder()) && shape.form.kind == AnswerForm::Kind::free;
    request.on_token = [stream, texts, first = at_start](Token token) mutable {
      return stream->push(texts->text(token, std::exchange(first, false)));
    };
    request.on_finish = [stream] { stream->finish(); };
    return request;
  }

  Request completion(Request start, bool starts_a_text, TextOptions options) const {
    const chat::ReplyShape shape{.form = std::move(options.form)};
    return request(std::move(start), shape, starts_a_text, std::move(options));
  }

  const Model& model;
  std::optional<ChatTemplate> chat_template;
  std::optional<chat::Prompter> prompter;
  chat::TurnFinder turn_finder;
  Texts plain_texts = std::make_shared<grammar::TokenTexts>(model.tokenizer(), "");
  Texts chat_texts;
  grammar::Compiler compiler;
  std::optional<InfillTokens> infill = InfillTokens::of(model.definition().checkpoint.metadata, model.tokenizer());
};

RequestBuilder::RequestBuilder(const Model& model, std::optional<ChatTemplate> chat_template)
    : impl_(std::make_unique<Impl>(model, std::move(chat_template))) {}

RequestBuilder::~RequestBuilder() = default;

Request RequestBuilder::chat(const Conversation& conversation, TextOptions options) const {
  const auto [prompt, reply] = impl_->prepare(conversation, std::move(options.form));
  Request start{.prompt = impl_->encode(prompt)};
  if (!impl_->model.has_encoder()) start.checkpoints = impl_->turn_finder.find(start.prompt);
  const bool continues = !prompt.literal.empty() && prompt.literal.back().end == prompt.text.size() &&
                         conversation.messages.back().role == "assistant";
  return impl_->request(std::move(start), reply, !continues, std::move(options));
}

Request RequestBuilder::completion(std::string_view text, TextOptions options) const {
  return impl_->completion({.prompt = impl_->model.tokenizer().encode(text)}, text.empty(), std::move(options));
}

Request RequestBuilder::completion(std::vector<Token> tokens, TextOptions options) const {
  return impl_->completion({.prompt = std::move(tokens)}, false, std::move(options));
}

Request RequestBuilder::infill(const Infill& infill, TextOptions options) const {
  const std::optional<InfillTokens>& tokens = impl_->infill;
  if (!tokens) fail("this model has no fill-in-the-middle tokens; use a code model that has them");
  Request start;
  start.prompt = tokens->prompt(infill, impl_->model.tokenizer());
  start.end_tokens = tokens->end_tokens();
  return impl_->completion(std::move(start), false, std::move(options));
}

MarkedText RequestBuilder::prompt(const Conversation& conversation) const {
  return impl_->prepare(conversation).prompt;
}

std::vector<Token> RequestBuilder::prompt_tokens(const Conversation& conversation) const {
  return impl_->encode(prompt(conversation));
}

const std::optional<ChatTemplate>& RequestBuilder::chat_template() const { return impl_->chat_template; }

bool RequestBuilder::knows_tools() const { return impl_->prompter && impl_->prompter->habits().own_format; }

bool RequestBuilder::can_think() const { return impl_->prompter && impl_->prompter->habits().can_think; }

bool RequestBuilder::can_infill() const { return impl_->infill.has_value(); }

}  // namespace inferrel
