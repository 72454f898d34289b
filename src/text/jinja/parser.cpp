#include "text/jinja/parser.h"

#include <algorithm>
#include <charconv>

#include "base/text_file.h"
#include "text/jinja/errors.h"
#include "text/jinja/filters.h"
#include "text/jinja/lexer.h"
#include "text/jinja/syntax.h"
#include "text/jinja/tests.h"

namespace inferrel::jinja {
namespace {

using Kind = Expression::Kind;
using Operands = std::vector<const Expression*>;
using Words = std::initializer_list<std::string_view>;

struct Infix {
  std::string_view symbol;
  int precedence;
  BinaryOperator operation;
};

// In Jinja, unlike Python, `**` too groups from the left.
constexpr Infix kInfixes[] = {
    {"+", 1, add},    {"-", 1, subtract},      {"~", 2, concatenate}, {"*", 3, multiply},
    {"/", 3, divide}, {"//", 3, floor_divide}, {"%", 3, modulo},      {"**", 4, power},
};

/// The lexemes of a template, read from first to last.
class Cursor {
 public:
  explicit Cursor(std::string_view source) : lexemes_(lex(source)) {}

  const Lexeme& peek(size_t ahead = 0) const { return lexemes_[std::min(next_ + ahead, lexemes_.size() - 1)]; }
  const Lexeme& take() { return lexemes_[std::min(next_++, lexemes_.size() - 1)]; }
  bool at(Lexeme::Kind kind) const { return peek().kind == kind; }

  /// Whether the lexeme is this symbol or name.
  bool at(std::string_view word, size_t ahead = 0) const {
    const Lexeme& lexeme = peek(ahead);
    return (lexeme.kind == Lexeme::Kind::symbol || lexeme.kind == Lexeme::Kind::name) && lexeme.text == word;
  }

  bool at_any(Words words, size_t ahead = 0) const {
    return std::any_of(words.begin(), words.end(), [&](std::string_view word) { return at(word, ahead); });
  }

  bool skip(std::string_view word) {
    const bool found = at(word);
    next_ += found;
    return found;
  }

  void expect(std::string_view word) {
    if (!skip(word)) reject(str("'{}'", word));
  }

  const Lexeme& expect(Lexeme::Kind kind, std::string_view wanted) {
    if (!at(kind)) reject(wanted);
    return take();
  }

  [[noreturn]] void reject(std::string_view wanted) const {
    if (at(Lexeme::Kind::end)) complain(str("expected {} before the end", wanted));
    complain(str("expected {} but found '{}'", wanted, peek().text));
  }

  [[noreturn]] void complain(std::string_view cause) const { fail_on_syntax(peek().line, cause); }

 private:
  std::vector<Lexeme> lexemes_;
  size_t next_ = 0;
};

/// Recursive descent over Jinja's grammar.
class Parser : Cursor {
 public:
  Parser(std::string_view source, Syntax& syntax) : Cursor(source), syntax_(syntax) {}

  void parse_template() { syntax_.body = parse_statements({}); }

 private:
  /// Counts one level of nesting while it lives.
  class Nested {
   public:
    explicit Nested(Parser& parser) : nesting_(parser.nesting_) {
      if (++nesting_ > kMaxSyntaxNesting) parser.complain(str("it is nested more than {} deep", kMaxSyntaxNesting));
    }
    ~Nested() { --nesting_; }

   private:
    int& nesting_;
  };

  // Statements.

  Statement& make(Statement::Kind kind) {
    return syntax_.statements.emplace_back(Statement{.kind = kind, .line = peek().line});
  }

  /// Reads up to the name of a tag in `endings`, or to the end of the template if there are none.
  Body parse_statements(Words endings) {
    Body body;
    while (!at(Lexeme::Kind::end)) {
      if (at(Lexeme::Kind::block_begin)) {
        take();
        if (at_any(endings)) return body;
        body.push_back(&parse_block());
        expect(Lexeme::Kind::block_end, "'%}'");
      } else {
        body.push_back(&parse_print());
      }
    }
    if (endings.size() > 0) reject(str("'{}'", *std::rbegin(endings)));
    return body;
  }

  /// Reads the end of an opening tag, and the statements after it.
  Body parse_body(Words endings) {
    const Nested nested(*this);
    skip(":");
    expect(Lexeme::Kind::block_end, "'%}'");
    return parse_statements(endings);
  }

  Body parse_body_through(std::string_view ending) {
    Body body = parse_body({ending});
    take();
    return body;
  }

  Statement& parse_print() {
    Statement& statement = make(Statement::Kind::print);
    if (const Lexeme& first = take(); first.kind == Lexeme::Kind::text) {
      statement.value = make_constant(String(first.text));
    } else {
      statement.value = parse_tuple();
      expect(Lexeme::Kind::print_end, "'}}'");
    }
    return statement;
  }

  Statement& parse_block() {
    if (skip("if")) return parse_if();
    if (skip("for")) return parse_for();
    if (skip("set")) return parse_set();
    if (skip("macro")) return parse_macro();
    if (skip("call")) return parse_call_block();
    if (skip("filter")) return parse_filter_block();
    if (skip("with")) return parse_with();
    if (skip("generation")) return parse_generation();
    if (!at_any({"break", "continue"})) complain(str("the tag '{}' is unknown or out of place", peek().text));
    if (!in_loop_) complain(str("'{}' is outside a loop", peek().text));
    return make(take().text == "break" ? Statement::Kind::break_loop : Statement::Kind::continue_loop);
  }

  Statement& parse_if() {
    Statement& statement = make(Statement::Kind::condition);
    do {
      const Expression* condition = parse_tuple(&Parser::parse_or);
      statement.branches.push_back({condition, parse_body({"elif", "else", "endif"})});
    } while (skip("elif"));
    if (take().text == "else") statement.otherwise = parse_body_through("endif");
    return statement;
  }

  Statement& parse_for() {
    Statement& statement = make(Statement::Kind::loop);
    statement.target = parse_tuple(&Parser::parse_target);
    expect("in");
    statement.value = parse_tuple(&Parser::parse_or);
    if (skip("if")) statement.filter = parse_expression();
    statement.recursive = skip("recursive");
    const bool was_in_loop = std::exchange(in_loop_, true);
    statement.body = parse_body({"else", "endfor"});
    in_loop_ = was_in_loop;
    if (take().text == "else") statement.otherwise = parse_body_through("endfor");
    return statement;
  }

  Statement& parse_set() {
    Statement& statement = make(Statement::Kind::set);
    statement.target = parse_tuple(&Parser::parse_target);
    if (skip("=")) {
      statement.value = parse_tuple();
      return statement;
    }
    statement.kind = Statement::Kind::capture;
    statement.value = parse_filters(make(Kind::block_text));
    statement.body = parse_body_through("endset");
    return statement;
  }

  Statement& parse_filter_block() {
    Statement& statement = make(Statement::Kind::capture);
    statement.value = parse_filters(parse_filter(make(Kind::block_text)));
    statement.body = parse_body_through("endfilter");
    return statement;
  }

  Statement& parse_with() {
    Statement& statement = make(Statement::Kind::scope);
    while (!at(Lexeme::Kind::block_end)) {
      if (!statement.bindings.empty()) expect(",");
      const Target* target = parse_tuple(&Parser::parse_target);
      expect("=");
      statement.bindings.push_back({target, parse_expression()});
    }
    statement.body = parse_body_through("endwith");
    return statement;
  }

  /// transformers uses this tag to find the assistant's text for training. It renders as its body.
  Statement& parse_generation() {
    Statement& statement = make(Statement::Kind::scope);
    statement.body = parse_body_through("endgeneration");
    return statement;
  }

  Statement& parse_macro() {
    Statement& statement = make(Statement::Kind::macro);
    statement.target = make_named(Kind::variable, take_name());
    expect("(");
    parse_parameters(statement);
    parse_macro_body(statement, "endmacro");
    return statement;
  }

  Statement& parse_call_block() {
    Statement& statement = make(Statement::Kind::call);
    if (skip("(")) parse_parameters(statement);
    statement.value = parse_expression();
    if (statement.value->kind != Kind::call) complain("'call' is not followed by a call");
    parse_macro_body(statement, "endcall");
    return statement;
  }

  void parse_parameters(Statement& macro) {
    for (bool first = true; has_more_before(")", first); first = false) {
      const Target* name = make_named(Kind::variable, take_name());
      macro.bindings.push_back({name, skip("=") ? parse_expression() : nullptr});
    }
  }

  void parse_macro_body(Statement& macro, std::string_view ending) {
    const auto first_expression = std::ssize(syntax_.expressions);
    const bool was_in_loop = std::exchange(in_loop_, false);
    macro.body = parse_body_through(ending);
    in_loop_ = was_in_loop;
    for (auto node = syntax_.expressions.begin() + first_expression; node != syntax_.expressions.end(); ++node) {
      macro.takes_varargs |= node->kind == Kind::variable && node->name.view() == "varargs";
      macro.takes_keywords |= node->kind == Kind::variable && node->name.view() == "kwargs";
    }
  }

  const Target* parse_target() {
    const Nested nested(*this);
    if (skip("(")) {
      const Target* inner = parse_tuple(&Parser::parse_target);
      expect(")");
      return inner;
    }
    const Target* variable = make_named(Kind::variable, take_name());
    return skip(".") ? make_named(Kind::attribute, take_name(), {variable}) : variable;
  }

  // Expressions, from the loosest binding to the tightest.

  Expression* make(Kind kind, Operands operands = {}) {
    int depth = 1;
    for (const Expression* operand : operands) depth = std::max(depth, operand->depth + 1);
    if (depth > kMaxExpressionDepth)
      complain(str("an expression is more than {} operations deep", kMaxExpressionDepth));
    return &syntax_.expressions.emplace_back(Expression{kind, std::move(operands), peek().line, depth});
  }

  Expression* make_named(Kind kind, std::string_view name, Operands operands = {}) {
    Expression* expression = make(kind, std::move(operands));
    expression->name = String(name);
    return expression;
  }

  const Expression* make_constant(Value value) {
    Expression* expression = make(Kind::constant);
    expression->constant = std::move(value);
    return expression;
  }

  const Expression* make_operation(Kind kind, BinaryOperator operation, Operands operands) {
    Expression* expression = make(kind, std::move(operands));
    expression->operation = operation;
    return expression;
  }

  std::string_view take_name() { return expect(Lexeme::Kind::name, "a name").text; }

  /// Steps through a list with commas, which may end in one, and past its `closing` bracket.
  bool has_more_before(std::string_view closing, bool first) {
    if (skip(closing)) return false;
    if (!first && !skip(",")) reject(str("',' or '{}'", closing));
    return !skip(closing);
  }

  /// One item, or a tuple if there is a comma.
  const Expression* parse_tuple(const Expression* (Parser::*parse_item)() = &Parser::parse_expression) {
    Operands items{(this->*parse_item)()};
    if (!at(",")) return items[0];
    while (skip(",") && !at_any({")", "in", "="}) && !at(Lexeme::Kind::block_end) && !at(Lexeme::Kind::print_end)) {
      items.push_back((this->*parse_item)());
    }
    return make(Kind::tuple, std::move(items));
  }

  const Expression* parse_expression() {
    const Nested nested(*this);
    const Expression* result = parse_or();
    while (skip("if")) {
      const Expression* condition = parse_or();
      result = make(Kind::conditional, {condition, result, skip("else") ? parse_expression() : make_constant({})});
    }
    return result;
  }

  const Expression* parse_or() {
    const Expression* result = parse_and();
    while (skip("or")) result = make(Kind::logical_or, {result, parse_and()});
    return result;
  }

  const Expression* parse_and() {
    const Expression* result = parse_not();
    while (skip("and")) result = make(Kind::logical_and, {result, parse_not()});
    return result;
  }

  const Expression* parse_not() {
    if (!skip("not")) return parse_comparison();
    const Nested nested(*this);
    return make(Kind::logical_not, {parse_not()});
  }

  BinaryOperator take_comparison() {
    if (at("not") && at("in", 1)) {
      take();
      take();
      return find_comparison("not in");
    }
    return at_any({"==", "!=", "<", "<=", ">", ">=", "in"}) ? find_comparison(take().text) : nullptr;
  }

  const Expression* parse_comparison() {
    Operands chain{parse_infix(1)};
    while (const BinaryOperator comparison = take_comparison()) {
      chain.push_back(make_operation(Kind::link, comparison, {parse_infix(1)}));
    }
    return chain.size() == 1 ? chain[0] : make(Kind::comparison, std::move(chain));
  }

  const Expression* parse_infix(int least_precedence) {
    const Expression* result = parse_filters_and_tests(parse_unary());
    while (true) {
      const Infix* infix =
          std::find_if(std::begin(kInfixes), std::end(kInfixes), [&](const Infix& known) { return at(known.symbol); });
      if (infix == std::end(kInfixes) || infix->precedence < least_precedence) return result;
      take();
      result = make_operation(Kind::binary, infix->operation, {result, parse_infix(infix->precedence + 1)});
    }
  }

  const Expression* parse_filters_and_tests(const Expression* subject) {
    while (at_any({"|", "is", "("})) {
      subject = skip("|") ? parse_filter(subject) : skip("is") ? parse_test(subject) : parse_call(subject);
    }
    return subject;
  }

  const Expression* parse_filters(const Expression* subject) {
    while (skip("|")) subject = parse_filter(subject);
    return subject;
  }

  const Expression* parse_filter(const Expression* subject) {
    const std::string_view name = take_name();
    Expression* filter = make_named(Kind::filter, name, at("(") ? parse_arguments(subject) : Operands{subject});
    filter->builtin = find_filter(name);
    return filter;
  }

  /// A test may take one argument without brackets: `n is divisibleby 3`.
  bool at_bare_argument() const {
    if (at(Lexeme::Kind::name)) return !at_any({"else", "or", "and"});
    return at(Lexeme::Kind::string) || at(Lexeme::Kind::integer) || at(Lexeme::Kind::real) || at_any({"[", "{"});
  }

  const Expression* parse_test(const Expression* subject) {
    const bool negated = skip("not");
    const std::string_view name = take_name();
    Operands operands{subject};
    if (at("(")) {
      operands = parse_arguments(subject);
    } else if (at_bare_argument()) {
      operands.push_back(parse_postfix(parse_primary()));
    }
    Expression* test = make_named(Kind::test, name, std::move(operands));
    test->builtin = find_test(name);
    return negated ? make(Kind::logical_not, {test}) : test;
  }

  const Expression* parse_unary() {
    if (!at_any({"-", "+"})) return parse_postfix(parse_primary());
    const Nested nested(*this);
    if (take().text == "-") return make(Kind::negative, {parse_unary()});
    return make_operation(Kind::binary, add, {make_constant(0), parse_unary()});
  }

  const Expression* parse_postfix(const Expression* subject) {
    while (at_any({".", "[", "("})) {
      subject = skip(".") ? parse_attribute(subject) : skip("[") ? parse_subscript(subject) : parse_call(subject);
    }
    return subject;
  }

  const Expression* parse_attribute(const Expression* subject) {
    if (at(Lexeme::Kind::integer)) return make(Kind::item, {subject, parse_number()});
    return make_named(Kind::attribute, take_name(), {subject});
  }

  const Expression* parse_subscript(const Expression* subject) {
    const auto parse_bound = [&] { return at_any({":", "]"}) ? make_constant(None{}) : parse_expression(); };
    Operands operands{subject, at(":") ? parse_bound() : parse_tuple()};
    const bool is_slice = skip(":");
    if (is_slice) {
      operands.push_back(parse_bound());
      operands.push_back(skip(":") ? parse_bound() : make_constant(None{}));
    }
    expect("]");
    return make(is_slice ? Kind::slice : Kind::item, std::move(operands));
  }

  const Expression* parse_call(const Expression* callee) { return make(Kind::call, parse_arguments(callee)); }

  /// `first`, then the arguments in brackets.
  Operands parse_arguments(const Expression* first) {
    Operands operands{first};
    expect("(");
    while (has_more_before(")", operands.size() == 1)) operands.push_back(parse_argument());
    return operands;
  }

  const Expression* parse_argument() {
    if (skip("*")) return make(Kind::spread, {parse_expression()});
    if (skip("**")) return make(Kind::spread_keywords, {parse_expression()});
    if (!at("=", 1)) return parse_expression();
    const std::string_view name = take_name();
    take();
    return make_named(Kind::keyword, name, {parse_expression()});
  }

  const Expression* parse_primary() {
    if (at(Lexeme::Kind::name)) return parse_name();
    if (at(Lexeme::Kind::string)) return parse_strings();
    if (at(Lexeme::Kind::integer) || at(Lexeme::Kind::real)) return parse_number();
    if (skip("[")) return parse_list();
    if (skip("{")) return parse_dict();
    if (!skip("(")) reject("an expression");
    const Expression* inner = at(")") ? make(Kind::tuple) : parse_tuple();
    expect(")");
    return inner;
  }

  const Expression* parse_name() {
    const std::string_view name = take_name();
    if (name == "true" || name == "True") return make_constant(true);
    if (name == "false" || name == "False") return make_constant(false);
    if (name == "none" || name == "None") return make_constant(None{});
    return make_named(Kind::variable, name);
  }

  const Expression* parse_strings() {
    std::string text;
    while (at(Lexeme::Kind::string)) text += take().text;
    return make_constant(String(text));
  }

  const Expression* parse_number() {
    std::string digits = peek().text;
    std::erase(digits, '_');
    const char* const end = digits.data() + digits.size();
    const auto check = [&](std::from_chars_result result) {
      if (result.ec != std::errc() || result.ptr != end) reject("a number that fits in 64 bits");
      take();
    };
    if (at(Lexeme::Kind::real)) {
      double real = 0;
      check(std::from_chars(digits.data(), end, real));
      return make_constant(real);
    }
    const auto has_prefix = [&](const char* letters) { return digits.find_first_of(letters) == 1; };
    const int base = has_prefix("xX") ? 16 : has_prefix("oO") ? 8 : has_prefix("bB") ? 2 : 10;
    int64_t integer = 0;
    check(std::from_chars(digits.data() + (base == 10 ? 0 : 2), end, integer, base));
    return make_constant(integer);
  }

  const Expression* parse_list() {
    Operands items;
    while (has_more_before("]", items.empty())) items.push_back(parse_expression());
    return make(Kind::list, std::move(items));
  }

  const Expression* parse_dict() {
    Operands operands;
    while (has_more_before("}", operands.empty())) {
      operands.push_back(parse_expression());
      expect(":");
      operands.push_back(parse_expression());
    }
    return make(Kind::dict, std::move(operands));
  }

  Syntax& syntax_;
  int nesting_ = 0;
  bool in_loop_ = false;
};

}  // namespace

std::shared_ptr<const Syntax> parse(std::string_view source) {
  if (source.size() > kMaxSourceBytes) {
    fail("the chat template is larger than {} KiB; use another template", kMaxSourceBytes >> 10);
  }
  auto syntax = std::make_shared<Syntax>();
  Parser(without_byte_order_mark(std::string(source), "the chat template"), *syntax).parse_template();
  return syntax;
}

}  // namespace inferrel::jinja
