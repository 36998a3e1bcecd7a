#pragma once

#include <concepts>
#include <variant>

#include "graph/op.h"

namespace sprat {

// A number that is to become an element. An integer keeps all its 64 bits, which a double would not.
class Scalar {
 public:
  Scalar(std::floating_point auto real) : value_(static_cast<double>(real)) {}
  Scalar(std::signed_integral auto integer) : value_(static_cast<int64_t>(integer)) {}
  Scalar(std::unsigned_integral auto integer) : value_(static_cast<uint64_t>(integer)) {}
  Scalar(Real real) : value_(double{real}) {}

  bool is_integer() const { return !std::holds_alternative<double>(value_); }
  double real() const;
  // Converts as `ops::cast` does.
  void store(const TensorView& element) const;

 private:
  std::variant<double, int64_t, uint64_t> value_;
};

}  // namespace sprat
