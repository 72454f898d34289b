#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

namespace inferrel {

/// Zeroed memory straight from the system, committed when first touched, in huge pages where it is large enough.
std::shared_ptr<std::byte> allocate_pages(int64_t bytes);

/// For messages: "1.5 GiB".
std::string format_bytes(int64_t bytes);

}  // namespace inferrel
