#include "index/passages.h"

#include <algorithm>

#include "base/error.h"
#include "text/tokenizers/characters.h"

namespace inferrel {
namespace {

/// A good place to end, at or before `limit`, but after the first character at the least.
size_t passage_end(std::string_view text, size_t limit) {
  if (text.size() <= limit) return text.size();
  static const std::vector<std::vector<std::string_view>> kBreaks{
      {"\n\n"}, {". ", ".\n", "? ", "?\n", "! ", "!\n", "。", "？", "！"}, {"\n"}, {" ", "\t"}};
  const size_t earliest = limit / 3;
  const std::string_view choice = text.substr(earliest, limit - earliest);
  for (const auto& marks : kBreaks) {
    size_t end = 0;
    for (const std::string_view mark : marks) {
      if (const size_t found = choice.rfind(mark); found != choice.npos) end = std::max(end, found + mark.size());
    }
    if (end > 0) return earliest + end;
  }
  while (limit > 0 && (text[limit] & 0xC0) == 0x80) --limit;
  return std::max(limit, tokenizers::character_at(text, 0).size);
}

}  // namespace

std::vector<Passage> split_passages(std::string_view text, size_t most_bytes,
                                    const std::function<bool(std::string_view)>& fits) {
  std::vector<Passage> passages;
  int64_t line = 1;
  const auto advance = [&](size_t count) {
    line += std::ranges::count(text.substr(0, count), '\n');
    text.remove_prefix(count);
  };
  for (advance(tokenizers::skip_spaces(text, 0)); !text.empty(); advance(tokenizers::skip_spaces(text, 0))) {
    const auto up_to = [&](size_t limit) {
      return text.substr(0, tokenizers::skip_spaces_back(text, passage_end(text, limit)));
    };
    std::string_view passage = up_to(most_bytes);
    while (!fits(passage)) {
      const std::string_view shorter = up_to(passage.size() * 3 / 4);
      if (shorter.size() == passage.size()) fail("the model's context is too short for any passage; use another model");
      passage = shorter;
    }
    const int64_t first_line = line;
    advance(passage.size());
    passages.push_back({passage, first_line, line});
  }
  return passages;
}

}  // namespace inferrel
