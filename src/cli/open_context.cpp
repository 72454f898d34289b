#include "cli/open_context.h"

#include "cli/console.h"
#include "cli/open_model.h"

namespace inferrel::cli {

std::unique_ptr<Context> open_context(const CommonArguments& common, const ContextArguments& arguments) {
  Definition definition = open_definition(common, {}, arguments.length);
  require(definition, &Capabilities::generate);
  auto context = std::make_unique<Context>(load_model(common, std::move(definition)),
                                           ContextOptions{arguments.length, arguments.batch});
  if (const int64_t trained = context->model().context_length(); arguments.length == 0 && context->length() < trained) {
    note(str("Memory allows a context of {} of the model's {} tokens.", context->length(), trained));
  }
  return context;
}

}  // namespace inferrel::cli
