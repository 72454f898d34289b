#include "text/tokenizers/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <new>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "text/tokenizers/characters.h"

namespace inferrel::tokenizers {
namespace {

using Rewrite = std::pair<std::string_view, std::string_view>;

/// Published patterns that look to the end of a run for each match within it, and so take quadratic time, with forms
/// that cut at the same places and look once. \G is where the last match ended.
constexpr std::array<Rewrite, 3> kLinearForms = {{
    {R"(\d{1,3}(?=(?:\d{3})*\b))", R"(\G(?<=\d)\d{3}|\d{1,3}(?=(?:\d{3})*\b)|\d+(*SKIP)(*FAIL))"},
    {R"((?=(\d{3})+(?!\d)))", R"(\G(?!\A)\d{3}\K(?=\d)|(?=(\d{3})+(?!\d)))"},
    {R"(\s*[\r\n]+|\s{512})", R"((?<![^\S\r\n])\s*[\r\n]+|\s{512})"},
}};

/// Escapes that PCRE2 reads otherwise: its \s takes U+180E, and its scripts take the punctuation used with them.
constexpr std::array<Rewrite, 8> kEscapes = {{
    {R"(\s)", R"(\p{White_Space})"},
    {R"(\S)", R"(\P{White_Space})"},
    {R"(\w)", R"([\p{Alphabetic}\p{M}\p{Nd}\p{Pc}²³¹¼-¾])"},
    {R"(\W)", R"([^\p{Alphabetic}\p{M}\p{Nd}\p{Pc}²³¹¼-¾])"},
    {R"(\p{Han})", R"(\p{sc:Han})"},
    {R"(\p{Hangul})", R"(\p{sc:Hangul})"},
    {R"(\p{Hiragana})", R"(\p{sc:Hiragana})"},
    {R"(\p{Katakana})", R"(\p{sc:Katakana})"},
}};

/// The escape, the counted repeat or else the character that `source` starts with.
std::string_view first_element(std::string_view source) {
  const bool escape = source.size() > 1 && source[0] == '\\';
  const bool braced = escape && source.substr(2).starts_with('{') && std::string_view("pPx").find(source[1]) < 3;
  const size_t close = braced ? source.find('}') : source.find_first_not_of("0123456789,", 1);
  if ((braced || source[0] == '{') && close < source.size() && source[close] == '}') return source.substr(0, close + 1);
  const size_t start = escape ? 1 : 0;
  return source.substr(0, start + character_at(source, start).size);
}

std::string to_pcre2(std::string_view published) {
  std::string source(published);
  for (const auto& [slow, fast] : kLinearForms) source = replace_all(source, slow, fast);

  std::string result;
  std::vector<size_t> groups;  // where each open group starts
  size_t operand = 0;          // where what a repeat would apply to starts
  int class_depth = 0;
  for (std::string_view rest = source; !rest.empty();) {
    const std::string_view element = first_element(rest);
    rest.remove_prefix(element.size());
    const bool repeat = class_depth == 0 && element.size() > 1 && element[0] == '{';
    if (class_depth == 0 && !repeat) {
      operand = result.size();
      if (element == "(") groups.push_back(operand);
      if (element == ")" && !groups.empty()) {
        operand = groups.back();
        groups.pop_back();
      }
    }
    if (element == "[") ++class_depth;
    if (element == "]" && class_depth > 0) --class_depth;
    const auto escape = std::ranges::find(kEscapes, element, &Rewrite::first);
    result += escape == kEscapes.end() ? element : escape->second;
    // To Oniguruma x{1,3}+ is a repeat of a repeat, not a possessive one.
    if (repeat && rest.starts_with('+')) result.insert(operand, "(?:").push_back(')');
  }
  return result;
}

std::string error_message(int error) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

template <class T>
std::unique_ptr<T, void (*)(T*)> own(T* pointer, void (*free)(T*)) {
  if (!pointer) throw std::bad_alloc();
  return {pointer, free};
}

/// The first match from `offset` on, as two offsets that last until the thread's next search, or null.
const size_t* search(const pcre2_code* code, std::string_view text, size_t offset, uint32_t options) {
  thread_local const auto data = own(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  const auto match = [&](pcre2_match_context* context) {
    return pcre2_match(code, reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), offset,
                       options | PCRE2_NO_UTF_CHECK, data.get(), context);
  };

  int result = match(nullptr);
  if (result < PCRE2_ERROR_NOMATCH) {
    // A long run can pass the default limits, so they grow with the text. Exponential backtracking still fails.
    const size_t room = 100 * text.size() + (1 << 24);
    const auto stack = own(pcre2_jit_stack_create(1 << 16, room, nullptr), pcre2_jit_stack_free);
    const auto context = own(pcre2_match_context_create(nullptr), pcre2_match_context_free);
    pcre2_jit_stack_assign(context.get(), nullptr, stack.get());
    pcre2_set_match_limit(context.get(), std::min<size_t>(room, std::numeric_limits<uint32_t>::max()));
    result = match(context.get());
  }
  if (result == PCRE2_ERROR_NOMATCH) return nullptr;
  if (result < 0) fail("the tokenizer's pattern gave up on this text: {}; shorten the text", error_message(result));
  return pcre2_get_ovector_pointer(data.get());
}

}  // namespace

Pattern::Pattern(std::string_view source) {
  // The last two are Oniguruma's ways: $ ends any line, and classes can be nested and intersected.
  constexpr uint32_t kOptions =
      PCRE2_UTF | PCRE2_UCP | PCRE2_NEVER_BACKSLASH_C | PCRE2_MULTILINE | PCRE2_ALT_EXTENDED_CLASS;
  const std::string translated = to_pcre2(source);
  int error = 0;
  size_t offset = 0;
  pcre2_code* code = pcre2_compile(reinterpret_cast<PCRE2_SPTR>(translated.data()), translated.size(), kOptions, &error,
                                   &offset, nullptr);
  if (!code) fail("the tokenizer's pattern {:?} cannot be read: {}; correct it", source, error_message(error));
  // Where the system forbids compiling to machine code this fails, and the interpreter runs the pattern.
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
  code_.reset(code, pcre2_code_free);
}

Pattern Pattern::literal(std::string_view text) {
  std::string source;
  for (size_t offset = 0; offset < text.size();) {
    const auto [code, size] = character_at(text, offset);
    source += str("\\x{{{:x}}}", static_cast<uint32_t>(code));
    offset += size;
  }
  return Pattern(source);
}

void Pattern::for_each_match(std::string_view text, const std::function<void(size_t, size_t)>& visit) const {
  if (text.empty()) return;
  for (const size_t* match = search(code_.get(), text, 0, 0); match;) {
    const size_t end = match[1];
    visit(match[0], end);
    match = end < text.size() ? search(code_.get(), text, end, PCRE2_NOTEMPTY_ATSTART) : nullptr;
  }
}

}  // namespace inferrel::tokenizers
