#include "server/json.h"

#include <algorithm>
#include <cmath>

#include "server/failure.h"
#include "text/tokenizers/characters.h"

namespace inferrel::server {
namespace {

constexpr size_t kMostItems = 1 << 18;

/// The library's own parser searches an ordered object for each key that it adds, and copies the members as they grow.
class Builder final : public nlohmann::json_sax<Json> {
 public:
  explicit Builder(std::string_view what) : what_(what) {}

  Json result() { return std::move(result_); }

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(int64_t value) override { return add(value); }
  bool number_unsigned(uint64_t value) override { return add(value); }
  bool number_float(double value, const std::string& /*spelling*/) override { return add(value); }
  bool string(std::string& value) override { return add(std::move(value)); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_array(size_t /*size*/) override { return open(); }
  bool start_object(size_t /*size*/) override { return open(); }
  bool end_array() override { return add(close().values); }

  bool key(std::string& name) override {
    open_.back().keys.push_back(std::move(name));
    return true;
  }

  bool end_object() override {
    auto [keys, values] = close();
    std::vector<std::string_view> sorted(keys.begin(), keys.end());
    std::ranges::sort(sorted);
    if (const auto twin = std::ranges::adjacent_find(sorted); twin != sorted.end()) {
      fail("{} has the key \"{}\" twice in one object", what_, *twin);
    }
    Json::object_t members;
    members.reserve(keys.size());
    for (size_t index = 0; index < keys.size(); ++index) {
      members.emplace_back(std::move(keys[index]), std::move(values[index]));
    }
    return add(std::move(members));
  }

  bool parse_error(size_t position, const std::string& /*token*/, const Json::exception& error) override {
    // The library's message reads "[id] parse error at ...: context - fault; last read: '...'".
    std::string_view fault = error.what();
    if (const size_t dash = fault.find(" - "); dash != fault.npos) fault.remove_prefix(dash + 3);
    fail("{} is not valid JSON at byte {}: {:.200}", what_, position, fault.substr(0, fault.find("; last read")));
  }

 private:
  struct Container {
    std::vector<std::string> keys;
    Json::array_t values;
  };

  bool open() {
    if (open_.size() == kDeepestJson) fail("{} is nested more than {} deep", what_, kDeepestJson);
    open_.emplace_back();
    return true;
  }

  Container close() {
    Container container = std::move(open_.back());
    open_.pop_back();
    return container;
  }

  bool add(Json value) {
    if (++count_ > kMostJsonValues) fail("{} has more than {} values; split it", what_, kMostJsonValues);
    (open_.empty() ? result_ : open_.back().values.emplace_back()) = std::move(value);
    return true;
  }

  std::string_view what_;
  std::vector<Container> open_;
  size_t count_ = 0;
  Json result_;
};

}  // namespace

Json parse_json(std::string_view text, std::string_view what) {
  Builder builder(what);
  Json::sax_parse(text, &builder);
  return builder.result();
}

std::string dump(const Json& value) {
  std::string text = value.dump(-1, ' ', false, Json::error_handler_t::replace);
  // Python's clients would split a stream's lines at these too.
  static constexpr std::pair<std::string_view, std::string_view> kBreaks[] = {
      {"\xC2\x85", "\\u0085"}, {"\xE2\x80\xA8", "\\u2028"}, {"\xE2\x80\xA9", "\\u2029"}};
  for (const auto& [bytes, escape] : kBreaks) {
    if (text.find(bytes) != std::string::npos) text = tokenizers::replace_all(text, bytes, escape);
  }
  return text;
}

bool is_token(const Json& value) {
  return value.is_number_unsigned() && value.get<uint64_t>() <= std::numeric_limits<Token>::max();
}

Field::Field(const Json* value, std::string path)
    : value_(value && !value->is_null() ? value : nullptr), path_(std::move(path)) {}

Field Field::operator[](std::string_view key) const {
  const Json* member = nullptr;
  if (value_) {
    if (const auto found = object().find(key); found != value_->end()) member = &*found;
  }
  return {member, path_.empty() ? std::string(key) : str("{}.{}", path_, key)};
}

const Json& Field::json() const {
  static const Json kNull;
  return value_ ? *value_ : kNull;
}

bool Field::is_blank() const { return is_string() ? string().empty() : json().empty(); }

const std::string& Field::string() const {
  expect(is_string(), "a string");
  return json().get_ref<const std::string&>();
}

bool Field::flag(bool fallback) const {
  if (!value_) return fallback;
  expect(value_->is_boolean(), "true or false");
  return value_->get<bool>();
}

double Field::number() const {
  expect(json().is_number(), "a number");
  return json().get<double>();
}

int64_t Field::integer(int64_t least, int64_t most) const {
  // Some clients have only floats.
  expect(json().is_number_integer() || (number() == std::trunc(number()) && std::abs(number()) < 0x1p63),
         "a whole number");
  const auto value = json().get<int64_t>();
  if (value < least) refuse(str("must be at least {}", least));
  if (value > most) refuse(str("must be at most {}", most));
  return value;
}

const Json& Field::object() const {
  expect(json().is_object(), "an object");
  return json();
}

std::vector<std::pair<std::string_view, Field>> Field::members() const {
  std::vector<std::pair<std::string_view, Field>> fields;
  if (!value_) return fields;
  if (object().size() > kMostItems) refuse(str("has more than {} members", kMostItems));
  for (const auto& [key, value] : value_->get_ref<const Json::object_t&>()) {
    fields.emplace_back(key, Field(&value, str("{}.{}", path_, key)));
  }
  return fields;
}

std::vector<Field> Field::items() const {
  std::vector<Field> fields;
  if (!value_) return fields;
  expect(is_list(), "a list");
  if (value_->size() > kMostItems) refuse(str("has more than {} items", kMostItems));
  for (const Json& item : *value_) fields.push_back({&item, str("{}[{}]", path_, fields.size())});
  return fields;
}

std::vector<std::string> Field::strings() const {
  if (is_string()) return {string()};
  std::vector<std::string> texts;
  for (const Field& item : items()) texts.push_back(item.string());
  return texts;
}

std::vector<Token> Field::tokens() const {
  std::vector<Token> ids;
  expect(!value_ || is_list(), "a list of token ids");
  for (const Json& item : json()) {
    expect(is_token(item), "a list of token ids");
    ids.push_back(item.get<Token>());
  }
  return ids;
}

void Field::refuse(std::string_view fault) const {
  Failure failure(400, str("{} {}", path_.empty() ? "the body" : path_, fault));
  failure.field = path_;
  throw failure;  // NOLINT(misc-throw-by-value-catch-by-reference)
}

void Field::expect(bool holds, std::string_view kind) const {
  if (!holds) refuse(value_ ? str("must be {}", kind) : str("is missing; give {}", kind));
}

}  // namespace inferrel::server
