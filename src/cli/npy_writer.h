#pragma once

#include <filesystem>
#include <fstream>
#include <span>

namespace inferrel::cli {

/// Writes rows of floats as a NumPy file. Until commit(), whatever was at the path stays as it was.
class NpyWriter {
 public:
  explicit NpyWriter(const std::filesystem::path& path);
  ~NpyWriter();

  void add_row(std::span<const float> row);
  void commit();

 private:
  void write_header();
  void check() const;

  std::filesystem::path path_;
  std::filesystem::path draft_;
  std::ofstream file_;
  size_t rows_ = 0;
  size_t width_ = 0;
};

}  // namespace inferrel::cli
