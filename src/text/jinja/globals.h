#pragma once

#include <memory>

#include "text/jinja/object.h"

namespace inferrel::jinja {

/// The functions that every template can call, for one rendering. It owns the namespaces that they make.
class Globals {
 public:
  Globals();
  ~Globals();
  Globals(const Globals&) = delete;
  Globals& operator=(const Globals&) = delete;

  const Dict& functions() const { return functions_; }

 private:
  Dict functions_;
  Vector<std::shared_ptr<Namespace>> namespaces_;
};

}  // namespace inferrel::jinja
