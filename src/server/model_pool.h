#pragma once

#include <list>

#include "server/loaded_model.h"
#include "server/model_summary.h"

namespace inferrel::server {

/// Keeps its model loaded.
using Lease = std::shared_ptr<const LoadedModel>;

/// The models that the server knows. It loads them when they are asked for, one at a time, and unloads those that are
/// idle or in the way, the least recently used first. Any thread may call any member.
///
/// A request's name is only ever compared with the known names, so it cannot reach a file.
class ModelPool {
 public:
  struct Listing {
    ModelSource source;
    bool is_loaded = false;
    // The rest holds only if it is loaded.
    int64_t context_length = 0;
    int64_t parallel = 0;
    ContextStatus status{};
    std::optional<Seconds> time_left{};  ///< Until it is unloaded, if it is to be.
  };

  struct Activity {
    Usage total;  ///< Since the start, with models that have gone.
    int64_t running = 0;
    int64_t waiting = 0;
    int64_t state_bytes = 0;
    int64_t loaded_models = 0;
  };

  explicit ModelPool(const ServerOptions& options);
  /// No lease may be left.
  ~ModelPool();

  /// Whether there is just one model, which answers to any name.
  bool has_sole_model() const { return sole_; }

  /// Waits until the model is loaded. `idle_time` replaces the server's for this model, until its next use.
  Lease acquire(std::string_view name, const Caller& caller, std::optional<Seconds> idle_time = {});
  /// Unloads the model as soon as it is idle.
  void unload(std::string_view name);
  /// Serves another model from now on, unless the name is taken.
  void add(ModelSource source);

  bool knows(std::string_view name);
  /// Throws a Failure for a name that is unknown, as all do that take one.
  Listing find(std::string_view name);
  std::vector<Listing> list();
  /// Fails if the model's files are unusable.
  ModelSummary summary(std::string_view name);
  Activity activity();

 private:
  using Lock = std::unique_lock<std::mutex>;

  struct Entry {
    ModelSource source;
    bool in_folder = false;
    std::unique_ptr<LoadedModel> model{};
    int64_t leases = 0;
    bool leaving = false;  ///< It gives no more leases until it has been unloaded.
    bool listed = true;    ///< False once its file has left the folder.
    Clock::time_point last_used{};
    Seconds idle_time{};
    std::optional<ModelSummary> summary{};
  };

  void scan_folder(Lock& lock);
  Entry* known(std::string_view name);
  Entry& resolve(std::string_view name, Lock& lock);
  static Listing listing(const Entry& entry);
  static std::optional<Seconds> time_left(const Entry& entry);
  int64_t loaded_count() const;
  int64_t promised_memory() const;
  bool is_short_of(int64_t bytes) const;

  // Only one thread at a time, the one that set `changing_`, may call these. They let go of the lock while they work.
  void load(Entry& entry, const Caller& caller, Lock& lock);
  void make_room(int64_t bytes, const Caller& caller, Lock& lock);
  Entry* least_needed();
  void evict(Entry& entry, const Caller& caller, Lock& lock);
  void drop(Entry& entry, Lock& lock);

  void unload_idle_models();

  const ServerOptions& options_;
  bool sole_;
  int64_t device_memory_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Entry> entries_;  ///< None is ever removed, so references to them last.
  bool changing_ = false;
  bool stopping_ = false;
  Usage past_usage_;
  std::condition_variable deadlines_changed_;
  std::jthread unloader_;
};

}  // namespace inferrel::server
