#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

// Each command's arguments as the user gave them. main.cpp fills these.

namespace inferrel::cli {

/// llama.cpp's flags that replace settings of a GGUF file.
struct OverrideArguments {
  std::vector<std::string> keys;  ///< Each as KEY=TYPE:VALUE.
  std::string rope_scaling;
  std::optional<double> rope_scale, rope_base;
  int64_t original_context = 0;
};

/// The flags of every command that runs a model.
struct CommonArguments {
  std::string model;
  int threads = 0;
  std::string quantization;
  std::string precision = "auto";
  std::string device = "auto";
  std::string gpu_layers = "auto";
  bool cpu_experts = false;
  bool offline = false;
  std::vector<std::string> adapters;
  std::vector<std::string> scaled_adapters;  ///< Each PATH:SCALE.
  std::vector<std::string> plugins;
  std::optional<int64_t> hidden_state;
  OverrideArguments overrides;
};

/// A text given directly, in a file, or on standard input.
struct TextArguments {
  std::optional<std::string> text;
  std::string file;
};

struct SynthesizeArguments {
  TextArguments codes;
  std::string output;
};

struct BenchArguments {
  std::vector<int64_t> prompts{512};
  std::vector<int64_t> generations{128};
  std::vector<int64_t> depths{0};
  std::vector<int64_t> streams{1};
  std::string key_type = "f16";
  std::string value_type = "f16";
  std::vector<int> threads;
  int repetitions = 5;
  std::optional<int64_t> batch;
  std::string format = "md";
  bool profile = false;
};

struct QuantizeArguments {
  std::string output;
  std::vector<std::string> rest;  ///< In llama-quantize's order.
};

struct InspectArguments {
  bool metadata = false;
  bool tensors = false;
  bool json = false;
};

void synthesize(const CommonArguments& common, const SynthesizeArguments& arguments);
void bench(const CommonArguments& common, const BenchArguments& arguments);
void inspect(const CommonArguments& common, const InspectArguments& arguments);
void convert(const CommonArguments& common, const std::string& output);
void quantize(CommonArguments common, QuantizeArguments arguments);
void pull(const CommonArguments& common);
void list_architectures(bool json);
void show_limits(const CommonArguments& common, bool json);
void list_devices(const CommonArguments& common, bool json);

}  // namespace inferrel::cli
