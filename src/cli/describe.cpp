// The commands that say what there is: in a model, in this build, on this machine.

#include "backends/devices.h"
#include "base/pages.h"
#include "cli/console.h"
#include "cli/limits.h"
#include "cli/open_model.h"
#include "cli/report.h"
#include "loading/model_loader.h"

namespace inferrel::cli {
namespace {

Metadata::Strings names_of(const Capabilities& capabilities) {
  const std::vector<std::string_view> names = capabilities.names();
  return {names.begin(), names.end()};
}

void print_table(const std::vector<Record>& records, bool json) {
  print(json ? to_json(records) + "\n" : to_markdown(records));
}

std::map<std::string, std::vector<Record>> listings(const Checkpoint& checkpoint, const InspectArguments& arguments) {
  std::map<std::string, std::vector<Record>> tables;
  for (const auto& [key, value] : checkpoint.metadata.entries()) {
    if (!arguments.metadata) break;
    tables["metadata"].push_back({{"key", harmless(key)}, {"value", arguments.json ? value : to_string(value)}});
  }
  for (const auto& [name, tensor] : checkpoint.tensors) {
    if (!arguments.tensors) break;
    tables["tensors"].push_back(
        {{"name", harmless(name)}, {"type", std::string(type_info(tensor.type).name)}, {"shape", tensor.shape}});
  }
  return tables;
}

Record storage_of(const Checkpoint& checkpoint) {
  int64_t parameters = 0;
  int64_t bytes = 0;
  std::set<std::string> types;
  for (const auto& [name, tensor] : checkpoint.tensors) {
    parameters += element_count(tensor.shape);
    bytes += tensor.bytes();
    types.emplace(type_info(tensor.type).name);
  }
  return {{"path", checkpoint.path.string()},
          {"format", checkpoint.naming == Naming::gguf ? "GGUF" : "Hugging Face folder"},
          {"parameters", parameters},
          {"bytes", bytes},
          {"types", Metadata::Strings(types.begin(), types.end())}};
}

Record summary_of(const Definition& model) {
  Record record{{"architecture", model.architecture}, {"capabilities", names_of(model.capabilities)}};
  for (const char* setting :
       {"block_count", "embedding_length", "context_length", "expert_count", "expert_used_count"}) {
    if (const Metadata::Value* value = model.checkpoint.metadata.find(model.key(setting)))
      record.emplace_back(setting, *value);
  }
  if (std::string licence = model.noncommercial_licence(); !licence.empty()) {
    record.emplace_back("noncommercial", std::move(licence));
  }
  if (model.network.vocabulary != Network().vocabulary) record.emplace_back("vocab_size", model.network.vocabulary);
  return record;
}

}  // namespace

void inspect(const CommonArguments& common, const InspectArguments& arguments) {
  const Checkpoint checkpoint = open_checkpoint(locate(common));
  Record record = storage_of(checkpoint);
  // What the files hold is most worth seeing when the model will not load.
  std::exception_ptr failure;
  try {
    for (auto& field : summary_of(define_model(checkpoint, definition_options(common))))
      record.push_back(std::move(field));
  } catch (const Error&) {
    failure = std::current_exception();
  }
  const auto tables = listings(checkpoint, arguments);
  if (arguments.json) {
    print(to_json(record, tables) + "\n");
  } else {
    for (const auto& [name, value] : record) print(str("{:<18} {}\n", name, harmless(to_text(value))));
    for (const auto& [name, records] : tables) print("\n" + to_markdown(records));
  }
  if (failure) std::rethrow_exception(failure);
}

void pull(const CommonArguments& common) { print(locate(common, !common.offline).string() + "\n"); }

void list_architectures(bool json) {
  std::vector<Record> records;
  for (const auto& [name, record] : ArchitectureRegistry::global().records()) {
    records.push_back({{"name", name}, {"capabilities", names_of(record.capabilities)}, {"hf_classes", record.hf}});
  }
  print_table(records, json);
}

void show_limits(const CommonArguments& common, bool json) {
  const std::shared_ptr<Device> device = chosen_device(common);
  Record record{{"name", device->name()}, {"threads", int64_t{device->threads()}}};
  add_limits(cpu::measure_limits(*device), record);
  print_table({record}, json);
}

void list_devices(const CommonArguments& common, bool json) {
  std::vector<Record> records;
  for (const std::string& name : device_names()) {
    const std::shared_ptr<Device> device = open_device({name, common.threads});
    const int64_t memory = device->free_memory();
    records.push_back({{"name", name},
                       {"description", device->description()},
                       {"threads", int64_t{device->threads()}},
                       {"free_memory", json ? Metadata::Value(memory) : format_bytes(memory)}});
  }
  if (!gpu_problem().empty()) note(str("No GPU can be used: {}.", gpu_problem()));
  print_table(records, json);
}

}  // namespace inferrel::cli
