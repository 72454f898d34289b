#pragma once

#include <string>

namespace inferrel {

/// Whether this is an IPv4 or IPv6 address, and not a name.
bool is_ip_address(const std::string& host);

}  // namespace inferrel
