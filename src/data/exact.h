// Elements of any type as one kind of number, with no integer rounded on the way.
#pragma once

#include <compare>
#include <string>

#include "sprat/tensor.h"

namespace sprat::data {

// Holds every double, int64 and uint64. A long double would not: on several platforms it is only a double.
struct Exact {
  double nearest = 0;
  double rest = 0;  // What rounding took off a large number. Infinite if no double is large enough.

  static Exact of(int64_t number);
  static Exact of(uint64_t number);

  // A double, or a 64-bit integer that holds this number.
  template <class T>
  T as() const {
    if constexpr (std::is_floating_point_v<T>) {
      return nearest + rest;
    } else {
      return static_cast<T>(low_bits());
    }
  }

  double operator-(const Exact& other) const { return (nearest - other.nearest) + (rest - other.rest); }
  std::partial_ordering operator<=>(const Exact&) const = default;

 private:
  uint64_t low_bits() const;
};

class ExactValues {
 public:
  explicit ExactValues(const Tensor& tensor);

  size_t size() const { return static_cast<size_t>(wide_.elements()); }
  Exact operator[](size_t index) const;

 private:
  Tensor wide_;  // float64, int64 or uint64.
};

// Whether this is a whole number that an int64 or a uint64 holds.
bool is_integer(Exact number);
// Every digit of such a number, and the shortest that tell any other from its neighbours.
std::string number_text(Exact number);

}  // namespace sprat::data
