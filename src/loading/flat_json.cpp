#include "loading/flat_json.h"

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "base/error.h"
#include "loading/model_file.h"

namespace inferrel {
namespace {

using Value = Metadata::Value;
using Items = std::vector<std::optional<Value>>;  ///< Null and nested items are empty.

constexpr std::string_view kFloatTag = "__float__";
constexpr std::array<std::pair<std::string_view, double>, 3> kSpecialNumbers = {{
    {"Infinity", std::numeric_limits<double>::infinity()},
    {"-Infinity", -std::numeric_limits<double>::infinity()},
    {"NaN", std::numeric_limits<double>::quiet_NaN()},
}};

/// Makes Python's output valid JSON, by putting each bare special number in its tagged form.
std::string tag_special_numbers(std::string_view text) {
  std::string tagged;
  bool in_string = false;
  while (!text.empty()) {
    const auto starts_text = [&](const auto& number) { return text.starts_with(number.first); };
    const auto number = in_string ? kSpecialNumbers.end() : std::ranges::find_if(kSpecialNumbers, starts_text);
    if (number != kSpecialNumbers.end()) {
      if (tagged.size() > kLargestHeader) break;  // the parser then reports that the text is cut short
      tagged += str(R"({{"{}":"{}"}})", kFloatTag, number->first);
      text.remove_prefix(number->first.size());
      continue;
    }
    if (text.front() == '"') in_string = !in_string;
    const std::string_view piece = text.substr(0, text.front() == '\\' ? 2 : 1);
    tagged += piece;
    text.remove_prefix(piece.size());
  }
  return tagged;
}

/// The items as a list of T, if each is a T or an Also.
template <class T, class Also = T>
std::optional<Value> list_of(const Items& items) {
  std::vector<T> list;
  for (const std::optional<Value>& item : items) {
    if (!item) return std::nullopt;
    if (const T* same = std::get_if<T>(&*item)) {
      list.push_back(*same);
    } else if (const Also* other = std::get_if<Also>(&*item)) {
      list.push_back(static_cast<T>(*other));
    } else {
      return std::nullopt;
    }
  }
  return list;
}

/// Receives the parser's events, so that no tree is built and a repeated key can be seen.
class Flattener {
 public:
  Flattener(std::string_view source, std::string_view prefix, Metadata& out, RepeatedKeys repeated)
      : source_(source), prefix_(prefix), out_(out), repeated_(repeated) {}

  bool null() { return add(std::nullopt); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(int64_t value) { return add(value); }
  bool number_unsigned(uint64_t value) {
    return std::in_range<int64_t>(value) ? add(static_cast<int64_t>(value)) : add(static_cast<double>(value));
  }
  bool number_float(double value, const std::string& /*text*/) { return add(value); }
  bool binary(const nlohmann::json::binary_t& /*value*/) { return null(); }

  bool string(std::string& value) {
    if (!open_.empty() && open_.back().member == kFloatTag) {
      for (const auto& [name, number] : kSpecialNumbers) {
        if (value == name) open_.back().number = number;
      }
      if (open_.back().number) return true;
    }
    return add(std::move(value));
  }

  bool key(std::string& name) {
    check(name.size() <= kLongestKey);
    open_.back().member = std::move(name);
    return true;
  }

  bool start_object(size_t /*size*/) { return open(false); }
  bool start_array(size_t /*size*/) { return open(true); }
  bool end_object() { return add(close().number); }

  bool end_array() {
    Container array = close();
    std::optional<Value> list = list_of<int64_t, bool>(array.items);
    if (!list) list = list_of<double, int64_t>(array.items);
    if (!list) list = list_of<std::string>(array.items);
    for (size_t i = 0; !list && i < array.items.size(); ++i) set(join(array.key, str("{}", i)), array.items[i]);
    set(array.key, list);
    return add(std::nullopt);
  }

  bool parse_error(size_t /*position*/, const std::string& /*token*/, const std::exception& error) const {
    const std::string_view message = error.what();
    fail("{} holds invalid JSON ({}); correct it or download it again", source_,
         printable(message.substr(message.find(' ') + 1)));
  }

 private:
  struct Container {
    std::string key;
    bool is_array;
    Items items{};
    std::string member{};           ///< Of an object: the name whose value comes next.
    std::optional<Value> number{};  ///< Of an object: the special number that it stands for.
  };

  static std::string join(const std::string& key, const std::string& part) {
    return key.empty() ? part : key + '.' + part;
  }

  std::string next_key() const {
    if (open_.empty()) return prefix_;
    const Container& parent = open_.back();
    return join(parent.key, parent.is_array ? str("{}", parent.items.size()) : parent.member);
  }

  void check(bool within_limits) const {
    if (!within_limits) fail_damaged(source_, "its JSON values are too many, too long or too deeply nested");
  }

  bool open(bool is_array) {
    open_.push_back({next_key(), is_array});
    check(open_.size() <= kDeepestNesting && open_.back().key.size() <= kLongestKey);
    return true;
  }

  Container close() {
    Container closed = std::move(open_.back());
    open_.pop_back();
    return closed;
  }

  bool add(std::optional<Value> value) {
    check(++values_ <= kMostValues);
    if (!open_.empty() && open_.back().is_array) {
      check(open_.back().items.size() < kMostKeys);
      open_.back().items.push_back(std::move(value));
    } else {
      set(next_key(), value);
    }
    return true;
  }

  void set(std::string key, std::optional<Value>& value) {
    if (!value) return;
    check(key.size() <= kLongestKey && out_.entries().size() < kMostKeys);
    if (repeated_ == RepeatedKeys::refuse && out_.contains(key)) {
      fail_damaged(source_, str("{} appears twice", printable(key)));
    }
    out_.set(std::move(key), *std::move(value));
  }

  std::string_view source_;
  std::string prefix_;
  Metadata& out_;
  RepeatedKeys repeated_;
  std::vector<Container> open_;
  size_t values_ = 0;
};

}  // namespace

void flatten_json(std::string_view text, std::string_view source, std::string_view prefix, Metadata& out,
                  RepeatedKeys repeated) {
  Flattener flattener(source, prefix, out, repeated);
  const bool is_plain = text.find("NaN") == text.npos && text.find("Infinity") == text.npos;
  const std::string tagged = is_plain ? "" : tag_special_numbers(text);
  nlohmann::json::sax_parse(is_plain ? text : std::string_view(tagged), &flattener);
}

void flatten_json_file(const std::filesystem::path& path, std::string_view prefix, Metadata& out) {
  const std::string text = read_model_text(path);
  if (text.empty()) fail("{} is empty; download it again", path.string());
  flatten_json(text, path.string(), prefix, out);
}

std::vector<std::string> item_keys(const Metadata& metadata, std::string_view array, std::string_view member) {
  std::vector<std::string> keys;
  while (metadata.contains(str("{}.{}.{}", array, keys.size(), member)))
    keys.push_back(str("{}.{}", array, keys.size()));
  return keys;
}

std::string quote_json(std::string_view text) { return nlohmann::json(text).dump(); }

}  // namespace inferrel
