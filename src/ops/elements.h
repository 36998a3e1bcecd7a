// How the references serve every dtype with little code: they load a block of elements as the widest type of
// its kind, compute, and store it. A float32 sum, product, quotient or root that is computed in double and
// then stored has the bits of float32 arithmetic.
#pragma once

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <type_traits>

#include "ops/window.h"

namespace sprat {

inline constexpr int64_t block_size = 128;

// T is double, int64_t or uint64_t. Positions count elements. Stores convert as `ops::cast` does.
template <class T>
void load(const TensorView& from, int64_t first, int64_t stride, int64_t count, T* values);
template <class T>
void store(const TensorView& to, int64_t first, int64_t stride, int64_t count, const T* values);

template <class T>
T load_one(const TensorView& from, int64_t position) {
  T value = 0;
  load(from, position, 1, 1, &value);
  return value;
}

template <class T>
void store_one(const TensorView& to, int64_t position, T value) {
  store(to, position, 1, 1, &value);
}

// Calls `work` with a zero of the type that a dtype is computed in.
template <class Work>
decltype(auto) with_wide_type(DType dtype, const Work& work) {
  if (is_float(dtype)) return work(double{});
  if (dtype == DType::uint64) return work(uint64_t{});
  return work(int64_t{});
}

// Calls `visit(position, value)` for `count` elements.
template <class T, class Visit>
void for_each_element(const TensorView& from, int64_t first, int64_t stride, int64_t count,
                      const Visit& visit) {
  T values[block_size];
  for (int64_t done = 0; done < count; done += block_size) {
    const int64_t size = std::min(block_size, count - done);
    load(from, first + done * stride, stride, size, values);
    for (int64_t i = 0; i < size; ++i) visit(done + i, values[i]);
  }
}

// Stores `map(position, value)` for `count` adjacent elements, at the same places.
template <class From, class To = From, class Map>
void map_elements(const TensorView& from, const TensorView& to, int64_t first, int64_t count,
                  const Map& map) {
  From values[block_size];
  To results[block_size];
  for (int64_t done = 0; done < count; done += block_size) {
    const int64_t size = std::min(block_size, count - done);
    load(from, first + done, 1, size, values);
    for (int64_t i = 0; i < size; ++i) results[i] = map(done + i, values[i]);
    store(to, first + done, 1, size, results);
  }
}

// Towards zero, saturating, with NaN as 0.
template <class Integer>
Integer saturate(double value) {
  using Range = std::numeric_limits<Integer>;
  if (std::isnan(value)) return 0;
  if (value >= static_cast<double>(Range::max())) return Range::max();
  return value <= static_cast<double>(Range::min()) ? Range::min() : static_cast<Integer>(value);
}

template <class T>
bool is_nan(T value) {
  if constexpr (std::is_floating_point_v<T>) return std::isnan(value);
  return false;
}

// Integers wrap.
template <class T>
T plus(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) return a + b;
  return static_cast<T>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
}

template <class T>
T times(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) return a * b;
  return static_cast<T>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
}

// Bounds in the type that is computed in.
template <class T>
class Clamp {
 public:
  explicit Clamp(const Bounds& bounds) : min_(convert(bounds.min)), max_(convert(bounds.max)) {}
  Clamp(T min, T max) : min_(min), max_(max) {}

  T operator()(T x) const {
    const T raised = x < min_ ? min_ : x;
    return raised > max_ ? max_ : raised;
  }

 private:
  static T convert(double bound) {
    if constexpr (std::is_floating_point_v<T>) {
      return static_cast<T>(bound);
    } else {
      return saturate<T>(bound);
    }
  }

  T min_;
  T max_;
};

// clamp(round_half_even(scaled) + zero_point). NaN gives the lowest code.
inline int64_t to_code(float scaled, int64_t zero_point, CodeRange range) {
  const double code = static_cast<double>(std::rint(scaled)) + static_cast<double>(zero_point);
  if (code > range.max) return range.max;
  return code >= range.min ? static_cast<int64_t>(code) : range.min;
}

// Where float arithmetic could tell signed codes from unsigned ones, it works on signed ones, so that the
// bits do not depend on which a target prefers. This is what to take from a code for that.
constexpr int32_t unsigned_offset(DType dtype) { return dtype == DType::uint8 ? 128 : 0; }

// CMSIS-NN's `arm_nn_requantize`.
int32_t scale_q31(int32_t value, int64_t multiplier, int64_t shift);

// Strides for reading a dense tensor that is broadcast along its axes of size 1.
Shape broadcast_strides(const Shape& shape);
Dims broadcast_strides(const Dims& shape);

// Visits a shape, which has at least one element, in runs along which each of several tensors has a constant
// stride. Axes are merged wherever all the tensors allow, so that the runs are long:
//   for (Runs runs(shape, {strides...}, longest); runs.next();) use runs.size(), offset(i) and stride(i)
class Runs {
 public:
  Runs(const Shape& shape, std::initializer_list<Shape> strides, int64_t longest = INT64_MAX);

  bool next();
  int64_t size() const { return size_; }
  int64_t offset(int tensor) const { return offsets_[tensor] + start_ * stride(tensor); }
  int64_t stride(int tensor) const { return strides_[0][tensor]; }
  // The run's place in a dense tensor of the whole shape.
  int64_t position() const { return position_; }

 private:
  static constexpr int max_tensors = 3;

  // Axis 0 is the innermost.
  int rank_ = 0;
  int64_t dims_[Shape::max_rank] = {1};
  int64_t strides_[Shape::max_rank][max_tensors] = {};
  int64_t index_[Shape::max_rank] = {};
  int64_t offsets_[max_tensors] = {};
  int64_t longest_;
  int64_t start_ = 0;
  int64_t size_ = 0;
  int64_t position_ = 0;
};

// What layers and norms compute a dtype in: float32 for the narrower floats, and float64 for the rest.
constexpr DType compute_type(DType dtype) { return dtype < DType::float64 ? DType::float32 : DType::float64; }

// Checks for the functions that add nodes. `what` names the operator.
void require_axis(const char* what, Value x, int64_t axis);
void require_whole_bytes(const char* what, Value x);
void require_float(const char* what, Value x);
void require_same_dtype(const char* what, Value a, Value b);
void require_bounds(const Bounds& bounds);

}  // namespace sprat
