#pragma once

#include "engine/model.h"
#include "engine/sequence.h"
#include "text/chat_template.h"

namespace inferrel {

struct TextOptions {
  std::vector<std::string> stop{};
  /// Given the answer as it comes, in whole characters and without any of a stop string.
  std::function<void(std::string_view)> on_text{};
};

// Both give a request with the model's own sampling defaults and end tokens, which the caller may still change.

/// Continues a text, in which special tokens are read as such. An encoder-decoder answers it instead.
Request completion_request(const Model& model, std::string_view text, TextOptions options);

/// Writes the assistant's next turn.
Request chat_request(const Model& model, const ChatTemplate& chat, std::span<const Message> messages,
                     TextOptions options);

}  // namespace inferrel
