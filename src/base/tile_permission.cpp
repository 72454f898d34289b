#include "base/tile_permission.h"

#include <sys/syscall.h>
#include <unistd.h>

namespace inferrel {

bool request_tile_registers() {
#if defined(__linux__) && defined(__x86_64__)
  // ARCH_REQ_XCOMP_PERM and XFEATURE_XTILEDATA, which older headers lack.
  constexpr long kRequest = 0x1023;
  constexpr long kTileData = 18;
  return syscall(SYS_arch_prctl, kRequest, kTileData) == 0;
#else
  return false;
#endif
}

}  // namespace inferrel
