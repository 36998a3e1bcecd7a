// For two models of which one has its images channels-first, and the other channels-last.
#pragma once

#include "sprat/model_info.h"
#include "sprat/tensor.h"

namespace sprat::measure {

// Transposed if that gives it this shape, and otherwise as it is.
Tensor turned_to(const Tensor& tensor, const Shape& shape);

// One model's inputs as the other takes them. Nothing unless an image has to be transposed for that.
std::optional<std::vector<Tensor>> turned_inputs(std::span<const Tensor> inputs, const MethodInfo& from,
                                                 const MethodInfo& to);

}  // namespace sprat::measure
