#include "text/jinja/operators.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "text/jinja/formatting.h"
#include "text/jinja/printing.h"
#include "text/jinja/string_operations.h"

namespace inferrel::jinja {
namespace {

bool are_integers(const Value& left, const Value& right) { return left.is_integer() && right.is_integer(); }

[[noreturn]] void fail_on_overflow() { fail("an integer does not fit in 64 bits"); }

int64_t multiply_integers(int64_t left, int64_t right) {
  int64_t product = 0;
  if (__builtin_mul_overflow(left, right, &product)) fail_on_overflow();
  return product;
}

double divisor_of(const Value& value) {
  if (value.number() == 0) fail("division by zero");
  return value.number();
}

/// Whether C's remainder has the wrong sign: Python's takes that of the divisor.
bool needs_flooring(double remainder, double divisor) { return remainder != 0 && (remainder < 0) != (divisor < 0); }

String joined(const String& left, const String& right, bool markup) {
  String result = left.empty() ? right : left;
  if (!left.empty()) result.append(right);
  return result.as_markup(markup);
}

Value repeat_sequence(const Value& sequence, int64_t times) {
  if (sequence.is_string()) return repeat(sequence.string(), times);
  const List& list = sequence.list();
  Values items;
  for (int64_t round = 0; round < times && !list.empty(); ++round) {
    for (const Value& item : list) items.push_back(item);
  }
  return List(std::move(items), list.kind());
}

bool less_or_equal(const Value& left, const Value& right) { return less(left, right) || equal(left, right); }

}  // namespace

Value add(const Value& left, const Value& right) {
  if (left.is_string()) {
    if (!left.string().is_markup() && !right.string().is_markup()) return joined(left.string(), right.string(), false);
    return joined(escape_html(left.string()), escape_html(right.string()), true);
  }
  if (left.is_list()) return left.list().followed_by(right.list());
  if (!left.is_number()) left.reject("a number, a string or a list");
  if (!are_integers(left, right)) return left.number() + right.number();
  int64_t sum = 0;
  if (__builtin_add_overflow(left.integer(), right.integer(), &sum)) fail_on_overflow();
  return sum;
}

Value subtract(const Value& left, const Value& right) {
  if (!are_integers(left, right)) return left.number() - right.number();
  int64_t difference = 0;
  if (__builtin_sub_overflow(left.integer(), right.integer(), &difference)) fail_on_overflow();
  return difference;
}

Value multiply(const Value& left, const Value& right) {
  if (left.is_string() || left.is_list()) return repeat_sequence(left, right.integer());
  if (right.is_string() || right.is_list()) return repeat_sequence(right, left.integer());
  if (are_integers(left, right)) return multiply_integers(left.integer(), right.integer());
  return left.number() * right.number();
}

Value divide(const Value& left, const Value& right) { return left.number() / divisor_of(right); }

Value floor_divide(const Value& left, const Value& right) {
  const double divisor = divisor_of(right);
  if (!are_integers(left, right)) return std::round((left.number() - modulo(left, right).number()) / divisor);
  if (divisor == -1) return negate(left);  // The one quotient that can overflow.
  return left.integer() / right.integer() - needs_flooring(left.integer() % right.integer(), divisor);
}

Value modulo(const Value& left, const Value& right) {
  if (left.is_string()) return format_with_percent(left.string(), right);
  const double divisor = divisor_of(right);
  if (are_integers(left, right)) {
    const int64_t remainder = divisor == -1 ? 0 : left.integer() % right.integer();
    return needs_flooring(remainder, divisor) ? remainder + right.integer() : remainder;
  }
  const double remainder = std::fmod(left.number(), divisor);
  return needs_flooring(remainder, divisor) ? remainder + divisor : std::copysign(remainder, divisor);
}

Value power(const Value& left, const Value& right) {
  if (right.number() < 0) divisor_of(left);
  if (!are_integers(left, right) || right.integer() < 0) return std::pow(left.number(), right.number());
  int64_t result = 1;
  int64_t base = left.integer();
  for (int64_t exponent = right.integer(); exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) result = multiply_integers(result, base);
    if (exponent > 1) base = multiply_integers(base, base);
  }
  return result;
}

Value negate(const Value& operand) { return operand.is_integer() ? subtract(0, operand) : Value(-operand.number()); }

Value concatenate(const Value& left, const Value& right) { return joined(to_text(left), to_text(right), false); }

bool less(const Value& left, const Value& right) {
  spend_steps();
  if (left.is_string()) {
    spend_on_bytes(std::min(left.string().size(), right.string().size()));
    return left.string().view() < right.string().view();
  }
  if (left.is_list()) {
    const List& a = left.list();
    const List& b = right.list();
    const auto [at_a, at_b] = std::mismatch(a.begin(), a.end(), b.begin(), b.end(), equal);
    return at_b != b.end() && (at_a == a.end() || less(*at_a, *at_b));
  }
  return are_integers(left, right) ? left.integer() < right.integer() : left.number() < right.number();
}

bool contains(const Value& container, const Value& item) {
  if (container.is_string()) return find_first(container.string().view(), item.string().view()) != kNotFound;
  if (container.is_dict()) return container.dict().find(item) != nullptr;
  for (const Value& candidate : container.items()) {
    if (equal(candidate, item)) return true;
  }
  return false;
}

BinaryOperator find_comparison(std::string_view spelling) {
  if (spelling == "==") return [](const Value& a, const Value& b) -> Value { return equal(a, b); };
  if (spelling == "!=") return [](const Value& a, const Value& b) -> Value { return !equal(a, b); };
  if (spelling == "<") return [](const Value& a, const Value& b) -> Value { return less(a, b); };
  if (spelling == ">") return [](const Value& a, const Value& b) -> Value { return less(b, a); };
  if (spelling == "<=") return [](const Value& a, const Value& b) -> Value { return less_or_equal(a, b); };
  if (spelling == ">=") return [](const Value& a, const Value& b) -> Value { return less_or_equal(b, a); };
  if (spelling == "in") return [](const Value& a, const Value& b) -> Value { return contains(b, a); };
  if (spelling == "not in") return [](const Value& a, const Value& b) -> Value { return !contains(b, a); };
  return nullptr;
}

int64_t truncate_to_integer(double number) {
  if (!(std::abs(number) < 0x1p63)) fail_on_overflow();
  return static_cast<int64_t>(number);
}

List sorted(const List& items, const List& keys, bool descending) {
  Vector<size_t> order(items.size());
  std::iota(order.begin(), order.end(), 0);
  const auto before = [&](size_t a, size_t b) {
    if (descending ? less(keys[b], keys[a]) : less(keys[a], keys[b])) return true;
    return a < b && equal(keys[a], keys[b]);
  };
  // A heap stays in bounds even when the keys have no consistent order, as with NaN among them.
  std::make_heap(order.begin(), order.end(), before);
  std::sort_heap(order.begin(), order.end(), before);
  Values result;
  for (const size_t index : order) result.push_back(items[index]);
  return List(std::move(result));
}

}  // namespace inferrel::jinja
