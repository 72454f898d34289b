#include "index/identity.h"

#include <cstring>

#include "base/error.h"

namespace inferrel {
namespace {

const std::string kOption = "option.";
const std::string kMedium = "medium";

std::string name_of(Medium medium) { return medium == Medium::audio ? "audio" : "text"; }
std::string fingerprint_key(Medium medium) { return "fingerprint." + name_of(medium); }

double squared_distance(std::span<const float> first, std::span<const float> second) {
  double sum = 0;
  for (size_t i = 0; i < first.size(); ++i) sum += (first[i] - second[i]) * (first[i] - second[i]);
  return sum;
}

std::vector<float> floats_in(std::string_view bytes) {
  std::vector<float> values(bytes.size() / sizeof(float));
  std::memcpy(values.data(), bytes.data(), values.size() * sizeof(float));
  return values;
}

/// Some models put all their vectors close together, so an error counts against the distance between the two inputs.
bool matches(std::string_view stored_bytes, const std::vector<float>& found) {
  constexpr double kLargestError = 0.15;
  if (stored_bytes.size() != bytes_of(found).size()) return false;
  const std::vector<float> stored = floats_in(stored_bytes);
  const size_t width = stored.size() / 2;
  const double spread = squared_distance(std::span(stored).first(width), std::span(stored).last(width));
  return squared_distance(stored, found) / 2 <= kLargestError * kLargestError * spread;
}

[[noreturn]] void refuse(const Index& index) {
  auto [name, options] = recorded_recipe(index);
  for (const auto& [option, value] : options) name += str(" --{} {}", option, value);
  fail(
      "the index {} was made with another model ({}), whose vectors differ from this one's; use that model as it was, "
      "or another index",
      index.path().string(), name);
}

}  // namespace

ModelRecipe make_recipe(const std::string& name, const std::string& quantization, std::optional<int64_t> layer,
                        const std::string& pooling) {
  std::error_code ignored;
  ModelRecipe recipe{std::filesystem::exists(name, ignored) ? std::filesystem::absolute(name).string() : name};
  if (!quantization.empty()) recipe.options["quantize"] = quantization;
  if (layer) recipe.options["layer"] = std::to_string(*layer);
  if (!pooling.empty()) recipe.options["pooling"] = pooling;
  return recipe;
}

ModelRecipe recorded_recipe(const Index& index) {
  ModelRecipe recipe{index.settings().model};
  for (const auto& [key, value] : index.settings().details) {
    if (key.starts_with(kOption)) recipe.options[key.substr(kOption.size())] = value;
  }
  return recipe;
}

Medium recorded_medium(const Index& index) {
  const auto& details = index.settings().details;
  return details.contains(kMedium) && details.at(kMedium) == name_of(Medium::text) ? Medium::text : Medium::audio;
}

void check_model(const Index& index, FileEmbedder& embedder, Medium input) {
  const auto& details = index.settings().details;
  if (!details.contains(fingerprint_key(input))) input = recorded_medium(index);
  const auto stored = details.find(fingerprint_key(input));
  if (stored == details.end()) {
    if (embedder.width() != index.settings().width) refuse(index);
  } else if (embedder.medium() != recorded_medium(index) || !matches(stored->second, embedder.fingerprint(input))) {
    refuse(index);
  }
}

bool has_fingerprint(const Index& index, std::string_view bytes) {
  const auto& details = index.settings().details;
  const auto stored = details.find(fingerprint_key(recorded_medium(index)));
  return stored != details.end() && stored->second.size() == bytes.size() && matches(stored->second, floats_in(bytes));
}

IndexSettings settings_for(Index& index, FileEmbedder& embedder, const ModelRecipe& recipe) {
  const Medium medium = embedder.medium();
  IndexSettings settings{recipe.name, embedder.width()};
  if (index.empty()) {
    settings.details = {{kMedium, name_of(medium)}};
    settings.details[fingerprint_key(medium)] = bytes_of(embedder.fingerprint(medium));
    try {
      // A search by text is then spared the dearer check.
      if (medium == Medium::audio) {
        settings.details[fingerprint_key(Medium::text)] = bytes_of(embedder.fingerprint(Medium::text));
      }
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a model needs neither texts nor a tokenizer to hear
    }
  } else {
    settings.details = index.settings().details;
    if (!settings.details.contains(fingerprint_key(medium))) refuse(index);
    check_model(index, embedder, medium);
    std::erase_if(settings.details, [](const auto& detail) { return detail.first.starts_with(kOption); });
  }
  for (const auto& [option, value] : recipe.options) settings.details[kOption + option] = value;
  return settings;
}

}  // namespace inferrel
