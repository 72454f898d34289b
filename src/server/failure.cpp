#include "server/failure.h"

#include "base/out_of_memory.h"
#include "engine/service.h"
#include "server/json.h"

namespace inferrel::server {
namespace {

const char* error_type(const Failure& failure, ErrorStyle style) {
  const bool anthropic = style == ErrorStyle::anthropic;
  if (failure.context_length > 0 && !anthropic) return "exceed_context_size_error";
  switch (failure.status) {
    case 401: return "authentication_error";
    case 403: return "permission_error";
    case 404: return "not_found_error";
    case 413: return "request_too_large";
    case 429: return "rate_limit_error";
    case 500: return anthropic ? "api_error" : "server_error";
    case 501: return "not_supported_error";
    case 503: return anthropic ? "overloaded_error" : "unavailable_error";
    default: return "invalid_request_error";
  }
}

}  // namespace

Failure as_failure(const std::exception_ptr& error, int status) try {
  std::rethrow_exception(error);
} catch (const Failure& failure) {
  return failure;
} catch (const PromptTooLong& cause) {
  // Agents know by the wording that they should shorten their history: this has both Anthropic's and llama.cpp's.
  Failure failure(400, str("prompt is too long: {} tokens > {} maximum; it exceeds the available context size, so "
                           "shorten it, or start the server with a larger -c",
                           cause.prompt_tokens, cause.context_length));
  failure.prompt_tokens = cause.prompt_tokens;
  failure.context_length = cause.context_length;
  return failure;
} catch (const ImpossibleAnswer& cause) {
  return {400, cause.what()};
} catch (const QueueFull& cause) {
  return {429, cause.what()};
} catch (const ServiceStopped& cause) {
  return {503, cause.what()};
} catch (const OutOfMemory& cause) {
  return {503, cause.what()};
} catch (const std::bad_alloc&) {
  return {503, "the server is out of memory; send a smaller request, or try again later"};
} catch (const Error& cause) {
  return {status, cause.what()};
} catch (const std::exception& cause) {
  return {500, cause.what()};
}

Json error_json(const Failure& failure, ErrorStyle style) {
  if (style == ErrorStyle::ollama) return {{"error", failure.what()}};
  Json error{{"message", failure.what()}, {"type", error_type(failure, style)}};
  if (style == ErrorStyle::anthropic) return {{"type", "error"}, {"error", std::move(error)}};
  error["code"] = failure.status;
  error["param"] = failure.field.empty() ? Json() : Json(failure.field);
  if (failure.context_length > 0) {
    error["n_prompt_tokens"] = failure.prompt_tokens;
    error["n_ctx"] = failure.context_length;
  }
  return {{"error", std::move(error)}};
}

}  // namespace inferrel::server
