#include "memory/cache_folder.h"

#include <algorithm>
#include <cstring>

#include "base/atomic_file.h"
#include "base/error.h"
#include "base/file.h"
#include "graph/device.h"

namespace inferrel {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kExtension = ".state";
constexpr std::array kMagic{'i', 'n', 'f', 'e', 'r', 'r', 'e', 'l', 'p', 'r', 'f', 'x'};
constexpr uint32_t kVersion = 1;

/// A file is this, then its pages. Numbers are in the machine's own order, as the pages are.
struct Header {
  std::array<char, kMagic.size()> magic = kMagic;
  uint32_t version = kVersion;
  Digest checksum{};  ///< Of the name, the parts and the pages.
  Digest parent{};
  uint32_t parts = 0;
  uint32_t count = 0;
  std::array<Token, kPageTokens> tokens{};
};

Digest checksum_of(const Digest& name, uint32_t parts, std::string_view pages) {
  return Hasher().add_values<unsigned char>(name).add_values<uint32_t>({&parts, 1}).add(pages).finish();
}

Header read_header(const File& file) {
  Header header;
  file.read(0, std::as_writable_bytes(std::span(&header, 1)));
  if (header.magic != kMagic || header.version != kVersion || header.count > kPageTokens) {
    fail("{} is no cached state of version {}", file.name(), kVersion);
  }
  return header;
}

bool is_digest(const std::string& name) {
  return name.size() == 2 * Digest().size() && name.find_first_not_of("0123456789abcdef") == std::string::npos;
}

/// The entries of a folder that are named by a digest. Nothing else there is ours to read or delete.
std::vector<fs::path> entries_of(const fs::path& folder, std::string_view extension) {
  std::vector<fs::path> paths;
  std::error_code failure;
  for (fs::directory_iterator entry(folder, failure), end; !failure && entry != end; entry.increment(failure)) {
    if (entry->path().extension() == extension && is_digest(entry->path().stem().string()))
      paths.push_back(entry->path());
  }
  return paths;
}

/// A writer that was killed may leave an AtomicFile's NAME.state.NUMBER.part. A recent one may still be in use.
void remove_stale_drafts(const fs::path& folder) {
  const auto stale = fs::file_time_type::clock::now() - std::chrono::hours(1);
  std::error_code failure;
  for (fs::directory_iterator entry(folder, failure), end; !failure && entry != end; entry.increment(failure)) {
    const fs::path wanted = entry->path().stem().stem();
    if (entry->path().extension() != ".part" || wanted.extension() != kExtension || !is_digest(wanted.stem().string()))
      continue;
    std::error_code ignored;
    if (entry->last_write_time(ignored) < stale) fs::remove(entry->path(), ignored);
  }
}

}  // namespace

Digest CacheFolder::Label::name() const {
  return Hasher().add_values<unsigned char>(parent).add_values<Token>(tokens).finish();
}

CacheFolder::CacheFolder(fs::path folder, int64_t limit, const Digest& identity)
    : folder_(std::move(folder)), own_folder_(folder_ / to_hex(identity)), limit_(limit), identity_(identity) {
  std::error_code failure;
  fs::create_directories(own_folder_, failure);
  // The files hold what users wrote.
  if (!failure) fs::permissions(own_folder_, fs::perms::owner_all, failure);
  if (failure) fail("cannot keep the cache in {}: {}; choose another folder", folder_.string(), failure.message());
  const AtomicFile trial(path_of(identity));
  for (const fs::path& model : entries_of(folder_, "")) remove_stale_drafts(model);
  make_room(0);
  writer_ = std::thread([this] { work(); });
}

CacheFolder::~CacheFolder() {
  {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
  }
  changed_.notify_all();
  writer_.join();
}

fs::path CacheFolder::path_of(const Digest& name) const { return own_folder_ / to_hex(name).append(kExtension); }

std::vector<CacheFolder::Label> CacheFolder::list() const {
  std::vector<Label> labels;
  for (const fs::path& path : entries_of(own_folder_, kExtension)) {
    std::error_code ignored;
    try {
      const Header header = read_header(File(path));
      Label label{header.parent,
                  {header.tokens.begin(), header.tokens.begin() + header.count},
                  header.parts,
                  fs::last_write_time(path, ignored)};
      if (path_of(label.name()) != path) fail("{} is damaged", path.string());
      labels.push_back(std::move(label));
    } catch (const Error&) {
      fs::remove(path, ignored);
    }
  }
  return labels;
}

std::optional<std::string> CacheFolder::read(const Digest& name, uint32_t parts) {
  {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return !is_queued(name); });
  }
  try {
    const File file(path_of(name));
    const Header header = read_header(file);
    std::string pages = file.read_up_to(sizeof(Header), std::min(file.size(), limit_));
    if (header.checksum != checksum_of(name, parts, pages)) return std::nullopt;
    return pages;
  } catch (const Error&) {
    return std::nullopt;
  }
}

bool CacheFolder::is_queued(const Digest& name) const {
  return std::ranges::any_of(jobs_, [&](const auto& job) { return job->name == name; });
}

bool CacheFolder::is_full() const {
  constexpr size_t kMostBytes = 32 << 20;
  constexpr size_t kMostJobs = 16;
  size_t bytes = 0;
  for (const auto& job : jobs_) bytes += job->pages.size();
  return bytes >= kMostBytes || jobs_.size() >= kMostJobs;
}

bool CacheFolder::busy() {
  const std::scoped_lock lock(mutex_);
  return is_full();
}

void CacheFolder::write(Label label, std::string pages) {
  const Digest name = label.name();
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return !is_full(); });
  jobs_.push_back(std::make_shared<Job>(Job{name, std::move(label), std::move(pages)}));
  changed_.notify_all();
}

bool CacheFolder::mark_used(const Digest& name, Time time) {
  const std::scoped_lock lock(mutex_);
  if (is_queued(name)) return true;
  std::error_code failure;
  fs::last_write_time(path_of(name), time, failure);
  return !failure;
}

void CacheFolder::remove(const Digest& name) {
  std::unique_lock lock(mutex_);
  if (!jobs_.empty()) {
    jobs_.erase(std::remove_if(jobs_.begin() + 1, jobs_.end(), [&](const auto& job) { return job->name == name; }),
                jobs_.end());
  }
  changed_.wait(lock, [&] { return !is_queued(name); });
  std::error_code ignored;
  fs::remove(path_of(name), ignored);
}

void CacheFolder::work() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return closing_ || !jobs_.empty(); });
    if (jobs_.empty()) return;
    const std::shared_ptr<const Job> job = jobs_.front();
    lock.unlock();
    try {
      store(*job);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): on a full disk, the file is done without
    }
    lock.lock();
    jobs_.pop_front();
    changed_.notify_all();
  }
}

void CacheFolder::store(const Job& job) {
  const int64_t bytes = sizeof(Header) + job.pages.size();
  if (bytes > limit_) return;
  if (bytes > room_) make_room(bytes);
  room_ -= bytes;
  Header header{.checksum = checksum_of(job.name, job.label.parts, job.pages),
                .parent = job.label.parent,
                .parts = job.label.parts,
                .count = static_cast<uint32_t>(job.label.tokens.size())};
  std::ranges::copy(job.label.tokens, header.tokens.begin());
  AtomicFile file(path_of(job.name));
  file.append({reinterpret_cast<const char*>(&header), sizeof(header)});
  file.append(job.pages);
  file.commit();
  fs::last_write_time(path_of(job.name), job.label.used);
}

void CacheFolder::make_room(int64_t bytes) {
  struct Stored {
    Time used;
    int64_t bytes;
    fs::path path;
  };
  std::vector<Stored> files;
  std::error_code failure;
  for (const fs::path& model : entries_of(folder_, "")) {
    for (fs::path& path : entries_of(model, kExtension)) {
      const Time used = fs::last_write_time(path, failure);
      const auto size = static_cast<int64_t>(fs::file_size(path, failure));
      if (!failure) files.push_back({used, size, std::move(path)});
    }
  }
  std::ranges::sort(files, std::greater(), &Stored::used);
  // More than is asked for, so that the folder is not listed for each file.
  room_ = bytes == 0 ? 0 : std::max(bytes, limit_ / 16);
  int64_t total = room_;
  for (const Stored& file : files) {
    total += file.bytes;
    if (total > limit_) fs::remove(file.path, failure);
  }
}

}  // namespace inferrel
