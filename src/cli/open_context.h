#pragma once

#include <memory>

#include "cli/commands.h"

namespace inferrel {
class Context;
class Model;
struct ContextOptions;
struct Definition;
}  // namespace inferrel

namespace inferrel::cli {

/// What is not given keeps the default of ContextOptions.
struct ContextArguments {
  int64_t length = 0;
  std::optional<int64_t> batch{};
  std::string key_type = "f16";
  std::string value_type = "f16";
  int64_t memory = 0;                  ///< In bytes, for a command that shares a device between models.
  int64_t parallel = 0;                ///< 0 or less: the default.
  std::optional<int64_t> cache_ram{};  ///< In MiB. -1: no limit.
  std::string cache_dir{};
  std::optional<int64_t> cache_dir_size{};  ///< In MiB.
  std::string draft_model{};
  std::optional<int64_t> draft_length{};
  bool no_speculation = false;
};

/// A model that can generate, with the cache's types that the arguments ask for.
Definition open_generator(const CommonArguments& common, const ContextArguments& arguments);
void apply_cache_types(const ContextArguments& arguments, Definition& definition);

/// As follow() in open_model.h, for the model that open_context() loads on rank 0.
void follow(const CommonArguments& common, const ContextArguments& arguments);

/// Loads the draft model, if there is one, onto the model's first device.
ContextOptions context_options(const CommonArguments& common, const ContextArguments& arguments, const Model& model);

std::unique_ptr<Context> open_context(const CommonArguments& common, const ContextArguments& arguments);
/// For a command that has opened the definition already, with the arguments' length.
std::unique_ptr<Context> open_context(const CommonArguments& common, const ContextArguments& arguments,
                                      Definition definition);

}  // namespace inferrel::cli
