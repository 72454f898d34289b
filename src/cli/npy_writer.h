#pragma once

#include <span>

#include "base/atomic_file.h"

namespace inferrel::cli {

/// Writes rows of floats as a NumPy file. Until commit(), whatever was at the path stays as it was.
class NpyWriter {
 public:
  explicit NpyWriter(const std::filesystem::path& path);

  size_t rows() const { return rows_; }
  void add_row(std::span<const float> row);
  void commit();

 private:
  void write_header();

  AtomicFile file_;
  size_t rows_ = 0;
  size_t width_ = 0;
};

}  // namespace inferrel::cli
