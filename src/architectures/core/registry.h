#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "architectures/core/architecture.h"

namespace inferrel {

struct ArchitectureNames {
  std::string name;               ///< GGUF's `general.architecture`.
  std::vector<std::string> hf{};  ///< Classes in the `architectures` of config.json.
  /// For classes that another architecture has too: a setting which, unless it is 0 or absent, selects this one.
  std::string hf_setting{};
  std::string hf_value{};  ///< If not empty, that setting must be this text.
  /// For folders that name no class: a setting or a tensor that only this architecture has.
  std::string mark{};
};

class ArchitectureRegistry {
 public:
  struct Record : ArchitectureNames {
    Capabilities capabilities;
    std::unique_ptr<Architecture> (*create)();
  };

  /// The one that REGISTER_ARCHITECTURE fills, before main.
  static ArchitectureRegistry& global();

  /// Fails if one of the names is taken, and then adds nothing.
  void add(Record record);

  template <class Class>
  void add(ArchitectureNames names) {
    add({std::move(names), Class::kCapabilities,
         []() -> std::unique_ptr<Architecture> { return std::make_unique<Class>(); }});
  }

  /// The architecture that a checkpoint names. Fails if there is none. A language model's also takes its base class and
  /// its class for sequence classification.
  const Record& find(const Checkpoint& checkpoint) const;

  const std::map<std::string, Record>& records() const { return records_; }

 private:
  const Record* find_class(const std::string& hf, const Metadata& config) const;

  std::map<std::string, Record> records_;
};

}  // namespace inferrel

/// REGISTER_ARCHITECTURE(Qwen3, {.name = "qwen3", .hf = {"Qwen3ForCausalLM"}});
#define REGISTER_ARCHITECTURE(Class, ...)                 \
  [[maybe_unused]] static const bool Class##_registered = \
      (::inferrel::ArchitectureRegistry::global().add<Class>(__VA_ARGS__), true)
