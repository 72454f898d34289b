#include "engine/split/launch.h"

#include <charconv>

#include "base/error.h"
#include "base/shared_library.h"
#include "base/strings.h"

namespace inferrel::split {
namespace {

/// 0 if the text is no whole number.
int number_in(const std::string& text) {
  int number = 0;
  const char* const end = text.data() + text.size();
  return std::from_chars(text.data(), end, number).ptr == end ? number : 0;
}

std::chrono::seconds patience() {
  const std::string given = environment({"INFERREL_RANK_TIMEOUT"});
  const int seconds = given.empty() ? 30 : number_in(given);
  if (seconds < 1) fail("INFERREL_RANK_TIMEOUT is \"{}\"; give a whole number of seconds, 1 or more", given);
  return std::chrono::seconds(seconds);
}

}  // namespace

int launched_ranks() {
  if (environment({"INFERREL_MPI"}) == "0") return 1;
  return std::max(1, number_in(environment({"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"})));
}

std::shared_ptr<MpiLink> join_ranks() {
  const std::string library = str("libinferrel-mpi{}", kSharedLibraryExtension);
  const MpiModule* module = nullptr;
  try {
    module = static_cast<const MpiModule*>(load_installed_symbol(library.c_str(), "inferrel_mpi_module"));
  } catch (const Error& error) {
    fail("several ranks need a build with Open MPI or MPICH installed: {}", error.what());
  }
  std::shared_ptr<MpiLink> link = module->join(patience());
  if (link->size() != launched_ranks()) {
    fail("{} ranks were started, but MPI sees {}; use the mpirun of the MPI that inferrel was built with",
         launched_ranks(), link->size());
  }
  return link;
}

}  // namespace inferrel::split
