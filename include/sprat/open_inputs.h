// Inputs and outputs of which the file says less than a TensorInfo can hold.
#pragma once

#include "sprat/model.h"

namespace sprat {

// Whether the file gives a tensor neither a rank nor a dtype, as TorchScript's code does not. Such an input
// takes any tensor that the model can compute with, and its `dtype` is only the likeliest.
inline bool is_undeclared(const TensorInfo& info) { return info.dynamic && info.shape.rank() == 0; }

// For each input, the shape to use when none is asked for: that of the example which the model was traced
// with, or else the file's, at its upper bounds. It may hold -1, and is just that for an undeclared input.
// `method` is one of the model's.
std::vector<Shape> default_shapes(const Model& model, const MethodInfo& method);

}  // namespace sprat
