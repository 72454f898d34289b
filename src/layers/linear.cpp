#include "layers/linear.h"

#include "base/error.h"

namespace inferrel {
namespace {

Shape embedding_shape(const Scope& model) {
  return {model.size("vocab_size", model["token_embd"].first_extent()), model.size("embedding_length")};
}

}  // namespace

Value linear(const Scope& scope, Value x, int64_t width) {
  return product(x, {scope.matrix({width, x.width()}), scope.bias({width})});
}

Value linear_half(const Scope& scope, Value x, int64_t width, int64_t half) {
  op::Linear::Part part{rows_of(scope.matrix({2 * width, x.width()}), half * width, width), scope.bias({2 * width})};
  if (!part.bias.empty()) part.bias = {part.bias.begin() + half * width, part.bias.begin() + (half + 1) * width};
  return product(x, std::move(part));
}

Value conv1d(const Scope& scope, Value x, int64_t width, Window window, int64_t groups) {
  if (x.width() % groups != 0 || width % groups != 0) {
    fail("{} cannot be split into {} groups; check the model's configuration", scope.name(), groups);
  }
  const int64_t inputs = x.width() / groups;

  Matrix weight = scope.exact_matrix({width, inputs, window.size});
  // The product takes a window tap by tap, whereas the weight lists each input's taps together.
  weight.tensor = map_columns(reshape(weight.tensor, {width, inputs * window.size}), inputs * window.size,
                              [=](int64_t column) { return column % inputs * window.size + column / inputs; });
  weight.tensor = reshape(weight.tensor, {groups, width / groups, inputs * window.size});
  return convolve(x, {weight, scope.bias({width})}, window);
}

Value depthwise_conv1d(const Scope& scope, Value x, int64_t size) {
  if (size % 2 == 0) fail("{} has an even kernel of {}; check the model's configuration", scope.name(), size);
  const Tensor taps = reshape(scope.tensor({x.width(), 1, size}), {x.width(), size});
  const Floats bias = scope.bias({x.width()});
  x = depthwise_conv(x, {transpose(taps).floats(), size / 2});
  return bias.empty() ? x : x + bias;
}

Matrix rows_of(const Matrix& matrix, int64_t first, int64_t count) {
  Shape shape = matrix.tensor.shape;
  shape[shape.size() - 2] = count;
  return {str("{}[{}:{}]", matrix.name, first, first + count),
          map_rows(matrix.tensor, shape,
                   [=, all = matrix.outputs()](int64_t row) { return row / count * all + first + row % count; })};
}

std::pair<std::string, int64_t> whole_matrix(const Matrix& matrix) {
  int64_t first = 0;
  for (size_t at = matrix.name.find('['); at != std::string::npos; at = matrix.name.find('[', at + 1)) {
    first += std::stoll(matrix.name.substr(at + 1));
  }
  return {matrix.name.substr(0, matrix.name.find('[')), first};
}

Value token_embedding(const Scope& model, Value tokens) {
  return embed(model["token_embd"].matrix(embedding_shape(model)), tokens);
}

Value position_embedding(const Scope& model, Value tokens) {
  const Shape shape{model.size("context_length"), model.size("embedding_length")};
  // The length of a text is checked against the whole model's setting, and a tower has its own.
  if (const int64_t allowed = model.root().integer("context_length", 0);
      allowed > shape[0] && tokens.builder->entry() != Entry::summary) {
    fail("the model's context_length is {}, but its table has {} positions; correct it", allowed, shape[0]);
  }
  return embed(model["position_embd"].exact_matrix(shape), positions(tokens));
}

Value output_head(const Scope& model, Value x) {
  const Shape shape = embedding_shape(model);
  const Scope output = model["output"];
  return product(x, {(output.has() ? output : model["token_embd"]).matrix(shape),
                     output.has("bias") ? output.bias({shape[0]}) : Floats{}});
}

}  // namespace inferrel
