// `convert` and `quantize`, which differ only in how they take their arguments.

#include <algorithm>
#include <span>
#include <utility>

#include "base/error.h"
#include "base/pages.h"
#include "base/system.h"
#include "cli/console.h"
#include "cli/open_model.h"
#include "convert/conversion.h"
#include "loading/model_file.h"
#include "loading/model_loader.h"

namespace inferrel::cli {
namespace {

namespace fs = std::filesystem;

std::string model_name(const std::string& model) {
  fs::path path = fs::absolute(model).lexically_normal();
  if (fs::is_regular_file(path) || !path.has_filename()) path = path.parent_path();
  return path.filename().string();
}

bool is_part_of(const Checkpoint& model, const fs::path& file) {
  if (!fs::exists(file)) return false;
  const auto is_it = [&](const fs::path& part) { return fs::exists(part) && fs::equivalent(file, part); };
  if (model.folder.empty()) return std::ranges::any_of(split_parts(model.path.string()), is_it);
  return file.extension() != ".gguf" && fs::equivalent(fs::absolute(file).parent_path(), model.folder);
}

}  // namespace

void convert(const CommonArguments& common, const std::string& output) {
  if (!common.adapters.empty() || !common.scaled_adapters.empty())
    fail("an adapter is not merged into the file; drop --lora here, and give it when you run the model");
  const DefinitionOptions options = definition_options(common);
  const Checkpoint source = open_checkpoint(locate(common));
  if (is_part_of(source, output)) fail("{} is the model itself; name another file to write", output);
  const Conversion conversion = plan_conversion(source, options.quantization, model_name(common.model), options.hub);
  for (const std::string& line : conversion.notes) note(line);

  int64_t bytes = 0;
  for (const auto& [name, tensor] : conversion.tensors) bytes += tensor.bytes();
  const std::string task = str("Writing {} ({})", output, format_bytes(bytes));
  ThreadPool pool(common.threads > 0 ? common.threads : usable_cores());
  Progress progress;
  write_gguf(output, conversion.keys, conversion.tensors, pool,
             [&](int64_t done, int64_t total) { progress.show(task, done, total); });
}

void quantize(CommonArguments common, QuantizeArguments arguments) {
  // llama-quantize's order is INPUT [OUTPUT] TYPE [THREADS].
  std::span<const std::string> rest = arguments.rest;
  const auto take = [&] { return std::exchange(rest, rest.subspan(1)).front(); };
  const auto is_number = [](const std::string& text) {
    return !text.empty() && text.size() < 4 && text.find_first_not_of("0123456789") == std::string::npos;
  };
  const bool has_type = !common.quantization.empty();
  const bool starts_with_type =
      !has_type && (rest.size() == 1 || (rest.size() == 2 && is_number(rest[1]))) && !rest[0].ends_with(".gguf");
  if (arguments.output.empty() && !rest.empty() && !starts_with_type) arguments.output = take();
  if (!has_type && !rest.empty()) common.quantization = take();
  if (!rest.empty() && is_number(rest[0])) common.threads = std::stoi(take());
  if (!rest.empty()) fail("the argument {} was not expected; see `inferrel quantize --help`", rest[0]);
  if (common.quantization.empty()) fail("no type to quantize to was given; name one, as in -q Q4_K_M");
  if (arguments.output.empty()) {
    const std::string name = str("ggml-model-{}.gguf", Quantization(common.quantization).name());
    arguments.output =
        fs::is_regular_file(common.model) ? fs::path(common.model).replace_filename(name).string() : name;
  }
  convert(common, arguments.output);
}

}  // namespace inferrel::cli
