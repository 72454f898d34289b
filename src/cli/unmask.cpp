#include "cli/unmask.h"

#include <chrono>

#include "cli/console.h"
#include "cli/line_editor.h"
#include "cli/run.h"
#include "engine/unmasker.h"

namespace inferrel::cli {

void unmask(const Model& model, const RunArguments& arguments, Request request) {
  // Every step reads all the masks, so an answer without a limit would cost the whole context each time.
  constexpr int64_t kUsualLength = 128;
  const int64_t asked = arguments.context.length;
  const int64_t context = asked > 0 ? std::min(asked, model.context_length()) : model.context_length();
  const int64_t room = context - std::ssize(request.prompt);
  if (room < 1) fail("the prompt has {} tokens, but the context holds {}; shorten it", request.prompt.size(), context);
  request.max_tokens = std::min(room, arguments.max_tokens < 0 ? kUsualLength : arguments.max_tokens);

  const auto start = std::chrono::steady_clock::now();
  const auto [tokens, steps, is_cut_short] = Unmasker(model).generate(
      request, {arguments.unmasking.steps, arguments.unmasking.block_length, LineEditor::interrupted});
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  print("\n");
  if (is_cut_short && tokens != arguments.max_tokens) {
    note(tokens == room ? str("The answer was cut short: the context of {} tokens is full.", context)
                        : str("The answer was cut short at {} tokens; ask for more with -n.", tokens));
  }
  if (!arguments.verbose) return;
  note(str("{}, {} threads. Prompt: {} tokens. Answer: {} tokens in {} steps and {:.1f} seconds.",
           model.device().name(), model.device().threads(), request.prompt.size(), tokens, steps, seconds.count()));
}

}  // namespace inferrel::cli
