// Operations on one row: arithmetic, activations, norms and RoPE.

#include <cmath>

#include "backends/cpu/kernels.h"

#define HWY_TARGET_INCLUDE "backends/cpu/kernels/rows.cpp"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>

#include "backends/cpu/kernels/functions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace inferrel::cpu::HWY_NAMESPACE {
namespace {

void add(const float* a, const float* b, int64_t count, float* out) {
  for_each_vector(count, [&](auto at) HWY_ATTR { at.store(hn::Add(at.load(a), at.load(b)), out); });
}

void multiply(const float* a, const float* b, int64_t count, float* out) {
  for_each_vector(count, [&](auto at) HWY_ATTR { at.store(hn::Mul(at.load(a), at.load(b)), out); });
}

void add_product(const float* a, const float* b, int64_t count, float* out) {
  for_each_vector(count, [&](auto at) HWY_ATTR { at.store(hn::MulAdd(at.load(a), at.load(b), at.load(out)), out); });
}

void add_scaled(const float* x, float factor, int64_t count, float* out) {
  const VF32 factors = hn::Set(df, factor);
  for_each_vector(count, [&](auto at) HWY_ATTR { at.store(hn::MulAdd(at.load(x), factors, at.load(out)), out); });
}

HWY_FLATTEN void activate(Activation function, const float* in, int64_t count, float* out) {
  const auto apply = [&](const auto& formula) HWY_ATTR {
    for_each_vector(count, [&](auto at) HWY_ATTR { at.store(formula(at.load(in)), out); });
  };
  const auto relu = [](VF32 x) HWY_ATTR { return hn::IfThenZeroElse(hn::Lt(x, hn::Zero(df)), x); };
  switch (function) {
    case Activation::identity: return apply([](VF32 x) HWY_ATTR { return x; });
    case Activation::relu: return apply(relu);
    case Activation::silu: return apply([](VF32 x) HWY_ATTR { return hn::Mul(x, sigmoid(x)); });
    case Activation::gelu: return apply([](VF32 x) HWY_ATTR { return hn::Mul(x, normal_cdf(x)); });
    case Activation::sigmoid: return apply([](VF32 x) HWY_ATTR { return sigmoid(x); });
    case Activation::tanh: return apply([](VF32 x) HWY_ATTR { return hn::Tanh(df, x); });
    case Activation::relu_squared: return apply([&](VF32 x) HWY_ATTR { return hn::Mul(relu(x), relu(x)); });
    case Activation::floor: return apply([](VF32 x) HWY_ATTR { return hn::Floor(x); });
    case Activation::log:
      return apply([](VF32 x) HWY_ATTR {
        // Highway's is finite for anything. At 0, below it, at infinity and at NaN, the other form has the right value.
        const VF32 root = hn::Sqrt(x);
        const VF32 beyond = hn::Sub(root, hn::Div(hn::Set(df, 1.0F), root));
        return hn::IfThenElse(hn::IsFinite(beyond), hn::Log(df, x), beyond);
      });
    case Activation::exp:
      return apply([](VF32 x) HWY_ATTR {
        const VF32 small = exp_nonpositive(hn::Neg(hn::Abs(x)));
        return hn::IfNegativeThenElse(x, small, hn::Div(hn::Set(df, 1.0F), small));
      });
    case Activation::gelu_tanh:
      // (1 + tanh(u)) / 2 is sigmoid(2u), with u = sqrt(2 / pi) * (x + 0.044715 x^3).
      return apply([](VF32 x) HWY_ATTR {
        return hn::Mul(x, sigmoid(hn::Mul(x, polynomial(hn::Mul(x, x), {1.59576912F, 0.0713548163F}))));
      });
    case Activation::softplus:
      return apply([&](VF32 x)
                       HWY_ATTR { return hn::Add(relu(x), hn::Log1p(df, exp_nonpositive(hn::Neg(hn::Abs(x))))); });
  }
}

void clamp(const op::Clamp& range, const float* x, int64_t count, float* out) {
  const VF32 lowest = hn::Set(df, range.lowest);
  const VF32 highest = hn::Set(df, range.highest);
  for_each_vector(count, [&](auto at) HWY_ATTR {
    // By comparisons, which leave NaN as it is.
    const VF32 value = at.load(x);
    at.store(hn::IfThenElse(hn::Lt(value, lowest), lowest, hn::IfThenElse(hn::Gt(value, highest), highest, value)),
             out);
  });
}

float sum(const float* x, int64_t count) {
  VF32 sums = hn::Zero(df);
  for_each_vector(count, [&](auto at) HWY_ATTR { sums = hn::Add(sums, at.load(x)); });
  return hn::ReduceSum(df, sums);
}

void normalize(const op::Norm& norm, const float* x, int64_t count, float* out) {
  const int64_t span = norm.span;
  const float* weight = norm.weight.empty() ? nullptr : norm.weight.data();
  const float* bias = norm.bias.empty() ? nullptr : norm.bias.data();
  for (const float* end = x + count; x != end; x += span, out += span) {
    const VF32 mean = hn::Set(df, norm.kind == NormKind::layer ? sum(x, span) / static_cast<float>(span) : 0);
    VF32 squares = hn::Zero(df);
    for_each_vector(span, [&](auto at) HWY_ATTR {
      const VF32 centred = at.within(hn::Sub(at.load(x), mean));
      squares = hn::MulAdd(centred, centred, squares);
    });
    const float divisor = norm.kind == NormKind::l2 ? 1.0F : static_cast<float>(span);
    const VF32 factor = hn::Set(df, 1 / std::sqrt(hn::ReduceSum(df, squares) / divisor + norm.epsilon));
    for_each_vector(span, [&](auto at) HWY_ATTR {
      VF32 value = hn::Mul(hn::Sub(at.load(x), mean), factor);
      if (weight) value = hn::Mul(value, at.load(weight));
      if (bias) value = hn::Add(value, at.load(bias));
      at.store(value, out);
    });
  }
}

void rotate(const op::Rope& rope, std::span<const float> angles, const float* x, int64_t count, float* out) {
  const int64_t pairs = std::ssize(angles) / 2;
  const float* cosines = angles.data();
  const float* sines = cosines + pairs;
  for (const float* end = x + count; x != end; x += rope.head_width, out += rope.head_width) {
    if (rope.pairs == RopePairs::halves) {
      for_each_vector(pairs, [&](auto at) HWY_ATTR {
        const VF32 a = at.load(x);
        const VF32 b = at.load(x + pairs);
        at.store(hn::NegMulAdd(b, at.load(sines), hn::Mul(a, at.load(cosines))), out);
        at.store(hn::MulAdd(a, at.load(sines), hn::Mul(b, at.load(cosines))), out + pairs);
      });
    } else {
      for_each_vector(2 * pairs, [&](auto at) HWY_ATTR {
        const VF32 cosine = hn::LoadN(df, cosines + at.first / 2, at.count / 2);
        const VF32 sine = hn::LoadN(df, sines + at.first / 2, at.count / 2);
        const VF32 values = at.load(x);
        at.store(hn::MulAdd(hn::Reverse2(df, values), hn::InterleaveWholeLower(df, hn::Neg(sine), sine),
                            hn::Mul(values, hn::InterleaveWholeLower(df, cosine, cosine))),
                 out);
      });
    }
    std::copy(x + 2 * pairs, x + rope.head_width, out + 2 * pairs);
  }
}

}  // namespace

void add_row_kernels(Kernels& kernels) {
  kernels.add = add;
  kernels.multiply = multiply;
  kernels.add_product = add_product;
  kernels.add_scaled = add_scaled;
  kernels.activate = activate;
  kernels.clamp = clamp;
  kernels.sum = sum;
  kernels.normalize = normalize;
  kernels.rotate = rotate;
}

}  // namespace inferrel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
