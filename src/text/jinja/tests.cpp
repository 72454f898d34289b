#include "text/jinja/tests.h"

#include "text/jinja/filters.h"
#include "text/jinja/methods.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"

namespace inferrel::jinja {
namespace {

template <bool (Value::*kPredicate)() const>
Value holds(const Value& subject, const Arguments&) {
  return (subject.*kPredicate)();
}

template <char... kSpelling>
Value compares(const Value& subject, const Arguments& arguments) {
  static constexpr char kOperator[] = {kSpelling..., '\0'};
  return find_comparison(kOperator)(subject, arguments.required(0, "other"));
}

template <bool kExpected>
Value is_exactly(const Value& subject, const Arguments&) {
  return subject.is_bool() && subject.is_true() == kExpected;
}

template <int kRemainder>
Value has_parity(const Value& subject, const Arguments&) {
  return equal(modulo(subject, 2), kRemainder);
}

template <Builtin (*kFind)(std::string_view)>
Value names_builtin(const Value& subject, const Arguments&) {
  return subject.is_string() && kFind(subject.string().view()) != nullptr;
}

Value ask_text(const Value& subject, std::string_view method) {
  const Value text = to_text(subject);
  return find_method(text, method)(text, {});
}

Value is_divisible(const Value& subject, const Arguments& arguments) {
  return equal(modulo(subject, arguments.required(0, "num")), 0);
}

// Undefined has a length, items and a call operator in Jinja2, so it passes the next three tests.

Value is_iterable(const Value& subject, const Arguments&) {
  return subject.is_string() || subject.is_list() || subject.is_dict() || subject.is_undefined();
}

Value is_sequence(const Value& subject, const Arguments& arguments) {
  return subject.is_list() ? subject.list().is_indexable() : is_iterable(subject, arguments);
}

Value is_callable(const Value& subject, const Arguments&) {
  return subject.is_undefined() || (subject.is_object() && subject.object().is_callable());
}

/// Python's `is`. Containers are compared by address, and other values by type and content.
Value is_same(const Value& subject, const Arguments& arguments) {
  const Value& other = arguments.required(0, "other");
  if (subject.type_name() != other.type_name() || subject.is_undefined()) return false;
  if (subject.is_dict()) return &subject.dict() == &other.dict();
  return equal(subject, other) && (!subject.is_list() || subject.list().begin() == other.list().begin());
}

constexpr NamedBuiltin kTests[] = {
    {"!=", compares<'!', '='>},
    {"<", compares<'<'>},
    {"<=", compares<'<', '='>},
    {"==", compares<'=', '='>},
    {">", compares<'>'>},
    {">=", compares<'>', '='>},
    {"boolean", holds<&Value::is_bool>},
    {"callable", is_callable},
    {"defined", [](const Value& subject, const Arguments&) -> Value { return !subject.is_undefined(); }},
    {"divisibleby", is_divisible},
    {"eq", compares<'=', '='>},
    {"equalto", compares<'=', '='>},
    {"escaped",
     [](const Value& subject, const Arguments&) -> Value {
       return subject.is_string() && subject.string().is_markup();
     }},
    {"even", has_parity<0>},
    {"false", is_exactly<false>},
    {"filter", names_builtin<find_filter>},
    {"float", holds<&Value::is_float>},
    {"ge", compares<'>', '='>},
    {"greaterthan", compares<'>'>},
    {"gt", compares<'>'>},
    {"in", compares<'i', 'n'>},
    {"integer",
     [](const Value& subject, const Arguments&) -> Value { return subject.is_integer() && !subject.is_bool(); }},
    {"iterable", is_iterable},
    {"le", compares<'<', '='>},
    {"lessthan", compares<'<'>},
    {"lower", [](const Value& subject, const Arguments&) { return ask_text(subject, "islower"); }},
    {"lt", compares<'<'>},
    {"mapping", holds<&Value::is_dict>},
    {"ne", compares<'!', '='>},
    {"none", holds<&Value::is_none>},
    {"number", holds<&Value::is_number>},
    {"odd", has_parity<1>},
    {"sameas", is_same},
    {"sequence", is_sequence},
    {"string", holds<&Value::is_string>},
    {"test", names_builtin<find_test>},
    {"true", is_exactly<true>},
    {"undefined", holds<&Value::is_undefined>},
    {"upper", [](const Value& subject, const Arguments&) { return ask_text(subject, "isupper"); }},
};

}  // namespace

Builtin find_test(std::string_view name) { return find_builtin(kTests, name); }

}  // namespace inferrel::jinja
