#include "server/model_summary.h"

#include <algorithm>

#include "text/chat_settings.h"

namespace inferrel::server {

ModelSummary summarize(const Definition& definition, const ModelOpener& opener) {
  constexpr size_t kLongestSetting = 1024;
  const Checkpoint& checkpoint = definition.checkpoint;
  ModelSummary summary;
  summary.architecture = definition.architecture;
  summary.capabilities = definition.capabilities;
  summary.is_gguf = checkpoint.folder.empty();
  std::map<TensorType, int64_t> bytes_by_type;
  for (const auto& [name, tensor] : checkpoint.tensors) {
    summary.parameters += element_count(tensor.shape);
    summary.bytes += tensor.bytes();
    bytes_by_type[tensor.type] += tensor.bytes();
  }
  const auto commonest = std::ranges::max_element(bytes_by_type, {}, [](const auto& entry) { return entry.second; });
  if (commonest != bytes_by_type.end()) summary.weight_type = type_info(commonest->first).name;
  summary.context_length = checkpoint.metadata.integer(definition.key("context_length"), 0);
  for (const auto& [key, value] : checkpoint.metadata.entries()) {
    const auto* text = std::get_if<std::string>(&value);
    const bool is_number = std::visit([]<class T>(const T& /*value*/) { return std::is_arithmetic_v<T>; }, value);
    if (is_number || (text && text->size() <= kLongestSetting)) summary.settings.set(key, value);
  }
  summary.chat_template =
      opener.chat_template ? *opener.chat_template : read_chat_sources(checkpoint).plain.value_or("");
  summary.modified = std::chrono::time_point_cast<std::chrono::system_clock::duration>(
      std::chrono::file_clock::to_sys(std::filesystem::last_write_time(checkpoint.path)));
  return summary;
}

}  // namespace inferrel::server
