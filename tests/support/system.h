#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <random>
#include <string>

#include "base/environment.h"
#include "base/error.h"

namespace inferrel {

/// In the temporary folder, and unlike that of any other running test.
inline std::string unused_path(std::string_view name) {
  return ::testing::TempDir() + str("{}-{:08x}", name, std::random_device()());
}

/// Gives an environment variable a value while it lives. Afterwards, one that was not set is empty.
class WithVariable {
 public:
  WithVariable(const char* name, const std::string& value) : name_(name), before_(environment_variable(name)) {
    set(value);
  }
  ~WithVariable() { set(before_); }

 private:
  void set(const std::string& value) const {
#ifdef _WIN32
    _wputenv_s(std::filesystem::path(name_).c_str(), std::filesystem::path(value).c_str());
#else
    setenv(name_, value.c_str(), 1);
#endif
  }

  const char* name_;
  std::string before_;
};

}  // namespace inferrel
