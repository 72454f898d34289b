#include "backends/devices.h"

#include "backends/cpu/cpu_device.h"
#include "base/error.h"
#include "base/strings.h"

namespace inferrel {
namespace {

std::string name_of(const cpu::Kernels& kernels) { return "cpu:" + ascii_lowercase(kernels.instruction_set); }

}  // namespace

std::vector<std::string> device_names() {
  std::vector<std::string> names{"cpu"};
  for (const cpu::Kernels& kernels : cpu::available_kernels()) names.push_back(name_of(kernels));
  return names;
}

std::shared_ptr<Device> open_device(const DeviceOptions& options) {
  for (const cpu::Kernels& kernels : cpu::available_kernels()) {
    if (options.name == "auto" || options.name == "cpu" || options.name == name_of(kernels)) {
      return cpu::make_device(name_of(kernels), kernels, options.threads, options.memory);
    }
  }
  fail("there is no device \"{}\" here; `inferrel devices` lists them", options.name);
}

}  // namespace inferrel
