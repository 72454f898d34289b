#include "index/index.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/half.h"
#include "base/system.h"
#include "engine/embedder.h"
#include "index/codes.h"

namespace inferrel {
namespace {

static_assert(std::endian::native == std::endian::little, "vectors are stored as they lie in memory");

constexpr int64_t kApplicationId = 0x49464C58;  // "IFLX"
constexpr int64_t kWidest = 1 << 16;
/// A window's id is its item's times this, plus its number.
constexpr int64_t kIdsPerItem = 1 << 24;

// Codes have a table of their own, so that loading them reads nothing else.
constexpr const char* kSchema = R"(
  CREATE TABLE model (name BLOB NOT NULL, width INTEGER NOT NULL);
  CREATE TABLE details (key BLOB PRIMARY KEY, value BLOB NOT NULL);
  CREATE TABLE items (id INTEGER PRIMARY KEY, name BLOB NOT NULL UNIQUE, stamp BLOB NOT NULL, digest BLOB NOT NULL,
                      vector BLOB NOT NULL);
  CREATE INDEX items_by_digest ON items (digest);
  CREATE TABLE windows (id INTEGER PRIMARY KEY, start REAL NOT NULL, "end" REAL NOT NULL, vector BLOB NOT NULL);
  CREATE TABLE codes (item INTEGER PRIMARY KEY, codes BLOB NOT NULL);
)";

bool is_finite(std::span<const float> values) {
  return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

std::vector<float> direction(std::span<const float> vector) {
  std::vector<float> unit(vector.begin(), vector.end());
  make_unit_length(unit);
  return unit;
}

/// The stored form: length 1, in F16.
std::vector<uint16_t> narrowed(std::span<const float> vector) {
  std::vector<uint16_t> halves(vector.size());
  std::ranges::transform(direction(vector), halves.begin(), float_to_f16);
  return halves;
}

void check_item(const Item& item, size_t width) {
  if (item.name.empty()) fail("an item has no name; give each one");
  if (item.places.empty() || item.places.size() >= kIdsPerItem || item.windows.size() != item.places.size() * width ||
      (!item.whole.empty() && item.whole.size() != width)) {
    fail("{} has {} values for {} windows; give at least one window, and {} values for each vector", item.name,
         item.windows.size(), item.places.size(), width);
  }
  const auto is_known = [](const Place& place) { return std::isfinite(place.start) && std::isfinite(place.end); };
  if (!is_finite(item.windows) || !is_finite(item.whole) || !std::ranges::all_of(item.places, is_known)) {
    fail("{} has values that are not finite; compute them again", item.name);
  }
}

/// Hands out bounds from the highest down. A search seldom needs more than a few, so only those are kept in a heap.
class FallingBounds {
 public:
  explicit FallingBounds(std::span<Bound> bounds) : rest_(bounds) {
    constexpr size_t kSpacing = 256;
    std::vector<float> sample;
    for (size_t i = 0; i < bounds.size(); i += kSpacing) sample.push_back(bounds[i].cosine);
    if (sample.empty()) return;
    const auto cut = sample.begin() + std::ssize(sample) / 64;
    std::ranges::nth_element(sample, cut, std::greater());
    admit(std::ranges::partition(rest_, [&](const Bound& bound) { return bound.cosine >= *cut; }).begin() -
          rest_.begin());
  }

  bool empty() const { return heap_.empty() && rest_.empty(); }

  Bound take() {
    if (heap_.empty()) admit(rest_.size());
    std::ranges::pop_heap(heap_, {}, &Bound::cosine);
    return std::exchange(heap_, heap_.first(heap_.size() - 1)).back();
  }

 private:
  void admit(size_t count) {
    heap_ = std::exchange(rest_, rest_.subspan(count)).first(count);
    std::ranges::make_heap(heap_, {}, &Bound::cosine);
  }

  std::span<Bound> heap_;
  std::span<Bound> rest_;  ///< None is above any in the heap.
};

/// The best window so far of each item that a search has met.
class Leaders {
 public:
  struct Window {
    float score;
    Place place;
  };

  explicit Leaders(size_t wanted) : wanted_(wanted) {}

  bool is_full() const { return scores_.size() == wanted_; }
  /// A lower score can no longer enter the result.
  float threshold() const { return is_full() ? *scores_.begin() : -INFINITY; }
  const std::map<int64_t, Window>& items() const { return items_; }

  bool may_improve(int64_t item, float bound) const {
    const auto found = items_.find(item);
    return found == items_.end() || bound >= found->second.score;
  }

  void offer(int64_t item, const Window& window) {
    if (window.score < threshold()) return;
    const auto [found, is_new] = items_.try_emplace(item, window);
    Window& best = found->second;
    if (!is_new) {
      if (std::pair(-window.score, window.place.start) >= std::pair(-best.score, best.place.start)) return;
      if (const auto earlier = scores_.find(best.score); earlier != scores_.end()) scores_.erase(earlier);
      best = window;
    }
    scores_.insert(window.score);
    if (scores_.size() > wanted_) scores_.erase(scores_.begin());
  }

 private:
  size_t wanted_;
  std::map<int64_t, Window> items_;
  std::multiset<float> scores_;  ///< Of the best `wanted_` items.
};

}  // namespace

struct Index::Loaded {
  Loaded(int64_t width, int64_t rows, int threads) : codes(width, rows, threads) {}

  CodeTable codes;
  std::vector<int64_t> items;
  std::vector<int64_t> first_rows;  ///< Of each item's codes.
  int64_t data_version = 0;
};

Index::Index(const std::filesystem::path& path, Access access, int threads)
    : database_(path, access == Access::create), threads_(threads > 0 ? threads : usable_cores()) {
  // In pages of the usual size, a quarter of the room for windows would be left empty.
  database_.execute("PRAGMA page_size = 16384");
  Transaction transaction(database_, access == Access::create ? Transaction::writing : Transaction::reading);
  check_format(access);
  settings_ = read_settings();
  transaction.commit();
}

Index::~Index() = default;

void Index::check_format(Access access) {
  if (database_.integer("SELECT count(*) FROM sqlite_schema") == 0) {
    if (access != Access::create) fail("the index {} is empty; run `inferrel index`", database_.name());
    database_.execute(
        str("PRAGMA application_id = {}; PRAGMA user_version = {}; {}", kApplicationId, kFormatVersion, kSchema));
  }
  if (database_.integer("PRAGMA application_id") != kApplicationId) {
    fail("{} is another program's database; name another file", database_.name());
  }
  if (const int64_t version = database_.integer("PRAGMA user_version"); version > kFormatVersion) {
    fail("the index {} has format version {}, and this inferrel reads up to {}; use a later release", database_.name(),
         version, kFormatVersion);
  }
}

void Index::fail_as_damaged() const { fail("the index {} is damaged; delete it and index again", database_.name()); }

IndexSettings Index::read_settings() {
  IndexSettings settings;
  if (Statement model(database_, "SELECT name, width FROM model"); model.step()) {
    settings = {std::string(model.bytes(0)), model.integer(1)};
    if (settings.width < 1 || settings.width > kWidest) fail_as_damaged();
  }
  for (Statement details(database_, "SELECT key, value FROM details"); details.step();) {
    settings.details.emplace(details.bytes(0), details.bytes(1));
  }
  return settings;
}

void Index::check_settings() {
  if (read_settings() != settings_) fail("another program has given {} a new model; try again", database_.name());
  if (settings_.width == 0) fail("the index {} is empty; run `inferrel index`", database_.name());
}

void Index::declare(const IndexSettings& settings) { write_settings(settings, false); }
void Index::amend(const IndexSettings& settings) { write_settings(settings, true); }

void Index::write_settings(const IndexSettings& settings, bool same_model) {
  if (settings.width < 1 || settings.width > kWidest) {
    fail("an index cannot hold vectors of {} values; give 1 to {}", settings.width, kWidest);
  }
  Transaction transaction(database_, Transaction::writing);
  if (const IndexSettings stored = read_settings(); stored != settings) {
    if (!empty() && (stored.width != settings.width || (!same_model && stored.model != settings.model))) {
      fail("the index {} holds vectors of {}, with {} values each; use that model, or another index", database_.name(),
           stored.model, stored.width);
    }
    database_.execute("DELETE FROM model; DELETE FROM details");
    Statement(database_, "INSERT INTO model VALUES (?, ?)").with(settings.model, settings.width).step();
    Statement detail(database_, "INSERT INTO details VALUES (?, ?)");
    for (const auto& [key, value] : settings.details) detail.with(key, value).step();
  }
  transaction.commit();
  settings_ = settings;
  loaded_.reset();
}

void Index::erase(std::string_view name) {
  Statement item(database_, "DELETE FROM items WHERE name = ? RETURNING id");
  if (!item.with(name).step()) return;
  const int64_t id = item.integer(0);
  Statement(database_, "DELETE FROM codes WHERE item = ?").with(id).step();
  Statement(database_, "DELETE FROM windows WHERE id >= ?1 * ?2 AND id < (?1 + 1) * ?2").with(id, kIdsPerItem).step();
}

void Index::insert(const Item& item) {
  const size_t width = settings_.width;
  const std::vector<uint16_t> whole = narrowed(item.whole.empty() ? mean_direction(item.windows, width) : item.whole);
  Statement row(database_, "INSERT INTO items VALUES (NULL, ?, ?, ?, ?) RETURNING id");
  row.with(item.name, item.stamp, item.digest, bytes_of(whole)).step();
  const int64_t id = row.integer(0);
  std::string codes;
  Statement window(database_, "INSERT INTO windows VALUES (?, ?, ?, ?)");
  for (int64_t number = 0; const Place& place : item.places) {
    const std::vector<uint16_t> vector = narrowed(std::span(item.windows).subspan(number * width, width));
    window.with(id * kIdsPerItem + number++, place.start, place.end, bytes_of(vector)).step();
    // From the stored form, since that is what a code must bound.
    append_code(widened(bytes_of(vector)), codes);
  }
  Statement(database_, "INSERT INTO codes VALUES (?, ?)").with(id, codes).step();
}

void Index::put(std::span<const Item> items) {
  if (items.empty()) return;
  Transaction transaction(database_, Transaction::writing);
  check_settings();
  loaded_.reset();
  for (const Item& item : items) {
    check_item(item, settings_.width);
    erase(item.name);
    insert(item);
  }
  transaction.commit();
}

void Index::remove(std::span<const std::string> names) {
  if (names.empty()) return;
  Transaction transaction(database_, Transaction::writing);
  loaded_.reset();
  for (const std::string& name : names) erase(name);
  transaction.commit();
}

bool Index::empty() { return database_.integer("SELECT EXISTS (SELECT 1 FROM items)") == 0; }

void Index::for_each_name(const std::function<void(const std::string&)>& visit) {
  // A page at a time, so that a slow visitor locks out no writer.
  Statement query(database_, "SELECT name FROM items WHERE name > ? ORDER BY name LIMIT 1024");
  for (std::string last;;) {
    std::vector<std::string> names;
    for (query.with(last); query.step();) names.emplace_back(query.bytes(0));
    if (names.empty()) return;
    for (const std::string& name : names) visit(name);
    last = names.back();
  }
}

std::optional<std::string> Index::stamp(std::string_view name) {
  Statement query(database_, "SELECT stamp FROM items WHERE name = ?");
  return query.with(name).step() ? std::optional<std::string>(query.bytes(0)) : std::nullopt;
}

std::vector<float> Index::widened(std::string_view stored) const {
  std::vector<uint16_t> halves(settings_.width);
  if (stored.size() != bytes_of(halves).size()) fail_as_damaged();
  std::memcpy(halves.data(), stored.data(), stored.size());
  std::vector<float> vector(halves.size());
  std::ranges::transform(halves, vector.begin(), f16_to_float);
  if (!is_finite(vector)) fail_as_damaged();
  return vector;
}

std::vector<float> Index::whole(std::string_view name) {
  Statement query(database_, "SELECT vector FROM items WHERE name = ?");
  return query.with(name).step() ? widened(query.bytes(0)) : std::vector<float>();
}

std::optional<Item> Index::with_digest(std::string_view digest) {
  const Transaction transaction(database_, Transaction::reading);
  Statement row(database_, "SELECT id, name, stamp, vector FROM items WHERE digest = ?");
  if (!row.with(digest).step()) return std::nullopt;
  Item item{.name = std::string(row.bytes(1)),
            .whole = widened(row.bytes(3)),
            .stamp = std::string(row.bytes(2)),
            .digest = std::string(digest)};
  Statement windows(
      database_, R"(SELECT start, "end", vector FROM windows WHERE id >= ?1 * ?2 AND id < (?1 + 1) * ?2 ORDER BY id)");
  for (windows.with(row.integer(0), kIdsPerItem); windows.step();) {
    item.places.push_back({windows.number(0), windows.number(1)});
    const std::vector<float> vector = widened(windows.bytes(2));
    item.windows.insert(item.windows.end(), vector.begin(), vector.end());
  }
  return item;
}

/// Within a transaction.
void Index::refresh() {
  check_settings();
  // It changes when another connection commits.
  const int64_t data_version = database_.integer("PRAGMA data_version");
  if (loaded_ && loaded_->data_version == data_version) return;
  loaded_.reset();
  // Counting the windows would take as long as loading them.
  const int64_t pages = database_.integer("PRAGMA page_count") - database_.integer("PRAGMA freelist_count");
  if (pages < 1) fail_as_damaged();
  const int64_t window_bytes = code_bytes(settings_.width) + settings_.width * int64_t{sizeof(uint16_t)};
  const int64_t most_rows = pages * database_.integer("PRAGMA page_size") / window_bytes;
  auto loaded = std::make_unique<Loaded>(settings_.width, most_rows, threads_);
  for (Statement query(database_, "SELECT item, codes FROM codes"); query.step();) {
    loaded->items.push_back(query.integer(0));
    loaded->first_rows.push_back(loaded->codes.rows());
    if (!loaded->codes.append(query.bytes(1))) fail_as_damaged();
  }
  loaded->data_version = data_version;
  loaded_ = std::move(loaded);
}

void Index::load() {
  const Transaction transaction(database_, Transaction::reading);
  refresh();
}

std::vector<Hit> Index::search(std::span<const float> query, size_t count) {
  const Transaction transaction(database_, Transaction::reading);
  refresh();
  if (std::ssize(query) != settings_.width) {
    fail("the query has {} values, and the vectors of {} have {}; use its model, {}", query.size(), database_.name(),
         settings_.width, settings_.model);
  }
  if (!is_finite(query) || cosine(query, query) == 0) fail("the query's vector is zero or not finite; give another");
  if (count == 0) return {};

  Leaders leaders(count);
  // Only where thousands of windows score within the codes' precision of each other does this end a search.
  double rescores_left = 1000 + 50 * static_cast<double>(count);
  Statement window(database_, R"(SELECT start, "end", vector FROM windows WHERE id = ? * ? + ?)");
  for (FallingBounds bounds(loaded_->codes.bounds(direction(query))); !bounds.empty();) {
    const auto [bound, row] = bounds.take();
    if (bound < leaders.threshold()) break;
    const auto first_row = std::ranges::upper_bound(loaded_->first_rows, row) - 1;
    const int64_t item = loaded_->items[first_row - loaded_->first_rows.begin()];
    if (!leaders.may_improve(item, bound)) continue;
    if (--rescores_left < 0 && leaders.is_full()) break;
    if (!window.with(item, kIdsPerItem, row - *first_row).step()) fail_as_damaged();
    leaders.offer(item, {cosine(query, widened(window.bytes(2))), {window.number(0), window.number(1)}});
  }

  std::vector<Hit> hits;
  Statement name(database_, "SELECT name FROM items WHERE id = ?");
  for (const auto& [item, best] : leaders.items()) {
    if (best.score < leaders.threshold()) continue;
    if (!name.with(item).step()) fail_as_damaged();
    hits.push_back({std::string(name.bytes(0)), best.score, best.place});
  }
  std::ranges::sort(hits,
                    [](const Hit& a, const Hit& b) { return std::tie(b.score, a.name) < std::tie(a.score, b.name); });
  hits.resize(std::min(hits.size(), count));
  return hits;
}

std::vector<float> mean_direction(std::span<const float> vectors, size_t width) {
  std::vector<float> sum(width);
  for (size_t first = 0; first < vectors.size(); first += width) {
    std::ranges::transform(sum, direction(vectors.subspan(first, width)), sum.begin(), std::plus());
  }
  return direction(sum);
}

float cosine(std::span<const float> first, std::span<const float> second) {
  double product = 0;
  double first_squares = 0;
  double second_squares = 0;
  for (size_t i = 0; i < first.size(); ++i) {
    product += double{first[i]} * second[i];
    first_squares += double{first[i]} * first[i];
    second_squares += double{second[i]} * second[i];
  }
  return product == 0 ? 0 : static_cast<float>(product / std::sqrt(first_squares * second_squares));
}

}  // namespace inferrel
