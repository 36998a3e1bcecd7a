#include "data/exact.h"

#include <cmath>

#include "base/failure.h"

namespace sprat::data {

namespace {

// Both halves of an integer are exact as doubles, and so is the error of their sum.
template <class Integer>
Exact from_halves(Integer number) {
  const double high = static_cast<double>(number >> 32) * 0x1p32;
  const auto low = static_cast<double>(number & UINT32_MAX);
  const double nearest = high + low;
  return {nearest, low - (nearest - high)};
}

}  // namespace

Exact Exact::of(int64_t number) { return from_halves(number); }
Exact Exact::of(uint64_t number) { return from_halves(number); }

uint64_t Exact::low_bits() const {
  const auto wrapped = [](double whole) { return static_cast<uint64_t>(static_cast<int64_t>(whole)); };
  const double high = std::floor(nearest / 0x1p32);
  return (wrapped(high) << 32) + wrapped(nearest - high * 0x1p32 + rest);
}

ExactValues::ExactValues(const Tensor& tensor)
    : wide_(tensor.dtype() == DType::uint64
                ? tensor
                : unwrap(tensor.to(is_float(tensor.dtype()) ? DType::float64 : DType::int64))) {}

Exact ExactValues::operator[](size_t index) const {
  if (wide_.dtype() == DType::float64) return {static_cast<const double*>(wide_.data())[index]};
  if (wide_.dtype() == DType::int64) return Exact::of(static_cast<const int64_t*>(wide_.data())[index]);
  return Exact::of(static_cast<const uint64_t*>(wide_.data())[index]);
}

bool is_integer(Exact number) {
  return number >= Exact{-0x1p63} && number < Exact{0x1p64} && std::trunc(number.nearest) == number.nearest &&
         std::trunc(number.rest) == number.rest;
}

std::string number_text(Exact number) {
  if (is_integer(number))
    return number.nearest < 0 ? fmt::format("{}", number.as<int64_t>())
                              : fmt::format("{}", number.as<uint64_t>());
  const double real = number.nearest;
  if (std::isinf(number.rest)) return fmt::format("a number beyond {:g}", real);
  return static_cast<float>(real) == real ? fmt::format("{}", static_cast<float>(real))
                                          : fmt::format("{}", real);
}

}  // namespace sprat::data
