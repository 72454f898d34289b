#include "server/sampling.h"

#include <algorithm>
#include <random>

#include "base/strings.h"
#include "engine/model.h"
#include "engine/request.h"
#include "text/tokenizers/vocabulary.h"

namespace inferrel::server {
namespace {

using Names = std::vector<std::string>;

void apply_values(const Sampling& given, const Model& model, Request& request) {
  SamplingOptions& sampling = request.sampling;
  const auto apply = [](const auto& value, auto& option) { option = value.value_or(option); };
  apply(given.temperature, sampling.temperature);
  apply(given.top_k, sampling.top_k);
  apply(given.top_p, sampling.top_p);
  apply(given.min_p, sampling.min_p);
  apply(given.repeat_penalty, sampling.repeat_penalty);
  apply(given.presence_penalty, sampling.presence_penalty);
  apply(given.frequency_penalty, sampling.frequency_penalty);
  apply(given.penalty_window, sampling.penalty_window);
  apply(given.seed, sampling.seed);
  apply(given.dry_multiplier, sampling.dry.multiplier);
  apply(given.dry_base, sampling.dry.base);
  apply(given.dry_allowed_length, sampling.dry.allowed_length);
  apply(given.dry_window, sampling.dry.window);
  for (const auto& [token, bias] : given.logit_bias) sampling.logit_bias[token] = bias;
  for (const auto& [text, bias] : given.text_bias) {
    for (const Token token : model.tokenizer().encode(text, {.add_special = false})) sampling.logit_bias[token] = bias;
  }
  if (!given.ignore_end) return;
  for (const Token token : request.end_tokens) {
    if (token >= 0 && token < model.network().vocabulary) {
      sampling.logit_bias[token] = -std::numeric_limits<float>::infinity();
    }
  }
}

/// llama.cpp also takes "top-k", "topk" and a few other names.
std::string plain_sampler_name(const std::string& given) {
  std::string name = ascii_lowercase(given);
  std::erase_if(name, [](char character) { return character == '_' || character == '-' || character == ' '; });
  return name == "temp" ? "temperature" : name == "nucleus" ? "topp" : name;
}

/// Turns off the samplers that are not named. Of the orders of the rest, only the temperature's place may change.
void apply_order(Names names, SamplingOptions& options) {
  std::ranges::transform(names, names.begin(), plain_sampler_name);
  for (const std::string& name : names) {
    // The later ones are llama.cpp's, and do nothing unless an option that we refuse turns them on.
    if (!tokenizers::has_word(
            "penalties dry temperature topk topp minp topnsigma typp typical typicalp typ xtc infill adaptivep", name))
      fail("there is no sampler named {:?}; use penalties, dry, top_k, top_p, min_p or temperature", name);
  }
  const auto lacks = [&](std::string_view name) { return std::ranges::find(names, name) == names.end(); };
  if (lacks("penalties")) options.penalty_window = 0;
  if (lacks("dry")) options.dry.multiplier = 0;
  if (lacks("temperature")) options.temperature = 1;
  if (lacks("topk")) options.top_k = 0;
  if (lacks("topp")) options.top_p = 1;
  if (lacks("minp")) options.min_p = 0;

  const bool is_warm = options.temperature != 0 && options.temperature != 1;
  Names wanted;
  for (const auto& [name, acts] : {std::pair{"penalties", options.has_penalty()},
                                   {"dry", options.dry.is_on()},
                                   {"topk", options.top_k > 0},
                                   {"topp", options.top_p < 1},
                                   {"minp", options.min_p > 0}}) {
    if (acts) wanted.emplace_back(name);
  }
  std::erase_if(names, [&](const std::string& name) {
    return name == "temperature" ? !is_warm : std::ranges::find(wanted, name) == wanted.end();
  });
  if (const auto place = std::ranges::find(names, "temperature"); place != names.end()) {
    const auto is_cut = [](const std::string& name) { return name == "topp" || name == "minp"; };
    options.temperature_last = place + 1 == names.end();
    const bool is_first =
        std::none_of(names.begin(), place, is_cut) &&
        std::all_of(place + 1, names.end(), [&](auto& name) { return is_cut(name) || name == "topk"; });
    if (options.temperature_last || is_first) names.erase(place);
  }
  if (names != wanted) {
    fail(
        "samplers cannot run in this order; use penalties, dry, top_k, top_p, min_p, with temperature last or "
        "before top_p");
  }
}

}  // namespace

void apply_sampling(const Sampling& usual, const Sampling& given, const Model& model, Request& request) {
  if (!usual.seed && !given.seed) request.sampling.seed = std::random_device()();
  apply_values(usual, model, request);
  apply_values(given, model, request);
  if (const std::optional<Names>& order = given.order ? given.order : usual.order)
    apply_order(*order, request.sampling);
  if (!request.sampling.dry.is_on()) return;
  const Names breakers = given.dry_breakers.value_or(usual.dry_breakers.value_or(Names{"\n", ":", "\"", "*"}));
  request.sampling.dry.breakers = model.tokens_holding(breakers);
}

}  // namespace inferrel::server
