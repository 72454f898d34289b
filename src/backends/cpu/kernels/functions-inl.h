// Elementary functions, to about one part in ten million.

#if defined(INFERREL_FUNCTIONS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef INFERREL_FUNCTIONS_INL_H
#undef INFERREL_FUNCTIONS_INL_H
#else
#define INFERREL_FUNCTIONS_INL_H
#endif

#include "backends/cpu/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace inferrel::cpu::HWY_NAMESPACE {

/// c[0] + c[1] x + c[2] x^2 + ...
template <size_t Count>
HWY_INLINE VF32 polynomial(VF32 x, const float (&c)[Count]) {
  VF32 sum = hn::Set(df, c[Count - 1]);
  unrolled<Count - 1>([&](auto i) HWY_ATTR { sum = hn::MulAdd(sum, x, hn::Set(df, c[Count - 2 - i])); });
  return sum;
}

/// e^x for x <= 0, at half the cost of the general function. It is 0 below -60, long before products of it could
/// become subnormal, which some processors handle a hundred times more slowly.
HWY_INLINE VF32 exp_nonpositive(VF32 x) {
  // Adding 1.5 * 2^23 rounds to an integer and leaves it in the low bits, here with an exponent's bias.
  const VF32 shifter = hn::Set(df, 0x1.8p23F + 127);
  const VF32 shifted = hn::MulAdd(x, hn::Set(df, 1.44269504F), shifter);
  const VF32 twos = hn::Sub(shifted, shifter);
  // ln 2 in two parts, the first short enough for its product to be exact.
  const VF32 rest = hn::MulAdd(twos, hn::Set(df, 2.12194440e-4F), hn::NegMulAdd(twos, hn::Set(df, 0.693359375F), x));
  const VF32 mantissa =
      polynomial(rest, {1.0F, 1.0F, 0.499999934F, 0.166665206F, 0.0416683881F, 0.0083687169F, 0.00138145984F});
  const VI32 exponent = hn::ShiftLeft<23>(hn::BitCast(di32, shifted));
  return hn::IfThenZeroElse(hn::Lt(x, hn::Set(df, -60.0F)), hn::Mul(mantissa, hn::BitCast(df, exponent)));
}

HWY_INLINE VF32 sigmoid(VF32 x) {
  const VF32 one = hn::Set(df, 1.0F);
  const VF32 small = exp_nonpositive(hn::Neg(hn::Abs(x)));
  return hn::Div(hn::IfNegativeThenElse(x, small, one), hn::Add(one, small));
}

/// The normal distribution's mass below x, by formula 7.1.26 of Abramowitz and Stegun.
HWY_INLINE VF32 normal_cdf(VF32 x) {
  const VF32 one = hn::Set(df, 1.0F);
  const VF32 z = hn::Mul(hn::Abs(x), hn::Set(df, 0.707106781F));
  const VF32 t = hn::Div(one, hn::MulAdd(z, hn::Set(df, 0.3275911F), one));
  const VF32 series = polynomial(t, {0.254829592F, -0.284496736F, 1.421413741F, -1.453152027F, 1.061405429F});
  const VF32 tail = hn::Mul(hn::Mul(hn::Mul(t, hn::Set(df, 0.5F)), series), exp_nonpositive(hn::Neg(hn::Mul(z, z))));
  return hn::IfNegativeThenElse(x, tail, hn::Sub(one, tail));
}

}  // namespace inferrel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
