#pragma once

#include <cstdint>

#include "text/jinja/value.h"

// Python's operators. Integers have 64 bits, and one that would need more is an error.
namespace inferrel::jinja {

using BinaryOperator = Value (*)(const Value& left, const Value& right);

Value add(const Value& left, const Value& right);
Value subtract(const Value& left, const Value& right);
Value multiply(const Value& left, const Value& right);
Value divide(const Value& left, const Value& right);
Value floor_divide(const Value& left, const Value& right);
Value modulo(const Value& left, const Value& right);
Value power(const Value& left, const Value& right);
Value negate(const Value& operand);
/// Jinja's `~`.
Value concatenate(const Value& left, const Value& right);

bool less(const Value& left, const Value& right);
bool contains(const Value& container, const Value& item);
/// The operator that is spelled so: "==", "<=", "in", "not in" and the like. Null if there is none.
BinaryOperator find_comparison(std::string_view spelling);

int64_t truncate_to_integer(double number);

/// The items in the order of their keys. Equal ones keep their order.
List sorted(const List& items, const List& keys, bool descending);

}  // namespace inferrel::jinja
