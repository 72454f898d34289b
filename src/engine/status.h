#pragma once

#include <cstdint>
#include <vector>

namespace inferrel {

/// What one sequence, or all of a context's so far, have cost. A prompt's time ends with the first token.
struct Usage {
  int64_t prompt_tokens = 0;  ///< With the cached ones, and an encoder's input.
  int64_t cached_tokens = 0;
  int64_t generated_tokens = 0;  ///< With an end token.
  int64_t drafted_tokens = 0;
  int64_t accepted_tokens = 0;  ///< Of those drafted.
  double queue_seconds = 0;
  double prompt_seconds = 0;
  double generation_seconds = 0;

  Usage& operator+=(const Usage& other) {
    prompt_tokens += other.prompt_tokens;
    cached_tokens += other.cached_tokens;
    generated_tokens += other.generated_tokens;
    drafted_tokens += other.drafted_tokens;
    accepted_tokens += other.accepted_tokens;
    queue_seconds += other.queue_seconds;
    prompt_seconds += other.prompt_seconds;
    generation_seconds += other.generation_seconds;
    return *this;
  }
};

struct ContextStatus {
  struct Running {
    int64_t id;  ///< Counts the context's requests from 0.
    int64_t prompt_tokens;
    int64_t evaluated_tokens;
    int64_t generated_tokens;
  };

  std::vector<Running> running;
  int64_t waiting = 0;
  int64_t finished = 0;
  Usage total;  ///< Of the finished.
  int64_t steps = 0;
  int64_t state_bytes = 0;  ///< Held by sequences and the cache together.
  int64_t state_budget = 0;
};

}  // namespace inferrel
