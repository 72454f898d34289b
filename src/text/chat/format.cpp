#include "text/chat/format.h"

#include "text/chat/all_formats.h"

namespace inferrel::chat {

std::vector<Pattern> Format::first_calls() const {
  std::vector<Pattern> result;
  result.reserve(calls.size());
  for (const Pattern& call : calls) result.push_back(open + call);
  return result;
}

std::vector<std::string> Format::texts() const {
  std::vector<std::string> result;
  for (const std::vector<Pattern>& patterns : {calls, answer, ignored, {parameter, open, separator, close}}) {
    for (const Pattern& pattern : patterns) {
      for (const Pattern::Part& part : pattern.parts()) {
        if (part.kind == Pattern::Kind::text) result.push_back(part.text);
      }
    }
  }
  if (notation == Notation::gemma) result.emplace_back(kGemmaQuote);
  return result;
}

const std::vector<Format>& all_formats() {
  static const std::vector<Format> all{INFERREL_ALL_FORMATS};
  return all;
}

const Format& generic_format() {
  static const Format generic = formats::hermes();
  return generic;
}

}  // namespace inferrel::chat
