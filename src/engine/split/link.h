#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace inferrel {

struct Network;

namespace split {

/// What passes from each stage to the next. See Stage for the contents.
struct Message {
  enum Kind : int64_t {
    // These come back to the leader:
    survey,
    report,
    batch,
    failure,   ///< In place of one of those.
    shortage,  ///< A failure for lack of memory.
    // These end at the last stage:
    load,
    unload,
    copy,
    release,
  };

  Kind kind;
  std::vector<int64_t> numbers{};
  std::vector<float> values{};
  std::string text{};

  bool returns() const { return kind <= shortage; }
};

/// A stage's place in a ring that starts and ends at stage 0, the leader. Messages keep their order. One thread may
/// send while another receives.
class Link {
 public:
  virtual ~Link() = default;
  virtual int position() const = 0;
  virtual int size() const = 0;
  /// To the next stage. It does not wait.
  virtual void send(Message message) = 0;
  /// From the stage before. Nothing once that has left.
  virtual std::optional<Message> receive() = 0;
  /// Shows the network that is about to be loaded to those stages that share the leader's memory.
  virtual void show(const Network& /*network*/) {}
};

}  // namespace split
}  // namespace inferrel
