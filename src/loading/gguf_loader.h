#pragma once

#include "loading/model_loader.h"

namespace inferrel {

inline constexpr std::string_view kGgufMagic = "GGUF";

/// The type of a key's value.
enum class GgufType : uint32_t { u8, i8, u16, i16, u32, i32, f32, boolean, string, array, u64, i64, f64 };

/// Each key's type and value, in the bytes of a header.
using GgufKeys = std::map<std::string, std::string>;

/// The keys of a file, or of a split model's first part, less those about the splitting.
GgufKeys read_gguf_keys(const std::filesystem::path& path);

/// GGUF versions 2 and 3. A split model opens from any of its parts, and then looks as if it had never been split.
class GgufLoader final : public ModelLoader {
 public:
  bool accepts(const std::filesystem::path& path) const override;
  Checkpoint load(const std::filesystem::path& path) const override;
};

}  // namespace inferrel
