#include "cli/ranks.h"

#include <set>

#include "base/error.h"
#include "engine/split/launch.h"
#include "engine/split/local_ring.h"
#include "engine/split/split_device.h"
#include "engine/split/stage.h"

namespace inferrel::cli {
namespace {

std::shared_ptr<split::MpiLink> ranks;

std::shared_ptr<Device> open_own_device(const DeviceOptions& options) {
  if (options.name.find(',') != std::string::npos) fail("a rank has one device; start a rank for each");
  return split::open_sharing(options, ranks->ranks_here());
}

}  // namespace

void join_ranks(const std::string& command) {
  const std::set<std::string> separate{"architectures", "devices", "inspect", "pull"};
  const std::set<std::string> joint{"bench", "logits", "perplexity", "run", "serve"};
  if (split::launched_ranks() == 1 || separate.contains(command)) return;
  if (!joint.contains(command)) {
    fail("{} cannot use several ranks; run it without mpirun, or set INFERREL_MPI=0 to have each rank work alone",
         command);
  }
  ranks = split::join_ranks();
}

void leave_ranks() {
  if (ranks) ranks->leave();
}

bool has_ranks() { return ranks != nullptr; }

bool is_follower() { return ranks && ranks->position() > 0; }

std::string rank_prefix() { return is_follower() ? str("rank {}: ", ranks->position()) : ""; }

std::shared_ptr<Device> open_all_devices(const DeviceOptions& options) {
  return ranks ? split::lead(ranks, open_own_device(options)) : split::open_devices(options);
}

void follow_leader(const DeviceOptions& options, const Network& network) {
  const std::shared_ptr<Device> device = open_own_device(options);
  split::Stage(*ranks, *device, [&]() -> const Network& { return network; }).follow();
}

}  // namespace inferrel::cli
