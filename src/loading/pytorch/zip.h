#pragma once

#include <map>
#include <string>

#include "base/file.h"

namespace inferrel::pytorch {

/// A run of a file's bytes.
struct Extent {
  int64_t offset;
  int64_t size;
};

/// Where the uncompressed members of a zip archive lie, so that tensors can be read in place and by several threads,
/// which zip libraries do not offer.
std::map<std::string, Extent, std::less<>> stored_members(const File& file);

}  // namespace inferrel::pytorch
