#pragma once

#include <string_view>
#include <utility>

#include "text/jinja/value.h"

namespace inferrel::jinja {

/// What a call passes. A parameter is read by its position and its name, as in Python.
struct Arguments {
  Values positional{};
  Dict keywords{};

  /// Null when it was not passed.
  const Value* find(size_t position, std::string_view name) const;
  const Value& required(size_t position, std::string_view name) const;
  Value optional(size_t position, std::string_view name, const Value& fallback = None{}) const;
  bool flag(size_t position, std::string_view name) const { return optional(position, name).is_true(); }
  /// A copy without the first `count` positional arguments.
  Arguments after(size_t count) const;
};

/// A filter, a test or a method: `subject | f(...)`, `subject is f(...)` or `subject.f(...)`.
using Builtin = Value (*)(const Value& subject, const Arguments& arguments);

struct NamedBuiltin {
  std::string_view name;
  Builtin function;
};

/// Null when the table has no such name.
template <size_t kSize>
Builtin find_builtin(const NamedBuiltin (&table)[kSize], std::string_view name) {
  for (const NamedBuiltin& builtin : table) {
    if (builtin.name == name) return builtin.function;
  }
  return nullptr;
}

/// A value with behaviour or state of its own: a function, a macro, a namespace or a loop.
class Object : public std::enable_shared_from_this<Object> {
 public:
  /// `contents_depth` is that of the deepest value that the object keeps alive.
  explicit Object(int contents_depth = 0) : depth_(contents_depth + 1) {}
  virtual ~Object() = default;

  int depth() const { return depth_; }
  virtual std::string_view type_name() const = 0;
  virtual Value attribute(const String& name);
  virtual bool is_callable() const { return false; }
  virtual Value call(const Arguments& arguments);

 private:
  int depth_;
};

/// Wraps `body`, which maps Arguments to a Value. `captured_depth` is that of the deepest value that it captures.
template <class Body>
Value make_function(Body body, int captured_depth = 0) {
  struct Function final : Object {
    Function(Body wrapped, int contents_depth) : Object(contents_depth), run(std::move(wrapped)) {}
    std::string_view type_name() const override { return "a function"; }
    bool is_callable() const override { return true; }
    Value call(const Arguments& arguments) override { return run(arguments); }

    Body run;
  };
  return {make_metered<Function>(std::move(body), captured_depth)};
}

/// What `namespace()` makes: the one thing that a template can change. It may come to contain itself, so it counts as
/// shallow, and whoever makes it must keep it and clear it in the end.
class Namespace final : public Object {
 public:
  explicit Namespace(Dict initial) : attributes(std::move(initial)) {}
  std::string_view type_name() const override { return "a namespace"; }
  Value attribute(const String& name) override;

  Dict attributes;
};

}  // namespace inferrel::jinja
