#include "engine/tiny_model.h"

#include "graph/passes.h"
#include "support/random.h"

namespace inferrel {
namespace {

constexpr int64_t kWidth = 32;
constexpr int64_t kHead = 8;

class TinyNetwork {
 public:
  explicit TinyNetwork(Family family) : family_(family) {}

  Network build() {
    Floats table = random_.floats(kTinyVocabulary * kWidth, 4);
    table[kPoisonToken * kWidth] = std::nanf("");
    const Matrix embedding{"embedding", make_tensor({kTinyVocabulary, kWidth}, table)};

    op::Attention cross = heads(false);
    if (family_ == Family::encoder_decoder) {
      Value source = embed(embedding, builder_.input(Entry::encode));
      source += attention(source, heads(false));
      cross.state = builder_.state({"cross", StateSpec::encoded, 2, kHead, kHead});
      remember(cross.state, linear(norm(source), 2 * kHead), linear(norm(source), 2 * kHead));
    }

    Value x = embed(embedding, builder_.input(Entry::decode));
    for (const char* layer : {"first", "second"}) {
      op::Attention self = heads(true);
      self.window = family_ == Family::window ? 40 : 0;
      if (family_ == Family::hybrid && builder_.network().states.empty()) {
        x += recurrence(x);
      } else {
        self.state = builder_.state({layer, StateSpec::history, 2, kHead, kHead, self.window});
        x += attention(x, self);
      }
      if (cross.state != kNone) x += attend(cross, norm(x));
      x += feed_forward(norm(x));
    }
    builder_.output(linear(norm(select_outputs(x)), kTinyVocabulary) * 0.3);
    for (auto& [entry, graph] : builder_.network().graphs) optimize(graph);
    return std::move(builder_.network());
  }

 private:
  static op::Attention heads(bool causal) { return {4, 2, kHead, kHead, 0.05F, causal}; }
  static Value norm(Value x) { return normalize(x, {NormKind::rms, kWidth, 1e-5F}); }
  Value linear(Value x, int64_t width) { return product(x, {random_.matrix({width, kWidth}, TensorType::q8_0)}); }

  Value attention(Value x, const op::Attention& options) {
    const auto turned = [](Value y) { return rotate(y, {{1, 0.3F, 0.1F, 0.01F}, 1}, {kHead, RopePairs::halves}); };
    const Value all = linear(norm(x), 8 * kHead);
    return attend(options, turned(slice(all, 0, 4 * kHead)), turned(slice(all, 4 * kHead, 2 * kHead)),
                  slice(all, 6 * kHead, 2 * kHead));
  }

  Value recurrence(Value x) {
    const Value mixed =
        normalize(causal_conv("conv", norm(x), random_.floats(3 * kWidth)), {NormKind::l2, kHead, 1e-6F});
    const Value shares = activate(linear(norm(x), 4), Activation::sigmoid);
    return inferrel::recurrence("delta", {2, 4},
                                {slice(mixed, 0, 2 * kHead), slice(mixed, 2 * kHead, 2 * kHead), norm(x),
                                 activate(shares * -0.02, Activation::exp), shares});
  }

  Value feed_forward(Value x) {
    if (family_ != Family::experts) return linear(activate(linear(x, kWidth), Activation::silu), kWidth) * 0.1;
    const Value routing = route(linear(x, 6), {2, true});
    return mix(expert_product(x, {random_.matrix({6, kWidth, kWidth}, TensorType::q4_0)}, routing), routing);
  }

  Family family_;
  Random random_;
  GraphBuilder builder_;
};

}  // namespace

Definition tiny_definition(Family family) {
  Definition definition{"tiny", {.generate = true}, {}, TinyNetwork(family).build()};
  definition.checkpoint.metadata.set(definition.key("context_length"), kTinyContext);
  return definition;
}

std::shared_ptr<Model> tiny_model(Family family, const DeviceOptions& device) {
  return std::make_shared<Model>(tiny_definition(family), open_device(device));
}

}  // namespace inferrel
