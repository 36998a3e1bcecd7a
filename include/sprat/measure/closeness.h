#pragma once

#include <optional>

#include "sprat/model_info.h"
#include "sprat/plan_info.h"

namespace sprat::measure {

// How far real values lie from a reference, over any number of tensors. Equal infinities agree, and so do two
// NaNs; any other pair with one of them is infinitely far apart.
class Closeness {
 public:
  // The two must have equally many elements.
  Result<void> add(const Tensor& reference, const Tensor& actual);

  double max_difference() const { return max_difference_; }
  double relative_error() const;  // The largest difference over the reference's largest magnitude.
  double snr_db() const;          // Infinite if the two are equal.

 private:
  double max_difference_ = 0;
  double max_magnitude_ = 0;
  double signal_ = 0;
  double noise_ = 0;
};

// The tensor itself, or if it holds codes, the values that they stand for.
Result<Tensor> real_values(const Tensor& tensor, const std::optional<Quantization>& quantization);

// The distance between the values that an output can take, if it is quantized or has just been dequantized.
std::optional<float> output_step(const MethodInfo& method, const PlanInfo& plan, size_t output);

}  // namespace sprat::measure
