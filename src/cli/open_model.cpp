#include "cli/open_model.h"

#include "backends/devices.h"
#include "base/pages.h"
#include "cli/console.h"
#include "loading/locate.h"
#include "loading/model_loader.h"

namespace inferrel::cli {

std::filesystem::path locate(const CommonArguments& common, bool refresh) {
  Progress progress;
  return locate_model(common.model, {common.offline, refresh, [&](std::string_view file, int64_t done, int64_t total) {
                                       progress.show(str("Downloading {} ({})", file, format_bytes(total)), done,
                                                     total);
                                     }});
}

DefinitionOptions definition_options(const CommonArguments& common) {
  DefinitionOptions options;
  if (!common.quantization.empty()) options.quantization.emplace(common.quantization);
  return options;
}

Definition open_definition(const CommonArguments& common, std::optional<Pooling> pooling, int64_t context) {
  DefinitionOptions options = definition_options(common);
  options.pooling = pooling;
  options.context = context;
  return define_model(open_checkpoint(locate(common)), options);
}

std::shared_ptr<const Model> load_model(const CommonArguments& common, Definition definition) {
  return std::make_shared<Model>(std::move(definition), open_device({common.device, common.threads}),
                                 common.precision == "f32" ? Precision::f32 : Precision::automatic);
}

std::unique_ptr<Context> open_context(const CommonArguments& common, const ContextArguments& arguments) {
  Definition definition = open_definition(common, {}, arguments.length);
  require(definition, &Capabilities::generate);
  auto context = std::make_unique<Context>(load_model(common, std::move(definition)),
                                           ContextOptions{arguments.length, arguments.batch});
  if (const int64_t trained = context->model().context_length(); arguments.length == 0 && context->length() < trained) {
    note(str("Memory allows a context of {} of the model's {} tokens.", context->length(), trained));
  }
  return context;
}

}  // namespace inferrel::cli
