#pragma once

#include <functional>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>

#include "graph/scope.h"
#include "loading/locate.h"

namespace inferrel {

/// Turns a Hugging Face checkpoint into the GGUF that a converter would write, without reading a weight.
///
/// A `module` is a run of whole parts of a tensor's name, anywhere in it: "self_attn.q_proj" is in
/// "layers.0.self_attn.q_proj.weight". With a leading "^" it must start the name.
class FolderView {
 public:
  using Modules = std::initializer_list<std::string_view>;
  using Pairs = std::initializer_list<std::pair<std::string_view, std::string_view>>;
  using View = std::function<Tensor(const Tensor&)>;

  FolderView(const Checkpoint& folder, std::string architecture, HubOptions hub = {});

  /// The folder's settings. Those of a multimodal model's `text_config` stand at the top.
  const Metadata& config() const { return config_; }
  int64_t size(std::string_view key, int64_t most = kLargestSize) const {
    return checked_size(key, config_.integer(key), most);
  }
  /// A part of a whole, brought within 0 to 1. By default it is all.
  double share(std::string_view key) const;
  /// Supplies the class's default for a setting that config.json leaves out.
  void assume(std::initializer_list<std::pair<std::string_view, Metadata::Value>> defaults);
  /// Lets the second setting of each pair stand for the first.
  void alias(Pairs names);
  /// Drops the settings that start with `prefix`, once the architecture has dealt with them.
  void forget(std::string_view prefix);
  /// Refuses a model that sets `key` to anything else.
  void require(std::string_view key, const Metadata::Value& value) const;
  /// Refuses a model that sets `key` at all.
  void forbid(std::string_view key) const;

  /// Sets a GGUF key. The architecture's name goes before it unless it is of a group that GGUF keeps at the top, such
  /// as "general." and "tokenizer.", or starts with "inferrel.".
  void set(std::string_view key, Metadata::Value value);
  /// Sets the GGUF key of each pair from the setting after it, if the folder has that.
  void copy(Pairs keys);

  /// Replaces the first module of each pair by the second, in the tensors that hold the module `within`.
  void rename(Pairs modules, std::string_view within = {});
  /// Declares tensors unused on purpose.
  void drop(Modules modules);
  void transform(Modules modules, const View& function);
  /// Replaces each tensor that holds `module` by these views of it, each with its own module in that place.
  void derive(std::string_view module, const std::vector<std::pair<std::string_view, View>>& views);
  /// Parts a module's weight and bias into consecutive runs of outputs, each with its module and its length.
  void split_rows(std::string_view module, std::initializer_list<std::pair<std::string_view, int64_t>> parts);
  /// Refuses a model in which those of these modules that have a weight lack, or have, a bias.
  void expect_biases(Modules modules, bool expected) const;
  Checkpoint::Tensors& tensors() { return view_.tensors; }
  /// Removes a tensor, which must be there in that shape, to make another of it.
  Tensor take(const std::string& name, const Shape& shape);

  /// Has `map` treat the tensors under `name`, and the settings under `settings`, as a folder of their own. The result
  /// is what Scope::tower finds.
  void tower(std::string_view name, std::string_view settings, const std::function<void(FolderView&)>& map);

  // For a folder that leaves a part of its model in another hub repository. See locate_companion.

  /// Puts that model's tensors under `name`, and its settings under `settings`.
  void borrow_model(std::string_view repository, std::string_view name, std::string_view settings);
  void borrow_settings(std::string_view repository, std::string_view settings);
  /// Only when a text needs it.
  void borrow_tokenizer(std::string_view repository);

  /// A tensor's name before the renames.
  std::string stored_name(std::string name) const;
  const Checkpoint& checkpoint() const { return view_; }

 private:
  std::string architecture_;
  Metadata config_;
  Checkpoint view_;
  struct Rename {
    std::string from, to, within;
  };
  std::vector<Rename> applied_;
  HubOptions hub_;
  std::map<std::string, std::shared_ptr<const FolderView>> towers_;  ///< By the start of their tensors' names.
};

/// The settings and names that most of `transformers` shares. An architecture does its own renames first.
void map_standard(FolderView& folder);

/// The same for a recurrent model, which has no heads of attention and no limit to its context.
void map_attention_free(FolderView& folder);

/// RoPE's settings, from the keys under `prefix`, such as "rope_parameters.".
void map_rope(FolderView& folder, const std::string& prefix);

/// `head_dim`, or else each head's share of `hidden_size`.
int64_t head_width(const FolderView& folder);

/// Output i of the weight or bias that results is output source(i).
Tensor reorder_outputs(const Tensor& tensor, const std::function<int64_t(int64_t)>& source);

/// For each layer, whether `layer_types` gives it this type.
Metadata::Integers layers_of_type(const Metadata& config, std::string_view type);

/// Reorders queries and keys from RopePairs::halves to RopePairs::neighbours.
void pair_rope_neighbours(FolderView& folder);

/// For norms that store their weight less one.
Tensor plus_one(const Tensor& tensor);

}  // namespace inferrel
