#include "text/jinja/marked_string.h"

#include <algorithm>

#include "base/error.h"
#include "text/jinja/budget.h"

namespace inferrel::jinja {

/// `capacity` bytes of text, then as many origins.
struct String::Buffer {
  explicit Buffer(size_t bytes) : capacity(bytes), start(MeteredAllocator<char>().allocate(2 * bytes)) {}
  ~Buffer() { MeteredAllocator<char>().deallocate(start, 2 * capacity); }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  bool has_room(const char* at, size_t bytes) const { return at == start + used && bytes <= capacity - used; }

  size_t capacity;
  char* start;
  size_t used = 0;
};

String::String(std::string_view text, Origin origin) { append(text, origin); }

Origin* String::origins() const { return buffer_ ? reinterpret_cast<Origin*>(data_ + buffer_->capacity) : nullptr; }

String String::substr(size_t offset, size_t count) const {
  String part = *this;
  part.data_ += offset;
  part.size_ = std::min(count, size_ - offset);
  return part;
}

void String::reserve(size_t capacity) {
  auto buffer = make_metered<Buffer>(capacity);
  std::copy_n(data_, size_, buffer->start);
  std::copy_n(origins(), size_, reinterpret_cast<Origin*>(buffer->start + capacity));
  buffer->used = size_;
  data_ = buffer->start;
  buffer_ = std::move(buffer);
}

Origin* String::extend(std::string_view text) {
  if (text.size() > kMaxStringBytes - size_) fail("a text is longer than {} MiB", kMaxStringBytes >> 20);
  spend_on_bytes(text.size());
  const auto old_buffer = buffer_;  // `text` may lie in it.
  if (!buffer_ || !buffer_->has_room(data_ + size_, text.size())) {
    reserve(std::min(2 * size_t{size_} + text.size(), kMaxStringBytes));
  }
  std::copy_n(text.data(), text.size(), data_ + size_);
  buffer_->used += text.size();
  size_ += text.size();
  return origins() + size_ - text.size();
}

void String::append(std::string_view text, Origin origin) {
  if (!text.empty()) std::fill_n(extend(text), text.size(), origin);
}

void String::append(const String& text) {
  const size_t count = text.size();  // `text` may be this string.
  if (count == 0) return;
  Origin* const destination = extend(text.view());
  std::copy_n(text.origins(), count, destination);
}

String String::as_markup(bool markup) const {
  String result = *this;
  result.markup_ = markup;
  return result;
}

MarkedText String::to_marked_text() const {
  MarkedText marked{std::string(view())};
  const Origin* const first = origins();
  const Origin* const last = first + size_;
  for (const Origin* at = first; (at = std::find(at, last, Origin::message)) != last;) {
    const size_t begin = at - first;
    at = std::find(at, last, Origin::template_text);
    marked.literal.push_back({begin, static_cast<size_t>(at - first)});
  }
  return marked;
}

}  // namespace inferrel::jinja
