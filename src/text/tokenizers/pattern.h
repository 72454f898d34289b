#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string_view>

struct pcre2_real_code_8;

namespace inferrel::tokenizers {

/// A compiled regular expression, cheap to copy. Threads may share one.
class Pattern {
 public:
  /// `source` is in Oniguruma's syntax, as in tokenizer.json.
  explicit Pattern(std::string_view source);
  /// Matches exactly `text`.
  static Pattern literal(std::string_view text);

  /// Calls `visit` with each match's offsets, from left to right. `text` must be valid UTF-8.
  void for_each_match(std::string_view text, const std::function<void(size_t begin, size_t end)>& visit) const;

 private:
  std::shared_ptr<const pcre2_real_code_8> code_;
};

}  // namespace inferrel::tokenizers
