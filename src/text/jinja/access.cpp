#include "text/jinja/access.h"

#include <algorithm>

#include "base/error.h"
#include "text/jinja/methods.h"
#include "text/jinja/string_operations.h"

namespace inferrel::jinja {
namespace {

bool is_indexable(const Value& value) { return value.is_string() || (value.is_list() && value.list().is_indexable()); }

/// An index with Python's meaning for negative ones, kept within `low` and `high`.
int64_t resolve_index(int64_t index, int64_t size, int64_t low, int64_t high) {
  return std::clamp(index < 0 ? index + size : index, low, high);
}

Value run_of(const Value& sequence, int64_t first, int64_t count) {
  if (sequence.is_string()) return substring(sequence.string(), first, count);
  return sequence.list().sublist(first, count);
}

}  // namespace

Value get_attribute(const Value& subject, const String& name) {
  if (subject.is_undefined()) subject.reject("something with attributes");
  if (subject.is_object()) return subject.object().attribute(name);
  if (const Builtin method = find_method(subject, name.view())) {
    return make_function([=](const Arguments& arguments) { return method(subject, arguments); }, subject.depth());
  }
  const Value* item = subject.is_dict() ? subject.dict().find(name.view()) : nullptr;
  return item ? *item : Undefined{name};
}

Value get_item(const Value& subject, const Value& key) {
  if (subject.is_undefined()) subject.reject("something with items");
  if (subject.is_dict()) {
    if (const Value* item = subject.dict().find(key)) return *item;
  } else if (is_indexable(subject) && key.is_integer()) {
    const int64_t size = subject.length();
    const int64_t index = resolve_index(key.integer(), size, -1, size);
    if (index >= 0 && index < size) return subject.is_list() ? subject.list()[index] : run_of(subject, index, 1);
  }
  return key.is_string() ? get_attribute(subject, key.string()) : Value();
}

Value get_slice(const Value& subject, const Value& start, const Value& stop, const Value& step) {
  if (!is_indexable(subject)) subject.reject("a string or a list to slice");
  const int64_t size = subject.length();
  const int64_t stride = step.is_none() ? 1 : std::clamp(step.integer(), -size - 1, size + 1);
  if (stride == 0) fail("the step of a slice is zero");
  const int64_t low = stride > 0 ? 0 : -1;
  const int64_t high = low + size;
  const int64_t first = start.is_none() ? (stride > 0 ? low : high) : resolve_index(start.integer(), size, low, high);
  const int64_t end = stop.is_none() ? (stride > 0 ? high : low) : resolve_index(stop.integer(), size, low, high);
  if (stride == 1) return run_of(subject, first, std::max<int64_t>(end - first, 0));

  const List items = subject.items();
  Values picked;
  for (int64_t at = first; stride > 0 ? at < end : at > end; at += stride) picked.push_back(items[at]);
  const List result(std::move(picked), items.kind());
  return subject.is_string() ? Value(join(result, String())) : Value(result);
}

}  // namespace inferrel::jinja
