#include "layers/pooling.h"

#include "base/error.h"
#include "layers/feed_forward.h"
#include "layers/linear.h"

namespace inferrel {
namespace {

/// For positive values.
Value power(Value x, double exponent) { return activate(activate(x, Activation::log) * exponent, Activation::exp); }

/// The rows that a mean counts. Some models leave out their prompt, which the batch then does not ask for.
Value counted(const Scope& model, Value x) { return model.flag("pools_prompt", true) ? x : select_outputs(x); }

/// The forms of sentence-transformers that GGUF has no number for.
Value scaled_mean(const Scope& model, Value x) {
  const std::string form = model.string("pooling");
  const Value places = counted(model, positions(x)) + 1.0;
  x = counted(model, x);
  if (form == "weightedmean") return pool(x * places, Pooling::mean) * power(pool(places, Pooling::mean), -1);
  if (form != "mean_sqrt_len_tokens") fail("pooling by {} is not supported; choose another with --pooling", form);
  return pool(x, Pooling::mean) * power(pool(places, Pooling::last) - pool(places, Pooling::cls) + 1.0, 0.5);
}

Value pool_as_chosen(const Scope& model, Value x, Pooling usual) {
  if (model.has_setting("pooling") && !model.has_setting("pooling_type")) return scaled_mean(model, x);
  const int64_t type = model.integer("pooling_type", static_cast<int64_t>(usual));
  if (type < 0 || type > static_cast<int64_t>(Pooling::last)) {
    fail("pooling type {} is not supported; choose one with --pooling", type);
  }
  const auto kind = static_cast<Pooling>(type);
  return pool(kind == Pooling::mean ? counted(model, x) : x, kind);
}

/// A small layer that decides the result alone, so it is never quantized, and states its own width.
Value head(const Scope& scope, Value x) {
  const int64_t width = scope.first_extent();
  return product(x, {scope.exact_matrix({width, x.width()}), scope.has("bias") ? scope.bias({width}) : Floats{}});
}

}  // namespace

bool chooses_pooling(const Scope& model) {
  return model.has_setting("pooling") || model.integer("pooling_type", kPoolingForScores) != kPoolingForScores;
}

Value pooled(const Scope& model, Value x, Pooling usual) {
  x = pool_as_chosen(model, x, usual);
  // Numbered as modules are, after the model itself and its pooling.
  for (int number = 2;; ++number) {
    const Scope dense = model[str("dense_{}", number)];
    if (!dense.has()) return x;
    x = activate(head(dense, x), activation(model, Activation::identity, dense.name() + ".activation"));
  }
}

bool has_classifier(const Scope& model) {
  return model["cls"].has() || model["cls.output"].has() || model.integer("pooling_type", 0) == kPoolingForScores;
}

Value label_logits(const Scope& model, Value x) { return head(model["cls.output"], x); }

}  // namespace inferrel
