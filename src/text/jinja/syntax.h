#pragma once

#include <deque>
#include <vector>

#include "text/jinja/object.h"
#include "text/jinja/operators.h"

namespace inferrel::jinja {

struct Expression {
  /// Each comment lists the operands.
  enum class Kind {
    constant,
    variable,
    list,             ///< The items.
    tuple,            ///< The items.
    dict,             ///< A key, its value, and so on.
    attribute,        ///< The subject.
    item,             ///< The subject and the key.
    slice,            ///< The subject, start, stop and step.
    call,             ///< The callee, then the arguments.
    filter,           ///< The subject, then the arguments.
    test,             ///< The subject, then the arguments.
    keyword,          ///< The value of the argument `name=value`.
    spread,           ///< The list of the argument `*list`.
    spread_keywords,  ///< The dict of the argument `**dict`.
    block_text,       ///< None: it is the output of the body that a `set` or `filter` block filters.
    negative,         ///< The number.
    logical_not,      ///< The condition.
    logical_and,      ///< Left and right.
    logical_or,       ///< Left and right.
    conditional,      ///< The condition, the value if it holds, and the value if not.
    binary,           ///< Left and right.
    comparison,       ///< The first value, then a link for each further one, as in `a < b <= c`.
    link,             ///< The right side.
  };

  Kind kind;
  std::vector<const Expression*> operands{};
  int line = 0;
  int depth = 1;
  Value constant{};
  String name{};                       ///< Of a variable, attribute, filter, test or keyword.
  BinaryOperator operation = nullptr;  ///< Of a binary expression or a link.
  /// Of a filter or test. An unknown one is null and fails only when it is reached, since templates often hold branches
  /// written for other engines.
  Builtin builtin = nullptr;
};

struct Statement;
using Body = std::vector<const Statement*>;

/// What a value is assigned to: a variable, a tuple of targets, or an attribute of a namespace.
using Target = Expression;

struct Binding {
  const Target* target;
  const Expression* value;  ///< Null for a parameter without a default.
};

struct Branch {
  const Expression* condition;
  Body body;
};

struct Statement {
  enum class Kind {
    print,      ///< `value`, which may be the template's plain text.
    condition,  ///< `branches` and `otherwise`.
    loop,       ///< `target` in `value` if `filter`: `body`, or else `otherwise`.
    set,        ///< `target` = `value`.
    capture,    ///< `value` is computed from the output of `body`, then assigned to `target` or, without one, printed.
    scope,      ///< `body` with `bindings`.
    macro,      ///< `target` names it; `bindings` are its parameters; `body`.
    call,       ///< `value` is called with `bindings` and `body` as the macro `caller`.
    break_loop,
    continue_loop,
  };

  Kind kind;
  int line = 0;
  const Target* target = nullptr;
  const Expression* value = nullptr;
  const Expression* filter = nullptr;
  std::vector<Binding> bindings{};
  std::vector<Branch> branches{};
  Body body{};
  Body otherwise{};
  bool recursive = false;       ///< A loop may call itself.
  bool takes_varargs = false;   ///< A macro's body mentions `varargs`.
  bool takes_keywords = false;  ///< A macro's body mentions `kwargs`.
};

/// A parsed template. It owns every node side by side, so freeing a deep tree takes no stack.
struct Syntax {
  std::deque<Expression> expressions;
  std::deque<Statement> statements;
  Body body;
};

}  // namespace inferrel::jinja
