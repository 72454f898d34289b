#include "architectures/core/registry.h"

#include <algorithm>

#include "base/error.h"

namespace inferrel {
namespace {

bool claims(const ArchitectureNames& names, const std::string& hf) { return std::ranges::count(names.hf, hf) > 0; }

/// The class itself, and then the language models that have its body.
std::vector<std::string> related_classes(const std::string& hf) {
  std::vector<std::string> classes{hf};
  for (const std::string_view ending : {"Model", "TextModel", "ForSequenceClassification"}) {
    if (!hf.ends_with(ending)) continue;
    const std::string family = hf.substr(0, hf.size() - ending.size());
    classes.insert(classes.end(), {family + "ForCausalLM", family + "LMHeadModel"});
  }
  return classes;
}

bool is_selected(const ArchitectureNames& names, const Metadata& config) {
  if (names.hf_value.empty()) return config.flag(names.hf_setting, false);
  return config.string(names.hf_setting, "") == names.hf_value;
}

}  // namespace

ArchitectureRegistry& ArchitectureRegistry::global() {
  static ArchitectureRegistry registry;
  return registry;
}

void ArchitectureRegistry::add(Record record) {
  if (records_.contains(record.name)) fail("two architectures are named \"{}\"; rename one", record.name);
  for (const std::string& hf : record.hf) {
    for (const auto& [name, other] : records_) {
      if (!claims(other, hf) || other.hf_setting != record.hf_setting || other.hf_value != record.hf_value) continue;
      fail("architectures \"{}\" and \"{}\" both claim the class {}; leave it to one", name, record.name, hf);
    }
  }
  std::string name = record.name;
  records_.emplace(std::move(name), std::move(record));
}

const ArchitectureRegistry::Record* ArchitectureRegistry::find_class(const std::string& hf,
                                                                     const Metadata& config) const {
  const Record* unselected = nullptr;
  for (const std::string& relative : related_classes(hf)) {
    const Record* usual = nullptr;
    for (const auto& [name, record] : records_) {
      if (!claims(record, relative)) continue;
      if (record.hf_setting.empty()) {
        usual = &record;
      } else if (is_selected(record, config)) {
        return &record;
      } else if (relative == hf) {
        unselected = &record;
      }
    }
    if (usual) return usual;
  }
  return unselected;  // the class is this architecture's alone, and needs no setting
}

const ArchitectureRegistry::Record& ArchitectureRegistry::find(const Checkpoint& checkpoint) const {
  const Metadata& settings = checkpoint.metadata;
  // A folder that was packed into a GGUF file has that file's key.
  const bool is_gguf = checkpoint.naming == Naming::gguf || settings.contains("general.architecture");
  const std::string_view key = is_gguf ? "general.architecture" : "architectures";
  const std::vector<std::string> names = settings.strings(key);
  if (names.empty()) {
    for (const auto& [name, record] : records_) {
      const std::string& mark = record.mark;
      if (!is_gguf && !mark.empty() && (settings.contains(mark) || checkpoint.tensors.contains(mark))) return record;
    }
    if (!is_gguf && settings.entries().empty())
      fail("config.json is missing or empty; get it from where the weights came");
    fail("the model does not name its architecture; add \"{}\" to its settings", key);
  }
  for (const std::string& name : names) {
    if (is_gguf && records_.contains(name)) return records_.at(name);
    if (const Record* record = is_gguf ? nullptr : find_class(name, checkpoint.metadata)) return *record;
  }
  fail("the architecture \"{}\" is not supported; `inferrel architectures` lists those that are", names[0]);
}

}  // namespace inferrel
