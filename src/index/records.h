#pragma once

#include <iosfwd>

#include "index/file_embedder.h"

// A record is an item as a line of JSON, in which it travels from the machine that embedded it to the one with the
// index. docs/ray.md lists its fields.

namespace inferrel {

/// A line for each name, in order. That of a file that cannot be used gives the reason. `each_file` may throw to stop.
std::string make_records(FileEmbedder& embedder, const std::filesystem::path& folder,
                         std::span<const std::string> names, const std::function<void()>& each_file);

/// Stores the records that have vectors, and counts them. Fails at one that another model than the index's made.
int64_t import_records(Index& index, std::istream& lines);

}  // namespace inferrel
