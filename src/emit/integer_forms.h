// What the runtimes of a .pte and of a .tflite can compute on codes. The quantizer's recipe goes by this.
#pragma once

#include "graph/graph.h"
#include "sprat/convert.h"

namespace sprat::emit {

// Whether a float node runs in integers, between a dequantize and a quantize of int8 or int16 codes. One that
// does not is written as those three. ONNX leaves that to the runtime, so there every node counts.
bool has_integer_form(Format format, Value node, DType codes);

// The only scale and zero point that a .tflite allows the node's result, if it allows no others.
std::optional<Quant> fixed_result(Value node, DType codes);

// What a format stores the scales of grouped weights as.
constexpr DType group_scale_type(Format format) {
  return format == Format::onnx ? DType::float32 : format == Format::pte ? DType::bfloat16 : DType::float16;
}

}  // namespace sprat::emit
