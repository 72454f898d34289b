#pragma once

#include <limits>
#include <map>
#include <string>
#include <vector>

#include "graph/operations.h"

namespace inferrel {

/// Says how many rows a value has for each sequence of a batch.
struct RowAxis {
  enum Kind {
    inputs,     ///< One for each token or input vector.
    outputs,    ///< One for each input whose result is asked for.
    sequences,  ///< One.
    constant,   ///< One in all, repeated as needed.
    windows,    ///< One for each place of `window` over the parent's rows.
    choices,    ///< `count` for each of the parent's rows.
  };

  Kind kind;
  int parent = kNone;
  Window window{};
  int64_t count = 0;
  bool operator==(const RowAxis&) const = default;
};

struct Node {
  Operation operation;
  std::vector<int> inputs;  ///< Nodes, or kNone for an optional input.
  int axis;
  int64_t width;

  template <class Op>
  Op* as() {
    return std::get_if<Op>(&operation);
  }
  template <class Op>
  const Op* as() const {
    return std::get_if<Op>(&operation);
  }
};

/// One computation over a ragged batch. A node comes after its inputs, and an axis after its parent.
struct Graph {
  std::vector<RowAxis> axes;
  std::vector<Node> nodes;
  int output = kNone;

  /// The number of that axis, which is added if new.
  int axis(const RowAxis& wanted);
  int add(Node node);
  /// The rows that an axis has for a sequence of `inputs` rows, `outputs` of them asked for.
  int64_t rows(int axis, int64_t inputs, int64_t outputs) const;
};

/// How keys or values are kept.
enum class CacheType {
  usual,  ///< As the precision says.
  q8_0,   ///< In 8 bits, with a scale for each 32 values of a head.
};

/// Something that a layer remembers of each sequence.
struct StateSpec {
  enum Kind {
    history,    ///< Keys and values of the tokens so far.
    encoded,    ///< Keys and values of the encoder's output.
    recurrent,  ///< `heads` matrices of `key_width` by `value_width`, overwritten by each token.
  };

  std::string name;
  Kind kind;
  int64_t heads;
  int64_t key_width;
  int64_t value_width;
  int64_t window = 0;  ///< If not 0, only this many of the latest tokens are read.
  CacheType key_type = CacheType::usual;
  CacheType value_type = CacheType::usual;
};

/// The ways into a model.
enum class Entry {
  decode,   ///< Tokens to the logits of the next.
  encode,   ///< Tokens to `encoded` states, for an encoder-decoder.
  text,     ///< Tokens to vectors.
  audio,    ///< A piece of a recording, as its hearing prepares it, to vectors.
  summary,  ///< The vectors of a recording's pieces to one vector.
  score,    ///< A text, or a pair of texts, to a score for each label.
  codes,    ///< Tokens to a spectrogram.
};

/// All that a model computes, for any device.
struct Network {
  std::map<Entry, Graph> graphs;
  std::vector<StateSpec> states;
  int64_t vocabulary = std::numeric_limits<int64_t>::max();     ///< Token ids must be less.
  int64_t max_positions = std::numeric_limits<int64_t>::max();  ///< Rows of a learned position table.
};

}  // namespace inferrel
