#pragma once

#include <memory>
#include <set>
#include <span>
#include <string>
#include <string_view>

namespace inferrel::chat {

/// JSON Schema's names. An empty set allows any type.
using Types = std::set<std::string>;

/// What a tool's schema allows at each place in its arguments.
class ArgumentTypes {
 public:
  explicit ArgumentTypes(std::string_view parameters);
  ~ArgumentTypes();

  /// `path` has a member's key for each object, and kItemTag for each array.
  Types at(std::span<const std::string> path);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace inferrel::chat
