#pragma once

#include <exception>

#include "engine/split/link.h"
#include "engine/split/stage_pages.h"
#include "graph/partition.h"

namespace inferrel::split {

/// One device's part in a ring: it holds some layers and their states, and acts on each message that passes.
///
///     survey   Each stage adds its free memory to the numbers, and a line with its device's name to the text.
///     load     The precision and the list of cuts. The text is the network's fingerprint.
///     report   Each stage adds its weights' bytes, its room for states, its batch size, and a list of its states'
///              numbers, each with the size of its pages.
///     batch    Each segment's count, position and outputs, and a list of page addresses for each part. Each stage
///              replaces the values.
///     copy     The address of the page to write, and of that to read.
///     release  The start and the end of addresses that are no longer in use.
class Stage {
 public:
  /// `whole` gives the network, when it is to be loaded.
  Stage(Link& link, Device& device, std::function<const Network&()> whole)
      : link_(link), device_(device), whole_(std::move(whole)) {}

  /// Acts on a message and sends it on.
  void pass(Message message);
  /// Passes each message that comes, until the stage before leaves.
  void follow();
  /// Only while a network is loaded.
  const Program& program() const { return *loaded_->program; }

 private:
  struct Loaded {
    Loaded(StageNetwork own, Device& device, Precision precision);

    StageNetwork part;
    int64_t free_before;
    std::unique_ptr<Program> program;
    int64_t weight_bytes;
    std::unique_ptr<Executor> executor;
    StagePages pages;
  };

  void answer(Message& message);
  void obey(const Message& message);
  void report(Message& message) const;
  void evaluate(Message& message);

  Link& link_;
  Device& device_;
  std::function<const Network&()> whole_;
  std::unique_ptr<Loaded> loaded_;
  std::exception_ptr failure_;  ///< Of a message that does not return. It is told in place of all later answers.
};

}  // namespace inferrel::split
