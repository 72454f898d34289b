#pragma once

#include "backends/devices.h"
#include "engine/context.h"

namespace inferrel {

/// One for each way in which a model can remember a sequence or spread its rows.
enum class Family { dense, window, experts, hybrid, encoder_decoder };

inline constexpr int64_t kTinyVocabulary = 97;
inline constexpr int64_t kTinyContext = 4096;
/// Its embedding is NaN.
inline constexpr Token kPoisonToken = kTinyVocabulary - 1;

/// Two layers of random weights, the same on every call.
Definition tiny_definition(Family family);
std::shared_ptr<Model> tiny_model(Family family, const DeviceOptions& device = {.threads = 1});

}  // namespace inferrel
