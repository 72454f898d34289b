#include "text/jinja/object.h"

#include "base/error.h"

namespace inferrel::jinja {

const Value* Arguments::find(size_t position, std::string_view name) const {
  return position < positional.size() ? &positional[position] : keywords.find(name);
}

const Value& Arguments::required(size_t position, std::string_view name) const {
  if (const Value* value = find(position, name)) return *value;
  fail("the argument '{}' is missing", name);
}

Value Arguments::optional(size_t position, std::string_view name, const Value& fallback) const {
  const Value* value = find(position, name);
  return value ? *value : fallback;
}

Arguments Arguments::after(size_t count) const {
  Arguments rest;
  for (size_t i = count; i < positional.size(); ++i) rest.positional.push_back(positional[i]);
  for (const Entry& keyword : keywords) rest.keywords.set(keyword.key, keyword.value);
  return rest;
}

Value Object::attribute(const String& name) { return Undefined{name}; }

Value Object::call(const Arguments&) { fail("{} cannot be called", type_name()); }

Value Namespace::attribute(const String& name) {
  const Value* value = attributes.find(name.view());
  return value ? *value : Undefined{name};
}

}  // namespace inferrel::jinja
