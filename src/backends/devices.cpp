#include "backends/devices.h"

#include "backends/cpu/cpu_device.h"
#include "backends/gpu_module.h"
#include "base/error.h"
#include "base/shared_library.h"
#include "base/strings.h"

namespace inferrel {
namespace {

std::string name_of(const cpu::Kernels& kernels) { return "cpu:" + ascii_lowercase(kernels.instruction_set); }
std::string gpu_name(int index) { return str("cuda:{}", index); }

struct Gpus {
  const GpuModule* module = nullptr;
  std::vector<int> usable;
  std::string problem;
};

const Gpus& gpus() {
  static const Gpus found = [] {
    Gpus result;
    // The back end brings half a gigabyte of libraries, which a machine without a driver should not wait for.
    if (!is_installed("libcuda.so.1")) return result;
    try {
      result.module =
          static_cast<const GpuModule*>(load_installed_symbol("libinferrel-cuda.so", "inferrel_gpu_module"));
      result.usable = result.module->usable();
    } catch (const Error& error) {
      result.problem = error.what();
    }
    return result;
  }();
  return found;
}

std::shared_ptr<Device> open_cpu(const cpu::Kernels& kernels, int threads, int64_t memory) {
  return cpu::make_device(name_of(kernels), kernels, threads, memory);
}

std::shared_ptr<Device> open_gpu(int index, const DeviceOptions& options) {
  return gpus().module->open(index, options, open_cpu(cpu::available_kernels().front(), options.threads, 0));
}

}  // namespace

std::vector<std::string> device_names() {
  std::vector<std::string> names{"cpu"};
  for (const cpu::Kernels& kernels : cpu::available_kernels()) names.push_back(name_of(kernels));
  for (const int index : gpus().usable) names.push_back(gpu_name(index));
  return names;
}

std::string gpu_problem() { return gpus().problem; }

std::shared_ptr<Device> open_device(const DeviceOptions& options) {
  const std::string preferred = options.name == "auto" ? environment({"INFERREL_DEVICE"}) : "";
  const std::string asked = preferred.empty() ? options.name : preferred;
  std::string name = ascii_lowercase(asked);
  // llama.cpp's names are CUDA0 and none.
  if (name.starts_with("cuda") && !name.starts_with("cuda:")) name = "cuda:" + (name == "cuda" ? "0" : name.substr(4));
  if (name == "auto" || name == "none" || (name.starts_with("cuda") && options.offload.gpu_layers == 0)) name = "cpu";
  for (const cpu::Kernels& kernels : cpu::available_kernels()) {
    if (name == "cpu" || name == name_of(kernels)) return open_cpu(kernels, options.threads, options.memory);
  }
  for (const int index : gpus().usable) {
    if (name == gpu_name(index)) return open_gpu(index, options);
  }
  if (name.starts_with("cuda") && !gpu_problem().empty()) throw Error(gpu_problem());
  fail("there is no device \"{}\" here; `inferrel devices` lists them", asked);
}

}  // namespace inferrel
