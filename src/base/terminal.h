#pragma once

namespace inferrel {

/// Has the standard streams carry UTF-8, byte for byte, until the program ends. A write past a limit on file
/// sizes then fails, and does not end it.
void prepare_standard_streams();

bool input_is_terminal();
bool input_is_pipe_or_file();
bool errors_go_to_terminal();

}  // namespace inferrel
