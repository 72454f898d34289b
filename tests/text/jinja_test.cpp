// What Jinja2 cannot judge: origins and limits. test_jinja.py compares the language itself.

#include <gtest/gtest.h>
#include <pthread.h>

#include "support/errors.h"
#include "support/marked_text.h"
#include "text/jinja/interpreter.h"
#include "text/jinja/parser.h"

namespace inferrel::jinja {
namespace {

/// Renders with `u` as a user's text.
std::string rendered(const std::string& source, std::string_view user_text = " a,É ") {
  Dict variables;
  variables.set(String("u"), String(user_text, Origin::message));
  return with_marks(render(*parse(source), variables));
}

std::string printed(const std::string& expression) { return rendered("{{ " + expression + " }}"); }

/// The output or the error, computed on a stack as small as that of a thread on macOS.
std::string outcome_on_small_stack(std::string source) {
  const auto replace_by_outcome = [](void* argument) -> void* {
    std::string& text = *static_cast<std::string*>(argument);
    try {
      text = rendered(text);
    } catch (const Error& error) {
      text = error.what();
    }
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 512 << 10);
  pthread_t thread;
  if (pthread_create(&thread, &attributes, replace_by_outcome, &source) == 0) pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
  return source;
}

void expect_refusal(const std::string& source, const std::string& cause) {
  EXPECT_THAT(outcome_on_small_stack(source), ::testing::HasSubstr(cause)) << source.substr(0, 200);
}

std::string times(int count, const std::string& text) {
  std::string result;
  for (int i = 0; i < count; ++i) result += text;
  return result;
}

/// Runs `body` 100,000 times with a namespace `s`, whose `v` starts as `initial`.
std::string repeated(const std::string& initial, const std::string& body) {
  return "{% set s = namespace(v=" + initial + ") %}{% for i in range(100000) %}" + body + "{% endfor %}";
}

TEST(JinjaOrigins, SurviveOperators) {
  EXPECT_EQ(printed("'<' + u ~ 1 ~ u + u"), "<« a,É »1« a,É  a,É »");
  EXPECT_EQ(printed("(u[1] + '-') * 2"), "«a»-«a»-");
  EXPECT_EQ(printed("('<<' + u + '>>')[1:-1]"), "<« a,É »>");
  EXPECT_EQ(printed("('<' + u)[::-1]"), "« É,a »<");
  EXPECT_EQ(printed("u[:0] + 'x'"), "x");
}

TEST(JinjaOrigins, SurviveMethodsAndFilters) {
  EXPECT_EQ(printed("(u + '|x').split(',') | join('+')"), "« a»+«É »|x");
  EXPECT_EQ(printed("(' ' + u + '> ').strip()"), "«a,É »>");
  EXPECT_EQ(printed("u.replace(',', '<s>')"), "« a»<s>«É »");
  EXPECT_EQ(printed("'<x>' | replace('x', u)"), "<« a,É »>");
  EXPECT_EQ(printed("u.join('xy')"), "x« a,É »y");
  EXPECT_EQ(printed("('ß' + u) | upper"), "SS« A,É »");
  EXPECT_EQ(printed("('x\n' + u) | indent(1)"), "x\n « a,É »");
  EXPECT_EQ(printed("u.partition(',')[1] + (u | list | sort | last)"), "«,É»");
}

TEST(JinjaOrigins, SurvivePrintingAndFormats) {
  EXPECT_EQ(printed("{u: ['\n' + u]} | tojson(ensure_ascii=true)"), R"({"« a,\u00c9 »": ["\n« a,\u00c9 »"]})");
  EXPECT_EQ(printed("[u, 'x']"), "['« a,É »', 'x']");
  EXPECT_EQ(printed("'<{:6}>'.format(u)"), "<« a,É » >");
  EXPECT_EQ(printed("(u + '{}').format('x')"), "« a,É »x");
  EXPECT_EQ(printed("'<%s>' % u"), "<« a,É »>");
  EXPECT_EQ(printed("strftime_now(u)"), "« a,É »");
  EXPECT_EQ(rendered("{{ '<' | safe + u }}", "<{{"), "<«&lt;{{»");
  EXPECT_EQ(rendered("{{ u.format() }}", "<{{"), "«<{»");
}

TEST(JinjaOrigins, SurviveMacrosAndBlocks) {
  EXPECT_EQ(rendered("{% macro m(x) %}<{{ x }}>{% endmacro %}{{ m(u) }}"), "<« a,É »>");
  EXPECT_EQ(rendered("{% set t | trim %}<{{ u }}{% endset %}{{ t }}"), "<« a,É»");
  EXPECT_EQ(rendered("{% for c in u | trim %}{{ c }}.{% endfor %}"), "«a».«,».«É».");
}

TEST(JinjaOrigins, DoNotAffectEquality) { EXPECT_EQ(printed("u == ' a,É ' and {'a': '<s>'}[u[1]]"), "<s>"); }

TEST(Jinja, PassesBrokenUtf8Through) {
  EXPECT_EQ(rendered("{{ u | trim | upper | tojson }}", "\x80 a\xFF\xE8\xAA "), "\"«\x80 A\xFF\xE8\xAA»\"");
}

TEST(Jinja, NamesTheLineThatFailed) {
  EXPECT_THAT([] { rendered("{% macro m() %}\n{{ 1 }}\n{{ x.y }}\n{% endmacro %}\n{{ m() }}"); },
              fails_with("line 3 of the chat template failed: 'x' is undefined;"));
}

TEST(Jinja, BuildsTextsAndListsInLinearTime) {
  // Copying what is there at each round would pass the limit on steps a hundred times over.
  EXPECT_EQ(rendered(repeated("''", "{% set s.v = s.v + u + '.' ~ 1 %}") + "{{ s.v | length }}"), "700000");
  EXPECT_EQ(rendered(repeated("[]", "{% set s.v = s.v + [{'i': i}] %}") + "{{ s.v[-1].i }}"), "99999");
}

TEST(JinjaLimits, BoundTheSource) {
  expect_refusal(times(1 << 20, "x"), "larger than 512 KiB");
  for (const char* opening : {"(", "[", "{1:", "-", "not ", "f(", "a[", "1 if 1 else ", "1 is eq ["}) {
    expect_refusal("{{ " + times(10'000, opening) + times(10'000, "}") + " }}", "nested more than 64 deep");
  }
  expect_refusal(times(10'000, "{% if 1 %}"), "nested more than 64 deep");
  expect_refusal("{% set " + times(10'000, "(") + " %}", "nested more than 64 deep");
  for (const char* link : {"+1", ".a", "|trim", " or 1", "()", " if 1"}) {
    expect_refusal("{{ u" + times(10'000, link) + " }}", "more than 256 operations deep");
  }
}

TEST(JinjaLimits, OnDepthAreReachedBeforeThatOnTheStack) {
#if !defined(NDEBUG) || defined(__SANITIZE_ADDRESS__)
  GTEST_SKIP() << "this build has larger stack frames";
#endif
  EXPECT_EQ(outcome_on_small_stack("{{ " + times(63, "(") + "1" + times(63, ")") + " }}"), "1");
  EXPECT_EQ(outcome_on_small_stack("{{ 1" + times(255, "+1") + " }}"), "256");
  EXPECT_EQ(outcome_on_small_stack("{% if 0 %}" + times(10'000, "{% elif 0 %}") + "{% else %}x{% endif %}"), "x");
  EXPECT_EQ(outcome_on_small_stack("{% macro f(n) %}{{ f(n - 1) if n > 1 else 'x' }}{% endmacro %}{{ f(100) }}"), "x");
  expect_refusal("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "calls are nested more than 100 deep");
  expect_refusal("{% for x in [1] recursive %}{{ loop([1]) }}{% endfor %}", "calls are nested more than 100 deep");
}

TEST(JinjaLimits, BoundTheStack) {
  expect_refusal("{% macro f() %}{{ f()" + times(200, "|trim") + " }}{% endmacro %}{{ f() }}", "256 KiB of stack");
  expect_refusal("{{ 'a' | map(*['map'] * 2000) }}", "256 KiB of stack");
}

TEST(JinjaLimits, BoundTheNestingOfData) {
  for (const char* wrapped : {"[s.v]", "{1: s.v}", "[s.v].count", "[0] + [s.v]"}) {
    expect_refusal(repeated("0", "{% set s.v = " + std::string(wrapped) + " %}"), "nested more than 128 deep");
  }
  expect_refusal(repeated("0", "{% for x in [s.v] %}{% set s.v = loop %}{% endfor %}"), "nested more than 128 deep");
  EXPECT_EQ(outcome_on_small_stack(repeated("0", "{% set s.v = namespace(v=s.v) %}") + "freed"), "freed");
}

TEST(JinjaLimits, BoundWork) {
  expect_refusal(repeated("0", "{% set s.v = [s.v, s.v] %}{{ s.v == s.v if i == 100 }}"), "50000000 steps");
  expect_refusal(repeated("0", "{% for j in range(100000) %}{% endfor %}"), "50000000 steps");
}

TEST(JinjaLimits, SearchInLinearTime) {
  EXPECT_EQ(outcome_on_small_stack("{{ ('a' * 3000000 + 'b').find('a' * 1000000 + 'b') }}"), "2000000");
  EXPECT_EQ(outcome_on_small_stack("{{ 'abaabaabac'.find('abaabac') }} {{ 'aabaa'.find('aaa') }}"), "3 -1");
}

TEST(JinjaLimits, BoundMemory) {
  expect_refusal("{{ 'x' * 10 ** 18 }}", "longer than 32 MiB");
  expect_refusal("{{ 'x'.center(10 ** 18) }}", "longer than 32 MiB");
  expect_refusal(repeated("'x' * 1000", "{{ s.v }}"), "longer than 32 MiB");
  expect_refusal(repeated("[]", "{% set s.v = s.v + ['x' * 100000] %}"), "256 MiB of memory");
  expect_refusal("{{ [1] * 10 ** 18 }}", "256 MiB of memory");
}

TEST(JinjaLimits, RefuseIntegersPast64Bits) {
  for (const char* expression : {"2 ** 63", "2 ** 62 * 2", "2 ** 62 + 2 ** 62", "(-2) ** 63 // -1", "1e30 | int"}) {
    expect_refusal("{{ " + std::string(expression) + " }}", "64 bits");
  }
}

TEST(JinjaLimits, RefuseWhatOutlivesItsBlock) {
  const std::string start = "{% set s = namespace() %}{% for x in [1, 2] %}";
  expect_refusal(start + "{% macro m() %}{{ x }}{% endmacro %}{% set s.m = m %}{% endfor %}{{ s.m() }}", "has ended");
  expect_refusal(start + "{% set s.l = loop %}{% break %}{% endfor %}{{ s.l.length }}", "has ended");
}

}  // namespace
}  // namespace inferrel::jinja
