#pragma once

#include <gmock/gmock.h>

#include "base/error.h"

namespace inferrel {

/// Matches a callable that throws an Error whose message holds every one of `parts`.
auto fails_with(const auto&... parts) {
  return ::testing::ThrowsMessage<Error>(::testing::AllOf(::testing::HasSubstr(parts)...));
}

}  // namespace inferrel
