// A file's tensors as values. Codes of 8 or 16 bits with one scale carry it as their Quant.
#pragma once

#include "import/tflite/file.h"

namespace sprat::tflite {

Quant carried_quant(const TensorSpec& tensor);

// 4-bit codes come as uint4, and signed ones 8 higher. Sparse data is made dense.
Value stored_value(Graph& graph, const TensorSpec& tensor);
// Such codes as int8, and any other value as it is.
Value unpacked(Value stored, const TensorSpec& tensor);

// The operands of `dequantize_axis`.
struct Coded {
  Value codes;
  Value scales;
  Value zero_points;  // int32, or none.

  Value reals() const;
};

// `tensor` has scales of any kind.
Coded coded_value(Value stored, const TensorSpec& tensor, const Subgraph& subgraph);

}  // namespace sprat::tflite
