#pragma once

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "index/database.h"

namespace inferrel {

/// Where a window lies: seconds in a recording, or the first and last line in a text.
struct Place {
  double start = 0;
  double end = 0;
};

/// The vectors of one file, or of anything else with a name. Only their directions are kept.
struct Item {
  std::string name{};
  std::vector<Place> places{};
  std::vector<float> windows{};  ///< A vector for each place, end to end.
  std::vector<float> whole{};    ///< If empty, the windows' mean.
  std::string stamp{};           ///< Tells its writer whether the source may have changed.
  std::string digest{};          ///< Equal for equal content.
};

/// An item, with its best window.
struct Hit {
  std::string name;
  float score;  ///< The cosine.
  Place place;
};

/// What an index says of its vectors.
struct IndexSettings {
  std::string model{};
  int64_t width = 0;
  std::map<std::string, std::string> details{};  ///< For whoever writes the vectors.
  bool operator==(const IndexSettings&) const = default;
};

/// Named vectors in an SQLite file, wherever they were computed, and search over them.
///
/// Each change is whole or absent after a kill, a power cut or a full disk. Processes may share the file, and one
/// thread at a time may use an Index.
class Index {
 public:
  /// Raised whenever an earlier release would misread the file.
  static constexpr int64_t kFormatVersion = 1;

  enum class Access { existing, create };

  /// Searches take `threads`, or one for each core.
  explicit Index(const std::filesystem::path& path, Access access = Access::existing, int threads = 0);
  ~Index();

  std::filesystem::path path() const { return database_.name(); }
  const IndexSettings& settings() const { return settings_; }
  /// Comes before the first `put`. Fails if the index holds vectors of another model or width.
  void declare(const IndexSettings& settings);
  /// For a caller that knows the model to be the same, whatever its name.
  void amend(const IndexSettings& settings);

  /// Adds the items or replaces those of their names.
  void put(std::span<const Item> items);
  void remove(std::span<const std::string> names);

  bool empty();
  /// In byte order. `visit` may change the index.
  void for_each_name(const std::function<void(const std::string&)>& visit);
  std::optional<std::string> stamp(std::string_view name);
  /// Empty if there is no such item.
  std::vector<float> whole(std::string_view name);
  std::optional<Item> with_digest(std::string_view digest);

  /// Reads the codes that a search scans, unless they are in memory and still hold. A search does so too.
  void load();
  /// The `count` items whose best windows have the highest cosines with the query, best first, ties by name.
  /// Exact, but that among thousands of nearly equal windows, it may take one for another.
  std::vector<Hit> search(std::span<const float> query, size_t count);

 private:
  struct Loaded;

  void check_format(Access access);
  IndexSettings read_settings();
  void write_settings(const IndexSettings& settings, bool same_model);
  void check_settings();
  void refresh();
  void erase(std::string_view name);
  void insert(const Item& item);
  std::vector<float> widened(std::string_view stored) const;
  [[noreturn]] void fail_as_damaged() const;

  Database database_;
  int threads_;
  IndexSettings settings_;
  std::unique_ptr<Loaded> loaded_;
};

/// The mean of the directions of vectors that lie end to end.
std::vector<float> mean_direction(std::span<const float> vectors, size_t width);

/// 0 if either is zero.
float cosine(std::span<const float> first, std::span<const float> second);

}  // namespace inferrel
