// Scoring the keys of a page, and moving the picked ones.

#include "backends/cpu/kernels.h"

#define HWY_TARGET_INCLUDE "backends/cpu/kernels/picking.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/kernels/head_page-inl.h"

HWY_BEFORE_NAMESPACE();
namespace inferrel::cpu::HWY_NAMESPACE {
namespace {

/// The products of some heads of a query with a page's keys, as [panel][head][position % kPanelRows].
using Products = float[kPageTokens / kPanelRows][kFloatTile * kPanelRows];

void multiply_heads(const HeadPage& page, const Rows& heads, Products& products) {
  HWY_ALIGN float chunk[kFloatTile * kFloatStride];
  for (int64_t column = 0; column < heads.width; column += kFloatChunk) {
    for (int64_t head = 0; head < heads.count; ++head)
      std::copy_n(heads.row(head) + column, std::min(kFloatChunk, heads.width - column), chunk + head * kFloatStride);
    for (int64_t panel = 0; panel < kPageTokens / kPanelRows; ++panel)
      page.multiply_keys(panel, column, chunk, heads.count, products[panel]);
  }
}

void score_keys(const HeadFormat& format, std::byte* head, const Rows& query, const float* weights, float* scores) {
  const HeadPage page(format, head);
  std::fill_n(scores, kPageTokens, 0.0F);
  for (int64_t first = 0; first < query.count; first += kFloatTile) {
    const int64_t count = std::min<int64_t>(kFloatTile, query.count - first);
    HWY_ALIGN Products products = {};
    multiply_heads(page, {query.row(first), count, query.width, query.stride}, products);
    for (int64_t slot = 0; slot < kPageTokens; slot += kLanes) {
      VF32 sum = hn::LoadU(df, scores + slot);
      for (int64_t i = 0; i < count; ++i) {
        const VF32 product = hn::Load(df, &products[slot / kPanelRows][i * kPanelRows + slot % kPanelRows]);
        sum = hn::MulAdd(hn::ZeroIfNegative(product), hn::Set(df, weights[first + i]), sum);
      }
      hn::StoreU(sum, df, scores + slot);
    }
  }
  for_each_vector(kPageTokens,
                  [&](auto at) HWY_ATTR { at.store(hn::Mul(at.load(scores), at.load(page.key_scales)), scores); });
}

void copy_key_value(const HeadFormat& format, std::byte* from, int64_t from_slot, std::byte* to, int64_t slot) {
  HeadPage(format, to).copy(HeadPage(format, from), from_slot, slot);
}

}  // namespace

void add_picking_kernels(Kernels& kernels) {
  kernels.score_keys = score_keys;
  kernels.copy_key_value = copy_key_value;
}

}  // namespace inferrel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
