#pragma once

#include "sprat/tensor.h"

namespace sprat {

// How far real values lie from a reference, over any number of tensors. Equal infinities agree, and so do two
// NaNs; any other pair with one of them is infinitely far apart. Integers are subtracted exactly.
class Closeness {
 public:
  // The two must have equally many elements.
  Result<void> add(const Tensor& reference, const Tensor& actual);

  double max_difference() const { return max_difference_; }
  double max_magnitude() const { return max_magnitude_; }  // Of the reference.
  double relative_error() const;  // The largest difference over the reference's largest magnitude.
  double snr_db() const;          // Infinite if the two are equal.
  double equal_share() const;     // Of the elements.

 private:
  double max_difference_ = 0;
  double max_magnitude_ = 0;
  double signal_ = 0;
  double noise_ = 0;
  size_t elements_ = 0;
  size_t unequal_ = 0;
};

}  // namespace sprat
