// Makes what a user has into what an input takes, where that loses nothing and guesses nothing.
#pragma once

#include <string_view>

#include "sprat/data.h"

namespace sprat::data {

// Adds a missing batch dimension, converts between float types or between integer types, and quantizes
// floats for a quantized input. Anything else that differs is an error, as is a number that the type cannot
// hold.
Tensor fit_array(const Tensor& array, const TensorInfo& input, const Log& log);

// Fails if most of these float32 values lie well outside the range of a quantized input. Returns how many do.
int64_t check_range(const Tensor& reals, const TensorInfo& input, const RealRange& range);

// One number fills `shape`; a list gives every element, or for a dynamic input, the last dimension.
Tensor literal_input(std::string_view numbers, const TensorInfo& input, Shape shape, const Log& log);

}  // namespace sprat::data
