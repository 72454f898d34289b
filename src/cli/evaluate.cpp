#include "cli/evaluate.h"

// The commands that show what a model predicts, without generating.

#include "cli/console.h"
#include "cli/npy_writer.h"
#include "cli/open_model.h"
#include "cli/ranks.h"
#include "engine/perplexity.h"
#include "engine/unmasker.h"

namespace inferrel::cli {

void logits(const CommonArguments& common, const LogitsArguments& arguments) {
  if (is_follower()) return follow(common, arguments.context);
  Definition definition = open_definition(common, {}, arguments.context.length);
  NpyWriter output(arguments.output);
  if (definition.capabilities.unmask) {
    const std::shared_ptr<const Model> model = load_model(common, std::move(definition));
    Unmasker unmasker(*model);
    const Rows rows = unmasker.logits(arguments.tokens, std::ssize(arguments.tokens));
    for (int64_t row = 0; row < rows.count; ++row) output.add_row(rows[row]);
    return output.commit();
  }
  const std::unique_ptr<Context> context = open_context(common, arguments.context, std::move(definition));
  Request request{.prompt = arguments.tokens, .source = arguments.source_tokens, .max_tokens = 0};
  if (context->model().has_encoder() && request.source.empty()) request.source = request.prompt;
  request.on_logits = [&](int64_t /*position*/, std::span<const float> row) { output.add_row(row); };
  context->complete(std::move(request));
  output.commit();
}

void perplexity(const CommonArguments& common, const PerplexityArguments& arguments) {
  if (is_follower()) return follow(common, arguments.context);
  const std::optional<std::string> text = read_text(arguments.text);
  if (!text) fail("there is no text to score; give one with -f or -p, or through a pipe");
  const std::unique_ptr<Context> context = open_context(common, arguments.context);
  Progress progress;
  const Perplexity result = measure_perplexity(
      *context, *text, arguments.source, [&](int64_t done, int64_t total) { progress.show("Scoring", done, total); });
  print(
      str("perplexity {:.4f} +/- {:.4f} over {} tokens\n", result.value, result.standard_error, result.scored_tokens));
}

}  // namespace inferrel::cli
