#include "graph/scope.h"

#include <cmath>
#include <limits>

#include "base/error.h"
#include "loading/weighted_rounding.h"

namespace inferrel {
namespace {

/// Writers disagree on keeping extents of 1.
Shape squeezed(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

template <class Number>
Number layer_entry(const std::vector<Number>& list, int64_t layer, std::string_view key) {
  if (layer >= std::ssize(list)) fail("the model's list {} has no entry for layer {}; correct it", key, layer);
  return list[layer];
}

}  // namespace

int64_t checked_size(std::string_view key, int64_t value, int64_t most) {
  if (value < 1 || value > most) {
    fail("the model's setting {} is {}, but must be from 1 to {}; correct it", key, value, most);
  }
  return value;
}

double checked_number(std::string_view key, double value) {
  if (!(std::abs(value) <= std::numeric_limits<float>::max())) {
    fail("the model's setting {} is {}, but must be a finite number that fits F32; correct it", key, value);
  }
  return value;
}

void expect_shape(const Tensor& tensor, const Shape& shape) {
  if (squeezed(tensor.shape) != squeezed(shape)) {
    fail("tensor {} has shape {}, but the model's settings call for {}; check that both come from one model",
         tensor.origin, to_string(tensor.shape), to_string(shape));
  }
}

void Contract::close() const {
  for (const auto& [name, tensor] : checkpoint.tensors) {
    if (!settled.contains(name)) {
      fail("tensor {} has no place in the {} architecture; this variant of the model is not supported", tensor.origin,
           architecture);
    }
  }
}

std::string Scope::full_name(std::string_view leaf) const {
  return str("{}{}{}", name_, name_.empty() || leaf.empty() ? "" : ".", leaf);
}

Scope Scope::operator[](std::string_view child) const {
  Scope scope = *this;
  scope.name_ = full_name(child);
  return scope;
}

Scope Scope::tower(std::string_view child) const {
  Scope scope = (*this)[child];
  scope.key_prefix_ = scope.name_ + ".";
  return scope;
}

std::vector<Scope> Scope::layers(int64_t count) const {
  if (count < 1 || count > kMostLayers) fail("the model claims {} layers; 1 to {} are supported", count, kMostLayers);
  std::vector<Scope> scopes;
  for (int64_t layer = 0; layer < count; ++layer) {
    Scope& scope = scopes.emplace_back((*this)[str("blk.{}", layer)]);
    scope.layer_ = layer;
    scope.layers_ = count;
  }
  return scopes;
}

Scope Scope::with_biases() const {
  Scope scope = *this;
  scope.needs_biases_ = true;
  return scope;
}

std::string Scope::full_key(std::string_view key) const {
  const Metadata& metadata = contract_->checkpoint.metadata;
  std::string standard = str("{}.{}{}", contract_->architecture, key_prefix_, key);
  std::string ours = str("inferrel.{}{}", key_prefix_, key);
  if (metadata.contains(standard)) return standard;
  if (metadata.contains(ours)) return ours;
  // GGUF keeps a few groups of keys at the top.
  return metadata.contains(key) ? std::string(key) : standard;
}

bool Scope::has_setting(std::string_view key) const { return contract_->checkpoint.metadata.contains(full_key(key)); }

bool Scope::has_list(std::string_view key) const {
  return std::get_if<Metadata::Integers>(contract_->checkpoint.metadata.find(full_key(key))) != nullptr;
}

int64_t Scope::integer(std::string_view key, std::optional<int64_t> fallback) const {
  const Metadata& metadata = contract_->checkpoint.metadata;
  if (!has_list(key)) return metadata.integer(full_key(key), fallback);
  return layer_entry(metadata.integers(full_key(key)), layer_, full_key(key));
}

int64_t Scope::size(std::string_view key, std::optional<int64_t> fallback, int64_t most) const {
  const int64_t value = integer(key, fallback);
  return checked_size(has_setting(key) ? full_key(key) : full_key(key) + ", as the others imply it,", value, most);
}

int64_t Scope::divisor(std::string_view key, int64_t whole, std::string_view what,
                       std::optional<int64_t> fallback) const {
  const int64_t value = size(key, fallback);
  if (whole % value != 0) {
    fail("the model's setting {} is {}, but must divide {}, which is {}; correct it", full_key(key), value, what,
         whole);
  }
  return value;
}

double Scope::number(std::string_view key, std::optional<double> fallback) const {
  return checked_number(full_key(key), bound(key, fallback));
}

double Scope::positive(std::string_view key, std::optional<double> fallback) const {
  const double value = number(key, fallback);
  if (static_cast<float>(value) <= 0) {
    fail("the model's setting {} is {}, but must be above 0; correct it", full_key(key), value);
  }
  return value;
}

double Scope::bound(std::string_view key, std::optional<double> fallback) const {
  const Metadata& metadata = contract_->checkpoint.metadata;
  const auto* list = std::get_if<Metadata::Numbers>(metadata.find(full_key(key)));
  const double value = list ? layer_entry(*list, layer_, full_key(key)) : metadata.number(full_key(key), fallback);
  return std::isinf(value) ? value : checked_number(full_key(key), value);
}

bool Scope::flag(std::string_view key, std::optional<bool> fallback) const {
  return contract_->checkpoint.metadata.flag(full_key(key), fallback);
}

std::string Scope::string(std::string_view key, std::optional<std::string_view> fallback) const {
  return contract_->checkpoint.metadata.string(full_key(key), fallback);
}

bool Scope::in_pattern(std::string_view list_key, std::string_view period_key, int64_t period) const {
  if (has_list(list_key)) return integer(list_key) != 0;
  period = integer(period_key, period);
  return period <= 0 || (layer_ + 1) % period != 0;
}

bool Scope::has(std::string_view leaf) const { return contract_->checkpoint.tensors.contains(full_name(leaf)); }

const Tensor& Scope::find(std::string_view leaf) const {
  const auto found = contract_->checkpoint.tensors.find(full_name(leaf));
  if (found == contract_->checkpoint.tensors.end()) {
    fail("tensor {} is missing; get a complete copy of the model", contract_->stored_name(full_name(leaf)));
  }
  contract_->settled.insert(found->first);
  return found->second;
}

int64_t Scope::first_extent() const {
  const Tensor& weight = find("weight");
  if (weight.shape.size() == 1) return 1;  // GGUF writers drop a leading extent of 1
  if (weight.shape.empty() || weight.shape[0] < 1 || weight.shape[0] > kLargestSize) {
    fail("tensor {} has shape {}, which is no table; get a sound copy of the model", weight.origin,
         to_string(weight.shape));
  }
  return weight.shape[0];
}

Tensor Scope::tensor(const Shape& shape, std::string_view leaf) const {
  const Tensor& found = find(leaf);
  expect_shape(found, shape);
  if (element_count(shape) == 0) fail("tensor {} is empty; get a sound copy of the model", found.origin);
  if (!is_readable(found.type)) {
    fail("tensor {} is of type {}, which is not supported; use a Q4_K_M, Q8_0 or unquantized copy of the model",
         found.origin, type_info(found.type).name);
  }
  Tensor shaped = found.shape == shape ? found : reshape(found, shape);
  contract_->uses.emplace(full_name(leaf), TensorUse{shaped});
  return shaped;
}

Floats Scope::bias(const Shape& shape) const { return needs_biases_ || has("bias") ? floats(shape, "bias") : Floats{}; }

Matrix Scope::exact_matrix(const Shape& shape) const { return {full_name("weight"), tensor(shape)}; }

Matrix Scope::matrix(const Shape& shape) const {
  Matrix result = exact_matrix(shape);
  if (contract_->quantization) {
    const bool makes_logits =
        name_ == (contract_->checkpoint.tensors.contains("output.weight") ? "output" : "token_embd");
    const TensorType type = contract_->quantization->type_for(
        {result.name, shape, makes_logits, layer_, layers_, integer("expert_count", 0)}, result.tensor.type);
    const auto norm = contract_->checkpoint.tensors.find("output_norm.weight");
    const bool follows_norm = makes_logits && norm != contract_->checkpoint.tensors.end();
    result.tensor = follows_norm ? convert_after_norm(result.tensor, type, norm->second) : convert(result.tensor, type);
  }
  contract_->uses[result.name] = {result.tensor, true};
  return result;
}

void Scope::skip() const {
  const std::string prefix = name_ + ".";
  const Checkpoint::Tensors& tensors = contract_->checkpoint.tensors;
  for (auto next = tensors.lower_bound(name_); next != tensors.end() && next->first.starts_with(name_); ++next) {
    if (next->first == name_ || next->first.starts_with(prefix)) contract_->settled.insert(next->first);
  }
}

}  // namespace inferrel
