#pragma once

#include "cli/open_model.h"
#include "cli/report.h"
#include "engine/pooling_names.h"

// What the commands that embed files share.

namespace inferrel::cli {

Definition open_embedding_definition(const CommonArguments& common, const std::string& pooling);

/// Loads the model, with a note if its licence forbids commercial use.
std::shared_ptr<const Model> load_embedding_model(const CommonArguments& common, Definition definition);

/// Adds `file`; and its bytes as `file_hex` if it is not UTF-8, since JSON cannot hold such a name.
Record with_file(Record record, const std::string& name);

}  // namespace inferrel::cli
