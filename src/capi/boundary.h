#pragma once

#include <cstring>
#include <filesystem>
#include <span>

#include "inferrel/inferrel.h"
#include "server/caller.h"
#include "server/json.h"

// What every function of the C interface needs: checked arguments, results that C may keep, and no exception.

namespace inferrel::capi {

using server::Field;
using server::Json;

/// Within a handler: keeps the exception's message for inferrel_last_error.
inferrel_status failure_status() noexcept;

/// Tells the thread's watcher, and throws if that wants to stop.
void report_progress(const char* task = nullptr, int64_t done = 0, int64_t total = 0);
/// Waits as the thread's watcher allows.
server::Caller watched_caller();
bool is_interruption(const server::Failure& failure);

/// The forks between the first process and this one.
int fork_count();

struct Handle {
  int forks = fork_count();
};

template <class T>
T* given(T* argument, std::string_view name) {
  if (!argument) fail("{} is NULL", name);
  return argument;
}

template <class T>
std::span<T> given(T* items, size_t count, std::string_view name) {
  return {count == 0 ? nullptr : given(items, name), count};
}

/// The place for a result, which is cleared in case the call fails.
template <class T>
T& result_at(T* place, std::string_view name) {
  return *given(place, name) = {};
}

template <std::derived_from<Handle> T>
T& usable(T* handle, std::string_view name) {
  if (given(handle, name)->forks != fork_count()) {
    fail("the {} was opened before a fork, which its threads did not survive; open it again in this process", name);
  }
  return *handle;
}

/// One from before a fork would wait for ever for its threads, so it is left.
void close_handle(auto* handle) {
  if (handle && handle->forks == fork_count()) delete handle;
}

std::filesystem::path path_of(const char* utf8, std::string_view name);

/// Refuses a name that is not `known`, since a misspelt option would silently do nothing.
Json read_options(const char* text, std::initializer_list<std::string_view> known);

/// Zeros, for inferrel_free.
void* allocate(size_t bytes);

/// A copy for inferrel_free, with a zero after it.
template <class T>
T* hand_over(std::span<const T> items) {
  T* copy = static_cast<T*>(allocate(items.size_bytes() + sizeof(T)));
  std::ranges::copy(items, copy);
  return copy;
}

}  // namespace inferrel::capi
