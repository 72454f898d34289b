#include "cli/npy_writer.h"

#include <random>
#include <system_error>

#include "base/error.h"
#include "base/file.h"

namespace inferrel::cli {

NpyWriter::NpyWriter(const std::filesystem::path& path)
    : path_(std::filesystem::weakly_canonical(path)),
      draft_(str("{}.{:08x}.part", path_.string(), std::random_device()())) {
  if (std::filesystem::exists(path) && !std::filesystem::is_regular_file(path)) {
    fail("{} is not an ordinary file; name a .npy file to write", path.string());
  }
  file_.open(draft_, std::ios::binary);
  write_header();
}

NpyWriter::~NpyWriter() {
  std::error_code ignored;
  std::filesystem::remove(draft_, ignored);
}

void NpyWriter::check() const {
  if (!file_) fail("cannot write {}: {}; choose another place", path_.string(), last_system_error());
}

void NpyWriter::write_header() {
  using namespace std::string_view_literals;
  // Version 1.0, then the length of the rest: 118, so that 128 bytes hold any shape.
  const std::string fields = str("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {}), }}", rows_, width_);
  file_ << "\x93NUMPY\x01\x00\x76\x00"sv << str("{:<117}\n", fields);
  check();
}

void NpyWriter::add_row(std::span<const float> row) {
  file_.write(reinterpret_cast<const char*>(row.data()), static_cast<std::streamsize>(row.size_bytes()));
  check();
  ++rows_;
  width_ = row.size();
}

void NpyWriter::commit() {
  file_.seekp(0);
  write_header();
  file_.close();
  check();
  std::filesystem::rename(draft_, path_);
}

}  // namespace inferrel::cli
