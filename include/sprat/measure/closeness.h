#pragma once

#include <optional>

#include "sprat/closeness.h"
#include "sprat/model_info.h"
#include "sprat/plan_info.h"

namespace sprat::measure {

using sprat::Closeness;

// The tensor itself, or if it holds codes, the values that they stand for.
Result<Tensor> real_values(const Tensor& tensor, const std::optional<Quantization>& quantization);

// The distance between the values that an output can take, if it is quantized or has just been dequantized.
std::optional<float> output_step(const MethodInfo& method, const PlanInfo& plan, size_t output);

}  // namespace sprat::measure
