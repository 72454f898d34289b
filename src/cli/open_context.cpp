#include "cli/open_context.h"

#include "cli/console.h"
#include "cli/open_model.h"
#include "engine/split/split_device.h"

namespace inferrel::cli {
namespace {

constexpr int64_t kMiB = 1 << 20;

CacheType cache_type(const std::string& name) { return name == "q8_0" ? CacheType::q8_0 : CacheType::usual; }

/// Guesses in other ids would all be wrong. The ends of two vocabularies often differ, by padding or added tokens.
void check_vocabularies(const Model& model, const Model& draft) {
  const Tokenizer& ours = model.tokenizer();
  const Tokenizer& theirs = draft.tokenizer();
  int different = std::abs(ours.size() - theirs.size());
  for (Token token = 0; token < std::min(ours.size(), theirs.size()); ++token) {
    different += ours.spelling(token) == theirs.spelling(token) ? 0 : 1;
  }
  if (different > ours.size() / 20) {
    fail(
        "the draft model's vocabulary differs from the model's in {} of {} tokens; give -md a model of the same family",
        different, ours.size());
  }
}

std::shared_ptr<const Model> load_draft(const Model& model, CommonArguments common, const ContextArguments& arguments) {
  common.model = arguments.draft_model;
  common.adapters.clear();
  common.scaled_adapters.clear();
  common.overrides = {};
  auto draft =
      std::make_shared<const Model>(open_generator(common, arguments), split::first_device(model.shared_device()));
  check_vocabularies(model, *draft);
  return draft;
}

}  // namespace

Definition open_generator(const CommonArguments& common, const ContextArguments& arguments) {
  Definition definition = open_definition(common, {}, arguments.length);
  require(definition, &Capabilities::generate);
  apply_cache_types(arguments, definition);
  return definition;
}

void apply_cache_types(const ContextArguments& arguments, Definition& definition) {
  set_cache_types(definition, cache_type(arguments.key_type), cache_type(arguments.value_type));
}

void follow(const CommonArguments& common, const ContextArguments& arguments) {
  Definition definition = open_definition(common, {}, arguments.length);
  apply_cache_types(arguments, definition);
  follow(common, definition);
}

ContextOptions context_options(const CommonArguments& common, const ContextArguments& arguments, const Model& model) {
  ContextOptions options{.length = arguments.length,
                         .batch = arguments.batch,
                         .memory = arguments.memory,
                         .cache_folder = arguments.cache_dir};
  if (arguments.parallel > 0) options.parallel = arguments.parallel;
  if (arguments.cache_ram) options.cache_memory = *arguments.cache_ram < 0 ? INT64_MAX : *arguments.cache_ram * kMiB;
  if (arguments.cache_dir_size) options.cache_folder_bytes = *arguments.cache_dir_size * kMiB;
  options.draft_length = arguments.no_speculation ? 0 : arguments.draft_length.value_or(options.draft_length);
  if (!arguments.draft_model.empty() && options.draft_length > 0) {
    options.draft_model = load_draft(model, common, arguments);
  }
  return options;
}

std::unique_ptr<Context> open_context(const CommonArguments& common, const ContextArguments& arguments) {
  return open_context(common, arguments, open_definition(common, {}, arguments.length));
}

std::unique_ptr<Context> open_context(const CommonArguments& common, const ContextArguments& arguments,
                                      Definition definition) {
  require(definition, &Capabilities::generate);
  apply_cache_types(arguments, definition);
  const std::shared_ptr<const Model> model = load_model(common, std::move(definition));
  auto context = std::make_unique<Context>(model, context_options(common, arguments, *model));
  if (const int64_t trained = model->context_length(); arguments.length == 0 && context->length() < trained) {
    note(str("Memory allows a context of {} of the model's {} tokens.", context->length(), trained));
  }
  return context;
}

}  // namespace inferrel::cli
