#pragma once

#include "engine/infill.h"
#include "engine/model.h"
#include "engine/sequence.h"
#include "text/chat_template.h"
#include "text/conversation.h"

namespace inferrel {

struct TextOptions {
  /// They are looked for in content alone, never in reasoning or in a call's arguments.
  std::vector<std::string> stop{};
  /// Given the content as it comes, in whole characters and without any of a stop string.
  std::function<void(std::string_view)> on_text{};
  /// Given all of the reply as it comes. The last events come from Request::on_finish.
  std::function<void(const TextEvent&)> on_event{};
  AnswerForm form{};
};

/// Makes one model's requests from text, and reads their replies. It holds what is costly to work out, such as compiled
/// grammars, so keep one for as long as the model. Threads may share it.
///
/// A request has the model's own sampling defaults and end tokens, which the caller may still change, and serves once.
/// All that is wrong with the input throws Error here, before anything is generated.
class RequestBuilder {
 public:
  /// The model must outlive the builder and its requests. Without a template there is no chat.
  RequestBuilder(const Model& model, std::optional<ChatTemplate> chat_template);
  ~RequestBuilder();

  /// Writes the assistant's next turn.
  Request chat(const Conversation& conversation, TextOptions options) const;
  /// Continues a text, in which special tokens are read as such. An encoder-decoder answers it instead.
  Request completion(std::string_view text, TextOptions options) const;
  /// The same, with tokens that are used unchanged.
  Request completion(std::vector<Token> tokens, TextOptions options) const;
  Request infill(const Infill& infill, TextOptions options) const;

  /// The prompt that `chat` would use, and its tokens.
  MarkedText prompt(const Conversation& conversation) const;
  std::vector<Token> prompt_tokens(const Conversation& conversation) const;

  const std::optional<ChatTemplate>& chat_template() const;
  /// Whether the template has a form of its own for tool calls. Other models are taught a generic one.
  bool knows_tools() const;
  bool can_think() const;
  bool can_infill() const;

 private:
  struct Impl;
  std::unique_ptr<const Impl> impl_;
};

}  // namespace inferrel
