#pragma once

#include <memory>
#include <span>
#include <type_traits>

#include "sprat/result.h"
#include "sprat/types.h"

namespace sprat {

// The DType of a C++ element type.
template <class T>
constexpr DType dtype_of() {
  using U = std::remove_cv_t<T>;
  static_assert(std::is_arithmetic_v<U> && sizeof(U) <= 8);
  constexpr bool is_signed = std::is_signed_v<U>;
  if (std::is_same_v<U, bool>) return DType::boolean;
  if (std::is_floating_point_v<U>) return sizeof(U) == 4 ? DType::float32 : DType::float64;
  if (sizeof(U) == 1) return is_signed ? DType::int8 : DType::uint8;
  if (sizeof(U) == 2) return is_signed ? DType::int16 : DType::uint16;
  if (sizeof(U) == 4) return is_signed ? DType::int32 : DType::uint32;
  return is_signed ? DType::int64 : DType::uint64;
}

// A dense row-major array. Copies share their elements. A scalar is a tensor of rank 0.
class Tensor {
 public:
  Tensor() = default;

  // A new tensor of zeros.
  static Result<Tensor> zeros(DType dtype, const Shape& shape);
  // A view of the caller's memory, which must be aligned to the element size and outlive the tensor, unless
  // `owner` keeps it alive.
  static Tensor borrow(DType dtype, const Shape& shape, void* data, std::shared_ptr<void> owner = {});
  template <class T>
  static Tensor borrow(const Shape& shape, T* data) {
    return borrow(dtype_of<T>(), shape, data);
  }

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int64_t elements() const { return shape_.elements(); }
  size_t bytes() const { return byte_size(dtype_, elements()); }
  void* data() const { return data_; }

  // The elements, or an empty span if they are not of type T.
  template <class T>
  std::span<T> values() const {
    return {static_cast<T*>(data_), dtype_ == dtype_of<T>() ? static_cast<size_t>(elements()) : 0};
  }

  // A copy with its own memory and elements of type `dtype`, converted as PyTorch's `Tensor.to` does.
  Result<Tensor> to(DType dtype) const;
  Result<Tensor> clone() const { return to(dtype_); }

 private:
  DType dtype_ = DType::float32;
  Shape shape_ = {0};
  void* data_ = nullptr;
  std::shared_ptr<void> owner_;
};

// Real values to codes of type `dtype`, as ExecuTorch's quantize operator rounds them. NaN becomes
// `quant_min`.
Result<Tensor> quantize(const Tensor& reals, DType dtype, const Quantization& quantization);
// Codes to float32 values.
Result<Tensor> dequantize(const Tensor& codes, const Quantization& quantization);

}  // namespace sprat
