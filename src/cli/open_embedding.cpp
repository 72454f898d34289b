#include "cli/open_embedding.h"

#include "base/error.h"
#include "base/strings.h"
#include "cli/console.h"
#include "text/tokenizers/characters.h"

namespace inferrel::cli {

Definition open_embedding_definition(const CommonArguments& common, const std::string& pooling) {
  Definition definition = open_definition(common, parse_pooling(pooling));
  if (common.hidden_state && !definition.capabilities.embed_audio) fail("--layer is for music models; drop it");
  return definition;
}

std::shared_ptr<const Model> load_embedding_model(const CommonArguments& common, Definition definition) {
  std::shared_ptr<const Model> model = load_model(common, std::move(definition));
  if (const std::string licence = model->definition().noncommercial_licence(); !licence.empty()) {
    note(str("This model's weights are under {}, which does not allow commercial use.", harmless(licence)));
  }
  return model;
}

Record with_file(Record record, const std::string& name) {
  record.emplace_back("file", name);
  if (tokenizers::valid_utf8(name) == name) return record;
  record.emplace_back("file_hex", to_hex(std::as_bytes(std::span(name))));
  return record;
}

}  // namespace inferrel::cli
