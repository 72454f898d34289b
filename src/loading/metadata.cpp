#include "loading/metadata.h"

#include <fmt/ranges.h>

#include <cmath>
#include <span>

#include "base/error.h"

namespace inferrel {
namespace {

template <class T>
std::optional<T> convert(const Metadata::Value& value) {
  if (const T* same = std::get_if<T>(&value)) return *same;
  if constexpr (std::is_arithmetic_v<T>) {
    if (const auto* integer = std::get_if<int64_t>(&value)) return static_cast<T>(*integer);
  }
  if constexpr (std::is_same_v<T, int64_t>) {
    const auto* number = std::get_if<double>(&value);
    if (number && std::abs(*number) < 0x1p62 && *number == std::trunc(*number)) return static_cast<T>(*number);
  }
  return std::nullopt;
}

template <class T>
T get(const Metadata& metadata, std::string_view key, std::optional<T> fallback, std::string_view kind) {
  const Metadata::Value* value = metadata.find(key);
  if (!value && !fallback) fail("the model's settings lack {}; get a complete copy of the model", key);
  std::optional<T> result = value ? convert<T>(*value) : std::move(fallback);
  if (!result) fail("the model's setting {} must be {}, not {}; correct it", key, kind, to_string(*value));
  return *std::move(result);
}

template <class T>
std::vector<T> get_list(const Metadata& metadata, std::string_view key, std::string_view kind) {
  const Metadata::Value* value = metadata.find(key);
  if (!value) return {};
  if (const auto* same = std::get_if<std::vector<T>>(value)) return *same;
  if (const auto* integers = std::get_if<Metadata::Integers>(value)) {
    if constexpr (std::is_same_v<T, double>) return {integers->begin(), integers->end()};
    if (integers->empty()) return {};  // JSON's [] has no element type
  }
  return {get<T>(metadata, key, std::nullopt, kind)};
}

}  // namespace

const Metadata::Value* Metadata::find(std::string_view key) const {
  const auto entry = entries_.find(key);
  return entry == entries_.end() ? nullptr : &entry->second;
}

bool Metadata::flag(std::string_view key, std::optional<bool> fallback) const {
  return get(*this, key, fallback, "true or false");
}

int64_t Metadata::integer(std::string_view key, std::optional<int64_t> fallback) const {
  return get(*this, key, fallback, "an integer");
}

double Metadata::number(std::string_view key, std::optional<double> fallback) const {
  return get(*this, key, fallback, "a number");
}

std::string Metadata::string(std::string_view key, std::optional<std::string_view> fallback) const {
  return get(*this, key, std::optional<std::string>(fallback), "a string");
}

Metadata::Integers Metadata::integers(std::string_view key) const {
  return get_list<int64_t>(*this, key, "a list of integers");
}

Metadata::Numbers Metadata::numbers(std::string_view key) const {
  return get_list<double>(*this, key, "a list of numbers");
}

Metadata::Strings Metadata::strings(std::string_view key) const {
  return get_list<std::string>(*this, key, "a list of strings");
}

std::string to_string(const Metadata::Value& value) {
  constexpr size_t kBytes = 60;
  constexpr size_t kItems = 6;
  return std::visit(
      []<class T>(const T& held) {
        if constexpr (std::is_arithmetic_v<T>) {
          return fmt::format("{}", held);
        } else if constexpr (std::is_same_v<T, std::string>) {
          return fmt::format("{:?}{}", held.substr(0, kBytes), held.size() > kBytes ? "..." : "");
        } else {
          if (held.size() <= kItems) return fmt::format("{}", held);
          return fmt::format("{}... ({} items)", std::span(held).first(kItems), held.size());
        }
      },
      value);
}

}  // namespace inferrel
