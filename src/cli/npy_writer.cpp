#include "cli/npy_writer.h"

#include "base/error.h"

namespace inferrel::cli {

NpyWriter::NpyWriter(const std::filesystem::path& path) : file_(path) { write_header(); }

void NpyWriter::write_header() {
  using namespace std::string_view_literals;
  // Version 1.0, then the length of the rest: 118, so that 128 bytes hold any shape.
  const std::string fields = str("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {}), }}", rows_, width_);
  file_.write(0, str("{}{:<117}\n", "\x93NUMPY\x01\x00\x76\x00"sv, fields));
}

void NpyWriter::add_row(std::span<const float> row) {
  file_.append({reinterpret_cast<const char*>(row.data()), row.size_bytes()});
  ++rows_;
  width_ = row.size();
}

void NpyWriter::commit() {
  write_header();
  file_.commit();
}

}  // namespace inferrel::cli
