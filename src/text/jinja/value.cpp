#include "text/jinja/value.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "text/jinja/object.h"
#include "text/jinja/unicode.h"

namespace inferrel::jinja {
namespace {

constexpr size_t kLargestUnindexedDict = 8;

size_t hash_of(std::string_view key) {
  spend_on_bytes(key.size());
  return std::hash<std::string_view>()(key);
}

size_t hash_of(const Value& key) {
  if (key.is_string()) return hash_of(key.string().view());
  return key.is_number() ? std::hash<double>()(key.number()) : 0;
}

bool equal(const Value& left, std::string_view right) {
  if (!left.is_string() || left.string().size() != right.size()) return false;
  spend_on_bytes(right.size());
  return left.string().view() == right;
}

bool equal_dicts(const Dict& left, const Dict& right) {
  return left.size() == right.size() && std::all_of(left.begin(), left.end(), [&](const Entry& entry) {
           const Value* other = right.find(entry.key);
           return other && equal(entry.value, *other);
         });
}

bool equal_lists(const List& left, const List& right) {
  return left.kind() == right.kind() && std::equal(left.begin(), left.end(), right.begin(), right.end(),
                                                   [](const Value& a, const Value& b) { return equal(a, b); });
}

}  // namespace

void check_data_nesting(int depth) {
  if (depth > kMaxDataNesting) fail("data is nested more than {} deep", kMaxDataNesting);
}

struct List::Buffer {
  Values items;
  int depth = 1;
};

List::List(Values items, Kind kind) : buffer_(make_metered<Buffer>()), size_(items.size()), kind_(kind) {
  spend_steps(items.size());
  for (const Value& item : items) buffer_->depth = std::max(buffer_->depth, item.depth() + 1);
  check_data_nesting(buffer_->depth);
  buffer_->items = std::move(items);
  items_ = buffer_->items.data();
}

int List::depth() const { return buffer_ ? buffer_->depth : 1; }

List List::as(Kind kind) const {
  List result = *this;
  result.kind_ = kind;
  return result;
}

List List::sublist(size_t first, size_t count) const {
  List part = *this;
  part.items_ += first;
  part.size_ = count;
  return part;
}

List List::followed_by(const List& more) const {
  // Items no deeper than those of the buffer cannot refer to it, so adding them in place makes no cycle.
  const bool in_place = buffer_ && end() == buffer_->items.data() + buffer_->items.size() &&
                        more.size() <= buffer_->items.capacity() - buffer_->items.size() && more.depth() <= depth();
  if (in_place) {
    spend_steps(more.size());
    for (const Value& item : more) buffer_->items.push_back(item);
    return sublist(0, size() + more.size());
  }
  Values items;
  items.reserve(2 * size() + more.size());
  for (const Value& item : *this) items.push_back(item);
  for (const Value& item : more) items.push_back(item);
  return List(std::move(items), kind_);
}

Dict::Dict() = default;
Dict::Dict(Dict&&) noexcept = default;
Dict& Dict::operator=(Dict&&) noexcept = default;
Dict::~Dict() = default;

size_t Dict::size() const { return entries_.size(); }
const Entry* Dict::begin() const { return entries_.data(); }
const Entry* Dict::end() const { return entries_.data() + entries_.size(); }

template <class Key>
const Entry* Dict::find_entry(const Key& key) const {
  if (slots_.empty()) {
    for (const Entry& entry : entries_) {
      if (equal(entry.key, key)) return &entry;
    }
    return nullptr;
  }
  for (size_t slot = hash_of(key); const uint32_t position = slots_[slot & (slots_.size() - 1)]; ++slot) {
    spend_steps();
    if (equal(entries_[position - 1].key, key)) return &entries_[position - 1];
  }
  return nullptr;
}

const Value* Dict::find(const Value& key) const {
  if (key.is_string()) return find(key.string().view());
  const Entry* entry = find_entry(key);
  return entry ? &entry->value : nullptr;
}

const Value* Dict::find(std::string_view key) const {
  const Entry* entry = find_entry(key);
  return entry ? &entry->value : nullptr;
}

void Dict::set(Value key, Value value) {
  depth_ = std::max({depth_, key.depth() + 1, value.depth() + 1});
  if (const Value* existing = find(key)) {
    *const_cast<Value*>(existing) = std::move(value);
    return;
  }
  entries_.push_back({std::move(key), std::move(value)});
  if (entries_.size() > kLargestUnindexedDict) index_last_entry();
}

void Dict::index_last_entry() {
  size_t first = entries_.size() - 1;
  if (slots_.size() < 2 * entries_.size()) {
    slots_.assign(std::bit_ceil(4 * entries_.size()), 0);
    first = 0;
  }
  const size_t mask = slots_.size() - 1;
  for (size_t i = first; i < entries_.size(); ++i) {
    size_t slot = hash_of(entries_[i].key);
    for (; slots_[slot & mask] != 0; ++slot) spend_steps();
    slots_[slot & mask] = i + 1;
  }
}

void Dict::clear() {
  entries_.clear();
  slots_.clear();
  depth_ = 1;
}

Value::Value() = default;
Value::Value(Undefined undefined) : data_(std::move(undefined)) {}
Value::Value(None none) : data_(none) {}
Value::Value(bool flag) : data_(flag) {}
Value::Value(int integer) : data_(int64_t{integer}) {}
Value::Value(int64_t integer) : data_(integer) {}
Value::Value(size_t integer) : data_(static_cast<int64_t>(integer)) {}
Value::Value(double number) : data_(number) {}
Value::Value(String text) : data_(std::move(text)) {}
Value::Value(List list) : data_(std::move(list)) {}
Value::Value(Dict dict) : data_(make_metered<Dict>(std::move(dict))) { check_data_nesting(depth()); }
Value::Value(std::shared_ptr<Object> object) : data_(std::move(object)) { check_data_nesting(depth()); }
Value::Value(const Value&) = default;
Value::Value(Value&&) noexcept = default;
Value& Value::operator=(Value&&) noexcept = default;
Value::~Value() = default;

// By way of a copy, since `other` may lie inside this value.
Value& Value::operator=(const Value& other) { return *this = Value(other); }

template <class T>
const T& Value::expect(std::string_view wanted) const {
  if (const T* held = std::get_if<T>(&data_)) return *held;
  reject(wanted);
}

int64_t Value::integer() const { return is_bool() ? std::get<bool>(data_) : expect<int64_t>("an integer"); }
double Value::number() const { return is_integer() ? static_cast<double>(integer()) : expect<double>("a number"); }
const String& Value::string() const { return expect<String>("a string"); }
const List& Value::list() const { return expect<List>("a list"); }
const Dict& Value::dict() const { return *expect<std::shared_ptr<const Dict>>("a dict"); }
Object& Value::object() const { return *expect<std::shared_ptr<Object>>("a function"); }

bool Value::is_true() const {
  if (is_number()) return number() != 0;
  if (is_string()) return !string().empty();
  if (is_list()) return list().kind() == List::Kind::generator || !list().empty();
  if (is_dict()) return !dict().empty();
  return is_object();
}

List Value::items() const {
  if (is_list()) return list();
  Values items;
  if (is_dict()) {
    for (const Entry& entry : dict()) items.push_back(entry.key);
  } else if (is_string()) {
    const String& text = string();
    for (size_t at = 0; at < text.size(); at += items.back().string().size()) {
      items.emplace_back(text.substr(at, character_at(text.view(), at).size));
    }
  } else if (!is_undefined()) {
    reject("something to iterate over");
  }
  return List(std::move(items));
}

size_t Value::length() const {
  if (is_string()) return count_characters(string().view());
  if (is_list()) return list().size();
  if (is_dict()) return dict().size();
  if (is_undefined()) return 0;
  reject("something with a length");
}

int Value::depth() const {
  if (is_list()) return list().depth();
  if (is_dict()) return dict().depth();
  return is_object() ? object().depth() : 0;
}

std::string_view Value::type_name() const {
  if (is_undefined()) return "an undefined value";
  if (is_none()) return "none";
  if (is_bool()) return "a boolean";
  if (is_integer()) return "an integer";
  if (is_float()) return "a float";
  if (is_string()) return "a string";
  if (is_dict()) return "a dict";
  if (is_object()) return object().type_name();
  return list().is_indexable() ? "a list" : "an iterator";
}

void Value::reject(std::string_view wanted) const {
  const auto* undefined = std::get_if<Undefined>(&data_);
  if (undefined && !undefined->name.empty()) fail("'{}' is undefined", undefined->name.view());
  fail("expected {} but got {}", wanted, type_name());
}

bool equal(const Value& left, const Value& right) {
  spend_steps();
  if (right.is_string()) return equal(left, right.string().view());
  if (left.is_integer() && right.is_integer()) return left.integer() == right.integer();
  if (left.is_number() && right.is_number()) return left.number() == right.number();
  if (left.is_list() && right.is_list()) return equal_lists(left.list(), right.list());
  if (left.is_dict() && right.is_dict()) return equal_dicts(left.dict(), right.dict());
  if (left.is_object() && right.is_object()) return &left.object() == &right.object();
  return (left.is_none() && right.is_none()) || (left.is_undefined() && right.is_undefined());
}

Values pairs_of(const Dict& dict) {
  Values pairs;
  for (const Entry& entry : dict) pairs.emplace_back(List({entry.key, entry.value}, List::Kind::tuple));
  return pairs;
}

}  // namespace inferrel::jinja
