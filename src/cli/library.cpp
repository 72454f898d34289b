#include "cli/library.h"

// The commands that index a folder, search it and tag it.

#include <fmt/ranges.h>

#include <charconv>
#include <fstream>
#include <iostream>

#include "base/file.h"
#include "base/strings.h"
#include "base/text_file.h"
#include "cli/console.h"
#include "cli/open_embedding.h"
#include "index/indexer.h"
#include "index/tagger.h"
#include "text/utf8_text.h"

namespace inferrel::cli {
namespace {

namespace fs = std::filesystem;

FileEmbedder open_embedder(const CommonArguments& common, const std::string& pooling, bool takes_words) {
  Definition definition = open_embedding_definition(common, pooling);
  if (takes_words || !definition.capabilities.embed_audio) require(definition, &Capabilities::embed_text);
  return FileEmbedder(load_embedding_model(common, std::move(definition)));
}

/// The model that an index records, but for what the flags say.
FileEmbedder open_embedder_of(const Index& index, CommonArguments common, bool takes_words) {
  auto [name, options] = recorded_recipe(index);
  if (common.model.empty()) {
    if (fs::path(name).is_absolute() && !fs::exists(name)) {
      fail("the index was made with {}, which is no longer there; give its new place with --model", name);
    }
    common.model = name;
  }
  if (common.quantization.empty()) common.quantization = options["quantize"];
  if (const std::string& layer = options["layer"]; !layer.empty()) {
    std::from_chars(layer.data(), layer.data() + layer.size(), common.hidden_state.emplace());
  }
  FileEmbedder embedder = open_embedder(common, options["pooling"], takes_words);
  check_model(index, embedder, takes_words ? Medium::text : embedder.medium());
  return embedder;
}

Index open_index(const std::string& folder_or_index, int threads) {
  const fs::path path = index_path(folder_or_index);
  if (!fs::exists(path)) fail("there is no index at {}; make one with `inferrel index MODEL FOLDER`", path.string());
  return Index(path, Index::Access::existing, threads);
}

/// Not open if there is no file to open.
std::ifstream open_records(const std::string& path) {
  if (path.empty() || path == "-") return {};
  if (fs::is_directory(path)) fail("{} is a folder; for Parquet, use the inferrel command of the Python package", path);
  std::ifstream file(fs::path(path), std::ios::binary);
  if (!file) fail("cannot read {}: {}; check the path", path, last_system_error());
  return file;
}

/// Through its shortest decimal form, so that 0.3 is not shown as 0.30000001192092896.
double shown(float value) {
  const std::string text = str("{}", value);
  double result = 0;
  std::from_chars(text.data(), text.data() + text.size(), result);
  return result;
}

void print_hits(Index& index, std::span<const float> query, size_t count, const Record& first_fields) {
  const fs::path folder = indexed_folder(index);
  for (const auto& [name, score, place] : index.search(query, count)) {
    Record record = with_file(first_fields, (folder / name).string());
    record.emplace_back("score", shown(score));
    if (recorded_medium(index) == Medium::audio) {
      record.insert(record.end(), {{"start", place.start}, {"end", place.end}});
    } else {
      record.insert(record.end(), {{"first_line", static_cast<int64_t>(place.start)},
                                   {"last_line", static_cast<int64_t>(place.end)}});
    }
    print(to_json(record) + "\n");
  }
}

void print_tags(const Record& source, std::vector<Tag> tags, std::optional<size_t> top_n) {
  tags.resize(std::min(tags.size(), top_n.value_or(tags.size())));
  std::vector<Record> records;
  for (const auto& [label, score, probability] : tags) {
    records.push_back({{"label", label}, {"score", shown(score)}});
    if (probability) records.back().emplace_back("probability", shown(*probability));
  }
  print(to_json(source, {{"labels", records}}) + "\n");
}

}  // namespace

void update_index(const CommonArguments& common, const IndexArguments& arguments) {
  if (!fs::is_directory(arguments.folder)) fail("{} is not a folder; name the folder to index", arguments.folder);
  std::ifstream records = open_records(arguments.records);
  FileEmbedder embedder = open_embedder(common, arguments.pooling, false);
  Index index(index_path(arguments.index.empty() ? arguments.folder : arguments.index), Index::Access::create);

  Progress progress;
  IndexerOptions options{.extensions = plain_extensions(arguments.extensions),
                         .progress = [&](int64_t done, int64_t total) { progress.show("Indexing", done, total); },
                         .skipped = [&](const std::string& reason) { progress.interrupt("Skipped: " + reason); }};
  if (!arguments.records.empty()) options.records = arguments.records == "-" ? &std::cin : &records;
  const ModelRecipe recipe = make_recipe(common.model, common.quantization, common.hidden_state, arguments.pooling);
  const IndexerReport report = index_folder(index, arguments.folder, embedder, recipe, options);
  print(to_json(Record{{"index", index.path().string()},
                       {"embedded", report.embedded},
                       {"reused", report.reused},
                       {"unchanged", report.unchanged},
                       {"dropped", report.dropped},
                       {"skipped", report.skipped},
                       {"imported", report.imported}}) +
        "\n");
}

void search(const CommonArguments& common, const SearchArguments& arguments) {
  Index index = open_index(arguments.index, common.threads);
  index.load();
  FileEmbedder embedder = open_embedder_of(index, common, arguments.example.empty());
  const auto answer = [&](const std::string& text, const Record& first_fields) {
    if (trimmed(text).empty()) fail("the query is empty; give some words, or an example with --like");
    print_hits(index, embedder.queries({&text, 1})[0], arguments.top_n, first_fields);
  };
  if (!arguments.example.empty()) {
    embedder.embed({&arguments.example, 1}, [&](size_t /*only*/, const std::vector<float>& vector) {
      print_hits(index, vector, arguments.top_n, {});
    });
  } else if (!arguments.words.empty()) {
    answer(str("{}", fmt::join(arguments.words, " ")), {});
  } else {
    if (input_is_terminal()) note("Type a query on each line, and Ctrl-D to leave.");
    bool asked = input_is_terminal();
    for (std::string line; std::getline(std::cin, line);) {
      line = trimmed(checked_utf8(without_byte_order_mark(line, "standard input"), "a query"));
      if (line.empty()) continue;
      answer(line, {{"query", line}});
      asked = true;
    }
    if (!asked) fail("there is nothing to search for; give some words, --like FILE, or queries through a pipe");
  }
}

void tag(const CommonArguments& common, const TagArguments& arguments) {
  std::vector<std::string> labels = arguments.labels;
  if (!arguments.label_file.empty()) {
    for (std::string& label : parse_labels(read_document(arguments.label_file), arguments.label_file))
      labels.push_back(std::move(label));
  }
  if (labels.empty()) fail("there are no labels; give --label for each, or a file of them with --labels");

  if (arguments.index.empty()) {
    if (arguments.files.empty()) fail("there is nothing to tag; give a model and files, or --index");
    FileEmbedder embedder = open_embedder(common, arguments.pooling, true);
    const Tagger tagger(embedder, labels, arguments.pattern);
    return embedder.embed(arguments.files, [&](size_t number, const std::vector<float>& vector) {
      print_tags(with_file({}, arguments.files[number]), tagger.tags(vector), arguments.top_n);
    });
  }
  Index index = open_index(arguments.index, common.threads);
  FileEmbedder embedder = open_embedder_of(index, common, true);
  const Tagger tagger(embedder, labels, arguments.pattern);
  const fs::path folder = indexed_folder(index);
  index.for_each_name([&](const std::string& name) {
    // Another process may have dropped it since.
    const std::vector<float> vector = index.whole(name);
    if (!vector.empty()) print_tags(with_file({}, (folder / name).string()), tagger.tags(vector), arguments.top_n);
  });
}

}  // namespace inferrel::cli
