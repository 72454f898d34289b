#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace inferrel::pytorch {

/// What a Python pickle would build, as inert data: a call is recorded and never made.
class Pickle {
 public:
  struct Object {
    enum Kind {
      other,
      integer,
      string,
      sequence,    ///< A tuple or a list.
      dictionary,  ///< Its items are keys and values in turn.
      global,      ///< Its text is the name, without the module.
      call,        ///< Its text is the callee's name, and its items the arguments.
      persistent,  ///< A reference to data outside the pickle; its items are those of the reference.
    };

    Kind kind = other;
    int64_t number = 0;
    std::string_view text{};
    std::vector<uint32_t> items{};
  };

  /// Reads one pickle from the start of `bytes`, which must outlive it. `file` is for messages.
  Pickle(std::string_view bytes, std::string_view file);

  const Object& root() const { return objects_[root_]; }
  /// Fails unless there is such an item, of that kind.
  const Object& item(const Object& parent, size_t index, Object::Kind kind) const;
  const Object& operator[](uint32_t id) const { return objects_[id]; }
  const std::vector<Object>& objects() const { return objects_; }
  /// What follows the pickle.
  std::string_view rest() const { return rest_; }

 private:
  bool step();
  std::string_view take(uint64_t count);
  std::string_view take_line();
  uint64_t take_unsigned(uint64_t bytes);
  int64_t take_signed(uint64_t bytes);
  void push(Object object);
  uint32_t top() const;
  uint32_t pop();
  std::vector<uint32_t> pop_items(size_t count);
  std::vector<uint32_t> pop_to_mark();
  void append(const std::vector<uint32_t>& items);
  void remember(uint64_t slot);
  void recall(uint64_t slot);
  void record_call();
  void check(bool sound) const;

  std::string_view file_;
  std::string_view rest_;
  std::vector<Object> objects_;
  std::vector<uint32_t> stack_;
  std::vector<size_t> marks_;
  std::vector<uint32_t> memo_;
  size_t links_ = 0;
  uint32_t root_ = 0;
};

}  // namespace inferrel::pytorch
