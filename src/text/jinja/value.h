#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <variant>

#include "text/jinja/budget.h"
#include "text/jinja/marked_string.h"

namespace inferrel::jinja {

class Object;
class Value;
struct Entry;

using Values = Vector<Value>;

/// What a missing name, key or index gives. It prints as nothing and is false; most other uses fail.
struct Undefined {
  String name{};
};

struct None {};

/// An immutable sequence. As with String, copies share their items and `items = items + [more]` is linear overall.
class List {
 public:
  /// Python's kinds of sequence, as far as a template can tell them apart.
  enum class Kind : uint8_t { list, tuple, dict_view, generator };

  List() = default;
  explicit List(Values items, Kind kind = Kind::list);

  Kind kind() const { return kind_; }
  bool is_indexable() const { return kind_ == Kind::list || kind_ == Kind::tuple; }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  const Value* begin() const { return items_; }
  const Value* end() const;
  const Value& operator[](size_t index) const;
  int depth() const;

  List as(Kind kind) const;
  List sublist(size_t first, size_t count) const;
  List followed_by(const List& more) const;

 private:
  struct Buffer;

  std::shared_ptr<Buffer> buffer_;
  const Value* items_ = nullptr;
  uint32_t size_ = 0;
  Kind kind_ = Kind::list;
};

/// Values by key, in the order of insertion. It is immutable once it is inside a Value.
class Dict {
 public:
  Dict();
  Dict(Dict&&) noexcept;
  Dict& operator=(Dict&&) noexcept;
  ~Dict();

  size_t size() const;
  bool empty() const { return size() == 0; }
  const Entry* begin() const;
  const Entry* end() const;
  int depth() const { return depth_; }

  /// Null when the key is absent.
  const Value* find(const Value& key) const;
  const Value* find(std::string_view key) const;
  void set(Value key, Value value);
  void clear();

 private:
  template <class Key>
  const Entry* find_entry(const Key& key) const;
  void index_last_entry();

  Vector<Entry> entries_;
  Vector<uint32_t> slots_;  ///< A hash table of positions in `entries_`, counted from 1. Small dicts have none.
  int depth_ = 1;
};

/// Anything that a template computes with. Containers know how deep they are and refuse to pass kMaxDataNesting, so
/// code may recurse over a value, and so may its destructor.
class Value {
 public:
  Value();
  Value(Undefined undefined);
  Value(None);
  Value(bool flag);
  Value(int integer);
  Value(int64_t integer);
  Value(size_t integer);
  Value(double number);
  Value(String text);
  Value(List list);
  Value(Dict dict);
  Value(std::shared_ptr<Object> object);
  Value(const char*) = delete;  ///< It would become a bool.

  // Out of line, or every file would compile them many times over.
  Value(const Value&);
  Value(Value&&) noexcept;
  Value& operator=(const Value&);
  Value& operator=(Value&&) noexcept;
  ~Value();

  bool is_undefined() const { return std::holds_alternative<Undefined>(data_); }
  bool is_none() const { return std::holds_alternative<None>(data_); }
  bool is_bool() const { return std::holds_alternative<bool>(data_); }
  /// As in Python, a bool is an integer.
  bool is_integer() const { return is_bool() || std::holds_alternative<int64_t>(data_); }
  bool is_float() const { return std::holds_alternative<double>(data_); }
  bool is_number() const { return is_integer() || is_float(); }
  bool is_string() const { return std::holds_alternative<String>(data_); }
  bool is_list() const { return std::holds_alternative<List>(data_); }
  bool is_dict() const { return std::holds_alternative<std::shared_ptr<const Dict>>(data_); }
  bool is_object() const { return std::holds_alternative<std::shared_ptr<Object>>(data_); }

  // Each fails when the value has another type.
  int64_t integer() const;
  double number() const;
  const String& string() const;
  const List& list() const;
  const Dict& dict() const;
  Object& object() const;

  bool is_true() const;
  /// What a `for` visits: a list's items, a dict's keys or a string's characters.
  List items() const;
  size_t length() const;
  int depth() const;
  /// For messages: "a string".
  std::string_view type_name() const;
  /// Fails, saying that `wanted` was expected instead of this value.
  [[noreturn]] void reject(std::string_view wanted) const;

 private:
  template <class T>
  const T& expect(std::string_view wanted) const;

  std::variant<Undefined, None, bool, int64_t, double, String, List, std::shared_ptr<const Dict>,
               std::shared_ptr<Object>>
      data_;
};

struct Entry {
  Value key;
  Value value;
};

inline const Value* List::end() const { return items_ + size_; }
inline const Value& List::operator[](size_t index) const { return items_[index]; }

/// Python's `==`.
bool equal(const Value& left, const Value& right);

/// Fails if data may not be nested this deep.
void check_data_nesting(int depth);

/// A dict's entries as (key, value) tuples.
Values pairs_of(const Dict& dict);

}  // namespace inferrel::jinja
