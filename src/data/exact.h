// Elements of any type as one kind of number, with no integer rounded on the way.
#pragma once

#include <limits>
#include <string>

#include "sprat/tensor.h"

namespace sprat::data {

// Holds every double, int64 and uint64.
using Exact = long double;
static_assert(std::numeric_limits<Exact>::digits >= 64);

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
