#include "index/indexer.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/error.h"
#include "base/file.h"
#include "base/file_stamp.h"
#include "base/read_ahead.h"
#include "base/strings.h"
#include "index/records.h"

namespace inferrel {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

const std::string kFolder = "folder";

std::set<std::string> usual_extensions(Medium medium) {
  if (medium == Medium::text) return {".adoc", ".markdown", ".md", ".org", ".rst", ".tex", ".text", ".txt"};
  return {".aac", ".aif", ".aifc", ".aiff", ".caf",  ".flac", ".m4a", ".m4b",
          ".mka", ".mp3", ".oga",  ".ogg",  ".opus", ".w64",  ".wav", ".webm"};
}

/// Whether a file may still be there. One that cannot be looked at keeps its vectors.
bool may_exist(const fs::path& path) {
  std::error_code ignored;
  const fs::file_type type = fs::status(path, ignored).type();
  return type == fs::file_type::regular || type == fs::file_type::none;
}

bool has_a_file_in(Index& index, const fs::path& folder) {
  bool found = false;
  index.for_each_name([&](const std::string& name) { found = found || may_exist(folder / name); });
  return found;
}

/// Relative if the index lies in the folder, so that the two can move together.
fs::path folder_to_record(const Index& index, const fs::path& folder) {
  const fs::path home = fs::canonical(index.path()).parent_path();
  const fs::path absolute = fs::canonical(folder);
  const bool is_inside = std::ranges::mismatch(absolute, home).in1 == absolute.end();
  return is_inside ? absolute.lexically_relative(home) : absolute;
}

/// Another folder would cost the index all that it holds, so one is taken only if the files have moved there.
void check_folder(Index& index, const fs::path& folder) {
  const fs::path earlier = indexed_folder(index);
  std::error_code ignored;
  if (index.empty() || fs::equivalent(earlier, folder, ignored)) return;
  if (has_a_file_in(index, earlier) || !has_a_file_in(index, folder)) {
    fail("the index {} is of the folder {}; use another index for {}", index.path().string(), earlier.string(),
         folder.string());
  }
}

struct Candidate {
  std::string name;
  int64_t bytes;
  std::string stamp;
};

class Indexer {
 public:
  Indexer(Index& index, fs::path folder, FileEmbedder& embedder, const IndexerOptions& options)
      : index_(index),
        folder_(std::move(folder)),
        embedder_(embedder),
        options_(options),
        extensions_(options.extensions.empty() ? usual_extensions(embedder.medium()) : options.extensions) {}

  IndexerReport run(bool holds_index) {
    if (options_.records) report_.imported = import_records(index_, *options_.records);
    // The folder is walked twice, since a list of its files would grow with it.
    int64_t changed = 0;
    walk(
        {}, [](const std::string&) {},
        [&](const Candidate& file) {
          const bool same = is_unchanged(file);
          ++(same ? report_.unchanged : changed);
          if (!same) total_bytes_ += file.bytes;
        });
    // A folder that is empty, and without the index, may be a drive that is not mounted.
    if (changed + report_.unchanged == 0 && (index_.empty() || !holds_index)) {
      fail("{} has no file that ends in {}; check the folder and the model, or give --extension", folder_.string(),
           fmt::join(extensions_, " "));
    }
    embed_changes();
    // Last, so that a file that has moved finds its vectors.
    drop_missing();
    return report_;
  }

 private:
  using Report = std::function<void(const std::string&)>;
  using Visit = std::function<void(const Candidate&)>;

  /// Passes over hidden names, and over links to folders, which may loop.
  void walk(const fs::path& within, const Report& report, const Visit& visit) const {
    std::error_code error;
    for (fs::directory_iterator entry(folder_ / within, error), end; !error && entry != end; entry.increment(error)) {
      const fs::path leaf = entry->path().filename();
      if (leaf.string().starts_with('.')) continue;
      std::error_code ignored;
      if (entry->is_directory(ignored)) {
        if (!entry->is_symlink(ignored)) walk(within / leaf, report, visit);
      } else if (extensions_.contains(ascii_lowercase(leaf.extension().string()))) {
        if (const std::optional<FileStamp> stamp = file_stamp(entry->path())) {
          visit({(within / leaf).generic_string(), stamp->bytes, stamp->text});
        } else {
          report(str("cannot read {}: {}", entry->path().string(), last_system_error()));
        }
      }
    }
    if (error) report(str("cannot read the folder {}: {}", (folder_ / within).string(), error.message()));
  }

  bool is_unchanged(const Candidate& file) const { return index_.stamp(file.name) == file.stamp; }

  void skip(const std::string& reason) {
    ++report_.skipped;
    options_.skipped(reason);
  }

  void embed_changes() {
    if (total_bytes_ > 0) options_.progress(0, total_bytes_);
    ReadAhead reading;
    walk(
        {}, [&](const std::string& reason) { skip(reason); },
        [&](const Candidate& file) {
          if (!is_unchanged(file)) reading.add([this, file] { return read(file); });
        });
    reading.drain();
    embedder_.flush();
    store();
    if (total_bytes_ > 0) options_.progress(total_bytes_, total_bytes_);
  }

  /// On another thread.
  ReadAhead::Finish read(const Candidate& file) {
    try {
      return [this, file, content = embedder_.read(folder_ / file.name)]() mutable { take(file, std::move(content)); };
    } catch (const Error& error) {
      return [this, file, reason = std::string(error.what())] {
        skip(reason);
        // Its vectors are of what it held before.
        if (index_.stamp(file.name)) index_.remove({&file.name, 1});
        count_done(file);
      };
    }
  }

  void take(const Candidate& file, Content content) {
    if (std::optional<Item> known = index_.with_digest(content.digest)) {
      ++report_.reused;
      return keep(file, std::move(*known));
    }
    embedder_.add(std::move(content), [this, file](Item item) {
      ++report_.embedded;
      keep(file, std::move(item));
    });
  }

  void keep(const Candidate& file, Item item) {
    constexpr size_t kMostValues = 1 << 19;
    item.name = file.name;
    item.stamp = file.stamp;
    unstored_values_ += item.windows.size() + item.whole.size();
    unstored_.push_back(std::move(item));
    // Each commit waits for the disk.
    if (Clock::now() - stored_at_ >= std::chrono::seconds(1) || unstored_values_ >= kMostValues) store();
    count_done(file);
  }

  void count_done(const Candidate& file) {
    done_bytes_ += file.bytes;
    if (done_bytes_ < total_bytes_) options_.progress(done_bytes_, total_bytes_);
  }

  void store() {
    index_.put(unstored_);
    unstored_.clear();
    unstored_values_ = 0;
    stored_at_ = Clock::now();
  }

  void drop_missing() {
    constexpr size_t kAtOnce = 1024;
    std::vector<std::string> gone;
    index_.for_each_name([&](const std::string& name) {
      if (may_exist(folder_ / name)) return;
      ++report_.dropped;
      gone.push_back(name);
      if (gone.size() == kAtOnce) index_.remove(std::exchange(gone, {}));
    });
    index_.remove(gone);
  }

  Index& index_;
  fs::path folder_;
  FileEmbedder& embedder_;
  const IndexerOptions& options_;
  std::set<std::string> extensions_;
  IndexerReport report_;
  int64_t total_bytes_ = 0;
  int64_t done_bytes_ = 0;
  std::vector<Item> unstored_;
  size_t unstored_values_ = 0;
  Clock::time_point stored_at_{};
};

}  // namespace

IndexerReport index_folder(Index& index, const fs::path& folder, FileEmbedder& embedder, const ModelRecipe& recipe,
                           const IndexerOptions& options) {
  IndexSettings settings = settings_for(index, embedder, recipe);
  check_folder(index, folder);
  const fs::path recorded = folder_to_record(index, folder);
  settings.details[kFolder] = recorded.generic_string();
  index.empty() ? index.declare(settings) : index.amend(settings);
  try {
    return Indexer(index, folder, embedder, options).run(recorded.is_relative());
  } catch (...) {
    embedder.discard();
    throw;
  }
}

std::set<std::string> plain_extensions(std::span<const std::string> given) {
  std::set<std::string> plain;
  for (const std::string& each : given) plain.insert((each.starts_with('.') ? "" : ".") + ascii_lowercase(each));
  return plain;
}

fs::path index_path(const fs::path& folder_or_index) {
  return fs::is_directory(folder_or_index) ? folder_or_index / "inferrel-index.sqlite" : folder_or_index;
}

fs::path indexed_folder(const Index& index) {
  const auto& details = index.settings().details;
  if (!details.contains(kFolder)) return {};
  const fs::path path = index.path();
  // Results are then named as the user named the folder.
  if (details.at(kFolder) == "." && !fs::is_symlink(path)) return path.has_parent_path() ? path.parent_path() : ".";
  return fs::weakly_canonical(fs::canonical(path).parent_path() / details.at(kFolder));
}

}  // namespace inferrel
