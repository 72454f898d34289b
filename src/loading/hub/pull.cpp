#include "loading/hub/pull.h"

#include <algorithm>
#include <optional>

#include "loading/hub/cache.h"
#include "loading/hub/file_lock.h"
#include "loading/hub/remote.h"
#include "loading/hub/settings.h"

namespace inferrel::hub {
namespace {

namespace fs = std::filesystem;

/// -1 when there is no such file.
int64_t size_of(const fs::path& path) {
  std::error_code absent;
  return static_cast<int64_t>(fs::file_size(path, absent));
}

/// Only the hub's list of files can show that a snapshot is complete. Without the list, `trust_snapshot` takes one
/// that has its settings and weights.
std::optional<fs::path> find_cached(const ModelName& name, const Cache& cache, bool trust_snapshot) try {
  const std::optional<std::string> commit = cache.commit_in_use();
  if (!commit) return std::nullopt;
  std::optional<Revision> revision = cache.recorded(*commit);
  if (!revision && trust_snapshot) revision = cache.present(*commit);
  if (!revision) return std::nullopt;
  const fs::path snapshot = cache.snapshot(*commit);
  return gather_model(name, *revision, snapshot, [&](const std::string& path, const FileInfo& file) {
    if (size_of(snapshot / path) == file.size) return;
    // An earlier commit may have brought the same content.
    if (!is_hash(file.checksum()) || size_of(cache.blob(file)) != file.size) fail("{} is not cached", path);
    const FileLock lock(cache.lock(file), [] {});
    if (size_of(snapshot / path) != file.size) cache.link(*commit, path, file, false);
  });
} catch (const Error&) {
  return std::nullopt;
}

class Download {
 public:
  Download(const ModelName& name, const Cache& cache, const HubOptions& options)
      : name_(name), cache_(cache), options_(options), remote_(name.repository), revision_(remote_.latest()) {}

  fs::path run() const {
    const auto obtain = [this](const std::string& path, const FileInfo& file) { fetch(path, file); };
    fs::path model = gather_model(name_, revision_, cache_.snapshot(revision_.commit), obtain);
    // Only now, so that an update which fails leaves the earlier revision in use.
    cache_.adopt(revision_);
    return model;
  }

 private:
  void fetch(const std::string& path, const FileInfo& file) const {
    // The hub masks the checksums of a gated model.
    if (!is_hash(file.checksum()) || file.size < 0) {
      fail("the hub gives no checksum for {} of {}; if the model is gated, accept its terms and set HF_TOKEN", path,
           name_.repository);
    }
    const auto is_in_place = [&] { return size_of(cache_.snapshot(revision_.commit) / path) == file.size; };
    if (is_in_place()) return;

    const fs::path blob = cache_.blob(file);
    const fs::path partial = blob.string() + ".incomplete";
    // The last byte counts only once the checksum has matched.
    bool reported = false;
    const auto progress = [&](int64_t done) {
      reported = true;
      if (options_.progress && done < file.size) options_.progress(path, std::max<int64_t>(done, 0), file.size);
    };
    const FileLock lock(cache_.lock(file), [&] { progress(size_of(partial)); });
    if (!is_in_place()) {
      const bool is_new = size_of(blob) != file.size;
      if (is_new) download(path, file, partial, progress);
      cache_.link(revision_.commit, path, file, is_new);
    }
    if (options_.progress && reported) options_.progress(path, file.size, file.size);
  }

  void download(const std::string& path, const FileInfo& file, const fs::path& partial,
                const std::function<void(int64_t)>& progress) const {
    fs::create_directories(partial.parent_path());
    PartialFile target(partial, file);
    // What an earlier run left may be the damaged part, so a resumed download gets a second try from the start.
    for (int tries = target.size() > 0 ? 2 : 1; tries > 0; --tries) {
      progress(target.size());
      remote_.download(revision_.commit, path, target, progress);
      if (target.finish(cache_.blob(file))) return;
    }
    fail("{} of {} arrived with the wrong checksum; try again, and check the proxy", path, name_.repository);
  }

  const ModelName& name_;
  const Cache& cache_;
  const HubOptions& options_;
  Remote remote_;
  Revision revision_;
};

}  // namespace

fs::path pull(const ModelName& name, const HubOptions& options) {
  const Cache cache(name.repository);
  if (options.offline || is_offline()) {
    if (const auto model = find_cached(name, cache, true)) return *model;
    fail("{}{}{} is not completely in the cache at {}, and offline mode is on; download it first", name.repository,
         name.quant.empty() ? "" : ":", name.quant, cache_root().string());
  }
  if (!options.refresh) {
    if (const auto model = find_cached(name, cache, false)) return *model;
  }
  try {
    return Download(name, cache, options).run();
  } catch (const NetworkError& error) {
    if (const auto model = options.refresh ? std::nullopt : find_cached(name, cache, true)) return *model;
    fail("cannot download {}: {}", name.repository, error.what());
  }
}

bool is_known(const ModelName& name) { return Cache(name.repository).commit_in_use().has_value(); }

}  // namespace inferrel::hub
