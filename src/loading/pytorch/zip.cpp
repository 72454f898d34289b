#include "loading/pytorch/zip.h"

#include <algorithm>

#include "loading/model_file.h"

namespace inferrel::pytorch {
namespace {

using namespace std::string_view_literals;

/// One of the archive's records. The offsets below are those of PKWARE's APPNOTE.TXT, section 4.3.
struct Record {
  const File& file;
  std::string_view bytes;

  Record part(int64_t offset, int64_t size) const {
    if (offset + size > std::ssize(bytes)) fail_damaged(file.name(), "its zip directory is cut short");
    return {file, bytes.substr(offset, size)};
  }

  int64_t number(int64_t offset, int64_t size) const {
    int64_t value = 0;
    part(offset, size).bytes.copy(reinterpret_cast<char*>(&value), size);
    if (value < 0 || (size == 8 && value > file.size()))
      fail_damaged(file.name(), "its zip directory points past its end");
    return value;
  }
};

Extent find_directory(const File& file) {
  constexpr int64_t kTail = 0xFFFF + 22 + 20;  // the longest comment, the end record, and the locator before it
  const std::string tail = file.read_up_to(std::max<int64_t>(0, file.size() - kTail), kTail);
  const auto end = static_cast<int64_t>(tail.rfind("PK\5\6"sv));
  if (end < 0 || end + 22 > std::ssize(tail)) fail_truncated(file, "before the end of its zip directory");
  const Record record{file, tail};
  if (end < 20 || record.part(end - 20, 4).bytes != "PK\6\7"sv)
    return {record.number(end + 16, 4), record.number(end + 12, 4)};
  const std::string wide = file.read_up_to(record.number(end - 12, 8), 56);
  return {Record{file, wide}.number(48, 8), Record{file, wide}.number(40, 8)};
}

/// The 64-bit values of those of an entry's fields that did not fit.
Record wide_fields(Record extra) {
  for (int64_t at = 0; at + 4 <= std::ssize(extra.bytes); at += 4 + extra.number(at + 2, 2)) {
    if (extra.number(at, 2) == 1) return extra.part(at + 4, extra.number(at + 2, 2));
  }
  return extra.part(0, 0);
}

}  // namespace

std::map<std::string, Extent, std::less<>> stored_members(const File& file) {
  const Extent place = find_directory(file);
  const std::string bytes = file.read_up_to(place.offset, std::min(place.size, kLargestHeader));
  const Record directory{file, bytes};
  std::map<std::string, Extent, std::less<>> members;
  size_t count = 0;
  for (int64_t at = 0; at < place.size;) {
    if (++count > kMostKeys) fail_damaged(file.name(), "it has too many members");
    const Record entry = directory.part(at, 46);
    const Record name = directory.part(at + 46, entry.number(28, 2));
    const Record extra = directory.part(at + 46 + std::ssize(name.bytes), entry.number(30, 2));
    at += 46 + std::ssize(name.bytes) + std::ssize(extra.bytes) + entry.number(32, 2);

    int64_t wide_at = -8;
    const auto field = [&](int64_t offset) {
      const int64_t narrow = entry.number(offset, 4);
      return narrow == 0xFFFFFFFF ? wide_fields(extra).number(wide_at += 8, 8) : narrow;
    };
    const int64_t size = field(24);
    field(20);  // the compressed size, which takes its turn among the wide fields
    const int64_t header = field(42);
    if (entry.number(10, 2) != 0) continue;
    const std::string local = file.read_up_to(header, 30);
    const int64_t offset = header + 30 + Record{file, local}.number(26, 2) + Record{file, local}.number(28, 2);
    members.emplace(name.bytes, Extent{offset, size});
  }
  return members;
}

}  // namespace inferrel::pytorch
