#pragma once

#include "capi/boundary.h"

namespace inferrel::capi {

/// Fails unless the input is of just one kind. `name` is for messages.
void check_input(const inferrel_input& input, std::string_view name);

/// The text that a checked input has, or that its file does.
std::string text_of(const inferrel_input& input, std::string_view name);

}  // namespace inferrel::capi
