#include "text/chat/reply_stream.h"

#include <random>

namespace inferrel::chat {
namespace {

using Kind = TextEvent::Kind;

/// Clients key results by id over a whole conversation, so ids must not follow from the seed.
std::string new_call_id() {
  constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
  std::random_device random;
  std::string id = "call_";
  while (id.size() < 29) id += kLetters[random() % kLetters.size()];
  return id;
}

}  // namespace

ReplyStream::ReplyStream(const ReplyShape& shape, std::vector<std::string> stop_strings, ReplyParser::Sink sink)
    : sink_(std::move(sink)), content_(std::move(stop_strings)) {
  if (shape.format) parser_.emplace(shape, [this](const TextEvent& event) { pass_on(event); });
}

bool ReplyStream::push(std::string_view bytes) {
  parse(characters_.push(bytes));
  return !content_.stopped() && !(parser_ && parser_->ended());
}

void ReplyStream::finish() {
  parse(characters_.finish());
  if (parser_) parser_->finish();
  show(content_.finish());
  if (content_.stopped()) sink_({Kind::stop_string, content_.stop_string()});
}

void ReplyStream::parse(const std::string& text) { parser_ ? parser_->push(text) : show(content_.push(text)); }

void ReplyStream::pass_on(const TextEvent& event) {
  if (event.kind == Kind::content) return show(content_.push(event.text));
  if (content_.stopped()) return;
  show(content_.finish());
  const std::string id = event.kind == Kind::call_start ? new_call_id() : "";
  sink_({event.kind, event.text, event.call, id});
}

void ReplyStream::show(const std::string& content) const {
  if (!content.empty()) sink_({Kind::content, content});
}

}  // namespace inferrel::chat
