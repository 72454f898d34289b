#include "engine/scoring.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace inferrel {
namespace {

const Metadata& settings(const Model& model) { return model.definition().checkpoint.metadata; }

float sigmoid(float logit) { return static_cast<float>(1 / (1 + std::exp(-double{logit}))); }

/// Fills the places of a prompt in one pass, so that a query may itself say "{document}".
MarkedText filled(std::string_view form, std::string_view query, std::string_view document) {
  constexpr std::string_view kQuery = "{query}";
  constexpr std::string_view kDocument = "{document}";
  if (form.find(kQuery) == form.npos || form.find(kDocument) == form.npos) {
    fail("the model's rerank prompt lacks {} or {}; convert the model again", kQuery, kDocument);
  }
  MarkedText prompt;
  while (!form.empty()) {
    const bool is_query = form.starts_with(kQuery);
    if (is_query || form.starts_with(kDocument)) {
      const size_t begin = prompt.text.size();
      prompt.text += is_query ? query : document;
      if (prompt.text.size() > begin) prompt.literal.push_back({begin, prompt.text.size()});
      form.remove_prefix((is_query ? kQuery : kDocument).size());
    } else {
      prompt.text += form[0];
      form.remove_prefix(1);
    }
  }
  return prompt;
}

/// A decoder's classifier reads the last token that is not padding, though the tokenizer may end a text with that.
void drop_final_padding(const Model& model, std::vector<TokenPair>& inputs) {
  const int64_t padding = settings(model).integer("inferrel.classifier.padding", -1);
  for (TokenPair& input : inputs) {
    while (input.tokens.size() > 1 && input.tokens.back() == padding) input.tokens.pop_back();
  }
}

std::vector<Score> label_scores(std::span<const float> logits, std::string_view problem) {
  const double most = std::ranges::max(logits);
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - most);
  const bool independent = logits.size() == 1 || problem == "multi_label_classification";
  std::vector<Score> scores;
  for (const float logit : logits) {
    const float share = independent ? sigmoid(logit) : static_cast<float>(std::exp(logit - most) / total);
    scores.push_back({scores.size(), logit, problem == "regression" ? logit : share});
  }
  sort_best_first(scores);
  return scores;
}

}  // namespace

void sort_best_first(std::vector<Score>& scores) {
  std::ranges::sort(scores, {}, [](const Score& score) { return std::pair(-score.logit, score.index); });
}

std::vector<TokenPair> rerank_inputs(const Model& model, std::string_view query,
                                     std::span<const std::string> documents) {
  require(model.definition(), &Capabilities::rerank);
  const std::string form = settings(model).string("tokenizer.chat_template.rerank", "");
  std::vector<TokenPair> pairs;
  for (const std::string& document : documents) {
    pairs.push_back(form.empty()
                        ? model.tokenizer().encode_pair(query, document)
                        : TokenPair{model.tokenizer().encode(filled(form, query, document), {.add_special = false})});
  }
  drop_final_padding(model, pairs);
  return pairs;
}

Score relevance(size_t index, std::span<const float> logits) {
  // The softmax of "yes" and "no" is the sigmoid of their difference.
  const float logit = logits[0] - (logits.size() == 2 ? logits[1] : 0);
  return {index, logit, sigmoid(logit)};
}

std::vector<Score> rerank(Embedder& embedder, std::string_view query, std::span<const std::string> documents) {
  std::vector<Score> scores;
  embedder.score(rerank_inputs(embedder.model(), query, documents),
                 [&](size_t index, const Rows& logits) { scores.push_back(relevance(index, logits[0])); });
  sort_best_first(scores);
  return scores;
}

std::vector<std::vector<Score>> classify(Embedder& embedder, std::span<const std::string> texts) {
  const Model& model = embedder.model();
  std::vector<TokenPair> inputs;
  for (const std::string& text : texts) inputs.push_back({model.tokenizer().encode(text, {.parse_special = false})});
  drop_final_padding(model, inputs);
  const std::string problem = settings(model).string("inferrel.classifier.problem", "");
  std::vector<std::vector<Score>> results;
  embedder.score(inputs,
                 [&](size_t /*index*/, const Rows& logits) { results.push_back(label_scores(logits[0], problem)); });
  return results;
}

std::string label_name(const Model& model, size_t index) {
  const auto* labels =
      std::get_if<Metadata::Strings>(settings(model).find(model.definition().key("classifier.output_labels")));
  return labels && index < labels->size() ? (*labels)[index] : str("LABEL_{}", index);
}

}  // namespace inferrel
