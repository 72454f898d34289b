#include "engine/cache_identity.h"

#include <algorithm>
#include <set>

#include "graph/matrices.h"
#include "memory/sequence_state.h"

namespace inferrel {
namespace {

namespace fs = std::filesystem;

/// Reading all weights once more would take as long as loading them, so their files count by size and time.
void add_files(const fs::path& model, Hasher& hasher) {
  if (!fs::exists(model)) return;
  const bool is_folder = fs::is_directory(model);
  const std::string name = model.filename().string();
  // The parts of a split file differ only in their ends, as in -00001-of-00003.gguf.
  constexpr size_t kPartNumber = 5;
  const size_t split = is_folder ? std::string::npos : name.rfind("-of-");
  std::set<fs::path> files{model};
  if (is_folder || (split != std::string::npos && split >= kPartNumber)) {
    const std::string start = is_folder ? "" : name.substr(0, split - kPartNumber);
    for (const auto& entry : fs::directory_iterator(is_folder ? model : fs::absolute(model).parent_path())) {
      if (entry.path().filename().string().starts_with(start)) files.insert(entry.path());
    }
  }
  std::set<std::string> stamps;
  for (const fs::path& file : files) {
    if (!fs::is_regular_file(file)) continue;
    stamps.insert(str("{} {} {}", file.filename().string(), fs::file_size(file),
                      fs::last_write_time(file).time_since_epoch().count()));
  }
  for (const std::string& stamp : stamps) hasher.add(stamp);
}

/// What the model's own files do not hold, such as an adapter's matrices, counts by its values.
void add_matrix(const Definition& model, const Matrix& matrix, Hasher& hasher) {
  const Tensor& tensor = matrix.tensor;
  add_outline(matrix, hasher);
  if (model.uses.contains(matrix.name)) return;
  const RowReader read = tensor.open();
  constexpr int64_t kRows = 1024;
  std::vector<std::byte> rows;
  for (int64_t first = 0; first < tensor.rows(); first += kRows) {
    const int64_t count = std::min(kRows, tensor.rows() - first);
    rows.resize(count * tensor.row_bytes());
    read(first, count, rows.data());
    hasher.add_values<std::byte>(rows);
  }
}

void add_definition(const Definition& model, Hasher& hasher) {
  add_files(model.checkpoint.path, hasher);
  for (const auto& [key, value] : model.checkpoint.metadata.entries()) hasher.add(key).add(to_string(value));
  for (const StateSpec& state : model.network.states) {
    hasher.add(str("{} {} {} {} {} {} {}", static_cast<int>(state.kind), state.heads, state.key_width,
                   state.value_width, state.window, static_cast<int>(state.key_type),
                   static_cast<int>(state.value_type)));
  }
  for (const Node& node : model.network.graphs.at(Entry::decode).nodes) {
    for (const Matrix* matrix : matrices_of(node)) add_matrix(model, *matrix, hasher);
  }
}

/// The pages that some tokens leave show how this build and device round and lay out, whatever their names.
void add_trial(const Model& model, Hasher& hasher) {
  std::vector<Token> tokens(std::min(kPageTokens, model.network().max_positions));
  for (int64_t index = 0; index < std::ssize(tokens); ++index) {
    tokens[index] = static_cast<Token>(index % model.network().vocabulary);
  }
  const StateLayout layout(model.network().states, model.program());
  PagePool pool(model.device(), layout.peak_bytes(kPageTokens, kPageTokens, 0));
  SequenceState state(layout, pool);
  if (!state.reserve(std::ssize(tokens), 0)) fail("{}", pool.refusal());
  const auto for_each_page = [&](const auto& visit) {
    for (const Part::Kind part : Part::kAll) {
      std::vector<std::byte> zeros(layout.page_bytes(part));
      for (const Page& page : state.pages(part)) visit(page.get(), zeros);
    }
  };
  for_each_page(
      [&](std::byte* page, std::span<std::byte> host) { model.device().copy(page, host.data(), host.size()); });
  const Segment segment{.count = std::ssize(tokens), .outputs = 1, .state = state.tables()};
  const std::unique_ptr<Executor> executor = model.program().executor(Entry::decode);
  hasher.add_values<float>(executor->run({{&segment, 1}, tokens})[0]);
  for_each_page([&](std::byte* page, std::span<std::byte> host) {
    model.device().copy(host.data(), page, host.size());
    hasher.add_values<std::byte>(host);
  });
}

}  // namespace

void add_outline(const Matrix& matrix, Hasher& hasher) {
  hasher.add(str("{} {} {}", matrix.name, static_cast<int>(matrix.tensor.type), to_string(matrix.tensor.shape)));
}

Digest cache_identity(const Model& model) {
  Hasher hasher;
  hasher.add(model.device().name());
  add_definition(model.definition(), hasher);
  add_trial(model, hasher);
  return hasher.finish();
}

}  // namespace inferrel
