#include "index/records.h"

#include <fmt/ranges.h>

#include <charconv>
#include <istream>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/file_stamp.h"
#include "base/read_ahead.h"
#include "base/strings.h"
#include "base/text_file.h"
#include "index/identity.h"

namespace inferrel {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

std::string in_quotes(const std::string& text) {
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string from_hex(std::string_view digits) {
  std::string bytes;
  for (; !digits.empty(); digits.remove_prefix(2)) {
    unsigned char byte = 0;
    if (digits.size() < 2 || std::from_chars(&digits[0], &digits[1] + 1, byte, 16).ptr != &digits[1] + 1) {
      fail("its fingerprint is not hexadecimal");
    }
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

/// As the indexer spells it, or the file would be stored twice.
std::string plain_name(const std::string& name) {
  const fs::path path = fs::path(name).lexically_normal();
  if (path.empty() || path.has_root_path() || *path.begin() == "..") {
    fail("\"{}\" is not within the folder; name each file relative to that", name);
  }
  return path.generic_string();
}

/// Vectors are written as text directly: as JSON values they would print as doubles, at twice the length.
std::string line_of(const Item& item, std::string_view fingerprint, const std::string& error) {
  std::vector<double> starts, ends;
  for (const auto& [start, end] : item.places) {
    starts.push_back(start);
    ends.push_back(end);
  }
  return str(R"({{"file":{},"error":{},"embedding":[{}],"windows":[{}],"start":[{}],"end":[{}],)"
             R"("stamp":{},"digest":{},"fingerprint":"{}"}})"
             "\n",
             in_quotes(item.name), in_quotes(error), fmt::join(item.whole, ","), fmt::join(item.windows, ","),
             fmt::join(starts, ","), fmt::join(ends, ","), in_quotes(item.stamp), in_quotes(item.digest), fingerprint);
}

Item item_of(const Json& record) {
  Item item{.name = plain_name(record.at("file")),
            .windows = record.at("windows"),
            .whole = record.at("embedding"),
            .stamp = record.at("stamp"),
            .digest = record.at("digest")};
  const std::vector<double> starts = record.at("start");
  const std::vector<double> ends = record.at("end");
  if (starts.size() != ends.size()) fail("it has {} starts and {} ends", starts.size(), ends.size());
  for (size_t window = 0; window < starts.size(); ++window) item.places.push_back({starts[window], ends[window]});
  return item;
}

}  // namespace

std::string make_records(FileEmbedder& embedder, const fs::path& folder, std::span<const std::string> names,
                         const std::function<void()>& each_file) try {
  if (!fs::is_directory(folder)) fail("{} is not a folder here; every worker must see the files", folder.string());
  const std::string fingerprint =
      to_hex(std::as_bytes(std::span<const float>(embedder.fingerprint(embedder.medium()))));
  std::vector<std::string> lines(names.size());
  const auto read = [&](size_t number, const std::string& name) -> ReadAhead::Finish {
    try {
      // Before the reading, so that a change during it shows.
      const std::string stamp = file_stamp(folder / name).value_or(FileStamp()).text;
      return [&, number, name, stamp, content = embedder.read(folder / name)]() mutable {
        embedder.add(std::move(content), [&lines, &fingerprint, number, name, stamp](Item item) {
          item.name = name;
          item.stamp = stamp;
          lines[number] = line_of(item, fingerprint, "");
        });
      };
    } catch (const Error& error) {
      return [&lines, number, line = line_of({.name = name}, "", error.what())] { lines[number] = line; };
    }
  };
  ReadAhead reading;
  for (size_t number = 0; number < names.size(); ++number) {
    each_file();
    reading.add([&read, number, name = plain_name(names[number])] { return read(number, name); });
  }
  reading.drain();
  embedder.flush();
  return str("{}", fmt::join(lines, ""));
} catch (...) {
  embedder.discard();
  throw;
}

int64_t import_records(Index& index, std::istream& lines) {
  constexpr size_t kValuesAtOnce = 1 << 21;
  std::vector<Item> items;
  size_t values = 0;
  int64_t imported = 0;
  std::string accepted;  // the last fingerprint
  int64_t number = 0;
  for (std::string line; std::getline(lines, line);) {
    if (++number == 1) line = without_byte_order_mark(std::move(line), "the file of records");
    if (trimmed(line).empty()) continue;
    if (line.starts_with("PAR1")) fail("Parquet is read by the inferrel command of the Python package; use that one");
    try {
      const Json record = Json::parse(line);
      if (!record.value("error", "").empty()) continue;
      if (const std::string fingerprint = record.at("fingerprint"); imported == 0 || fingerprint != accepted) {
        if (!has_fingerprint(index, from_hex(fingerprint))) fail("another model made it; give the model that did");
        accepted = fingerprint;
      }
      values += items.emplace_back(item_of(record)).windows.size();
    } catch (const Json::exception& error) {
      fail("cannot import record {}: {:.200}", number, error.what());
    } catch (const Error& error) {
      fail("cannot import record {}: {}", number, error.what());
    }
    ++imported;
    if (values < kValuesAtOnce) continue;
    index.put(std::exchange(items, {}));
    values = 0;
  }
  if (lines.bad()) fail("cannot read the records; check the disk that holds them");
  index.put(items);
  return imported;
}

}  // namespace inferrel
