// Opening models, and their tokenizers.

#include "capi/session.h"

using namespace inferrel;
using namespace inferrel::capi;

const char* inferrel_architecture(size_t number) {
  const auto& records = ArchitectureRegistry::global().records();
  return number < records.size() ? std::next(records.begin(), static_cast<ptrdiff_t>(number))->first.c_str() : nullptr;
}

inferrel_status inferrel_model_open(const char* name, const char* options, inferrel_model** model) try {
  inferrel_model*& result = result_at(model, "model");
  auto session = std::make_shared<Session>(given(name, "name"), options);
  result = new inferrel_model{{}, std::move(session)};
  return INFERREL_OK;
} catch (...) {
  return failure_status();
}

void inferrel_model_close(inferrel_model* model) { close_handle(model); }

const inferrel_model_info* inferrel_model_describe(const inferrel_model* model) {
  return model ? &model->session->info() : nullptr;
}

inferrel_status inferrel_tokenize(inferrel_model* model, const char* text, size_t size, unsigned flags,
                                  int32_t** tokens, size_t* count) try {
  int32_t*& result = result_at(tokens, "tokens");
  size_t& length = result_at(count, "count");
  const std::vector<Token> ids = usable(model, "model")
                                     .session->model()
                                     .tokenizer()
                                     .encode(std::string_view(given(text, size, "text").data(), size),
                                             {.add_special = (flags & INFERREL_NO_FRAME) == 0,
                                              .parse_special = (flags & INFERREL_PARSE_SPECIAL) != 0});
  result = hand_over<Token>(ids);
  length = ids.size();
  return INFERREL_OK;
} catch (...) {
  return failure_status();
}

inferrel_status inferrel_detokenize(inferrel_model* model, const int32_t* tokens, size_t count, char** text,
                                    size_t* size) try {
  char*& result = result_at(text, "text");
  size_t& length = result_at(size, "size");
  const std::string spelt = usable(model, "model").session->model().spell(given(tokens, count, "tokens"));
  result = hand_over<char>(spelt);
  length = spelt.size();
  return INFERREL_OK;
} catch (...) {
  return failure_status();
}
