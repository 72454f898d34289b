#include "cli/open_model.h"

#include <charconv>
#include <cmath>

#include "base/pages.h"
#include "cli/console.h"
#include "cli/overrides.h"
#include "cli/ranks.h"
#include "engine/split/split_device.h"
#include "loading/locate.h"
#include "loading/model_loader.h"

namespace inferrel::cli {

namespace {

HubOptions hub_options(bool offline, bool refresh) {
  return {offline, refresh,
          [progress = std::make_shared<Progress>()](std::string_view file, int64_t done, int64_t total) {
            progress->show(str("Downloading {} ({})", file, format_bytes(total)), done, total);
          }};
}

std::filesystem::path locate_name(const std::string& name, bool offline, bool refresh) {
  return locate_model(name, hub_options(offline, refresh));
}

Adapter open_scaled_adapter(const std::string& text, bool offline) {
  const size_t colon = text.rfind(':');
  double strength = 0;
  const auto [end, failure] = std::from_chars(text.data() + (colon + 1), text.data() + text.size(), strength);
  if (colon == std::string::npos || failure != std::errc() || *end != 0 || !std::isfinite(strength)) {
    fail("\"{}\" is no scaled adapter; write its path, a colon and a number, as in style.gguf:0.5", text);
  }
  return open_adapter(locate_name(text.substr(0, colon), offline, false), strength);
}

DeviceOptions device_options(const CommonArguments& common, int64_t memory) {
  // "auto", "all" and negative numbers set no limit.
  int64_t layers = -1;
  std::from_chars(common.gpu_layers.data(), common.gpu_layers.data() + common.gpu_layers.size(), layers);
  const Offload offload{layers < 0 ? std::nullopt : std::optional(layers), common.cpu_experts};
  return {common.device, common.threads, memory, offload};
}

}  // namespace

std::filesystem::path locate(const CommonArguments& common, bool refresh) {
  return locate_name(common.model, common.offline, refresh);
}

DefinitionOptions definition_options(const CommonArguments& common) {
  DefinitionOptions options;
  if (!common.quantization.empty()) options.quantization.emplace(common.quantization);
  for (const std::string& name : common.adapters)
    options.adapters.push_back(open_adapter(locate_name(name, common.offline, false)));
  for (const std::string& text : common.scaled_adapters)
    options.adapters.push_back(open_scaled_adapter(text, common.offline));
  options.hidden_state = common.hidden_state;
  options.hub = hub_options(common.offline, false);
  return options;
}

Definition open_definition(const CommonArguments& common, std::optional<Pooling> pooling, int64_t context) {
  DefinitionOptions options = definition_options(common);
  options.pooling = pooling;
  options.context = context;
  return define_model(overridden(open_checkpoint(locate(common)), common.overrides), options);
}

std::shared_ptr<Device> chosen_device(const CommonArguments& common, int64_t memory) {
  return open_all_devices(device_options(common, memory));
}

void follow(const CommonArguments& common, const Definition& definition, int64_t memory) {
  follow_leader(device_options(common, memory), definition.network);
}

std::shared_ptr<const Model> load_model(const CommonArguments& common, Definition definition) {
  if (definition.text_only) note("Images and sound are not supported: only this model's text part is loaded.");
  const std::shared_ptr<Device> device = chosen_device(common);
  auto model = std::make_shared<Model>(std::move(definition), device,
                                       common.precision == "f32" ? Precision::f32 : Precision::automatic);
  if (split::first_device(device) != device) note(str("Weights: {}.", device->description()));
  return model;
}

}  // namespace inferrel::cli
