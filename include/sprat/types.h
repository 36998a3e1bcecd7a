// Element types, shapes and quantization parameters: the vocabulary of the API and of the engine.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

namespace sprat {

// `uint4` holds two weights a byte, the first in the low nibble. A `boolean` is a byte, and any but 0 is
// true.
enum class DType : int64_t {
  float32,
  float16,
  bfloat16,
  float64,
  int8,
  uint8,
  int16,
  uint16,
  int32,
  uint32,
  int64,
  uint64,
  boolean,
  uint4,
};

const char* name_of(DType dtype);

constexpr bool is_float(DType dtype) { return dtype <= DType::float64; }

constexpr int bit_width(DType dtype) {
  constexpr int widths[] = {32, 16, 16, 64, 8, 8, 16, 16, 32, 32, 64, 64, 8, 4};
  return widths[static_cast<size_t>(dtype)];
}

// A count of bytes or things that may be too large for a 32-bit address space. It then stops at PTRDIFF_MAX,
// which no limit allows and no allocation gives, instead of wrapping round to a small number.
constexpr size_t saturated_size(uint64_t count) {
  return count < uint64_t{PTRDIFF_MAX} ? static_cast<size_t>(count) : size_t{PTRDIFF_MAX};
}

constexpr size_t byte_size(DType dtype, int64_t elements = 1) {
  return saturated_size((static_cast<uint64_t>(elements) * static_cast<uint64_t>(bit_width(dtype)) + 7) / 8);
}

// Up to `max_rank` integers held in place: a shape, and inside the engine also strides or a permutation.
// Unused entries are zero, so equal shapes have equal bytes.
class Shape {
 public:
  static constexpr int max_rank = 8;

  constexpr Shape() = default;
  // These three throw std::length_error beyond `max_rank`.
  Shape(std::initializer_list<int64_t> dims) : Shape(std::span(dims.begin(), dims.size())) {}
  explicit Shape(std::span<const int64_t> dims);
  void push_back(int64_t dim);

  constexpr int rank() const { return static_cast<int>(rank_); }
  constexpr int64_t& operator[](int64_t axis) { return dims_[axis]; }
  constexpr int64_t operator[](int64_t axis) const { return dims_[axis]; }
  constexpr int64_t back() const { return dims_[rank_ - 1]; }
  constexpr int64_t* begin() { return dims_; }
  constexpr int64_t* end() { return dims_ + rank_; }
  constexpr const int64_t* begin() const { return dims_; }
  constexpr const int64_t* end() const { return dims_ + rank_; }

  // The product of the dimensions from `first` up to, not including, `last`.
  constexpr int64_t product(int64_t first, int64_t last) const {
    int64_t count = 1;
    for (int64_t axis = first; axis < last; ++axis) count *= dims_[axis];
    return count;
  }
  constexpr int64_t elements() const { return product(0, rank_); }

  constexpr bool operator==(const Shape&) const = default;

 private:
  int64_t rank_ = 0;
  int64_t dims_[max_rank] = {};
};

// "1x3x224x224", with "?" for an open dimension, or "scalar".
std::string to_string(const Shape& shape);

// real = (code - zero_point) * scale; code = clamp(round(real / scale) + zero_point, quant_min, quant_max).
struct Quantization {
  float scale = 1;
  int32_t zero_point = 0;
  int32_t quant_min = 0;
  int32_t quant_max = 0;
};

}  // namespace sprat
