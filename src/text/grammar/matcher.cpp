#include "text/grammar/matcher.h"

#include <xgrammar/compiler.h>
#include <xgrammar/matcher.h>

#include <algorithm>
#include <list>
#include <mutex>

#include "base/error.h"
#include "base/strings.h"

// The pinned version has these, but in a header that it does not install.
namespace xgrammar {
// NOLINTBEGIN(readability-identifier-naming)
std::string GenerateRangeRegex(std::optional<int64_t>, std::optional<int64_t>);
std::string GenerateFloatRangeRegex(std::optional<double>, std::optional<double>, bool, bool);
// NOLINTEND(readability-identifier-naming)
}  // namespace xgrammar

namespace inferrel::grammar {
namespace {

constexpr size_t kMostCachedGrammars = 64;
constexpr int64_t kMostCachedBytes = 32 << 20;

/// XGrammar starts a message with "[time] source:line: ".
std::string cause_of(std::string_view message) {
  if (const size_t end = message.find(": "); message.starts_with('[') && end != std::string_view::npos) {
    message.remove_prefix(end + 2);
  }
  return trimmed(message.substr(0, message.find('\n')));
}

/// XGrammar prints a warning for each anchor inside a group.
std::string without_anchors(std::string expression) {
  std::erase_if(expression, [](char byte) { return byte == '^' || byte == '$'; });
  return expression;
}

xgrammar::CompiledGrammar compile(const std::string& gbnf, const std::string& root) {
  try {
    const xgrammar::TokenizerInfo no_tokens(std::vector<std::string>{});
    return xgrammar::GrammarCompiler(no_tokens, 1, false).CompileGrammar(gbnf, root);
  } catch (const std::runtime_error& error) {
    fail("the grammar is not valid: {}; correct it", cause_of(error.what()));
  }
}

}  // namespace

struct Matcher::Impl {
  xgrammar::GrammarMatcher matcher;
  std::string bytes{};
};

Matcher::Matcher(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Matcher::Matcher(Matcher&&) noexcept = default;
Matcher::~Matcher() = default;

bool Matcher::advance(std::string_view bytes) { return impl_->matcher.AcceptString(impl_->bytes.assign(bytes)); }

void Matcher::retreat(int steps) { impl_->matcher.Rollback(steps); }

bool Matcher::complete() const { return impl_->matcher.IsCompleted(); }

struct Compiler::Impl {
  struct Entry {
    std::string gbnf;
    std::string root;
    xgrammar::CompiledGrammar compiled;
    int64_t bytes = static_cast<int64_t>(gbnf.size() + compiled.MemorySizeBytes());
  };

  xgrammar::CompiledGrammar compiled(const std::string& gbnf, const std::string& root) {
    std::unique_lock lock(mutex);
    const auto found =
        std::ranges::find_if(entries, [&](auto& kept) { return kept.gbnf == gbnf && kept.root == root; });
    if (found != entries.end()) {
      entries.splice(entries.begin(), entries, found);
      return found->compiled;
    }
    lock.unlock();
    xgrammar::CompiledGrammar result = compile(gbnf, root);
    lock.lock();
    bytes += entries.emplace_front(Entry{gbnf, root, result}).bytes;
    for (; entries.size() > kMostCachedGrammars || bytes > kMostCachedBytes; entries.pop_back()) {
      bytes -= entries.back().bytes;
    }
    return result;
  }

  std::mutex mutex;
  std::list<Entry> entries;  ///< The latest used first.
  int64_t bytes = 0;
};

Compiler::Compiler() : impl_(std::make_unique<Impl>()) {}
Compiler::~Compiler() = default;

Matcher Compiler::matcher(const std::string& gbnf, const std::string& root) const {
  return Matcher(std::make_unique<Matcher::Impl>(Matcher::Impl{xgrammar::GrammarMatcher(impl_->compiled(gbnf, root))}));
}

int64_t Compiler::cached_bytes() const {
  const std::scoped_lock lock(impl_->mutex);
  return impl_->bytes;
}

std::string integer_regex(std::optional<int64_t> least, std::optional<int64_t> most) {
  return without_anchors(xgrammar::GenerateRangeRegex(least, most));
}

std::string number_regex(std::optional<double> least, std::optional<double> most, bool above_least, bool below_most) {
  return without_anchors(xgrammar::GenerateFloatRangeRegex(least, most, above_least, below_most));
}

}  // namespace inferrel::grammar
