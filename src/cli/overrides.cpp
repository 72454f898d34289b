#include "cli/overrides.h"

#include <charconv>

#include "base/error.h"

namespace inferrel::cli {
namespace {

template <class Number>
std::optional<Metadata::Value> parse_number(std::string_view text) {
  Number number = 0;
  const auto [end, fault] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (fault != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

/// As in "int:4".
std::optional<Metadata::Value> parse_value(std::string_view typed) {
  const std::string_view text = typed.substr(typed.find(':') + 1);
  if (typed.starts_with("int:")) return parse_number<int64_t>(text);
  if (typed.starts_with("float:")) return parse_number<double>(text);
  if (typed.starts_with("str:")) return std::string(text);
  if (typed == "bool:true" || typed == "bool:false") return text == "true";
  return std::nullopt;
}

void set_key(const std::string& setting, Metadata& metadata) {
  const size_t equals = setting.find('=');
  const std::optional<Metadata::Value> value = parse_value(std::string_view(setting).substr(equals + 1));
  if (equals == std::string::npos || !value) {
    fail("\"{}\" is no override; write KEY=TYPE:VALUE, where TYPE is int, float, bool or str", setting);
  }
  metadata.set(setting.substr(0, equals), *value);
}

}  // namespace

Checkpoint overridden(Checkpoint checkpoint, const OverrideArguments& arguments) {
  const auto& [keys, scaling, scale, base, original_context] = arguments;
  if (keys.empty() && scaling.empty() && !scale && !base && original_context == 0) return checkpoint;
  if (checkpoint.naming != Naming::gguf) {
    fail("--override-kv and the RoPE flags are for GGUF files; for the folder {}, edit its config.json",
         checkpoint.path.string());
  }
  Metadata& metadata = checkpoint.metadata;
  for (const std::string& setting : keys) set_key(setting, metadata);
  const std::string model = metadata.string("general.architecture");
  if (!scaling.empty()) metadata.set(model + ".rope.scaling.type", scaling);
  if (scale) metadata.set(model + ".rope.scaling.factor", *scale);
  if (base) metadata.set(model + ".rope.freq_base", *base);
  const std::string original = model + ".rope.scaling.original_context_length";
  if (original_context > 0) metadata.set(original, original_context);
  if (scaling == "yarn" && !metadata.contains(original))
    metadata.set(original, metadata.integer(model + ".context_length"));
  return checkpoint;
}

}  // namespace inferrel::cli
