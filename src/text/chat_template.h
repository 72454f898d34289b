#pragma once

#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "text/conversation.h"
#include "text/marked_text.h"

namespace inferrel {

struct Checkpoint;

/// Turns a conversation into the prompt that a model was trained on, byte for byte as transformers does. What came from
/// the messages is marked literal, so that a special token typed there stays text.
///
/// Immutable and cheap to copy, so threads may share one.
class ChatTemplate {
 public:
  /// The model's own template, or none for a base model.
  static std::optional<ChatTemplate> of(const Checkpoint& checkpoint);
  /// The user's own template, with the model's special tokens.
  static ChatTemplate of(const Checkpoint& checkpoint, std::string_view source);

  /// The conversation, followed by the opening of the assistant's turn.
  MarkedText render(std::span<const Message> messages) const;

  /// Renders with a JSON object of variables: `messages`, and any of `tools`, `documents`, `add_generation_prompt`
  /// (false unless given), `enable_thinking` and whatever else the template reads. In an assistant's content, the tags
  /// among `markup` count as the model's own, as <think> does.
  MarkedText render_variables(const nlohmann::ordered_json& variables, std::span<const std::string> markup = {}) const;

  /// The Jinja source that is used for a conversation without tools.
  const std::string& source() const;

 private:
  struct Impl;
  explicit ChatTemplate(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

  std::shared_ptr<const Impl> impl_;
};

}  // namespace inferrel
