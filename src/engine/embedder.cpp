#include "engine/embedder.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "text/tokenizers/characters.h"
#include "text/tokenizers/normalizers.h"

namespace inferrel {
namespace {

/// Whether an input is long enough to come through every convolution.
bool fills_windows(const Graph& graph, int64_t length) {
  for (int axis = 0; axis < std::ssize(graph.axes); ++axis) {
    if (graph.axes[axis].kind == RowAxis::windows && graph.rows(axis, length, 0) == 0) return false;
  }
  return length > 0;
}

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

template <class Element>
void Embedder::run(Entry entry, std::span<const Input<Element>> inputs, int64_t batch_size, const Receiver& receiver) {
  const Graph& graph = model_->network().graphs.at(entry);
  std::unique_ptr<Executor>& executor = executors_[entry];
  if (!executor) executor = model_->program().executor(entry);
  std::vector<Segment> segments;
  std::vector<Element> joined;
  for (size_t next = 0; next < inputs.size(); segments.clear(), joined.clear()) {
    size_t index = next;
    do {
      const auto& [elements, second_text, unpooled] = inputs[next++];
      const int64_t count = std::ssize(elements);
      segments.push_back(
          {.count = count, .outputs = std::max<int64_t>(1, count - unpooled), .second_text = second_text});
      joined.insert(joined.end(), elements.begin(), elements.end());
    } while (next < inputs.size() && std::ssize(joined) + std::ssize(inputs[next].elements) <= batch_size);

    Batch batch{segments};
    if constexpr (std::is_same_v<Element, Token>) {
      batch.tokens = joined;
    } else {
      batch.vectors = joined;
    }
    Rows rows = executor->run(batch);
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

void Embedder::run_tokens(Entry entry, std::span<const Input<Token>> inputs, const Receiver& receiver) {
  for (size_t index = 0; index < inputs.size(); ++index) check(inputs[index].elements, index);
  run(entry, inputs, model_->program().advice().tokens, receiver);
}

int64_t Embedder::longest_input() const { return model_->context_length(); }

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
  std::vector<Input<Token>> inputs;
  for (const PreparedText& text : texts) inputs.push_back({.elements = text.tokens, .unpooled = text.unpooled});
  run_tokens(Entry::text, inputs, receiver);
}

void Embedder::embed_texts(std::span<const std::string> texts, const Receiver& receiver,
                           const std::optional<std::string>& prompt_name) {
  std::vector<PreparedText> prepared;
  for (const std::string& text : texts) prepared.push_back(prepare(text, prompt_name));
  embed(prepared, receiver);
}

void Embedder::score(std::span<const TokenPair> inputs, const Receiver& receiver) {
  require(model_->definition(), &Capabilities::classify);
  std::vector<Input<Token>> pairs;
  for (const TokenPair& pair : inputs) pairs.push_back({pair.tokens, pair.second_type});
  run_tokens(Entry::score, pairs, receiver);
}

void Embedder::embed_audio(std::span<const std::vector<float>> recordings, const Receiver& receiver) {
  constexpr int64_t kBatchSeconds = 10;
  require(model_->definition(), &Capabilities::embed_audio);
  std::vector<Input<float>> inputs;
  for (const std::vector<float>& samples : recordings) {
    inputs.push_back({samples});
    if (!fills_windows(model_->network().graphs.at(Entry::audio), std::ssize(samples))) {
      fail("{} samples are too few for one frame; give a longer recording", samples.size());
    }
  }
  run<float>(Entry::audio, inputs, kBatchSeconds * model_->sample_rate(), receiver);
}

void make_unit_length(std::span<float> vector) {
  double squares = 0;
  for (const float value : vector) squares += double{value} * value;
  if (squares == 0) return;
  const double factor = 1 / std::sqrt(squares);
  for (float& value : vector) value = static_cast<float>(value * factor);
}

}  // namespace inferrel
