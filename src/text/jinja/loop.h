#pragma once

#include <cstdint>

#include "text/jinja/object.h"

namespace inferrel::jinja {

/// The variable `loop`, which also steps through the items.
class Loop final : public Object {
 public:
  /// The running `for` statement.
  class Driver {
   public:
    /// Applies the filter in `for item in items if filter`.
    virtual bool accepts(const Value& item) = 0;
    /// Renders `loop(items)`.
    virtual Value recurse(const Value& items) = 0;

   protected:
    ~Driver() = default;
  };

  Loop(List items, int level, Driver& driver);

  /// The next item, or null after the last.
  const Value* next();
  /// Must be called before the driver goes, since a template may keep `loop` in a namespace.
  void detach() { driver_ = nullptr; }

  std::string_view type_name() const override { return "a loop"; }
  Value attribute(const String& name) override;
  bool is_callable() const override { return true; }
  Value call(const Arguments& arguments) override;

 private:
  /// The accepted item at that position, or null. Like Jinja2, it runs the filter no further than it must, which
  /// matters when the body changes what the filter reads.
  const Value* item(int64_t position);
  int64_t length();
  Value cycle(const Arguments& arguments) const;
  Value changed(const Arguments& arguments);
  Driver& driver() const;

  List items_;
  int level_;
  Driver* driver_;
  Vector<const Value*> accepted_;
  size_t examined_ = 0;
  int64_t position_ = -1;
  String last_seen_;  ///< As text, because a value could refer to this loop.
};

}  // namespace inferrel::jinja
