#include "text/tokenizers/normalizers.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include "text/tokenizers/characters.h"

namespace inferrel::tokenizers {
namespace {

utf8proc_category_t category(char32_t code) { return utf8proc_category(static_cast<int32_t>(code)); }

/// `write(result, code)` appends what each character becomes.
std::string map_characters(std::string_view text, const auto& write) {
  std::string result;
  result.reserve(text.size());
  for (size_t offset = 0; offset < text.size();) {
    const auto [code, size] = character_at(text, offset);
    write(result, code);
    offset += size;
  }
  return result;
}

/// Puts each run of combining marks in canonical order. utf8proc's own sort takes quadratic time on a long run.
void order_marks(std::span<int32_t> codes) {
  const auto combining_class = [](int32_t code) { return utf8proc_get_property(code)->combining_class; };
  for (auto begin = codes.begin(); begin != codes.end();) {
    const auto end = std::ranges::find(begin + 1, codes.end(), 0, combining_class);
    if (!std::ranges::is_sorted(begin, end, {}, combining_class)) {
      std::multimap<int, int32_t> by_class;  // keeps the order within a class
      for (const int32_t code : std::span(begin, end)) by_class.emplace(combining_class(code), code);
      for (const auto& entry : by_class) *begin++ = entry.second;
    }
    begin = end;
  }
}

std::string to_form(std::string_view text, UnicodeForm form) {
  const bool compatible = form == UnicodeForm::nfkc || form == UnicodeForm::nfkd;
  const bool composed = form == UnicodeForm::nfc || form == UnicodeForm::nfkc;
  const auto options = static_cast<utf8proc_option_t>(UTF8PROC_STABLE | (compatible ? UTF8PROC_COMPAT : 0) |
                                                      (composed ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE));
  const auto is_ascii = [&](size_t offset) { return offset >= text.size() || (text[offset] & 0x80) == 0; };

  std::string result;
  result.reserve(text.size());
  std::vector<int32_t> codes;
  for (size_t offset = 0; offset < text.size();) {
    // ASCII is in every form, and never combines with what precedes it.
    if (is_ascii(offset) && is_ascii(offset + 1)) {
      result += text[offset++];
      continue;
    }
    codes.clear();
    do {
      const auto [code, size] = character_at(text, offset);
      std::array<int32_t, 32> parts;  // the longest decomposition, of U+FDFA, has 18
      const auto count =
          utf8proc_decompose_char(static_cast<int32_t>(code), parts.data(), parts.size(), options, nullptr);
      codes.insert(codes.end(), parts.begin(), parts.begin() + count);
      offset += size;
    } while (!is_ascii(offset));
    order_marks(codes);
    codes.resize(utf8proc_normalize_utf32(codes.data(), std::ssize(codes), options));
    for (const int32_t code : codes) append_character(result, code);
  }
  return result;
}

void append_lowercase(std::string& text, char32_t code) {
  append_character(text, utf8proc_tolower(static_cast<int32_t>(code)));
  // The one capital whose small form has two characters: it keeps its dot.
  if (code == U'İ') append_character(text, 0x307);
}

/// The ranges of BERT's reference tokenizer, which are not quite Unicode's blocks.
bool is_ideograph(char32_t code) {
  constexpr std::array<std::pair<char32_t, char32_t>, 7> kRanges = {{{0x3400, 0x4DBF},
                                                                     {0x4E00, 0x9FFF},
                                                                     {0xF900, 0xFAFF},
                                                                     {0x20000, 0x2A6DF},
                                                                     {0x2A700, 0x2B81F},
                                                                     {0x2B920, 0x2CEAF},
                                                                     {0x2F800, 0x2FA1F}}};
  return std::ranges::any_of(kRanges, [&](const auto& range) { return code >= range.first && code <= range.second; });
}

bool is_unprintable(char32_t code) {
  if (code == '\t' || code == '\n' || code == '\r') return false;
  const auto kind = category(code);
  return code == kReplacementCharacter || kind == UTF8PROC_CATEGORY_CC || kind == UTF8PROC_CATEGORY_CF ||
         kind == UTF8PROC_CATEGORY_CO;
}

std::string normalize_as_bert(std::string_view text, const BertNormalization& options) {
  std::string spaced = map_characters(text, [&](std::string& result, char32_t code) {
    if (options.clean && is_unprintable(code)) return;
    const bool apart = options.space_ideographs && is_ideograph(code);
    if (apart) result += ' ';
    append_character(result, options.clean && is_space(code) ? U' ' : code);
    if (apart) result += ' ';
  });
  if (options.strip_accents) spaced = to_form(spaced, UnicodeForm::nfd);
  return map_characters(spaced, [&](std::string& result, char32_t code) {
    if (options.strip_accents && category(code) == UTF8PROC_CATEGORY_MN) return;
    (options.lowercase ? append_lowercase : append_character)(result, code);
  });
}

}  // namespace

Normalizer unicode_form(UnicodeForm form) {
  return [form](std::string_view text) { return to_form(text, form); };
}

Normalizer lowercase() {
  return [](std::string_view text) { return map_characters(text, append_lowercase); };
}

Normalizer strip_accents() {
  return [](std::string_view text) {
    return map_characters(text, [](std::string& result, char32_t code) {
      const auto kind = category(code);
      if (kind < UTF8PROC_CATEGORY_MN || kind > UTF8PROC_CATEGORY_ME) append_character(result, code);
    });
  };
}

Normalizer strip_spaces(bool left, bool right) {
  return [left, right](std::string_view text) {
    if (left) text.remove_prefix(skip_spaces(text, 0));
    return std::string(right ? text.substr(0, skip_spaces_back(text, text.size())) : text);
  };
}

Normalizer prepend(std::string prefix) {
  return [prefix = std::move(prefix)](std::string_view text) { return text.empty() ? "" : prefix + std::string(text); };
}

Normalizer replace(Pattern pattern, std::string content) {
  return [pattern = std::move(pattern), content = std::move(content)](std::string_view text) {
    std::string result;
    size_t copied = 0;
    pattern.for_each_match(text, [&](size_t begin, size_t end) {
      result.append(text.substr(copied, begin - copied)).append(content);
      copied = end;
    });
    result += text.substr(copied);
    return result;
  };
}

Normalizer bert_normalizer(BertNormalization options) {
  // Most ASCII characters become one other, whatever stands beside them. The rest are 0 here.
  std::array<char, 256> simple{};
  for (char byte = 1; byte <= '~'; ++byte) {
    const std::string mapped = normalize_as_bert({&byte, 1}, options);
    if (!mapped.empty()) simple[static_cast<uint8_t>(byte)] = mapped[0];
  }
  return [options, simple](std::string_view text) {
    const auto mapped = [&](uint8_t byte) { return simple[byte]; };
    std::string result;
    result.reserve(text.size());
    for (auto begin = text.begin(); begin != text.end();) {
      const auto other = std::ranges::find(begin, text.end(), 0, mapped);
      result.append(begin, other);
      std::transform(begin, other, result.end() - (other - begin), mapped);
      begin = std::find_if(other, text.end(), mapped);
      if (other != begin) result += normalize_as_bert({other, begin}, options);
    }
    return result;
  };
}

}  // namespace inferrel::tokenizers
