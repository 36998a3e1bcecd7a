#include "data/exact.h"

#include <cmath>

#include "base/failure.h"

namespace sprat::data {

ExactValues::ExactValues(const Tensor& tensor)
    : wide_(tensor.dtype() == DType::uint64
                ? tensor
                : unwrap(tensor.to(is_float(tensor.dtype()) ? DType::float64 : DType::int64))) {}

Exact ExactValues::operator[](size_t index) const {
  if (wide_.dtype() == DType::float64) return static_cast<const double*>(wide_.data())[index];
  if (wide_.dtype() == DType::int64) return static_cast<const int64_t*>(wide_.data())[index];
  return static_cast<const uint64_t*>(wide_.data())[index];
}

bool is_integer(Exact number) {
  return number >= -0x1p63L && number < 0x1p64L && std::trunc(number) == number;
}

std::string number_text(Exact number) {
  if (is_integer(number))
    return number < 0 ? fmt::format("{}", static_cast<int64_t>(number))
                      : fmt::format("{}", static_cast<uint64_t>(number));
  const auto real = static_cast<double>(number);
  if (std::isinf(real) && std::isfinite(number)) return fmt::format("{:g}", number);
  return static_cast<float>(real) == real ? fmt::format("{}", static_cast<float>(real))
                                          : fmt::format("{}", real);
}

}  // namespace sprat::data
