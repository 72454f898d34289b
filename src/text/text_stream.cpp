#include "text/text_stream.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <utility>

namespace inferrel {
namespace {

constexpr std::string_view kReplacementCharacter = "\xEF\xBF\xBD";

/// The size of a character that begins with these bytes, or 0 if none does.
size_t size_of_character_beginning(std::string_view bytes) {
  // Every range that UTF-8 allows for a later byte holds one of these two.
  for (const utf8proc_uint8_t filler : {0x80, 0xBF}) {
    std::array<utf8proc_uint8_t, 4> completed{filler, filler, filler, filler};
    std::copy_n(bytes.begin(), std::min(bytes.size(), completed.size()), completed.begin());
    utf8proc_int32_t code_point = 0;
    if (const auto size = utf8proc_iterate(completed.data(), completed.size(), &code_point); size > 0) return size;
  }
  return 0;
}

/// The whole characters of `partial + bytes`, leaving an unfinished one in `partial`. The longest run that could have
/// begun a character becomes one U+FFFD, as Unicode recommends and Python does.
std::string decode(std::string& partial, std::string_view bytes) {
  std::string text;
  for (const char byte : bytes) {
    partial += byte;
    size_t size = size_of_character_beginning(partial);
    if (size == 0 && partial.size() > 1) {
      text += kReplacementCharacter;
      partial.erase(0, partial.size() - 1);
      size = size_of_character_beginning(partial);
    }
    if (size > partial.size()) continue;
    text += size == 0 ? kReplacementCharacter : partial;
    partial.clear();
  }
  return text;
}

std::string_view decode_end(std::string& partial) {
  return std::exchange(partial, {}).empty() ? std::string_view() : kReplacementCharacter;
}

}  // namespace

TextStream::StopMatcher::StopMatcher(std::string stop_string) : text(std::move(stop_string)), fallback(text.size()) {
  for (size_t length = 2; length < text.size(); ++length) {
    fallback[length] = advanced(fallback[length - 1], text[length - 1]);
  }
}

size_t TextStream::StopMatcher::advanced(size_t length, char byte) const {
  while (length > 0 && text[length] != byte) length = fallback[length];
  return text[length] == byte ? length + 1 : 0;
}

TextStream::TextStream(std::vector<std::string> stop_strings) {
  for (std::string& stop : stop_strings) {
    // A stop string that began in the middle of a character would cut the text there.
    std::string partial;
    stop = decode(partial, stop);
    stop += decode_end(partial);
    if (!stop.empty()) stops_.emplace_back(std::move(stop));
  }
}

std::string TextStream::push(std::string_view bytes) { return release(decode(partial_character_, bytes)); }

std::string TextStream::finish() {
  std::string text = release(decode_end(partial_character_));
  if (!stopped()) text += held_back();
  for (StopMatcher& stop : stops_) stop.matched = 0;
  return text;
}

// What is held back always begins some stop string, so it needs no buffer of its own.
std::string_view TextStream::held_back() const {
  if (stops_.empty()) return {};
  const StopMatcher& longest = *std::ranges::max_element(stops_, {}, &StopMatcher::matched);
  return std::string_view(longest.text).substr(0, longest.matched);
}

std::string TextStream::release(std::string_view text) {
  if (stopped()) return {};
  const std::string_view earlier = held_back();
  size_t read = 0;
  for (; read < text.size() && !stopped(); ++read) {
    for (StopMatcher& stop : stops_) {
      stop.matched = stop.advanced(stop.matched, text[read]);
      if (stop.matched == stop.text.size() && stop.matched > stop_string_.size()) stop_string_ = stop.text;
    }
  }

  const size_t settled = earlier.size() + read - (stopped() ? stop_string_.size() : held_back().size());
  std::string released(earlier.substr(0, settled));
  released += text.substr(0, settled - released.size());
  return released;
}

}  // namespace inferrel
