#pragma once

#include "backends/cpu/profile.h"
#include "cli/report.h"

namespace inferrel::cli {

inline void add_limits(const cpu::Limits& limits, Record& record) {
  record.insert(record.end(), {{"peak_bytes_per_s", limits.bytes_read},
                               {"peak_f32_per_s", limits.multiply_adds[cpu::floats]},
                               {"peak_int16_per_s", limits.multiply_adds[cpu::words]},
                               {"peak_int8_per_s", limits.multiply_adds[cpu::bytes]}});
}

}  // namespace inferrel::cli
