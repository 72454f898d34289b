#pragma once

#include <cstdint>

namespace inferrel {
class Model;
struct Request;
}  // namespace inferrel

namespace inferrel::cli {

struct RunArguments;

struct UnmaskArguments {
  int64_t steps = 0;
  int64_t block_length = 32;
};

/// Runs one of `run`'s requests on a diffusion model, until it ends or Ctrl-C stops it.
void unmask(const Model& model, const RunArguments& arguments, Request request);

}  // namespace inferrel::cli
