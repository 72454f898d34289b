#pragma once

// What the fuzzers share. Whatever their input, the engine must either take it or throw an Error.

#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "loading/checkpoint.h"

namespace inferrel {

/// Each fuzzer defines this.
void fuzz(std::string_view input);

/// Whether the step went through. Any exception but an Error ends the run, as a finding.
bool attempt(const auto& step) try {
  step();
  return true;
} catch (const Error&) {
  return false;
}

inline void expect(bool holds, const char* promise) {
  if (!holds) throw std::logic_error(promise);
}

/// Removes the text before the separator, or all of it, and returns that.
inline std::string_view take_until(std::string_view& text, std::string_view separator) {
  const std::string_view part = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), part.size() + separator.size()));
  return part;
}

inline const char* setting(const char* variable) {
  const char* value = std::getenv(variable);
  expect(value != nullptr, "run the fuzzers with scripts/fuzz");
  return value;
}

/// Where seeds.py has put the models.
inline std::filesystem::path samples() { return setting("INFERREL_FUZZ_SAMPLES"); }

/// A folder for the files of one input.
class Scratch {
 public:
  Scratch() { std::filesystem::create_directory(path_); }
  Scratch(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::filesystem::path& path() const { return path_; }

  std::filesystem::path write(std::string_view name, std::string_view bytes) const {
    std::ofstream(path_ / name, std::ios::binary) << bytes;
    return path_ / name;
  }

  /// Files that each start with a line of "@@" and a name.
  void unpack(std::string_view files) const {
    while (!files.empty()) {
      std::string_view file = take_until(files, "\n@@");
      const std::string_view name = take_until(file, "\n");
      if (name.empty() || name.find('/') != name.npos) continue;
      // A header that is a line gets its length, so that it may grow.
      const bool is_bare = name.ends_with(".safetensors") && file.starts_with('{');
      const uint64_t length = file.find('\n') + 1;
      write(name, std::string(reinterpret_cast<const char*>(&length), is_bare ? sizeof(length) : 0).append(file));
    }
  }

 private:
  static uint32_t own_number() {
    static const uint32_t kNumber = std::random_device()();
    return kNumber;
  }

  std::filesystem::path path_ = std::filesystem::temp_directory_path() / str("inferrel-fuzz-{}", own_number());
};

inline void read_tensors(const Checkpoint& checkpoint) {
  for (const auto& entry : checkpoint.tensors) attempt([&] { entry.second.floats(); });
}

}  // namespace inferrel

// Each fuzzer is one file, so this is defined once.
// NOLINTNEXTLINE(readability-identifier-naming, misc-definitions-in-headers)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  inferrel::attempt([&] { inferrel::fuzz({reinterpret_cast<const char*>(bytes), size}); });
  return 0;
}
