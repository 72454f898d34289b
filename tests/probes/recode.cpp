// recode FROM TO: converts the values on standard input from one tensor type to another, onto standard output.

#include <algorithm>
#include <iostream>
#include <sstream>
#include <vector>

#include "base/tensor_type.h"

int main(int argc, char** argv) try {
  using namespace inferrel;
  if (argc != 3) throw std::invalid_argument("usage: recode FROM TO");
  const auto named = std::ranges::find(all_types(), argv[1], &TypeInfo::name);
  if (named == all_types().end()) throw std::invalid_argument("FROM is no tensor type");
  const TypeInfo& from = *named;
  const TensorType to = parse_tensor_type(argv[2]);
  std::ostringstream input;
  input << std::cin.rdbuf();
  std::vector<float> values(input.view().size() / from.block_bytes * from.block_values);
  to_floats(from.type, std::as_bytes(std::span(input.view())).data(), values);
  std::string output(byte_size(to, values.size()), '\0');
  from_floats(to, values, std::as_writable_bytes(std::span(output)).data());
  std::cout << output;
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
