// Indexes.

#include "base/strings.h"
#include "capi/input.h"
#include "capi/session.h"
#include "index/indexer.h"
#include "index/records.h"

namespace inferrel::capi {

/// An index with its model, which threads take turns to use.
class Library : public Handle {
 public:
  Library(const std::filesystem::path& path, std::shared_ptr<Session> session, bool creates)
      : index_(path, creates ? Index::Access::create : Index::Access::existing), session_(std::move(session)) {}

  Json update(const std::filesystem::path& folder, const Field& options) {
    if (!std::filesystem::is_directory(folder)) fail("{} is not a folder; name the folder to index", folder.string());
    Json skipped = Json::array();
    const IndexerOptions wishes{
        .extensions = plain_extensions(options["extensions"].strings()),
        .progress = [](int64_t done, int64_t total) { report_progress("Indexing", done, total); },
        .skipped = [&](const std::string& reason) { skipped.push_back(reason); }};
    const std::scoped_lock lock(mutex_);
    const IndexerReport report = session().with_file_embedder(
        [&](FileEmbedder& embedder) { return index_folder(index_, folder, embedder, session_->recipe(), wishes); });
    return {{"embedded", report.embedded},
            {"reused", report.reused},
            {"unchanged", report.unchanged},
            {"dropped", report.dropped},
            {"skipped", std::move(skipped)}};
  }

  void add(std::span<const Item> items) {
    const std::scoped_lock lock(mutex_);
    if (!indexed_folder(index_).empty()) fail("this index follows a folder, and would drop other names; use another");
    if (session_ && !has_declared_) {
      const IndexSettings settings = session_->with_file_embedder(
          [&](FileEmbedder& embedder) { return settings_for(index_, embedder, session_->recipe()); });
      index_.empty() ? index_.declare(settings) : index_.amend(settings);
      has_declared_ = true;
    } else if (index_.settings().width == 0) {
      index_.declare({.width = std::ssize(items[0].windows)});
    }
    index_.put(items);
  }

  void remove(std::span<const std::string> names) {
    const std::scoped_lock lock(mutex_);
    index_.remove(names);
  }

  std::vector<Hit> search(const inferrel_input& query, size_t count) {
    check_input(query, "the query");
    const std::scoped_lock lock(mutex_);
    index_.load();
    std::vector<Hit> hits = index_.search(vector_of(query), count);
    if (const std::filesystem::path folder = indexed_folder(index_); !folder.empty()) {
      for (Hit& hit : hits) {
        const std::u8string path = (folder / path_of(hit.name.c_str(), "name")).u8string();
        hit.name.assign(path.begin(), path.end());
      }
    }
    return hits;
  }

 private:
  Session& session() {
    if (session_) return *session_;
    const auto [name, flags] = recorded_recipe(index_);
    if (name.empty()) fail("the index {} names no model; open it with one", index_.path().string());
    Json options = flags;
    if (flags.contains("layer")) options["layer"] = server::parse_json(flags.at("layer"), "the index's layer");
    session_ = std::make_shared<Session>(name, options.dump().c_str());
    return *session_;
  }

  std::vector<float> vector_of(const inferrel_input& query) {
    if (query.values && query.sample_rate != 0) fail("the query cannot be samples; embed them, and give the vector");
    if (query.values) return {query.values, query.values + query.size};
    return session().with_file_embedder([&](FileEmbedder& embedder) {
      if (const Medium medium = query.text ? Medium::text : embedder.medium(); !checked_.contains(medium)) {
        check_model(index_, embedder, medium);
        checked_.insert(medium);
      }
      std::vector<float> vector;
      const std::string text = query.text ? text_of(query, "the query") : query.path;
      if (query.path) {
        embedder.embed({&text, 1}, [&](size_t /*only*/, std::vector<float> whole) { vector = std::move(whole); });
        return vector;
      }
      if (trimmed(text).empty()) fail("the query is empty; give some words");
      return embedder.queries({&text, 1})[0];
    });
  }

  std::mutex mutex_;
  Index index_;
  std::shared_ptr<Session> session_;
  std::set<Medium> checked_;  ///< The kinds of query for which the model is known to be the index's.
  bool has_declared_ = false;
};

namespace {

std::vector<std::string> names_in(const char* const* names, size_t count) {
  std::vector<std::string> result;
  for (const char* name : given(names, count, "names")) result.emplace_back(given(name, "a name"));
  return result;
}

/// In one block, with the names after the hits.
inferrel_hit* hand_over_hits(std::span<const Hit> hits) {
  size_t bytes = hits.size() * sizeof(inferrel_hit);
  for (const Hit& hit : hits) bytes += hit.name.size() + 1;
  auto* block = static_cast<inferrel_hit*>(allocate(bytes));
  char* text = reinterpret_cast<char*>(block + hits.size());
  for (inferrel_hit* next = block; const auto& [name, score, place] : hits) {
    *next++ = {text, score, place.start, place.end};
    text = std::ranges::copy(name, text).out + 1;
  }
  return block;
}

}  // namespace
}  // namespace inferrel::capi

using namespace inferrel;
using namespace inferrel::capi;

struct inferrel_index : Library {  // NOLINT(readability-identifier-naming)
  using Library::Library;
};

inferrel_status inferrel_index_open(const char* path, inferrel_model* model, const char* options,
                                    inferrel_index** index) try {
  inferrel_index*& result = result_at(index, "index");
  const Json json = read_options(options, {"create"});
  const bool creates = Field(json)["create"].flag(false);
  const std::filesystem::path file = index_path(path_of(path, "path"));
  if (!creates && !std::filesystem::exists(file)) {
    fail("there is no index at {}; make one with the option create", file.string());
  }
  result = new inferrel_index(file, model ? usable(model, "model").session : nullptr, creates);
  return INFERREL_OK;
} catch (...) {
  return failure_status();
}

void inferrel_index_close(inferrel_index* index) { close_handle(index); }

inferrel_status inferrel_index_update(inferrel_index* index, const char* folder, const char* options,
                                      char** report) try {
  char*& result = result_at(report, "report");
  const Json json = read_options(options, {"extensions"});
  result = hand_over<char>(server::dump(usable(index, "index").update(path_of(folder, "folder"), Field(json))));
  return INFERREL_OK;
} catch (...) {
  return failure_status();
}

inferrel_status inferrel_index_add(inferrel_index* index, const char* const* names, size_t count, const float* vectors,
                                   size_t width) try {
  Library& library = usable(index, "index");
  const float* row = given(vectors, count * width, "vectors").data();
  std::vector<Item> items;
  for (std::string& name : names_in(names, count)) {
    items.push_back({.name = std::move(name), .places = {Place{}}, .windows = {row, row + width}});
    row += width;
  }
  if (!items.empty()) library.add(items);
  return INFERREL_OK;
} catch (...) {
  return failure_status();
}

inferrel_status inferrel_index_remove(inferrel_index* index, const char* const* names, size_t count) try {
  usable(index, "index").remove(names_in(names, count));
  return INFERREL_OK;
} catch (...) {
  return failure_status();
}

inferrel_status inferrel_index_search(inferrel_index* index, const inferrel_input* query, size_t wanted,
                                      inferrel_hit** hits, size_t* count) try {
  inferrel_hit*& result = result_at(hits, "hits");
  size_t& length = result_at(count, "count");
  const std::vector<Hit> found = usable(index, "index").search(*given(query, "query"), wanted);
  result = hand_over_hits(found);
  length = found.size();
  return INFERREL_OK;
} catch (...) {
  return failure_status();
}

inferrel_status inferrel_index_records(inferrel_model* model, const char* folder, const char* const* names,
                                       size_t count, char** records) try {
  char*& result = result_at(records, "records");
  const std::string lines = usable(model, "model").session->with_file_embedder([&](FileEmbedder& embedder) {
    return make_records(embedder, path_of(folder, "folder"), names_in(names, count), [] { report_progress(); });
  });
  result = hand_over<char>(lines);
  return INFERREL_OK;
} catch (...) {
  return failure_status();
}
