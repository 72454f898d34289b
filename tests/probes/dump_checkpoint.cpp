// dump_checkpoint MODEL [--refresh]: locates and opens a model, and prints its path, progress, keys and tensors, one to
// a line, with tabs between the fields. A tensor's last field is the CRC-32 of its stored bytes.

#include <fmt/ranges.h>

#include <array>

#include "base/error.h"
#include "loading/locate.h"
#include "loading/model_loader.h"

namespace {

uint32_t crc32(const std::vector<std::byte>& bytes) {
  std::array<uint32_t, 256> table;
  for (uint32_t i = 0; i < table.size(); ++i) {
    table[i] = i;
    for (int bit = 0; bit < 8; ++bit) table[i] = table[i] >> 1 ^ (table[i] & 1) * 0xEDB88320;
  }
  uint32_t crc = ~0U;
  for (const std::byte byte : bytes) crc = crc >> 8 ^ table[(crc ^ std::to_integer<uint32_t>(byte)) & 0xFF];
  return ~crc;
}

}  // namespace

int main(int argc, char** argv) try {
  using namespace inferrel;
  if (argc < 2) fail("usage: dump_checkpoint MODEL [--refresh]");
  HubOptions options{.refresh = argc > 2};
  std::string progress;
  options.progress = [&](std::string_view file, int64_t done, int64_t total) {
    progress += str("progress\t{}\t{}\t{}\n", file, done, total);
  };
  const Checkpoint checkpoint = open_checkpoint(locate_model(argv[1], options));
  fmt::println("path\t{}", checkpoint.path.string());
  fmt::print("{}", progress);
  for (const auto& [key, value] : checkpoint.metadata.entries()) fmt::println("key\t{}\t{}", key, to_string(value));
  for (const auto& [name, tensor] : checkpoint.tensors) {
    std::vector<std::byte> bytes(tensor.bytes());
    tensor.open()(0, tensor.rows(), bytes.data());
    fmt::println("tensor\t{}\t{}\t{}\t{}", name, type_info(tensor.type).name, tensor.shape, crc32(bytes));
  }
  return 0;
} catch (const inferrel::Error& error) {
  fmt::println(stderr, "{}", error.what());
  return 1;
}
