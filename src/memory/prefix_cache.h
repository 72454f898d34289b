#pragma once

#include <list>

#include "memory/sequence_state.h"

namespace inferrel {

/// The states of the latest finished sequences, so that a prompt which starts alike is not evaluated again.
class PrefixCache {
 public:
  /// `tokens` are those that the state has evaluated.
  void keep(std::vector<Token> tokens, SequenceState state);

  /// The state of the longest start of `tokens` that can be had. An entry that they continue is handed over whole,
  /// which suits every kind of state; others share what pages they can.
  std::optional<SequenceState> take(std::span<const Token> tokens);

  /// Drops the oldest entry, if there is one.
  bool evict();

 private:
  struct Kept {
    std::vector<Token> tokens;
    SequenceState state;
  };

  std::list<Kept> entries_;  ///< The newest first.
};

}  // namespace inferrel
