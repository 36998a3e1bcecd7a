#include "sprat/types.h"

#include <stdexcept>

namespace sprat {

const char* name_of(DType dtype) {
  constexpr const char* names[] = {"float32", "float16", "bfloat16", "float64", "int8",   "uint8", "int16",
                                   "uint16",  "int32",   "uint32",   "int64",   "uint64", "bool",  "uint4"};
  return names[static_cast<size_t>(dtype)];
}

Shape::Shape(std::span<const int64_t> dims) {
  for (const int64_t dim : dims) push_back(dim);
}

void Shape::push_back(int64_t dim) {
  if (rank_ == max_rank) throw std::length_error("a tensor has more than 8 dimensions, sprat's limit");
  dims_[rank_++] = dim;
}

std::string to_string(const Shape& shape) {
  std::string text;
  for (const int64_t dim : shape) {
    if (!text.empty()) text += 'x';
    text += dim == -1 ? "?" : std::to_string(dim);
  }
  return text.empty() ? "scalar" : text;
}

}  // namespace sprat
