#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

// Each command's arguments as the user gave them. main.cpp fills these, and is the only file to know the parser.

namespace inferrel::cli {

/// The flags of every command that runs a model.
struct CommonArguments {
  std::string model;
  int threads = 0;
  std::string quantization;
  std::string precision = "auto";
  std::string device = "auto";
  bool offline = false;
  std::vector<std::string> adapters;
  std::vector<std::string> scaled_adapters;  ///< Each PATH:SCALE.
  std::vector<std::string> plugins;
  std::optional<int64_t> hidden_state;
};

struct ContextArguments {
  int64_t length = 0;
  int64_t batch = 512;
};

/// A text given directly, in a file, or on standard input.
struct TextArguments {
  std::optional<std::string> text;
  std::string file;
};

struct SamplingArguments {
  std::optional<float> temperature, top_p, min_p, repeat_penalty, presence_penalty, frequency_penalty;
  std::optional<int64_t> top_k, repeat_last_n;
  int64_t seed = -1;
  std::vector<std::string> logit_bias;
  bool ignore_eos = false;
};

struct RunArguments {
  TextArguments prompt;
  std::optional<std::string> system;
  std::string template_file;
  bool raw = false;
  int64_t max_tokens = -1;
  std::vector<std::string> stop;
  bool verbose = false;
  SamplingArguments sampling;
  ContextArguments context;
};

/// Inputs from files, then texts given directly; or else the lines of standard input.
struct InputArguments {
  std::vector<std::string> files;
  std::vector<std::string> texts;
};

struct RerankArguments : InputArguments {
  std::string query;
  std::optional<size_t> top_n;
};

struct EmbedArguments : InputArguments {
  std::optional<std::string> prompt_name;
  std::string pooling;
  std::optional<bool> normalize;
  std::string output;
};

struct LogitsArguments {
  std::vector<int32_t> tokens;
  std::vector<int32_t> source_tokens;
  std::string output;
  ContextArguments context;
};

struct SynthesizeArguments {
  TextArguments codes;
  std::string output;
};

struct PerplexityArguments {
  TextArguments text;
  std::string source;
  ContextArguments context;
};

struct BenchArguments {
  std::vector<int64_t> prompts{512};
  std::vector<int64_t> generations{128};
  std::vector<int64_t> depths{0};
  std::vector<int> threads;
  int repetitions = 5;
  int64_t batch = 512;
  std::string format = "md";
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

void run(const CommonArguments& common, const RunArguments& arguments);
void embed(const CommonArguments& common, const EmbedArguments& arguments);
void synthesize(const CommonArguments& common, const SynthesizeArguments& arguments);
void rerank(const CommonArguments& common, const RerankArguments& arguments);
void classify(const CommonArguments& common, const InputArguments& arguments);
void logits(const CommonArguments& common, const LogitsArguments& arguments);
void perplexity(const CommonArguments& common, const PerplexityArguments& arguments);
void bench(const CommonArguments& common, const BenchArguments& arguments);
void inspect(const CommonArguments& common, const InspectArguments& arguments);
void convert(const CommonArguments& common, const std::string& output);
void quantize(CommonArguments common, QuantizeArguments arguments);
void pull(const CommonArguments& common);
void list_architectures(bool json);
void list_devices(const CommonArguments& common, bool json);

}  // namespace inferrel::cli
