#include "server/model_pool.h"

#include <algorithm>

#include "base/out_of_memory.h"
#include "base/pages.h"
#include "base/strings.h"
#include "loading/model_file.h"
#include "server/answer.h"
#include "server/model_folder.h"

namespace inferrel::server {
namespace {

constexpr Seconds kUsualIdleTime{300};
/// Of the memory that is left after its weights, a model that may get company takes this much for its states.
constexpr double kShareAmongOthers = 0.5;

/// As Ollama compares names.
std::string plain_name(std::string_view name) {
  constexpr std::string_view kUsualTag = ":latest";
  return ascii_lowercase(name.ends_with(kUsualTag) ? name.substr(0, name.size() - kUsualTag.size()) : name);
}

bool answers_to(const ModelSource& source, const std::string& plain) {
  const auto matches = [&](const std::string& name) { return plain_name(name) == plain; };
  return matches(source.name) || std::ranges::any_of(source.aliases, matches);
}

/// Runs `work` with the lock let go.
auto unlocked(std::unique_lock<std::mutex>& lock, const auto& work) {
  const auto relock = [](std::unique_lock<std::mutex>* released) { released->lock(); };
  lock.unlock();
  const std::unique_ptr<std::unique_lock<std::mutex>, decltype(relock)> guard(&lock);
  return work();
}

/// Holds a flag up, and tells those who wait when it falls.
class Raised {
 public:
  Raised(bool& flag, std::condition_variable& changed) : flag_(flag), changed_(changed) { flag_ = true; }
  Raised(const Raised&) = delete;
  Raised& operator=(const Raised&) = delete;
  ~Raised() {
    flag_ = false;
    changed_.notify_all();
  }

 private:
  bool& flag_;
  std::condition_variable& changed_;
};

}  // namespace

ModelPool::ModelPool(const ServerOptions& options)
    : options_(options),
      sole_(options.pool.models.size() == 1 && options.pool.folder.empty() && !options.pool.allow_downloads),
      device_memory_(options.opener.device->free_memory()) {
  for (const ModelSource& source : options.pool.models) {
    if (known(source.name)) fail("two models are both named {}; tell them apart with --alias", source.name);
    entries_.push_back({source});
  }
  unloader_ = std::jthread([this] { unload_idle_models(); });
}

ModelPool::~ModelPool() {
  const std::scoped_lock lock(mutex_);
  stopping_ = true;
  deadlines_changed_.notify_one();
}

void ModelPool::scan_folder(Lock& lock) {
  if (options_.pool.folder.empty()) return;
  const std::vector<ModelSource> found = unlocked(lock, [&] { return find_models(options_.pool.folder); });
  for (Entry& entry : entries_) entry.listed = !entry.in_folder || entry.model;
  for (const ModelSource& source : found) {
    if (known(source.name)) continue;
    const auto same = std::ranges::find_if(entries_, [&](const Entry& entry) {
      return entry.source.name == source.name && entry.source.path == source.path;
    });
    (same != entries_.end() ? *same : entries_.emplace_back(Entry{source, true})).listed = true;
  }
}

ModelPool::Entry* ModelPool::known(std::string_view name) {
  const std::string plain = plain_name(name);
  const auto found = std::ranges::find_if(
      entries_, [&](const Entry& entry) { return entry.listed && answers_to(entry.source, plain); });
  return found == entries_.end() ? nullptr : &*found;
}

ModelPool::Entry& ModelPool::resolve(std::string_view name, Lock& lock) {
  if (sole_) return entries_.front();
  if (name.empty()) throw Failure(400, "model is missing; name one of those that /v1/models lists");
  if (!known(name)) scan_folder(lock);
  if (Entry* entry = known(name)) return *entry;
  throw Failure(404, str("model \"{}\" not found; name one of those that /v1/models lists", printable(name)));
}

Lease ModelPool::acquire(std::string_view name, const Caller& caller, std::optional<Seconds> idle_time) {
  Lock lock(mutex_);
  Entry& entry = resolve(name, lock);
  const auto is_ready = [&] { return entry.model && !entry.leaving; };
  caller.wait(changed_, lock, [&] { return is_ready() || !changing_; });
  if (!is_ready()) {
    const Raised turn(changing_, changed_);
    try {
      load(entry, caller, lock);
    } catch (...) {
      const Failure cause = as_failure(std::current_exception(), 500);
      const Failure failure(cause.status, str("cannot load {}: {}", entry.source.name, cause.what()));
      if (!sole_ && cause.status != Caller::kGone) options_.log(failure.what());
      throw Failure(failure);
    }
  }
  entry.idle_time = idle_time.value_or(options_.pool.idle_time.value_or(sole_ ? Seconds(-1) : kUsualIdleTime));
  ++entry.leases;
  const LoadedModel* model = entry.model.get();
  lock.unlock();
  return {model, [this, &entry](const LoadedModel* /*model*/) {
            const std::scoped_lock releasing(mutex_);
            entry.last_used = Clock::now();
            if (--entry.leases > 0) return;
            changed_.notify_all();
            if (time_left(entry)) deadlines_changed_.notify_one();
          }};
}

void ModelPool::load(Entry& entry, const Caller& caller, Lock& lock) {
  const Clock::time_point start = Clock::now();
  const ModelOpener& opener = options_.opener;
  const Definition definition = unlocked(lock, [&] { return opener.define(entry.source.path); });
  entry.summary = summarize(definition, opener);
  // Others are not unloaded for a model that could never fit.
  const bool can_fit = opener.quantizes || entry.summary->bytes <= device_memory_;
  if (can_fit) make_room(opener.quantizes ? 0 : entry.summary->bytes, caller, lock);
  for (double share = sole_ ? 1 : kShareAmongOthers; !entry.model;) {
    try {
      const int64_t promised = promised_memory();
      entry.model = unlocked(
          lock, [&] { return std::make_unique<LoadedModel>(entry.source.name, definition, opener, share, promised); });
    } catch (const OutOfMemory&) {
      Entry* other = least_needed();
      if (!can_fit || (!other && share == 1)) throw;
      if (other) evict(*other, caller, lock);
      if (!other) share = 1;
    }
  }
  const int64_t length = entry.model->context_length();
  const int64_t trained = entry.summary->context_length;
  options_.log(str("Loaded {} in {:.1f} s, with a context of {} tokens{}. {} of memory is free.", entry.source.name,
                   Seconds(Clock::now() - start).count(), length, length < trained ? str(" of its {}", trained) : "",
                   format_bytes(opener.device->free_memory())));
}

/// Waits for busy models only if it must. Idle ones also go so that the newcomer has some memory for its states.
void ModelPool::make_room(int64_t bytes, const Caller& caller, Lock& lock) {
  const int64_t most = options_.pool.most_loaded;
  while (Entry* other = least_needed()) {
    const bool must = (most > 0 && loaded_count() >= most) || is_short_of(bytes);
    if (!must && (other->leases > 0 || !is_short_of(bytes + bytes / 2))) return;
    evict(*other, caller, lock);
  }
}

ModelPool::Entry* ModelPool::least_needed() {
  const auto need = [](const Entry& entry) { return std::tuple(!entry.model, entry.leases > 0, entry.last_used); };
  const auto least = std::ranges::min_element(entries_, {}, need);
  return least != entries_.end() && least->model ? &*least : nullptr;
}

void ModelPool::evict(Entry& entry, const Caller& caller, Lock& lock) {
  const Raised leaving(entry.leaving, changed_);
  caller.wait(changed_, lock, [&] { return entry.leases == 0; });
  drop(entry, lock);
}

void ModelPool::drop(Entry& entry, Lock& lock) {
  std::unique_ptr<LoadedModel> model = std::move(entry.model);
  add_usage(model->status().total, past_usage_);
  unlocked(lock, [&] { model.reset(); });
  options_.log(str("Unloaded {}.", entry.source.name));
}

void ModelPool::unload_idle_models() {
  constexpr Seconds kRetry{0.05};
  Lock lock(mutex_);
  while (!stopping_) {
    Seconds pause = std::chrono::hours(1);
    for (Entry& entry : entries_) {
      const std::optional<Seconds> left = entry.leases == 0 ? time_left(entry) : std::nullopt;
      if (!left) continue;
      if (*left > Seconds(0) || changing_) {
        pause = std::min(pause, std::max(*left, kRetry));
        continue;
      }
      const Raised turn(changing_, changed_);
      drop(entry, lock);
      pause = {};  // anything may have changed meanwhile
    }
    deadlines_changed_.wait_for(lock, pause);
  }
}

std::optional<Seconds> ModelPool::time_left(const Entry& entry) {
  if (!entry.model || entry.idle_time < Seconds(0)) return std::nullopt;
  return entry.leases > 0 ? entry.idle_time : entry.idle_time - Seconds(Clock::now() - entry.last_used);
}

int64_t ModelPool::loaded_count() const {
  return std::ranges::count_if(entries_, [](const Entry& entry) { return entry.model != nullptr; });
}

/// States take their memory as they need it, so some of what the device calls free is spoken for.
int64_t ModelPool::promised_memory() const {
  int64_t bytes = 0;
  for (const Entry& entry : entries_) {
    if (!entry.model) continue;
    const ContextStatus status = entry.model->status();
    bytes += status.state_budget - status.state_bytes;
  }
  return bytes;
}

bool ModelPool::is_short_of(int64_t bytes) const {
  return options_.opener.device->free_memory() - promised_memory() < bytes;
}

void ModelPool::unload(std::string_view name) {
  Lock lock(mutex_);
  Entry& entry = resolve(name, lock);
  entry.idle_time = {};
  deadlines_changed_.notify_one();
  if (changing_ || !entry.model || entry.leases > 0) return;
  const Raised turn(changing_, changed_);
  drop(entry, lock);
}

void ModelPool::add(ModelSource source) {
  const std::scoped_lock lock(mutex_);
  if (!known(source.name)) entries_.push_back({std::move(source)});
}

bool ModelPool::knows(std::string_view name) {
  Lock lock(mutex_);
  scan_folder(lock);
  return sole_ || known(name);
}

ModelPool::Listing ModelPool::listing(const Entry& entry) {
  if (!entry.model) return {entry.source};
  const LoadedModel& model = *entry.model;
  const int64_t parallel = model.generates() ? model.service().parallel() : 0;
  return {entry.source, true, model.context_length(), parallel, model.status(), time_left(entry)};
}

ModelPool::Listing ModelPool::find(std::string_view name) {
  Lock lock(mutex_);
  return listing(resolve(name, lock));
}

std::vector<ModelPool::Listing> ModelPool::list() {
  Lock lock(mutex_);
  scan_folder(lock);
  std::vector<Listing> listings;
  for (const Entry& entry : entries_) {
    if (entry.listed) listings.push_back(listing(entry));
  }
  return listings;
}

ModelSummary ModelPool::summary(std::string_view name) {
  Lock lock(mutex_);
  Entry& entry = resolve(name, lock);
  if (entry.summary) return *entry.summary;
  try {
    return entry.summary.emplace(
        unlocked(lock, [&] { return summarize(options_.opener.define(entry.source.path), options_.opener); }));
  } catch (...) {
    throw as_failure(std::current_exception(), 500);
  }
}

ModelPool::Activity ModelPool::activity() {
  const std::scoped_lock lock(mutex_);
  Activity activity{.total = past_usage_, .loaded_models = loaded_count()};
  for (const Entry& entry : entries_) {
    if (!entry.model) continue;
    const ContextStatus status = entry.model->status();
    add_usage(status.total, activity.total);
    activity.running += std::ssize(status.running);
    activity.waiting += status.waiting;
    activity.state_bytes += status.state_bytes;
  }
  return activity;
}

}  // namespace inferrel::server
