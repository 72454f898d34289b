#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include "text/marked_text.h"

namespace inferrel::jinja {

/// Who wrote a byte. Only the template's own text may spell a special token.
enum class Origin : char { template_text, message };

/// A string that remembers the origin of each byte. Copies and substrings share their bytes.
///
/// Bytes never move or change once written. Appending claims the free room after them, unless another string has
/// claimed it first, which makes `text = text + more` linear overall. A string made by the constructor has no free
/// room, so threads may share it.
class String {
 public:
  String() = default;
  explicit String(std::string_view text, Origin origin = Origin::template_text);

  std::string_view view() const { return {data_, size_}; }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  Origin origin_at(size_t offset) const { return origins()[offset]; }
  String substr(size_t offset, size_t count = std::string_view::npos) const;

  void append(std::string_view text, Origin origin = Origin::template_text);
  void append(const String& text);

  /// Whether this is Jinja2's Markup, which `| safe` makes: adding a plain string to it escapes that one for HTML.
  bool is_markup() const { return markup_; }
  String as_markup(bool markup) const;

  MarkedText to_marked_text() const;

 private:
  struct Buffer;

  Origin* origins() const;
  void reserve(size_t capacity);
  /// Appends the bytes, and returns where their origins go.
  Origin* extend(std::string_view text);

  std::shared_ptr<Buffer> buffer_;
  char* data_ = nullptr;
  uint32_t size_ = 0;
  bool markup_ = false;
};

}  // namespace inferrel::jinja
