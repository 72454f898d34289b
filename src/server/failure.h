#pragma once

#include <exception>
#include <nlohmann/json_fwd.hpp>
#include <string>

#include "base/error.h"

namespace inferrel::server {

/// An error with the HTTP status that it earns.
class Failure : public Error {
 public:
  Failure(int http_status, const std::string& message) : Error(message), status(http_status) {}

  int status;
  std::string field;  ///< The place in the request that is at fault, if one is.
  // For a prompt that is too long.
  int64_t prompt_tokens = 0;
  int64_t context_length = 0;
};

/// Any exception as a Failure. An Error that says no more about its kind gets `status`.
Failure as_failure(const std::exception_ptr& error, int status);

enum class ErrorStyle { openai, anthropic, ollama };

nlohmann::ordered_json error_json(const Failure& failure, ErrorStyle style);

}  // namespace inferrel::server
