#pragma once

#include "server/options.h"

namespace inferrel::server {

/// What listings say of a model, known without loading its weights.
struct ModelSummary {
  std::string architecture;
  Capabilities capabilities;
  bool is_gguf = false;
  int64_t parameters = 0;
  int64_t bytes = 0;
  std::string weight_type;  ///< Of most of its bytes.
  int64_t context_length = 0;
  Metadata settings;  ///< Without lists.
  std::string chat_template;
  std::chrono::system_clock::time_point modified;
};

ModelSummary summarize(const Definition& definition, const ModelOpener& opener);

}  // namespace inferrel::server
