#include "ops/elements.h"

#include <bit>

#include "base/failure.h"
#include "ops/layout.h"
#include "ops/scalar.h"

namespace sprat {
namespace {

float from_float16(uint16_t half) {
  const uint32_t sign = (half & 0x8000U) << 16;
  const uint32_t magnitude = half & 0x7fffU;
  if (magnitude >= 0x7c00) return std::bit_cast<float>(sign | 0x7f800000U | magnitude << 13);
  // Read with float32's exponent bias, normal and subnormal numbers alike are 2^112 too small.
  return std::bit_cast<float>(sign | magnitude << 13) * 0x1p112F;
}

uint16_t to_float16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t sign = bits >> 16 & 0x8000U;
  const float magnitude = std::fabs(value);
  if (std::isnan(value)) return static_cast<uint16_t>(sign | 0x7e00U);
  if (magnitude >= 65520.0F) return static_cast<uint16_t>(sign | 0x7c00U);
  if (magnitude < 0x1p-14F) {
    return static_cast<uint16_t>(sign | static_cast<uint32_t>(std::rint(magnitude * 0x1p24F)));
  }
  const uint32_t rebiased = (bits & 0x7fffffffU) - (112U << 23);
  return static_cast<uint16_t>(sign | (rebiased + 0xfffU + (rebiased >> 13 & 1U)) >> 13);
}

uint16_t to_bfloat16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return static_cast<uint16_t>(std::isnan(value) ? 0x7fc0U : (bits + 0x7fffU + (bits >> 16 & 1U)) >> 16);
}

template <class To, class From>
To convert(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    if (std::is_same_v<To, uint64_t> && value > 0) return static_cast<To>(saturate<uint64_t>(value));
    return static_cast<To>(saturate<int64_t>(value));
  } else {
    return static_cast<To>(value);
  }
}

// Calls `work` with a zero of the C++ type that a dtype is stored as, if there is one.
template <class Work>
void with_native_type(DType dtype, const Work& work) {
  if (dtype == DType::float32) work(float{});
  if (dtype == DType::float64) work(double{});
  if (dtype == DType::int8) work(int8_t{});
  if (dtype == DType::uint8) work(uint8_t{});
  if (dtype == DType::int16) work(int16_t{});
  if (dtype == DType::uint16) work(uint16_t{});
  if (dtype == DType::int32) work(int32_t{});
  if (dtype == DType::uint32) work(uint32_t{});
  if (dtype == DType::int64) work(int64_t{});
  if (dtype == DType::uint64) work(uint64_t{});
}

template <class Sizes>
Sizes strides_to_broadcast(const Sizes& shape) {
  Sizes strides = dense_strides(shape);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (surely_equal(shape[axis], 1)) strides[axis] = 0;
  }
  return strides;
}

}  // namespace

template <class T>
void load(const TensorView& from, int64_t first, int64_t stride, int64_t count, T* values) {
  const auto each = [&](const auto& read) {
    for (int64_t i = 0; i < count; ++i) values[i] = convert<T>(read(first + i * stride));
  };
  const auto* bytes = from.as<const uint8_t>();
  const auto* halves = from.as<const uint16_t>();
  switch (from.dtype) {
    case DType::float16:
      return each([&](int64_t at) { return from_float16(halves[at]); });
    case DType::bfloat16:
      return each([&](int64_t at) { return std::bit_cast<float>(uint32_t{halves[at]} << 16); });
    case DType::boolean:
      return each([&](int64_t at) { return bytes[at] != 0; });
    case DType::uint4:
      return each([&](int64_t at) { return bytes[at >> 1] >> ((at & 1) * 4) & 15; });
    default:
      return with_native_type(from.dtype, [&]<class Stored>(Stored) {
        each([data = from.as<const Stored>()](int64_t at) { return data[at]; });
      });
  }
}

template <class T>
void store(const TensorView& to, int64_t first, int64_t stride, int64_t count, const T* values) {
  const auto each = [&](const auto& write) {
    for (int64_t i = 0; i < count; ++i) write(first + i * stride, values[i]);
  };
  auto* bytes = to.as<uint8_t>();
  auto* halves = to.as<uint16_t>();
  switch (to.dtype) {
    case DType::float16:
      return each([&](int64_t at, T value) { halves[at] = to_float16(static_cast<float>(value)); });
    case DType::bfloat16:
      return each([&](int64_t at, T value) { halves[at] = to_bfloat16(static_cast<float>(value)); });
    case DType::boolean:
      return each([&](int64_t at, T value) { bytes[at] = value != 0 ? 1 : 0; });
    case DType::uint4:
      // Elements are stored in order, so a low nibble may clear its byte.
      return each([&](int64_t at, T value) {
        const int nibble = convert<uint8_t>(value) & 15;
        bytes[at >> 1] = static_cast<uint8_t>((at & 1) != 0 ? bytes[at >> 1] | nibble << 4 : nibble);
      });
    default:
      return with_native_type(to.dtype, [&]<class Stored>(Stored) {
        each([data = to.as<Stored>()](int64_t at, T value) { data[at] = convert<Stored>(value); });
      });
  }
}

template void load(const TensorView&, int64_t, int64_t, int64_t, double*);
template void load(const TensorView&, int64_t, int64_t, int64_t, int64_t*);
template void load(const TensorView&, int64_t, int64_t, int64_t, uint64_t*);
template void store(const TensorView&, int64_t, int64_t, int64_t, const double*);
template void store(const TensorView&, int64_t, int64_t, int64_t, const int64_t*);
template void store(const TensorView&, int64_t, int64_t, int64_t, const uint64_t*);

double Scalar::real() const {
  return std::visit([](auto value) { return static_cast<double>(value); }, value_);
}

void Scalar::store(const TensorView& element) const {
  std::visit([&](auto value) { store_one(element, 0, value); }, value_);
}

int32_t scale_q31(int32_t value, int64_t multiplier, int64_t shift) {
  const int64_t left = std::clamp<int64_t>(shift, 0, 31);
  const int64_t right = -std::clamp<int64_t>(shift, -62, 0);
  const auto raised = static_cast<int32_t>(static_cast<uint32_t>(value) << left);
  const int64_t high = (int64_t{raised} * static_cast<int32_t>(multiplier) + (int64_t{1} << 30)) >> 31;
  const int64_t magnitude = (std::abs(high) + (int64_t{1} << right >> 1)) >> right;
  return static_cast<int32_t>(high < 0 ? -magnitude : magnitude);
}

Shape broadcast_strides(const Shape& shape) { return strides_to_broadcast(shape); }
Dims broadcast_strides(const Dims& shape) { return strides_to_broadcast(shape); }

Runs::Runs(const Shape& shape, std::initializer_list<Shape> strides, int64_t longest) : longest_(longest) {
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (shape[axis] == 1) continue;
    bool merges = rank_ > 0;
    int tensor = 0;
    for (const Shape& steps : strides) {
      merges = merges && steps[axis] == strides_[rank_ - 1][tensor] * dims_[rank_ - 1];
      strides_[rank_][tensor++] = steps[axis];
    }
    if (merges) {
      dims_[rank_ - 1] *= shape[axis];
    } else {
      dims_[rank_++] = shape[axis];
    }
  }
}

bool Runs::next() {
  position_ += size_;
  start_ += size_;
  for (int axis = 1; start_ == dims_[0]; ++axis) {
    if (axis >= rank_) return false;
    const bool wraps = ++index_[axis] == dims_[axis];
    const int64_t moved = wraps ? 1 - dims_[axis] : 1;
    for (int tensor = 0; tensor < max_tensors; ++tensor) offsets_[tensor] += moved * strides_[axis][tensor];
    (wraps ? index_[axis] : start_) = 0;
  }
  size_ = std::min(longest_, dims_[0] - start_);
  return true;
}

void require_axis(const char* what, Value x, int64_t axis) {
  require(axis >= 0 && axis < x.rank(), "{}: shape {} has no axis {}", what, x.dims(), axis);
}

void require_whole_bytes(const char* what, Value x) {
  require(x.dtype() != DType::uint4, "{} does not take packed 4-bit elements", what);
}

void require_float(const char* what, Value x) {
  require(is_float(x.dtype()), "{} needs floats, not {}", what, x.dtype());
}

void require_same_dtype(const char* what, Value a, Value b) {
  require(a.dtype() == b.dtype(), "{} needs operands of one type, not {} and {}", what, a.dtype(), b.dtype());
  require_whole_bytes(what, a);
}

void require_bounds(const Bounds& bounds) {
  require(bounds.min <= bounds.max, "the bounds [{}, {}] of an activation hold no value", double{bounds.min},
          double{bounds.max});
}

}  // namespace sprat
