#pragma once

#include <condition_variable>
#include <deque>
#include <filesystem>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "base/token.h"
#include "memory/digest.h"

namespace inferrel {

/// The prefix cache's files: FOLDER/IDENTITY/NAME.state, one for each run of up to 64 tokens, written by a thread of
/// its own. Models and processes may share a folder; the files that were used longest ago go first, whoever's they are.
class CacheFolder {
 public:
  using Time = std::filesystem::file_time_type;

  /// What a file is about.
  struct Label {
    Digest parent;  ///< The name of the run before it, or the identity.
    std::vector<Token> tokens;
    uint32_t parts;  ///< A bit for each part that it has a page of.
    Time used;

    /// It stands for the identity and for all tokens from the start.
    Digest name() const;
  };

  /// `identity` stands for all that decides a state's bytes. Fails if the folder cannot be written.
  CacheFolder(std::filesystem::path folder, int64_t limit, const Digest& identity);
  /// Finishes writing.
  ~CacheFolder();

  int64_t limit() const { return limit_; }
  const Digest& identity() const { return identity_; }

  std::vector<Label> list() const;
  /// The pages, end to end. Nothing if the file is gone, is damaged, or has other parts.
  std::optional<std::string> read(const Digest& name, uint32_t parts);
  /// Whether write() would wait.
  bool busy();
  /// A file that cannot be written is done without.
  void write(Label label, std::string pages);
  /// False if the file is gone.
  bool mark_used(const Digest& name, Time time);
  void remove(const Digest& name);

 private:
  struct Job {
    Digest name;
    Label label;
    std::string pages;
  };

  std::filesystem::path path_of(const Digest& name) const;
  bool is_queued(const Digest& name) const;
  bool is_full() const;
  void work();
  void store(const Job& job);
  void make_room(int64_t bytes);

  std::filesystem::path folder_;
  std::filesystem::path own_folder_;
  int64_t limit_;
  Digest identity_;
  int64_t room_ = 0;  ///< What may be written before the folder is measured again.
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::shared_ptr<const Job>> jobs_;  ///< The first is being written.
  bool closing_ = false;
  std::thread writer_;
};

}  // namespace inferrel
