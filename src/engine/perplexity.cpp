#include "engine/perplexity.h"

#include <algorithm>
#include <cmath>

namespace inferrel {

Perplexity measure_perplexity(Context& context, std::string_view text, std::string_view source,
                              const std::function<void(int64_t, int64_t)>& progress) {
  const Model& model = context.model();
  const Tokenizer& tokenizer = model.tokenizer();
  if (model.has_encoder() && source.empty())
    fail("this model scores a text as the answer to another; give that with --source");
  std::vector<Token> tokens = tokenizer.encode(text);
  if (model.has_encoder()) tokens.insert(tokens.begin(), model.decoder_start());
  model.check_tokens(tokens);
  const int64_t count = std::ssize(tokens) - 1;
  if (count < 1) fail("the text has fewer than 2 tokens, so nothing can be scored; give a longer one");
  // A model that starts its texts with a token expects it at the start of every window.
  const bool restarts = model.has_encoder() || tokens[0] == tokenizer.bos();

  double sum = 0;
  double squares = 0;
  for (int64_t done = 0; done < count;) {
    const int64_t end = std::min(count, done == 0 ? context.length() : done + ceil_div(context.length(), 2));
    const int64_t begin = std::max<int64_t>(0, end - context.length());
    Request request{.prompt = {tokens.begin() + begin, tokens.begin() + end}, .max_tokens = 0, .use_cache = false};
    if (restarts && begin < done) request.prompt[0] = tokens[0];
    if (!source.empty()) request.source = tokenizer.encode(source);
    request.first_logits = done - begin;
    request.on_logits = [&](int64_t position, std::span<const float> logits) {
      const double loss = -logprobs_of(logits, tokens[begin + position + 1], 0).logprob;
      if (!std::isfinite(loss)) throw NotFinite();
      sum += loss;
      squares += loss * loss;
    };
    context.complete(std::move(request));
    done = end;
    if (progress) progress(done, count);
  }
  const auto n = static_cast<double>(count);
  const double variance = std::max(0.0, squares - sum * sum / n) / std::max(1.0, n - 1);
  return {std::exp(sum / n), std::exp(sum / n) * std::sqrt(variance / n), count};
}

}  // namespace inferrel
