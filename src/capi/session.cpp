#include "capi/session.h"

#include "architectures/core/plugin_loader.h"
#include "backends/devices.h"
#include "engine/pooling_names.h"
#include "loading/locate.h"
#include "loading/model_loader.h"

namespace inferrel::capi {
namespace {

constexpr int64_t kMostThreads = 1024;
constexpr int64_t kLargestCount = 1 << 24;

std::optional<int64_t> count_in(const Field& field, int64_t most = kLargestCount) {
  return field ? std::optional(field.integer(0, most)) : std::nullopt;
}

/// Models with the same settings share a device, and so its threads and its memory budget.
std::shared_ptr<Device> shared_device(const Field& options) {
  const DeviceOptions wanted{options["device"].string("auto"),
                             static_cast<int>(count_in(options["threads"], kMostThreads).value_or(0)),
                             count_in(options["memory"], INT64_MAX).value_or(0),
                             {count_in(options["gpu_layers"])}};
  if (wanted.memory > 0) return open_device(wanted);
  static std::mutex mutex;
  static std::map<std::string, std::weak_ptr<Device>> devices;
  const std::scoped_lock lock(mutex);
  std::weak_ptr<Device>& known =
      devices[str("{} {} {} {}", wanted.name, wanted.threads, wanted.offload.gpu_layers.value_or(-1), fork_count())];
  std::shared_ptr<Device> device = known.lock();
  if (!device) known = device = open_device(wanted);
  return device;
}

DefinitionOptions definition_options(const Field& options) {
  DefinitionOptions result;
  result.hub.offline = options["offline"].flag(false);
  result.hub.progress = [](std::string_view file, int64_t done, int64_t total) {
    report_progress(str("Downloading {}", file).c_str(), done, total);
  };
  if (const Field type = options["quantize"]; !type.is_blank()) result.quantization.emplace(type.string());
  result.pooling = parse_pooling(options["pooling"].string(""));
  if (result.pooling == Pooling::none) options["pooling"].refuse("must be mean, cls or last");
  result.context = count_in(options["context"]).value_or(0);
  result.hidden_state = count_in(options["layer"]);
  for (const std::string& name : options["lora"].strings()) {
    result.adapters.push_back(open_adapter(locate_model(name, result.hub)));
  }
  return result;
}

server::ModelOpener opener_of(const Field& options) {
  server::ModelOpener opener;
  const std::string precision = options["precision"].string("auto");
  if (precision != "auto" && precision != "f32") options["precision"].refuse("must be auto or f32");
  if (precision == "f32") opener.precision = Precision::f32;
  ContextOptions context{.length = count_in(options["context"]).value_or(0)};
  if (const Field parallel = options["parallel"]) context.parallel = parallel.integer(1, kLargestCount);
  opener.context_options = [context](const Model& /*model*/) { return context; };
  if (const Field jinja = options["chat_template"]) {
    // A path or a name is valid Jinja too, and would take the place of every prompt.
    if (jinja.string().find('{') == std::string::npos) jinja.refuse("must be a template's Jinja, not its name or path");
    opener.chat_template = jinja.string();
  }
  // A program's own requests have nowhere else to go.
  opener.queue_limit = INT64_MAX;
  opener.device = shared_device(options);
  return opener;
}

void prepare_registry() {
  if (ArchitectureRegistry::global().records().empty()) {
    fail("no architecture was linked; link the whole of the static library, as its CMake and pkg-config files do");
  }
  [[maybe_unused]] static const bool kHasPlugins = (load_plugins({}), true);
}

}  // namespace

Session::Session(const std::string& name, const char* options) {
  const Json json =
      read_options(options, {"quantize", "context", "threads", "device", "gpu_layers", "memory", "precision",
                             "parallel", "pooling", "layer", "lora", "chat_template", "offline"});
  const Field fields(json);
  prepare_registry();
  const server::ModelOpener opener = opener_of(fields);
  const DefinitionOptions wishes = definition_options(fields);
  Definition definition = define_model(open_checkpoint(locate_model(name, wishes.hub)), wishes);
  if (wishes.hidden_state && !definition.capabilities.embed_audio)
    fields["layer"].refuse("is for music models; drop it");
  report_progress();
  model_ = std::make_unique<server::LoadedModel>(name, std::move(definition), opener, 1, 0);
  recipe_ = make_recipe(name, fields["quantize"].string(""), wishes.hidden_state, fields["pooling"].string(""));
  defaults_.log = [](std::string_view /*line*/) {};
  describe();
}

void Session::describe() {
  const Model& model = model_->model();
  const Capabilities& can = model.capabilities();
  const auto bit = [](bool holds, unsigned value) { return holds ? value : 0; };
  licence_ = model.definition().noncommercial_licence();
  info_.architecture = model.definition().architecture.c_str();
  info_.capabilities = bit(can.generate, INFERREL_CAN_GENERATE) |
                       bit(can.generate && model_->requests().chat_template(), INFERREL_CAN_CHAT) |
                       bit(can.embed_text, INFERREL_CAN_EMBED_TEXT) | bit(can.embed_audio, INFERREL_CAN_EMBED_AUDIO) |
                       bit(can.rerank, INFERREL_CAN_RERANK);
  info_.context_length = model_->context_length();
  info_.vocabulary = model.network().vocabulary;
  info_.noncommercial_licence = licence_.c_str();
  if (can.embed_audio) {
    info_.width = model_->embeddings().audio().width();
    info_.sample_rate = model_->embeddings().audio().sample_rate();
  } else if (can.embed_text) {
    info_.width = model_->embeddings().texts().width();
  }
}

std::unique_ptr<FileEmbedder> Session::make_file_embedder() const {
  return std::make_unique<FileEmbedder>(model_->shared_model());
}

}  // namespace inferrel::capi
