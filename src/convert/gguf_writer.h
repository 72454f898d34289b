#pragma once

#include <functional>
#include <type_traits>

#include "base/thread_pool.h"
#include "loading/gguf_loader.h"

namespace inferrel {

/// Hears how many of all the values are written.
using WriteProgress = std::function<void(int64_t done, int64_t total)>;

/// Writes GGUF version 3, whole or not at all. Tensors are read a few megabytes at a time, on all of the pool's
/// threads.
void write_gguf(const std::filesystem::path& path, GgufKeys keys, const Checkpoint::Tensors& tensors, ThreadPool& pool,
                const WriteProgress& progress);

/// Appends a number or a string as a header stores it.
template <class T>
void put(std::string& out, const T& value) {
  if constexpr (std::is_scalar_v<T>) {
    out.append(reinterpret_cast<const char*>(&value), sizeof(value));
  } else {
    put<uint64_t>(out, value.size());
    out += value;
  }
}

}  // namespace inferrel
