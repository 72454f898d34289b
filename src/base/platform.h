#pragma once

namespace inferrel {

/// For the few choices that need no call to the system, so that both branches are compiled everywhere.
#ifdef _WIN32
inline constexpr bool kIsWindows = true;
#else
inline constexpr bool kIsWindows = false;
#endif

}  // namespace inferrel
