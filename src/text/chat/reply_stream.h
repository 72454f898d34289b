#pragma once

#include "text/chat/reply_parser.h"
#include "text/text_stream.h"

namespace inferrel::chat {

/// Turns the bytes that a model generates into events.
class ReplyStream {
 public:
  ReplyStream(const ReplyShape& shape, std::vector<std::string> stop_strings, ReplyParser::Sink sink);
  ReplyStream(const ReplyStream&) = delete;

  /// False once the reply is over.
  bool push(std::string_view bytes);
  void finish();

 private:
  void parse(const std::string& text);
  void pass_on(const TextEvent& event);
  void show(const std::string& content) const;

  ReplyParser::Sink sink_;
  TextStream characters_;
  std::optional<ReplyParser> parser_;
  TextStream content_;
};

}  // namespace inferrel::chat
