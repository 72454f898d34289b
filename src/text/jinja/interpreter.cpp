#include "text/jinja/interpreter.h"

#include "text/jinja/access.h"
#include "text/jinja/errors.h"
#include "text/jinja/globals.h"
#include "text/jinja/loop.h"
#include "text/jinja/printing.h"
#include "text/jinja/syntax.h"

namespace inferrel::jinja {
namespace {

/// The variables of one block. Assignments never reach an enclosing block.
class Scope {
 public:
  explicit Scope(const Scope* parent = nullptr) : parent_(parent) {}

  const Value* find(std::string_view name) const {
    for (const Scope* scope = this; scope; scope = scope->parent_) {
      if (const Value* value = scope->variables_.find(name)) return value;
    }
    return nullptr;
  }

  void set(const String& name, Value value) { variables_.set(name, std::move(value)); }
  void clear() { variables_.clear(); }

  /// For a macro, which a namespace can carry out of the block that defined it.
  std::weak_ptr<const Scope> weak_reference() {
    if (!self_) self_ = std::shared_ptr<const Scope>(make_metered<bool>(), this);
    return self_;
  }

 private:
  const Scope* parent_;
  Dict variables_;
  std::shared_ptr<const Scope> self_;
};

/// How a body ended.
enum class Flow { completed, broke, continued };

class Interpreter {
 public:
  int line() const { return line_; }

  MarkedText run(const Body& body, const Dict& variables) {
    const Budget budget;
    const Globals globals;
    Scope scope;
    for (const Dict* names : {&globals.functions(), &variables}) {
      for (const Entry& entry : *names) scope.set(entry.key.string(), entry.value);
    }
    String out;
    execute(body, scope, out);
    return out.to_marked_text();
  }

 private:
  /// Counts one call of a macro or a recursive loop while it lives.
  class Call {
   public:
    explicit Call(Interpreter& interpreter) : depth_(interpreter.call_depth_) {
      if (++depth_ > kMaxCallDepth) fail("calls are nested more than {} deep", kMaxCallDepth);
    }
    ~Call() { --depth_; }

   private:
    int& depth_;
  };

  /// One run of a `for` statement.
  class LoopRun final : Loop::Driver {
   public:
    LoopRun(Interpreter& interpreter, const Statement& statement, const Scope& scope, const Value& items, int level)
        : interpreter_(interpreter),
          statement_(statement),
          scope_(scope),
          level_(level),
          loop_(make_metered<Loop>(items.items(), level, static_cast<Driver&>(*this))) {}
    ~LoopRun() { loop_->detach(); }

    Flow run(String& out) {
      Scope inner(&scope_);
      // Jinja2 runs `else` unless some round reached the end of the body.
      bool completed_once = false;
      while (const Value* item = loop_->next()) {
        inner.clear();
        inner.set(interpreter_.loop_name_, {loop_});
        assign(*statement_.target, *item, inner);
        const Flow flow = interpreter_.execute(statement_.body, inner, out);
        if (flow == Flow::broke) break;
        completed_once |= flow == Flow::completed;
      }
      inner.clear();
      return completed_once ? Flow::completed : interpreter_.execute(statement_.otherwise, inner, out);
    }

   private:
    bool accepts(const Value& item) override {
      if (!statement_.filter) return true;
      Scope inner(&scope_);
      assign(*statement_.target, item, inner);
      return interpreter_.evaluate(*statement_.filter, inner).is_true();
    }

    Value recurse(const Value& items) override {
      if (!statement_.recursive) fail("a loop calls itself but is not marked 'recursive'");
      const Call call(interpreter_);
      String out;
      LoopRun(interpreter_, statement_, scope_, items, level_ + 1).run(out);
      return out;
    }

    Interpreter& interpreter_;
    const Statement& statement_;
    const Scope& scope_;
    int level_;
    std::shared_ptr<Loop> loop_;
  };

  // Statements.

  Flow execute(const Body& body, Scope& scope, String& out) {
    check_stack();
    for (const Statement* statement : body) {
      spend_steps();
      line_ = statement->line;
      if (const Flow flow = execute(*statement, scope, out); flow != Flow::completed) return flow;
    }
    return Flow::completed;
  }

  Flow execute(const Statement& statement, Scope& scope, String& out) {
    using Kind = Statement::Kind;
    switch (statement.kind) {
      case Kind::print: out.append(to_text(evaluate(*statement.value, scope))); break;
      case Kind::set: assign(*statement.target, evaluate(*statement.value, scope), scope); break;
      case Kind::macro: assign(*statement.target, make_macro(statement, scope), scope); break;
      case Kind::call: out.append(to_text(call(*statement.value, scope, make_macro(statement, scope)))); break;
      case Kind::condition: return execute(chosen_branch(statement, scope), scope, out);
      case Kind::loop: return LoopRun(*this, statement, scope, evaluate(*statement.value, scope), 0).run(out);
      case Kind::capture: return capture(statement, scope, out);
      case Kind::scope: return execute_with_bindings(statement, scope, out);
      case Kind::break_loop: return Flow::broke;
      case Kind::continue_loop: return Flow::continued;
    }
    return Flow::completed;
  }

  const Body& chosen_branch(const Statement& statement, const Scope& scope) {
    for (const Branch& branch : statement.branches) {
      if (evaluate(*branch.condition, scope).is_true()) return branch.body;
    }
    return statement.otherwise;
  }

  Flow capture(const Statement& statement, Scope& scope, String& out) {
    Scope inner(&scope);
    String text;
    if (const Flow flow = execute(statement.body, inner, text); flow != Flow::completed) return flow;
    block_text_ = std::move(text);
    const Value value = evaluate(*statement.value, inner);
    if (statement.target) {
      assign(*statement.target, value, scope);
    } else {
      out.append(to_text(value));
    }
    return Flow::completed;
  }

  Flow execute_with_bindings(const Statement& statement, const Scope& scope, String& out) {
    Scope inner(&scope);
    for (const Binding& binding : statement.bindings) assign(*binding.target, evaluate(*binding.value, scope), inner);
    return execute(statement.body, inner, out);
  }

  static void assign(const Target& target, const Value& value, Scope& scope) {
    spend_steps();
    if (target.kind == Expression::Kind::variable) return scope.set(target.name, value);
    if (target.kind == Expression::Kind::attribute) {
      const Value owner = look_up(target.operands[0]->name, scope);
      auto* space = owner.is_object() ? dynamic_cast<Namespace*>(&owner.object()) : nullptr;
      if (!space) owner.reject("a namespace to assign to");
      return space->attributes.set(target.name, value);
    }
    const List parts = value.items();
    if (parts.size() != target.operands.size()) {
      fail("cannot unpack {} values into {} names", parts.size(), target.operands.size());
    }
    for (size_t i = 0; i < parts.size(); ++i) assign(*target.operands[i], parts[i], scope);
  }

  // Macros.

  Value make_macro(const Statement& macro, Scope& scope) {
    return make_function([this, &macro, home = scope.weak_reference()](const Arguments& arguments) -> Value {
      if (home.expired()) fail("a macro is called after the block that defined it has ended");
      const Call call(*this);
      const int calling_line = line_;
      Scope inner(home.lock().get());
      bind_parameters(macro, arguments, inner);
      String out;
      execute(macro.body, inner, out);
      line_ = calling_line;
      return out;
    });
  }

  void bind_parameters(const Statement& macro, const Arguments& arguments, Scope& scope) {
    const std::vector<Binding>& parameters = macro.bindings;
    for (size_t i = 0; i < parameters.size(); ++i) {
      const String& name = parameters[i].target->name;
      const Value* passed = arguments.find(i, name.view());
      const Expression* fallback = parameters[i].value;
      scope.set(name, passed ? *passed : fallback ? evaluate(*fallback, scope) : Undefined{name});
    }

    if (macro.takes_varargs) {
      scope.set(String("varargs"), List(arguments.after(parameters.size()).positional, List::Kind::tuple));
    } else if (arguments.positional.size() > parameters.size()) {
      fail("a macro with {} parameters is given {} arguments", parameters.size(), arguments.positional.size());
    }

    Dict other_keywords;
    for (const Entry& keyword : arguments.keywords) {
      const String& name = keyword.key.string();
      if (name.view() == "caller") {
        scope.set(name, keyword.value);
      } else if (!has_parameter(macro, name.view(), arguments.positional.size())) {
        if (!macro.takes_keywords) fail("a macro does not take the argument '{}'", name.view());
        other_keywords.set(name, keyword.value);
      }
    }
    if (macro.takes_keywords) scope.set(String("kwargs"), std::move(other_keywords));
  }

  static bool has_parameter(const Statement& macro, std::string_view name, size_t from_position) {
    for (size_t i = from_position; i < macro.bindings.size(); ++i) {
      spend_on_bytes(name.size());
      if (macro.bindings[i].target->name.view() == name) return true;
    }
    return false;
  }

  // Expressions.

  Value evaluate(const Expression& node, const Scope& scope) {
    using Kind = Expression::Kind;
    spend_steps();
    check_stack();
    line_ = node.line;
    const auto operand = [&](size_t index) { return evaluate(*node.operands[index], scope); };
    switch (node.kind) {
      case Kind::constant: return node.constant;
      case Kind::variable: return look_up(node.name, scope);
      case Kind::block_text: return block_text_;
      case Kind::list: return List(evaluate_all(node, scope));
      case Kind::tuple: return List(evaluate_all(node, scope), List::Kind::tuple);
      case Kind::dict: return evaluate_dict(node, scope);
      case Kind::attribute: return get_attribute(operand(0), node.name);
      case Kind::item: return apply(get_item, node, scope);
      case Kind::binary: return apply(node.operation, node, scope);
      case Kind::slice: return evaluate_slice(node, scope);
      case Kind::call: return call(node, scope, {});
      case Kind::filter:
      case Kind::test: return apply_builtin(node, scope);
      case Kind::negative: return negate(operand(0));
      case Kind::logical_not: return !operand(0).is_true();
      case Kind::logical_and:
      case Kind::logical_or: return short_circuit(node, scope);
      case Kind::conditional: return operand(operand(0).is_true() ? 1 : 2);
      case Kind::comparison: return compare(node, scope);
      case Kind::keyword:
      case Kind::spread:
      case Kind::spread_keywords:
      case Kind::link: break;  // These only wrap a value. The enclosing node gives it its meaning.
    }
    return operand(0);
  }

  static Value look_up(const String& name, const Scope& scope) {
    const Value* value = scope.find(name.view());
    return value ? *value : Undefined{name};
  }

  Values evaluate_all(const Expression& node, const Scope& scope) {
    Values values;
    for (const Expression* operand : node.operands) values.push_back(evaluate(*operand, scope));
    return values;
  }

  Value evaluate_dict(const Expression& node, const Scope& scope) {
    const Values parts = evaluate_all(node, scope);
    Dict dict;
    for (size_t i = 0; i < parts.size(); i += 2) dict.set(parts[i], parts[i + 1]);
    return dict;
  }

  Value evaluate_slice(const Expression& node, const Scope& scope) {
    const Values parts = evaluate_all(node, scope);
    return get_slice(parts[0], parts[1], parts[2], parts[3]);
  }

  Value apply(BinaryOperator operation, const Expression& node, const Scope& scope) {
    const Value left = evaluate(*node.operands[0], scope);
    return operation(left, evaluate(*node.operands[1], scope));
  }

  Value short_circuit(const Expression& node, const Scope& scope) {
    Value left = evaluate(*node.operands[0], scope);
    if (left.is_true() == (node.kind == Expression::Kind::logical_or)) return left;
    return evaluate(*node.operands[1], scope);
  }

  Value compare(const Expression& node, const Scope& scope) {
    Value left = evaluate(*node.operands[0], scope);
    for (size_t i = 1; i < node.operands.size(); ++i) {
      Value right = evaluate(*node.operands[i], scope);
      if (!node.operands[i]->operation(left, right).is_true()) return false;
      left = std::move(right);
    }
    return true;
  }

  Arguments evaluate_arguments(const Expression& node, const Scope& scope) {
    Arguments arguments;
    for (size_t i = 1; i < node.operands.size(); ++i) {
      const Expression& argument = *node.operands[i];
      Value value = evaluate(argument, scope);
      if (argument.kind == Expression::Kind::keyword) {
        arguments.keywords.set(argument.name, std::move(value));
      } else if (argument.kind == Expression::Kind::spread) {
        for (const Value& item : value.items()) arguments.positional.push_back(item);
      } else if (argument.kind == Expression::Kind::spread_keywords) {
        for (const Entry& entry : value.dict()) arguments.keywords.set(entry.key.string(), entry.value);
      } else {
        arguments.positional.push_back(std::move(value));
      }
    }
    return arguments;
  }

  Value apply_builtin(const Expression& node, const Scope& scope) {
    if (!node.builtin) {
      fail("there is no {} named '{}'", node.kind == Expression::Kind::test ? "test" : "filter", node.name.view());
    }
    const Value subject = evaluate(*node.operands[0], scope);
    return node.builtin(subject, evaluate_arguments(node, scope));
  }

  /// `caller` is the body of a `call` block, or undefined.
  Value call(const Expression& node, const Scope& scope, const Value& caller) {
    const Expression& callee = *node.operands[0];
    const Value function = evaluate(callee, scope);
    if (function.is_undefined() && callee.kind == Expression::Kind::attribute) {
      fail("'{}' is not a method that a template may call on this value", callee.name.view());
    }
    Arguments arguments = evaluate_arguments(node, scope);
    if (!caller.is_undefined()) arguments.keywords.set(String("caller"), caller);
    return function.object().call(arguments);
  }

  const String loop_name_{"loop"};
  String block_text_;
  int line_ = 1;
  int call_depth_ = 0;
};

}  // namespace

MarkedText render(const Syntax& syntax, const Dict& variables) {
  Interpreter interpreter;
  try {
    return interpreter.run(syntax.body, variables);
  } catch (const Refusal&) {
    throw;
  } catch (const Error& error) {
    fail_on_rendering(interpreter.line(), error.what());
  }
}

}  // namespace inferrel::jinja
