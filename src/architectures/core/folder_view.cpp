#include "architectures/core/folder_view.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/text_file.h"
#include "loading/flat_json.h"
#include "loading/folder_loader.h"

namespace inferrel {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

std::string_view unanchored(std::string_view module) { return module.substr(module.starts_with('^') ? 1 : 0); }

size_t find_module(std::string_view name, std::string_view module) {
  if (module.empty()) return 0;
  const std::string_view text = unanchored(module);
  for (size_t at = name.find(text); at != kNowhere; at = name.find(text, at + 1)) {
    const size_t end = at + text.size();
    const bool starts_part = at == 0 || (name[at - 1] == '.' && text.size() == module.size());
    if (starts_part && (end == name.size() || name[end] == '.')) return at;
  }
  return kNowhere;
}

bool holds_any(std::string_view name, FolderView::Modules modules) {
  return std::ranges::any_of(modules, [&](std::string_view module) { return find_module(name, module) != kNowhere; });
}

/// An empty replacement takes a dot with it.
std::string replaced(std::string name, std::string_view from, std::string_view to) {
  const size_t at = find_module(name, from);
  if (at != kNowhere) name.replace(at, unanchored(from).size() + (to.empty() ? 1 : 0), to);
  return name;
}

/// JSON may write 1.0 as 1.
Metadata::Value widened(const Metadata::Value& value) {
  const auto* integer = std::get_if<int64_t>(&value);
  return integer ? static_cast<double>(*integer) : value;
}

}  // namespace

FolderView::FolderView(const Checkpoint& folder, std::string architecture, HubOptions hub)
    : architecture_(std::move(architecture)),
      config_(folder.metadata),
      view_{folder.path, Naming::gguf, {}, folder.tensors, folder.folder, folder.outside_tokenizer},
      hub_(std::move(hub)) {
  constexpr std::string_view kNested = "text_config.";
  for (const auto& [key, value] : folder.metadata.entries()) {
    if (key.starts_with(kNested)) config_.set(key.substr(kNested.size()), value);
  }
  // The wrapper owns the head, so its word on tying counts too.
  if (folder.metadata.flag("tie_word_embeddings", false)) config_.set("tie_word_embeddings", true);
  set("general.architecture", architecture_);
}

double FolderView::share(std::string_view key) const {
  return std::clamp(checked_number(key, config_.number(key, 1)), 0.0, 1.0);
}

void FolderView::assume(std::initializer_list<std::pair<std::string_view, Metadata::Value>> defaults) {
  for (const auto& [key, value] : defaults) {
    if (!config_.contains(key)) config_.set(std::string(key), value);
  }
}

void FolderView::alias(Pairs names) {
  for (const auto& [usual, own] : names) {
    if (const Metadata::Value* value = config_.find(own)) config_.set(std::string(usual), *value);
  }
}

void FolderView::forget(std::string_view prefix) {
  Metadata kept;
  for (const auto& [key, value] : config_.entries()) {
    if (!key.starts_with(prefix)) kept.set(key, value);
  }
  config_ = std::move(kept);
}

void FolderView::require(std::string_view key, const Metadata::Value& value) const {
  if (const Metadata::Value* found = config_.find(key); found && widened(*found) != widened(value)) {
    fail("the setting {} = {} is not supported by the {} architecture; use a model with {}", key, to_string(*found),
         architecture_, to_string(value));
  }
}

void FolderView::forbid(std::string_view key) const {
  if (config_.contains(key))
    fail("the setting {} is not supported by the {} architecture; use a model without it", key, architecture_);
}

void FolderView::set(std::string_view key, Metadata::Value value) {
  constexpr std::array kTopGroups{"general.", "tokenizer.", "diffusion.", "xielu.", "inferrel."};
  const bool absolute = std::ranges::any_of(kTopGroups, [&](const char* group) { return key.starts_with(group); });
  view_.metadata.set(absolute ? std::string(key) : str("{}.{}", architecture_, key), std::move(value));
}

void FolderView::copy(Pairs keys) {
  for (const auto& [key, setting] : keys) {
    if (const Metadata::Value* value = config_.find(setting)) set(key, *value);
  }
}

void FolderView::rename(Pairs modules, std::string_view within) {
  for (const auto& [from, to] : modules) {
    std::vector<std::string> names;
    for (const auto& [name, tensor] : view_.tensors) {
      if (find_module(name, from) != kNowhere && find_module(name, within) != kNowhere) names.push_back(name);
    }
    if (!names.empty()) applied_.push_back({std::string(from), std::string(to), std::string(within)});
    for (const std::string& name : names) {
      auto entry = view_.tensors.extract(name);
      entry.key() = replaced(name, from, to);
      const auto result = view_.tensors.insert(std::move(entry));
      if (!result.inserted) {
        fail("tensors {} and {} are the same weight; keep one", result.position->second.origin,
             result.node.mapped().origin);
      }
    }
  }
}

void FolderView::drop(Modules modules) {
  std::erase_if(view_.tensors, [&](const auto& entry) { return holds_any(entry.first, modules); });
}

void FolderView::transform(Modules modules, const View& function) {
  for (auto& [name, tensor] : view_.tensors) {
    if (holds_any(name, modules)) tensor = function(tensor);
  }
}

void FolderView::derive(std::string_view module, const std::vector<std::pair<std::string_view, View>>& views) {
  Checkpoint::Tensors derived;
  for (const auto& [name, tensor] : view_.tensors) {
    if (find_module(name, module) == kNowhere) continue;
    for (const auto& [own, view] : views) derived[replaced(name, module, own)] = view(tensor);
  }
  drop({module});
  view_.tensors.merge(derived);
  if (!derived.empty()) {
    const auto& [name, tensor] = *derived.begin();
    fail("tensors {} and {} hold the same weight; keep one", view_.tensors.at(name).origin, tensor.origin);
  }
}

void FolderView::split_rows(std::string_view module,
                            std::initializer_list<std::pair<std::string_view, int64_t>> parts) {
  std::vector<std::pair<std::string_view, View>> views;
  int64_t total = 0;
  for (const auto& part : parts) {
    views.emplace_back(part.first, [&total, first = total, count = part.second](const Tensor& all) {
      const auto source = [first](int64_t place) { return first + place; };
      const bool is_bias = all.shape.size() == 1;
      expect_shape(all, is_bias ? Shape{total} : Shape{total, all.width()});
      return is_bias ? map_columns(all, count, source) : map_rows(all, {count, all.width()}, source);
    });
    total += part.second;
  }
  derive(module, views);
}

void FolderView::expect_biases(Modules modules, bool expected) const {
  for (const auto& [name, tensor] : view_.tensors) {
    if (!name.ends_with(".weight") || !holds_any(name, modules)) continue;
    if (view_.tensors.contains(replaced(name, "weight", "bias")) == expected) continue;
    fail("tensor {} is {}; check that the weights and config.json come from one model",
         replaced(tensor.origin, "weight", "bias"), expected ? "missing" : "not called for by the settings");
  }
}

Tensor FolderView::take(const std::string& name, const Shape& shape) {
  const auto entry = view_.tensors.extract(name);
  if (!entry) fail("tensor {} is missing; get a complete copy of the model", stored_name(name));
  expect_shape(entry.mapped(), shape);
  return entry.mapped().shape == shape ? entry.mapped() : reshape(entry.mapped(), shape);
}

void FolderView::tower(std::string_view name, std::string_view settings, const std::function<void(FolderView&)>& map) {
  const std::string prefix = str("{}.", name);
  Checkpoint part{view_.path, Naming::hugging_face, {}, {}, view_.folder};
  for (const auto& [key, value] : config_.entries()) {
    if (find_module(key, str("^{}", settings)) == 0 && key != settings)
      part.metadata.set(key.substr(settings.size() + 1), value);
  }
  for (const auto& [full, tensor] : view_.tensors) {
    if (full.starts_with(prefix)) part.tensors[full.substr(prefix.size())] = tensor;
  }
  std::erase_if(view_.tensors, [&](const auto& entry) { return entry.first.starts_with(prefix); });

  const auto inner = std::make_shared<FolderView>(part, architecture_, hub_);
  inner->set("inferrel.headless", true);
  map(*inner);
  for (const auto& [own, tensor] : inner->view_.tensors) view_.tensors[prefix + own] = tensor;
  for (const auto& [key, value] : inner->view_.metadata.entries()) {
    const size_t dot = key.find('.') + 1;
    if (key.starts_with("general.") || key.starts_with("tokenizer.")) continue;
    view_.metadata.set(key.substr(0, dot) + prefix + key.substr(dot), value);
  }
  towers_[prefix] = inner;
}

void FolderView::borrow_model(std::string_view repository, std::string_view name, std::string_view settings) {
  const Checkpoint other = open_checkpoint(locate_companion(view_.folder, repository, {}, hub_));
  for (const auto& [key, value] : other.metadata.entries()) config_.set(str("{}.{}", settings, key), value);
  for (const auto& [own, tensor] : other.tensors) view_.tensors[str("{}.{}", name, own)] = tensor;
}

void FolderView::borrow_settings(std::string_view repository, std::string_view settings) {
  flatten_json_file(locate_companion(view_.folder, repository, kConfigFile, hub_) / kConfigFile, settings, config_);
}

void FolderView::borrow_tokenizer(std::string_view repository) {
  if (view_.outside_tokenizer) return;
  // Whoever shows the progress of loading is gone by then.
  view_.outside_tokenizer = [folder = view_.folder, name = std::string(repository), offline = hub_.offline] {
    constexpr std::string_view kFile = "tokenizer.json";
    return read_text_file(locate_companion(folder, name, kFile, {.offline = offline}) / kFile);
  };
}

std::string FolderView::stored_name(std::string name) const {
  for (const auto& [prefix, inner] : towers_) {
    if (name.starts_with(prefix)) name = str("{}{}", prefix, inner->stored_name(name.substr(prefix.size())));
  }
  std::for_each(applied_.rbegin(), applied_.rend(), [&](const Rename& rename) {
    if (rename.to.empty()) {
      // A prefix was removed. The head stands outside the body that it named.
      if (!name.starts_with("output.") && !name.starts_with("lm_head."))
        name = str("{}.{}", unanchored(rename.from), name);
    } else if (find_module(name, rename.within) != kNowhere) {
      name = replaced(name, rename.to, unanchored(rename.from));
    }
  });
  return name;
}

Tensor plus_one(const Tensor& tensor) {
  return map_values(tensor, [](float value) { return value + 1; });
}

}  // namespace inferrel
