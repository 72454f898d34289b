// An input is the name of a sample model, a newline, and edits of its settings: four bytes each, which choose a key, a
// kind of change and a number. The model is then loaded and run.

#include <array>
#include <cmath>

#include "backends/devices.h"
#include "engine/context.h"
#include "engine/embedder.h"
#include "fuzzing.h"
#include "loading/model_loader.h"

namespace inferrel {
namespace {

int64_t changed(int64_t value, uint8_t choice) {
  const auto tame = static_cast<int32_t>(value);
  const std::array<int64_t, 12> bold{0,        -1,      1,       tame + 1LL, tame - 1LL, tame * 2LL,
                                     tame / 2, 1 << 16, 1 << 24, INT32_MAX,  INT64_MAX,  INT64_MIN};
  return choice < bold.size() ? bold[choice] : choice - std::ssize(bold);
}

void edit(Metadata::Value& value, uint8_t kind, uint8_t choice) {
  constexpr std::array kNumbers{0.0, -1.0, 0.3, 1e30, 1e300, 1e-300, double{NAN}, double{INFINITY}};
  if (kind % 8 == 7)
    value = Metadata::Integers(kind / 8 % 6, changed(2, choice));
  else if (kind % 8 == 6)
    value = changed(2, choice);
  else if (auto* integer = std::get_if<int64_t>(&value))
    *integer = changed(*integer, choice);
  else if (auto* number = std::get_if<double>(&value))
    *number = kNumbers[choice % kNumbers.size()];
  else if (auto* flag = std::get_if<bool>(&value))
    *flag = !*flag;
  else if (auto* list = std::get_if<Metadata::Integers>(&value); list && !list->empty()) {
    int64_t& item = (*list)[kind / 8 % list->size()];
    item = changed(item, choice);
    if (kind % 8 == 5) list->resize(choice % 8, 1);
  } else if (auto* numbers = std::get_if<Metadata::Numbers>(&value))
    numbers->resize(choice % 8, 1);
  else if (auto* strings = std::get_if<Metadata::Strings>(&value))
    strings->resize(choice % 8);
}

const std::map<std::string, Checkpoint, std::less<>>& models() {
  static const auto kModels = [] {
    std::map<std::string, Checkpoint, std::less<>> found;
    for (const auto& entry : std::filesystem::directory_iterator(samples() / "architectures"))
      found[entry.path().filename().string()] = open_checkpoint(entry.path());
    return found;
  }();
  return kModels;
}

}  // namespace

void fuzz(std::string_view input) {
  const auto sample = models().find(take_until(input, "\n"));
  if (sample == models().end()) return;
  Checkpoint checkpoint = sample->second;
  Metadata::Entries entries = checkpoint.metadata.entries();
  std::vector<std::string> keys;
  for (const auto& entry : entries) {
    if (!entry.first.starts_with("tokenizer.")) keys.push_back(entry.first);
  }
  for (; input.size() >= 4 && !keys.empty(); input.remove_prefix(4)) {
    const auto byte = [&](size_t index) { return static_cast<uint8_t>(input[index]); };
    const std::string& key = keys[byte(0) % keys.size()];
    if (byte(3) == 255)
      entries.erase(key);
    else
      edit(entries[key], byte(1), byte(2));
  }
  checkpoint.metadata = {};
  for (const auto& [key, value] : entries) checkpoint.metadata.set(key, value);

  static const std::shared_ptr<Device> kDevice = open_device({.threads = 1, .memory = 256 << 20});
  const auto model =
      std::make_shared<const Model>(define_model(std::move(checkpoint), {.hub = {.offline = true}}), kDevice);
  if (model->capabilities().generate) {
    Request request{.prompt = {5, 6, 7}, .max_tokens = 2, .sampling = model->default_sampling()};
    if (model->has_encoder()) request.source = {5, 6};
    Context(model).complete(std::move(request));
  }
  const auto ignore = [](size_t, const Rows&) {};
  if (model->capabilities().embed_text) Embedder(model).embed(std::array{PreparedText{{5, 6, 7}}}, ignore);
  if (model->capabilities().classify) Embedder(model).score(std::array{TokenPair{{5, 6, 7}, 1}}, ignore);
}

}  // namespace inferrel
