#include "text/jinja/loop.h"

#include "base/error.h"
#include "text/jinja/printing.h"

namespace inferrel::jinja {

Loop::Loop(List items, int level, Driver& driver)
    : Object(items.depth()), items_(std::move(items)), level_(level), driver_(&driver) {}

Loop::Driver& Loop::driver() const {
  if (!driver_) fail("'loop' is used after its loop has ended");
  return *driver_;
}

const Value* Loop::item(int64_t position) {
  while (std::ssize(accepted_) <= position && examined_ < items_.size()) {
    spend_steps();
    const Value& candidate = items_[examined_++];
    if (driver().accepts(candidate)) accepted_.push_back(&candidate);
  }
  return position >= 0 && position < std::ssize(accepted_) ? accepted_[position] : nullptr;
}

const Value* Loop::next() {
  const Value* following = item(position_ + 1);
  if (following) ++position_;
  return following;
}

int64_t Loop::length() {
  item(items_.size());
  return std::ssize(accepted_);
}

Value Loop::cycle(const Arguments& arguments) const {
  if (arguments.positional.empty()) fail("loop.cycle() needs at least one value");
  return arguments.positional[position_ % arguments.positional.size()];
}

Value Loop::changed(const Arguments& arguments) {
  const String seen = to_repr(List(arguments.positional));
  return !equal(std::exchange(last_seen_, seen), seen);
}

Value Loop::attribute(const String& name) {
  const std::string_view wanted = name.view();
  if (wanted == "index0") return position_;
  if (wanted == "index") return position_ + 1;
  if (wanted == "first") return position_ == 0;
  if (wanted == "last") return item(position_ + 1) == nullptr;
  if (wanted == "length") return length();
  if (wanted == "revindex0") return length() - position_ - 1;
  if (wanted == "revindex") return length() - position_;
  if (wanted == "depth0") return level_;
  if (wanted == "depth") return level_ + 1;
  if (wanted == "previtem" || wanted == "nextitem") {
    if (const Value* neighbour = item(position_ + (wanted == "previtem" ? -1 : 1))) return *neighbour;
  }
  if (wanted == "cycle" || wanted == "changed") {
    const auto method = [self = std::static_pointer_cast<Loop>(shared_from_this()),
                         cycles = wanted == "cycle"](const Arguments& arguments) {
      return cycles ? self->cycle(arguments) : self->changed(arguments);
    };
    return make_function(method, depth());
  }
  return Undefined{name};
}

Value Loop::call(const Arguments& arguments) { return driver().recurse(arguments.required(0, "iterable")); }

}  // namespace inferrel::jinja
