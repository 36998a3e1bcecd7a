#pragma once

#include <span>

#include "sprat/model_info.h"

namespace sprat {

// Fails with Code::invalid_input, naming the input and the likely cause, unless the method takes these
// tensors. Allocates nothing when it passes.
void check_inputs(const MethodInfo& method, std::span<const Tensor> inputs);
void check_input_shape(const TensorInfo& info, const Shape& shape);

}  // namespace sprat
