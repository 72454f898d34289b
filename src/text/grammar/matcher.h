#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

// All that is used of XGrammar. It serves as a parser of bytes alone: its tables of token masks take seconds to work
// out for a schema, and asking about the few tokens that the sampler wants takes microseconds.

namespace inferrel::grammar {

/// Follows a text through a grammar.
class Matcher {
 public:
  Matcher(Matcher&&) noexcept;
  ~Matcher();

  /// Moves past the bytes as one step. If the grammar forbids them, stays where it was and returns false.
  bool advance(std::string_view bytes);
  void retreat(int steps);
  /// Whether the text may end here.
  bool complete() const;

 private:
  friend class Compiler;
  struct Impl;
  explicit Matcher(std::unique_ptr<Impl> impl);

  std::unique_ptr<Impl> impl_;
};

/// Compiles grammars, and keeps the latest. Threads may share it.
class Compiler {
 public:
  Compiler();
  ~Compiler();

  /// Fails, with the place, if the grammar is not valid GBNF.
  Matcher matcher(const std::string& gbnf, const std::string& root) const;
  /// The memory that the kept grammars hold.
  int64_t cached_bytes() const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

// Regular expressions for the numbers in a range. Those with a fraction have at most six decimals.
std::string integer_regex(std::optional<int64_t> least, std::optional<int64_t> most);
std::string number_regex(std::optional<double> least, std::optional<double> most, bool above_least, bool below_most);

}  // namespace inferrel::grammar
