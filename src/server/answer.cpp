#include "server/answer.h"

namespace inferrel::server {

std::string Answer::text(Part::Kind kind) const {
  std::string joined;
  for (const Part& part : parts) {
    if (part.kind == kind) joined += part.text;
  }
  return joined;
}

void add_usage(const Usage& usage, Usage& total) {
  total.prompt_tokens += usage.prompt_tokens;
  total.cached_tokens += usage.cached_tokens;
  total.generated_tokens += usage.generated_tokens;
  total.drafted_tokens += usage.drafted_tokens;
  total.accepted_tokens += usage.accepted_tokens;
  total.queue_seconds += usage.queue_seconds;
  total.prompt_seconds += usage.prompt_seconds;
  total.generation_seconds += usage.generation_seconds;
}

Usage total_usage(Answers answers, int64_t copies) {
  Usage total;
  for (const Answer& answer : answers) {
    Usage usage = answer.usage;
    if (answer.index % copies != 0) usage.prompt_tokens = usage.cached_tokens = 0;
    add_usage(usage, total);
  }
  return total;
}

}  // namespace inferrel::server
