#include "capi/boundary.h"

#include <cstdio>
#include <cstdlib>

#include "base/out_of_memory.h"
#include "engine/context.h"

namespace inferrel::capi {
namespace {

/// Of a fixed size, since it must be written when memory has run out.
thread_local char last_error[2048];
thread_local inferrel_watcher watcher;
thread_local void* watcher_data;
std::atomic<int> forks;

inferrel_status noted(inferrel_status status, const char* message) {
  std::snprintf(last_error, sizeof last_error, "%s", message);
  return status;
}

}  // namespace

inferrel_status failure_status() noexcept try { throw; } catch (const server::Failure& failure) {
  if (is_interruption(failure)) return noted(INFERREL_INTERRUPTED, "the call was interrupted");
  return noted(failure.status == 503 ? INFERREL_OUT_OF_MEMORY : INFERREL_FAILED, failure.what());
} catch (const PromptTooLong& error) {
  return noted(INFERREL_PROMPT_TOO_LONG, error.what());
} catch (const OutOfMemory& error) {
  return noted(INFERREL_OUT_OF_MEMORY, error.what());
} catch (const std::bad_alloc&) {
  return noted(INFERREL_OUT_OF_MEMORY, "out of memory; use a smaller model or input");
} catch (const Error& error) {
  return noted(INFERREL_FAILED, error.what());
} catch (const std::filesystem::filesystem_error& error) {
  return noted(INFERREL_FAILED, error.what());
} catch (const std::exception& error) {
  return noted(INFERREL_INTERNAL_ERROR, error.what());
} catch (...) {
  return noted(INFERREL_INTERNAL_ERROR, "an exception of an unknown type was thrown");
}

void report_progress(const char* task, int64_t done, int64_t total) {
  if (watcher && watcher(watcher_data, task, done, total) != 0) throw server::Failure(server::Caller::kGone, "");
}

server::Caller watched_caller() {
  static const std::atomic<bool> kNever;
  return {[] { return watcher && watcher(watcher_data, nullptr, 0, 0) != 0; }, kNever};
}

bool is_interruption(const server::Failure& failure) { return failure.status == server::Caller::kGone; }

int fork_count() { return forks; }

std::filesystem::path path_of(const char* utf8, std::string_view name) {
  const std::string_view bytes = given(utf8, name);
  return std::u8string(bytes.begin(), bytes.end());
}

Json read_options(const char* text, std::initializer_list<std::string_view> known) {
  Json options = text ? server::parse_json(text, "the text of the options") : Json::object();
  if (!options.is_object()) fail("the options must be a JSON object");
  for (const auto& [name, value] : options.get_ref<const Json::object_t&>()) {
    if (std::ranges::count(known, name) > 0) continue;
    std::string choices;
    for (const std::string_view choice : known) choices.append(choices.empty() ? "" : ", ").append(choice);
    fail("there is no option \"{:.80}\" here; choose from {}", name, choices);
  }
  return options;
}

void* allocate(size_t bytes) {
  void* memory = std::calloc(std::max<size_t>(bytes, 1), 1);
  if (!memory) throw std::bad_alloc();
  return memory;
}

}  // namespace inferrel::capi

const char* inferrel_last_error() { return inferrel::capi::last_error; }

const char* inferrel_version() { return INFERREL_VERSION; }

void inferrel_free(void* memory) { std::free(memory); }

void inferrel_watch(inferrel_watcher watcher, void* user) {
  inferrel::capi::watcher = watcher;
  inferrel::capi::watcher_data = user;
}

void inferrel_after_fork() { ++inferrel::capi::forks; }
