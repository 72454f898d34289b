#include "layers/temperature.h"

namespace inferrel {

Value sharpened_by_position(const Scope& layer, Value queries, const Temperature& usual) {
  const double scale = layer.number("attention.temperature_scale", usual.scale);
  if (scale == 0) return queries;
  const auto length = static_cast<double>(layer.size("attention.temperature_length", usual.length));
  // The half keeps a rounded quotient from falling just short of a whole number.
  const Value lengths = (positions(queries) + (static_cast<double>(usual.offset) + 0.5)) * (1 / length);
  return queries * (activate(activate(lengths, Activation::floor) + 1.0, Activation::log) * scale + 1.0);
}

}  // namespace inferrel
