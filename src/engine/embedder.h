#pragma once

#include <functional>

#include "engine/model.h"

namespace inferrel {

/// A text as the model takes it.
struct PreparedText {
  std::vector<Token> tokens;
  int64_t unpooled = 0;  ///< Leading tokens, the prompt's, that a model may leave out of its mean.
};

/// Turns texts into vectors, many at once and each whole. One thread at a time may use it, but any may call its const
/// methods.
class Embedder {
 public:
  /// Given each input's result, in order: one row, or one for each token or frame if the model does not pool.
  using Receiver = std::function<void(size_t index, const Rows& vectors)>;

  explicit Embedder(std::shared_ptr<const Model> model) : model_(std::move(model)) {}

  const Model& model() const { return *model_; }

  /// Whether a text gives one vector.
  bool pools() const;
  int64_t width() const;

  /// Puts the model's prompt of that name, or else its default prompt, before the text. "" asks for none.
  PreparedText prepare(std::string_view text, const std::optional<std::string>& prompt_name = {}) const;
  /// The most tokens that an input may have.
  int64_t longest_input() const;
  /// Fails, naming input `index`, for tokens that `embed` or `score` would refuse.
  void check(std::span<const Token> tokens, size_t index) const;

  void embed(std::span<const PreparedText> texts, const Receiver& receiver);
  /// `prepare`, then `embed`.
  void embed_texts(std::span<const std::string> texts, const Receiver& receiver,
                   const std::optional<std::string>& prompt_name = {});
  /// Each result is a row of logits, one for each label. scoring.h makes scores of them.
  void score(std::span<const TokenPair> inputs, const Receiver& receiver);

 private:
  struct Input {
    std::span<const Token> tokens;
    int64_t second_text = 0;
    int64_t unpooled = 0;
  };

  const Graph& text_graph() const;
  /// 0 unless the model reads a text of any length in chunks.
  int64_t chunk_length() const;
  void embed_in_chunks(std::span<const PreparedText> texts, const Receiver& receiver);
  void run(Entry entry, std::span<const Input> inputs, const Receiver& receiver);

  std::shared_ptr<const Model> model_;
  std::map<Entry, std::unique_ptr<Executor>> executors_;
};

/// Scales a vector to length 1, unless it is zero.
void make_unit_length(std::span<float> vector);

}  // namespace inferrel
