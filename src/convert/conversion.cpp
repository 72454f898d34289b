#include "convert/conversion.h"

#include <algorithm>

#include "base/error.h"
#include "convert/key_types.h"
#include "text/chat_settings.h"
#include "text/tokenizer_keys.h"

namespace inferrel {
namespace {

/// A layer that the model skips, such as a draft head, is stored like the last one that it runs.
const TensorUse* use_like(const Definition& model, std::string_view name) {
  constexpr std::string_view kLayer = "blk.";
  const size_t dot = name.find('.', kLayer.size());
  if (!name.starts_with(kLayer) || dot == std::string_view::npos) return nullptr;
  for (int64_t layer = std::min(model.checkpoint.metadata.integer(model.key("block_count"), 0), kMostLayers);
       layer-- > 0;) {
    const auto found = model.uses.find(str("{}{}{}", kLayer, layer, name.substr(dot)));
    if (found != model.uses.end()) return &found->second;
  }
  return nullptr;
}

/// llama.cpp multiplies by matrices of any type, but needs everything else in F32 and in one exact shape. A GGUF file
/// has those as it should already.
Tensor stored_form(const Definition& model, const std::string& name, const Tensor& source, bool is_folder) {
  if (const auto found = model.uses.find(name); found != model.uses.end()) {
    const auto& [tensor, is_matrix] = found->second;
    if (!is_folder) return is_matrix ? reshape(tensor, source.shape) : source;
    return is_matrix ? tensor : convert(tensor, TensorType::f32);
  }
  if (!is_float(source.type)) return source;
  const TensorUse* like = use_like(model, name);
  if (like && like->is_matrix && like->tensor.shape == source.shape) return convert(source, like->tensor.type);
  return is_folder && (like || source.shape.size() < 2) ? convert(source, TensorType::f32) : source;
}

/// The float type that holds most of the values, if floats hold most.
std::optional<Quantization> prevailing_floats(const Checkpoint::Tensors& tensors) {
  std::map<TensorType, int64_t> counts;
  for (const auto& [name, tensor] : tensors) counts[tensor.type] += element_count(tensor.shape);
  const auto most = std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; });
  if (most == counts.end() || !is_float(most->first)) return {};
  return Quantization(type_info(most->first).name);
}

}  // namespace

Conversion plan_conversion(const Checkpoint& source, const std::optional<Quantization>& quantization,
                           const std::string& name, const HubOptions& hub) {
  const bool is_folder = source.naming == Naming::hugging_face;
  const Definition model = define_model(source, {.quantization = quantization, .hub = hub});
  Conversion result;
  bool rounds_twice = false;
  for (const auto& [tensor_name, tensor] : model.checkpoint.tensors) {
    const Tensor& stored = result.tensors[tensor_name] = stored_form(model, tensor_name, tensor, is_folder);
    rounds_twice |= !is_float(tensor.type) && !is_float(stored.type) && stored.type != tensor.type;
  }
  if (rounds_twice) {
    result.notes.emplace_back("The model is quantized already; its original weights would give a more exact result.");
  }

  Metadata metadata;
  if (is_folder) {
    metadata = model.checkpoint.metadata;
    metadata.set("general.type", "model");
    metadata.set("general.name", name);
    if (const int64_t rows = model.network.vocabulary; rows != Network().vocabulary) {
      Checkpoint folder = source;
      folder.outside_tokenizer = model.checkpoint.outside_tokenizer;
      for (std::string& line : add_tokenizer_keys(folder, rows, metadata)) result.notes.push_back(std::move(line));
      add_chat_keys(source, metadata);
    }
  }
  if (const auto type = quantization || !is_folder ? quantization : prevailing_floats(result.tensors)) {
    metadata.set("general.file_type", type->file_type());
  }
  metadata.set("general.quantization_version", int64_t{2});
  result.keys = encode_keys(metadata);
  if (!is_folder) result.keys.merge(read_gguf_keys(source.path));
  return result;
}

}  // namespace inferrel
