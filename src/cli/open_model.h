#pragma once

#include "cli/commands.h"
#include "engine/context.h"

namespace inferrel::cli {

/// Finds the model, downloading it if need be. `refresh` asks the hub even if it is cached.
std::filesystem::path locate(const CommonArguments& common, bool refresh = false);

DefinitionOptions definition_options(const CommonArguments& common);

/// Everything that can be checked before the weights are read.
Definition open_definition(const CommonArguments& common, std::optional<Pooling> pooling = {}, int64_t context = 0);

/// `memory` is its budget; 0 is all that is free.
std::shared_ptr<Device> chosen_device(const CommonArguments& common, int64_t memory = 0);

/// On a rank other than 0, in place of a command's own work: holds a part of the model until rank 0 is done.
void follow(const CommonArguments& common, const Definition& definition, int64_t memory = 0);

std::shared_ptr<const Model> load_model(const CommonArguments& common, Definition definition);

}  // namespace inferrel::cli
