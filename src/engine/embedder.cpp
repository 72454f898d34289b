#include "engine/embedder.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "engine/chunks.h"
#include "text/tokenizers/characters.h"
#include "text/tokenizers/normalizers.h"

namespace inferrel {
namespace {

std::string find_prompt(const Metadata& settings, const std::optional<std::string>& wanted) {
  constexpr std::string_view kPrompts = "inferrel.prompts.";
  const std::string name = wanted.value_or(settings.string("inferrel.default_prompt", ""));
  if (name.empty()) return {};
  if (const std::string key = str("{}{}", kPrompts, name); settings.contains(key)) return settings.string(key);
  Metadata::Strings names;
  for (const auto& [key, value] : settings.entries()) {
    if (key.starts_with(kPrompts)) names.push_back(key.substr(kPrompts.size()));
  }
  fail("the model has no prompt named \"{}\"; {}", name,
       names.empty() ? "it has none, so put the prompt in the text"
                     : "choose from " + to_string(Metadata::Value(names)));
}

/// How many of a text's first tokens are the prompt's, or come before it.
int64_t prompt_length(const Tokenizer& tokenizer, const std::string& prompt) {
  const std::vector<Token> own = tokenizer.encode(prompt, {.add_special = false});
  const std::vector<Token> framed = tokenizer.encode(prompt);
  return own.empty() ? 0 : std::ranges::search(framed, own).end() - framed.begin();
}

}  // namespace

void Embedder::run(Entry entry, std::span<const Input> inputs, const Receiver& receiver) {
  const Graph& graph = model_->network().graphs.at(entry);
  const int64_t batch_size = model_->program().advice().tokens;
  std::unique_ptr<Executor>& executor = executors_[entry];
  if (!executor) executor = model_->program().executor(entry);
  std::vector<Segment> segments;
  std::vector<Token> joined;
  for (size_t next = 0; next < inputs.size(); segments.clear(), joined.clear()) {
    size_t index = next;
    do {
      const auto& [tokens, second_text, unpooled] = inputs[next++];
      const int64_t count = std::ssize(tokens);
      segments.push_back(
          {.count = count, .outputs = std::max<int64_t>(1, count - unpooled), .second_text = second_text});
      joined.insert(joined.end(), tokens.begin(), tokens.end());
    } while (next < inputs.size() && std::ssize(joined) + std::ssize(inputs[next].tokens) <= batch_size);

    Rows rows = executor->run({.segments = segments, .tokens = joined});
    for (const Segment& segment : segments) {
      rows.count = graph.rows(graph.nodes[graph.output].axis, segment.count, 0);
      for (int64_t row = 0; row < rows.count; ++row) {
        if (std::ranges::all_of(rows[row], [](float value) { return std::isfinite(value); })) continue;
        fail("the model's result for input {} is not finite; its weights may be damaged", index + 1);
      }
      receiver(index++, rows);
      rows.data = rows.row(rows.count);
    }
  }
}

const Graph& Embedder::text_graph() const {
  require(model_->definition(), &Capabilities::embed_text);
  return model_->network().graphs.at(Entry::text);
}

bool Embedder::pools() const {
  const Graph& graph = text_graph();
  return graph.axes[graph.nodes[graph.output].axis].kind == RowAxis::sequences;
}

int64_t Embedder::width() const { return text_graph().nodes[text_graph().output].width; }

int64_t Embedder::chunk_length() const {
  return model_->definition().checkpoint.metadata.integer("inferrel.chunk_length", 0);
}

int64_t Embedder::longest_input() const {
  return chunk_length() > 0 ? std::numeric_limits<int64_t>::max() : model_->context_length();
}

void Embedder::check(std::span<const Token> tokens, size_t index) const {
  model_->check_tokens(tokens);
  if (tokens.empty()) fail("input {} has no tokens; give some text", index + 1);
  if (std::ssize(tokens) > longest_input()) {
    fail("input {} has {} tokens, but the model's context holds {}; split it", index + 1, tokens.size(),
         longest_input());
  }
}

PreparedText Embedder::prepare(std::string_view text, const std::optional<std::string>& prompt_name) const {
  require(model_->definition(), &Capabilities::embed_text);
  const Metadata& settings = model_->definition().checkpoint.metadata;
  const bool lowercase = settings.flag("inferrel.lowercase", false);
  const auto cased = [&](std::string_view part) {
    return lowercase ? tokenizers::lowercase()(tokenizers::valid_utf8(part)) : std::string(part);
  };
  const std::string prompt = cased(find_prompt(settings, prompt_name));
  const Tokenizer& tokenizer = model_->tokenizer();
  MarkedText whole{prompt + cased(text)};
  if (prompt.empty()) return {tokenizer.encode(whole, {.parse_special = false})};
  // The prompt may hold special tokens, and the text may not.
  const bool has_special = tokenizer.encode(prompt) != tokenizer.encode(prompt, {.parse_special = false});
  if (has_special) whole.literal = {{prompt.size(), whole.text.size()}};
  return {tokenizer.encode(whole, {.parse_special = has_special}), prompt_length(tokenizer, prompt)};
}

void Embedder::embed(std::span<const PreparedText> texts, const Receiver& receiver) {
  require(model_->definition(), &Capabilities::embed_text);
  std::vector<Input> inputs;
  for (const PreparedText& text : texts) {
    check(text.tokens, inputs.size());
    inputs.push_back({.tokens = text.tokens, .unpooled = text.unpooled});
  }
  chunk_length() > 0 ? embed_in_chunks(texts, receiver) : run(Entry::text, inputs, receiver);
}

void Embedder::embed_in_chunks(std::span<const PreparedText> texts, const Receiver& receiver) {
  if (!pools()) fail("this model reads a text in chunks, and gives no vector for each token; drop --pooling");
  struct Share {
    double weight;
    bool is_last;
  };
  std::vector<Input> inputs;
  std::vector<Share> shares;
  for (const PreparedText& text : texts) {
    for (const auto& [first, count, weight] : plan_chunks(std::ssize(text.tokens), chunk_length())) {
      inputs.push_back({std::span(text.tokens).subspan(first, count)});
      shares.push_back({weight, false});
    }
    shares.back().is_last = true;
  }
  std::vector<float> sum(width());
  size_t index = 0;
  run(Entry::text, inputs, [&](size_t chunk, const Rows& vector) {
    for (size_t i = 0; i < sum.size(); ++i) sum[i] += static_cast<float>(shares[chunk].weight * vector[0][i]);
    if (!shares[chunk].is_last) return;
    receiver(index++, {sum.data(), 1, vector.width, vector.width});
    std::ranges::fill(sum, 0.0F);
  });
}

void Embedder::embed_texts(std::span<const std::string> texts, const Receiver& receiver,
                           const std::optional<std::string>& prompt_name) {
  std::vector<PreparedText> prepared;
  for (const std::string& text : texts) prepared.push_back(prepare(text, prompt_name));
  embed(prepared, receiver);
}

void Embedder::score(std::span<const TokenPair> inputs, const Receiver& receiver) {
  require(model_->definition(), &Capabilities::classify);
  std::vector<Input> pairs;
  for (const TokenPair& pair : inputs) {
    check(pair.tokens, pairs.size());
    pairs.push_back({pair.tokens, pair.second_type});
  }
  run(Entry::score, pairs, receiver);
}

void make_unit_length(std::span<float> vector) {
  double squares = 0;
  for (const float value : vector) squares += double{value} * value;
  if (squares == 0) return;
  const double factor = 1 / std::sqrt(squares);
  for (float& value : vector) value = static_cast<float>(value * factor);
}

}  // namespace inferrel
