#include "architectures/core/definition.h"

#include <algorithm>

#include "architectures/core/adaptation.h"
#include "architectures/core/decoder.h"
#include "base/error.h"
#include "base/strings.h"
#include "graph/passes.h"

namespace inferrel {
namespace {

/// One table serves a loaded model, so that a token's result never depends on the length that its sequence reaches.
void choose_rope_table(Definition& model, const Scope& root, int64_t context) {
  if (!root["rope_factors_long"].has()) return;
  const int64_t trained = root.size("context_length");
  const int64_t original = root.size("rope.scaling.original_context_length", trained);
  if (context > original) {
    model.checkpoint.metadata.set("inferrel.rope.long_table", true);
  } else {
    model.short_context = std::min(original, trained);
  }
}

/// In GGUF's vocabulary. `source` is the checkpoint as stored.
std::vector<Adapter> mapped_adapters(std::vector<Adapter> adapters, const Checkpoint& source,
                                     const Architecture& architecture, const std::string& name) {
  for (Adapter& adapter : adapters) {
    if (!adapter.architecture.empty() && adapter.architecture != name) {
      fail("the adapter {} is for a {} model; use the model that it was trained on", adapter.path.string(),
           adapter.architecture);
    }
    if (adapter.naming == Naming::gguf) continue;
    if (source.naming == Naming::gguf) {
      fail("the PEFT adapter {} needs the model's folder; name that, with -q to quantize it, or use a GGUF adapter",
           adapter.path.string());
    }
    adapter = map_adapter(adapter, source, architecture, name);
  }
  return adapters;
}

/// A folder of a base class has none, even if its settings would tie one to the embedding.
bool has_language_head(const ArchitectureRegistry::Record& record, const Checkpoint& folder) {
  const Metadata::Strings classes = folder.metadata.strings("architectures");
  const bool writes = record.capabilities.generate || record.capabilities.unmask;
  return writes && std::ranges::find_first_of(classes, record.hf) != classes.end();
}

/// A folder describes its towers, Ollama's files hold them, and converters leave a key or the model card's tag.
bool has_other_senses(const Checkpoint& checkpoint) {
  const auto holds_any = [](const auto& map, std::initializer_list<std::string> starts) {
    return std::ranges::any_of(starts, [&](const std::string& start) {
      const auto next = map.lower_bound(start);
      return next != map.end() && next->first.starts_with(start);
    });
  };
  const auto* tags = std::get_if<Metadata::Strings>(checkpoint.metadata.find("general.tags"));
  return holds_any(checkpoint.metadata.entries(),
                   {"vision_config.", "audio_config.", "thinker_config.", "vq_config.", "inferrel.text_only"}) ||
         holds_any(checkpoint.tensors, {"v.", "a."}) || (tags && std::ranges::count(*tags, "image-text-to-text") > 0);
}

Capabilities capabilities_of(const Definition& model, Capabilities usual) {
  const std::map<Entry, Graph>& graphs = model.network.graphs;
  usual.unmask &= graphs.contains(Entry::decode);
  usual.generate = graphs.contains(Entry::decode) && !usual.unmask;
  usual.embed_text = graphs.contains(Entry::text);
  usual.embed_audio = graphs.contains(Entry::audio) && model.hearing;
  usual.frames &= usual.embed_audio;
  usual.classify = usual.rerank = graphs.contains(Entry::score);
  if (usual.rerank) {
    // Other labels do not say which of them means relevant.
    const Graph& graph = graphs.at(Entry::score);
    const int64_t width = graph.nodes[graph.output].width;
    const Metadata::Strings labels = model.checkpoint.metadata.strings(model.key("classifier.output_labels"));
    usual.rerank = width == 1 || (width == 2 && labels == Metadata::Strings{"yes", "no"});
  }
  return usual;
}

void define(Definition& model, const DefinitionOptions& options, const ArchitectureRegistry& registry) {
  const ArchitectureRegistry::Record& record = registry.find(model.checkpoint);
  const std::unique_ptr<Architecture> architecture = record.create();
  model.architecture = record.name;
  model.text_only = record.capabilities.generate && has_other_senses(model.checkpoint);

  std::vector<Adapter> adapters = mapped_adapters(options.adapters, model.checkpoint, *architecture, record.name);

  Contract contract{model.checkpoint, record.name, options.quantization};
  std::optional<FolderView> folder;
  if (model.checkpoint.naming == Naming::hugging_face) {
    FolderView& view = folder.emplace(model.checkpoint, record.name, options.hub);
    if (!has_language_head(record, model.checkpoint)) view.set("inferrel.headless", true);
    if (model.text_only) view.set("inferrel.text_only", true);
    architecture->map_folder(view);
    model.checkpoint = view.checkpoint();
    contract.stored_name = [&view](std::string name) { return view.stored_name(std::move(name)); };
  }
  if (options.pooling) model.checkpoint.metadata.set(model.key("pooling_type"), static_cast<int64_t>(*options.pooling));

  const Scope root(contract);
  // Whoever did not ask for a hidden state would take it for logits.
  if (root.has_setting("hidden_state"))
    fail("the setting hidden_state is for the user to choose; remove it from the model");
  if (options.hidden_state) {
    if (!dynamic_cast<const LanguageModel*>(architecture.get()) && !record.capabilities.frames)
      fail("only a decoder, or an audio model with frames, has hidden states to show; do not choose a layer");
    model.checkpoint.metadata.set("inferrel.hidden_state", *options.hidden_state);
  }
  choose_rope_table(model, root, options.context);
  // Ollama keeps a model's vision and audio towers, their projectors and its draft head in the same file.
  for (const char* tower : {"v", "a", "mm", "mtp"}) root[tower].skip();
  GraphBuilder builder;
  architecture->build(builder, root);
  model.hearing = architecture->hearing(root);
  if (model.hearing && options.pooling) fail("an audio model has its own pooling; ask for its frames or its windows");
  if (!options.hidden_state || model.hearing) contract.close();
  model.uses = std::move(contract.uses);
  model.network = std::move(builder.network());
  if (root.flag("fixed_context", false))
    model.network.max_positions = std::min(model.network.max_positions, root.size("context_length"));
  for (Adapter& adapter : adapters) {
    // The layers after a hidden state are not built.
    if (options.hidden_state)
      std::erase_if(adapter.changes, [&](const auto& change) { return !model.uses.contains(change.first); });
    apply_adapter(adapter, model.network);
  }
  std::set<std::string> ordinary;  // unlike those of Scope::exact_matrix, such as routers
  for (const auto& [name, use] : model.uses) {
    if (use.is_matrix) ordinary.insert(name);
  }
  for (auto& [entry, graph] : model.network.graphs) {
    optimize(graph);
    entry == Entry::audio || entry == Entry::summary ? allow_rounding(graph)
                                                     : allow_rounding_as_stored(graph, ordinary);
  }
  model.capabilities = capabilities_of(model, record.capabilities);
}

}  // namespace

std::string Definition::key(std::string_view setting) const { return str("{}.{}", architecture, setting); }

std::string Definition::noncommercial_licence() const {
  const auto* name = std::get_if<std::string>(checkpoint.metadata.find("general.license"));
  const std::string plain = name ? ascii_lowercase(*name) : "";
  return plain.find("by-nc") != plain.npos || plain.find("noncommercial") != plain.npos ? *name : "";
}

Definition define_model(Checkpoint checkpoint, const DefinitionOptions& options, const ArchitectureRegistry& registry) {
  const std::string path = checkpoint.path.string();
  Definition model{{}, {}, std::move(checkpoint), {}};
  try {
    define(model, options, registry);
  } catch (const Error& error) {
    // Messages quote the file's own strings.
    std::string message = error.what();
    std::ranges::replace_if(message, [](unsigned char letter) { return letter < ' '; }, ' ');
    fail("{}: {}", path, message);
  }
  return model;
}

}  // namespace inferrel
