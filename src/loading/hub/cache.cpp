#include "loading/hub/cache.h"

#include "base/atomic_file.h"
#include "base/error.h"
#include "base/strings.h"
#include "base/text_file.h"
#include "loading/flat_json.h"
#include "loading/hub/settings.h"
#include "loading/model_file.h"

namespace inferrel::hub {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kReference = "refs/main";

/// Others see the old content or the new, never a part.
void replace_file(const fs::path& path, std::string_view text) {
  fs::create_directories(path.parent_path());
  AtomicFile file(path);
  file.append(text);
  file.commit();
}

std::string tree_json(const Revision& revision) {
  std::string files;
  for (const auto& [path, file] : revision.files) {
    std::string fields = str(R"("size": {}, "blob_id": {})", file.size, quote_json(file.git_id));
    if (!file.sha256.empty())
      fields += str(R"(, "lfs_sha256": {}, "lfs_size": {})", quote_json(file.sha256), file.size);
    if (!file.xet_hash.empty()) fields += str(R"(, "xet_hash": {})", quote_json(file.xet_hash));
    files += str("{}\n {}: {{{}}}", files.empty() ? "" : ",", quote_json(path), fields);
  }
  return str(R"({{"format_version": 1, "files": {{{}}}}})", files);
}

}  // namespace

Cache::Cache(const std::string& repository) {
  const std::string name = "models--" + std::string(repository).replace(repository.find('/'), 1, "--");
  folder_ = cache_root() / name;
  locks_ = cache_root() / ".locks" / name;
}

std::optional<std::string> Cache::commit_in_use() const {
  if (!fs::exists(folder_ / kReference)) return std::nullopt;
  std::string commit = trimmed(read_text_file(folder_ / kReference));
  if (!is_hash(commit) || !fs::exists(snapshot(commit))) return std::nullopt;
  return commit;
}

std::optional<Revision> Cache::recorded(const std::string& commit) const {
  if (!fs::exists(tree(commit))) return std::nullopt;
  Metadata record;
  flatten_json_file(tree(commit), "", record);
  if (record.integer("format_version", 0) != 1) return std::nullopt;
  constexpr std::string_view kPrefix = "files.";
  Revision revision{commit};
  for (const auto& entry : record.entries()) {
    const std::string& key = entry.first;
    const std::string file = key.substr(0, key.rfind('.'));
    if (!file.starts_with(kPrefix) || !key.ends_with(".size")) continue;
    const std::string path = file.substr(kPrefix.size());
    if (!stays_inside(path)) continue;
    revision.files[path] = {record.integer(key), record.string(file + ".blob_id", ""),
                            record.string(file + ".lfs_sha256", "")};
  }
  return revision;
}

Revision Cache::present(const std::string& commit) const {
  Revision revision{commit};
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(snapshot(commit))) {
    if (!entry.is_regular_file()) continue;
    revision.files[entry.path().lexically_relative(snapshot(commit)).generic_string()].size = entry.file_size();
  }
  return revision;
}

void Cache::link(const std::string& commit, const std::string& path, const FileInfo& file, bool is_new) const {
  const fs::path place = (snapshot(commit) / path).lexically_normal();
  fs::create_directories(place.parent_path());
  fs::remove(place);
  std::error_code failure;
  fs::create_symlink(blob(file).lexically_normal().lexically_relative(place.parent_path()), place, failure);
  if (!failure) return;
  // On a file system without links, the snapshot holds the file itself. But a full disk refuses a link too, and there
  // an earlier snapshot may need the blob.
  if (is_new) {
    fs::rename(blob(file), place, failure);
  } else {
    fs::copy_file(blob(file), place, failure);
  }
  if (failure) fail("cannot write {}: {}; correct that, or set HF_HUB_CACHE", place.string(), failure.message());
}

void Cache::adopt(const Revision& revision) const {
  replace_file(tree(revision.commit), tree_json(revision));
  replace_file(folder_ / kReference, revision.commit);
}

}  // namespace inferrel::hub
