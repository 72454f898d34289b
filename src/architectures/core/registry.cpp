#include "architectures/core/registry.h"

#include <algorithm>

#include "base/error.h"

namespace inferrel {

ArchitectureRegistry& ArchitectureRegistry::global() {
  static ArchitectureRegistry registry;
  return registry;
}

void ArchitectureRegistry::add(Record record) {
  if (records_.contains(record.name)) fail("two architectures are named \"{}\"; rename one", record.name);
  for (const std::string& hf : record.hf) {
    if (const Record* other = find_class(hf)) {
      fail("architectures \"{}\" and \"{}\" both claim the class {}; leave it to one", other->name, record.name, hf);
    }
  }
  std::string name = record.name;
  records_.emplace(std::move(name), std::move(record));
}

const ArchitectureRegistry::Record* ArchitectureRegistry::find_class(const std::string& hf) const {
  for (const auto& [name, record] : records_) {
    if (std::ranges::find(record.hf, hf) != record.hf.end()) return &record;
  }
  return nullptr;
}

const ArchitectureRegistry::Record& ArchitectureRegistry::find(const Checkpoint& checkpoint) const {
  const bool is_gguf = checkpoint.naming == Naming::gguf;
  const std::string_view key = is_gguf ? "general.architecture" : "architectures";
  const std::vector<std::string> names = checkpoint.metadata.strings(key);
  if (names.empty()) fail("the model does not name its architecture; add \"{}\" to its settings", key);
  for (const std::string& name : names) {
    if (is_gguf && records_.contains(name)) return records_.at(name);
    if (const Record* record = is_gguf ? nullptr : find_class(name)) return *record;
  }
  fail("the architecture \"{}\" is not supported; `inferrel architectures` lists those that are", names[0]);
}

}  // namespace inferrel
