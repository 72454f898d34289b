#include "text/jinja/globals.h"

#include <array>
#include <ctime>

#include "base/calendar.h"
#include "text/jinja/errors.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"

namespace inferrel::jinja {
namespace {

Dict dict_of(const Arguments& arguments) {
  Dict dict;
  if (!arguments.positional.empty()) {
    const Value& source = arguments.positional[0];
    for (const Value& pair : source.is_dict() ? List(pairs_of(source.dict())) : source.items()) {
      const List parts = pair.items();
      if (parts.size() != 2) pair.reject("a pair");
      dict.set(parts[0], parts[1]);
    }
  }
  for (const Entry& keyword : arguments.keywords) dict.set(keyword.key, keyword.value);
  return dict;
}

Value make_dict(const Arguments& arguments) { return dict_of(arguments); }

Value range(const Arguments& arguments) {
  const bool has_start = arguments.positional.size() > 1;
  const int64_t stop = arguments.required(has_start ? 1 : 0, "stop").integer();
  const int64_t step = arguments.optional(2, "step", 1).integer();
  if (step == 0) fail("the step of a range is zero");
  const int64_t start = has_start ? arguments.positional[0].integer() : 0;
  const int64_t size = negate(floor_divide(subtract(start, stop), step)).integer();
  if (size > kMaxRangeSize) fail("a range has more than {} items", kMaxRangeSize);
  Values items;
  items.reserve(std::max<int64_t>(size, 0));
  for (int64_t i = 0; i < size; ++i) items.emplace_back(start + i * step);
  return List(std::move(items));
}

Value make_joiner(const Arguments& arguments) {
  const String separator = to_text(arguments.optional(0, "sep", String(", ")));
  return make_function([separator, used = false](const Arguments&) mutable -> Value {
    return std::exchange(used, true) ? separator : String();
  });
}

Value raise_exception(const Arguments& arguments) { throw Refusal(to_text(arguments.required(0, "message")).view()); }

Value strftime_now(const Arguments& arguments) {
  const MarkedText pattern = arguments.required(0, "format").string().to_marked_text();
  std::array<char, 1024> text{};
  spend_steps(text.size() + pattern.text.size());
  const size_t size = format_local_time(text, pattern.text, std::time(nullptr));
  if (size == 0 && !pattern.text.empty()) fail("strftime_now() gives more than {} bytes", text.size());
  return String({text.data(), size}, pattern.literal.empty() ? Origin::template_text : Origin::message);
}

}  // namespace

Globals::Globals() {
  functions_.set(String("dict"), make_function(make_dict));
  functions_.set(String("joiner"), make_function(make_joiner));
  functions_.set(String("namespace"), make_function([this](const Arguments& arguments) -> Value {
                   return {namespaces_.emplace_back(make_metered<Namespace>(dict_of(arguments)))};
                 }));
  functions_.set(String("raise_exception"), make_function(raise_exception));
  functions_.set(String("range"), make_function(range));
  functions_.set(String("strftime_now"), make_function(strftime_now));
}

// Emptying them all while they are all alive breaks every cycle, and frees a long chain without recursion.
Globals::~Globals() {
  for (const auto& made : namespaces_) made->attributes.clear();
}

}  // namespace inferrel::jinja
