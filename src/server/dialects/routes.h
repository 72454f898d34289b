#pragma once

#include <span>

#include "server/call.h"

// Each dialect's file lists the routes that it serves.

namespace inferrel::server {

std::span<const Route> openai_routes();
std::span<const Route> responses_routes();
std::span<const Route> anthropic_routes();
std::span<const Route> ollama_routes();
std::span<const Route> llama_cpp_routes();
std::span<const Route> vector_routes();
std::span<const Route> catalog_routes();
std::span<const Route> status_routes();

inline std::vector<Route> all_routes() {
  std::vector<Route> routes;
  for (const std::span<const Route> dialect :
       {openai_routes(), responses_routes(), anthropic_routes(), ollama_routes(), llama_cpp_routes(), vector_routes(),
        catalog_routes(), status_routes()}) {
    routes.insert(routes.end(), dialect.begin(), dialect.end());
  }
  return routes;
}

}  // namespace inferrel::server
