// What all quantized types share: the walk along a panel's blocks, and the forms that a type without a tile of its
// own is expanded into. quantized_matrix.cpp defines what is only declared here.

#if defined(INFERREL_QUANTIZED_PANEL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef INFERREL_QUANTIZED_PANEL_INL_H
#undef INFERREL_QUANTIZED_PANEL_INL_H
#else
#define INFERREL_QUANTIZED_PANEL_INL_H
#endif

#include "backends/cpu/kernels/packed_block-inl.h"

HWY_BEFORE_NAMESPACE();
namespace inferrel::cpu::HWY_NAMESPACE {

/// A tile takes seconds to compile, so only the commonest types have their own, which reads a PackedBlock.
constexpr bool has_own_tile(const BlockLayout& layout) { return layout.levels == Levels::even && layout.bits >= 4; }

// The other types share these forms. A form's `bits` bound its codes, and the fewer they are, the longer AVX2 can sum
// in 16 bits.
constexpr BlockLayout kShortForm{16, 16, 5, 16, 0, false};
constexpr BlockLayout kFlatForm = layout_of(TensorType::q5_0);
constexpr BlockLayout kWideFlatForm = layout_of(TensorType::q8_0);
constexpr BlockLayout kGroupedForm = layout_of(TensorType::q6_k);
constexpr BlockLayout kWideGroupedForm{256, 16, 7, 64, 8, false, SubScaleFormat::integer};
constexpr BlockLayout kMinForm = layout_of(TensorType::q2_k);

/// The fastest form that holds a layout's values exactly.
consteval BlockLayout form_of(const BlockLayout& layout) {
  const auto holds_levels = [&](const BlockLayout& form) {
    return std::ranges::all_of(level_table(layout).levels, [&](int x) { return x >= -form.zero && x < form.zero; });
  };
  if (layout.has_min) return kMinForm;
  if (layout.sub_scale_format == SubScaleFormat::e4m3) return kShortForm;
  if (layout.sub_scale_bits == 0) return holds_levels(kFlatForm) ? kFlatForm : kWideFlatForm;
  return holds_levels(kGroupedForm) ? kGroupedForm : holds_levels(kWideGroupedForm) ? kWideGroupedForm : kWideFlatForm;
}

/// A type's blocks, each of which is for all rows of a panel, and how to turn `count` of them into Out.
template <class Out>
struct BlockReader {
  int64_t values;
  int64_t bytes;
  void (*read)(const std::byte* blocks, int64_t count, Out* out);
};

/// The product of weights that are expanded into Form.
template <BlockLayout Form>
struct FormProduct {
  static InputFormat input();
  static void multiply(const BlockReader<ExpandedBlock<Form>>& reader, const std::byte* panel, int64_t width,
                       const std::byte* input, int64_t chunk_stride, int64_t rows, float* sums);
};

/// The same for weights that are read as floats, [values][kPanelRows].
struct FloatProduct {
  static void multiply(const BlockReader<float>& reader, const std::byte* panel, int64_t width, const std::byte* input,
                       int64_t chunk_stride, int64_t rows, float* sums);
};

template <class Product, const auto& Reader>
void multiply_through(const std::byte* panel, int64_t width, const std::byte* input, int64_t chunk_stride, int64_t rows,
                      float* sums) {
  Product::multiply(Reader, panel, width, input, chunk_stride, rows, sums);
}

void unpack_row(const BlockReader<float>& reader, const std::byte* panel, int64_t row, int64_t width, float* out);

void add_both_precisions(Kernels& kernels, TensorType type, MatrixKernel kernel,
                         decltype(MatrixKernel::multiply) multiply_as_floats);

/// Makes a type's kernels from the class that holds one block of each row of a panel.
template <TensorType Type, class Packed>
class PanelKernels {
  static constexpr int64_t kValues = layout_of(Type).values;
  static constexpr int64_t kFormBlocks = kValues / Packed::kForm.values;
  using Expanded = ExpandedBlock<Packed::kForm>;

  static HWY_NOINLINE void expand(const std::byte* blocks, int64_t count, Expanded* out) {
    const auto* packed = reinterpret_cast<const Packed*>(blocks);
    for (int64_t block = 0; block < count; ++block) packed[block].expand(out + block * kFormBlocks);
  }

  static void to_floats(const std::byte* blocks, int64_t count, float* out) {
    for (int64_t block = 0; block < count; ++block, blocks += sizeof(Packed), out += kValues * kPanelRows) {
      if constexpr (has_own_tile(layout_of(Type))) {
        write_floats(*reinterpret_cast<const Packed*>(blocks), out);
      } else {
        Expanded parts[kFormBlocks];
        expand(blocks, 1, parts);
        for (int64_t i = 0; i < kFormBlocks; ++i) write_floats(parts[i], out + i * Packed::kForm.values * kPanelRows);
      }
    }
  }

  static void pack(const std::byte* rows, int64_t count, int64_t width, std::byte* panel) {
    const TypeInfo& info = type_info(Type);
    const int64_t blocks = width / kValues;
    auto* packed = reinterpret_cast<Packed*>(panel);
    Block unpacked[kPanelRows];
    for (int64_t block = 0; block < blocks; ++block) {
      for (int64_t row = 0; row < count; ++row)
        info.unpack(rows + (row * blocks + block) * info.block_bytes, unpacked[row]);
      for (int64_t row = 0; row < count; ++row) packed[block].set(row, unpacked[row]);
    }
  }

  static int64_t panel_bytes(int64_t width) { return width / kValues * sizeof(Packed); }
  static void row_as_floats(const std::byte* panel, int64_t row, int64_t width, float* out) {
    unpack_row(kFloatReader, panel, row, width, out);
  }

  static constexpr BlockReader<float> kFloatReader{kValues, sizeof(Packed), to_floats};

 public:
  static constexpr BlockReader<Expanded> kReader{kValues, sizeof(Packed), expand};

  /// `input` and `multiply` are for the default precision.
  static void add(Kernels& kernels, InputFormat input, decltype(MatrixKernel::multiply) multiply) {
    const MatrixKernel kernel{panel_bytes, pack, row_as_floats, input, multiply};
    add_both_precisions(kernels, Type, kernel, multiply_through<FloatProduct, kFloatReader>);
  }
};

/// Of the types without a tile of their own.
void add_compact_kernels(Kernels& kernels);

}  // namespace inferrel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
