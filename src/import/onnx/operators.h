// ONNX's operators as compositions of primitives.
//
// To add one, write its lowering in the file of its family, name it in that file's table and in docs/onnx.md.
// ONNX's node tests then cover it.
#pragma once

#include "import/onnx/node_view.h"

namespace sprat::onnx {

using Lowering = Results (*)(const NodeView&);

inline constexpr size_t any_number = SIZE_MAX;
inline constexpr Name blocked_domain = "com.microsoft.nchwc";

// A node with more inputs or other attributes is refused, since a later opset may give them a meaning.
struct Operator {
  Name name;
  Lowering lower;
  size_t most_inputs = 1;
  Name attributes = {};  // Separated by spaces.

  bool knows(Name attribute) const;
};

struct OperatorFamily {
  Name domain;
  std::span<const Operator> operators;
};

std::span<const OperatorFamily> operator_families();
// Null if it is not supported.
const Operator* find_operator(Name domain, Name name);
// Another of ONNX's own operators, on the node's inputs and attributes.
Results lower_as(Name name, const NodeView& node);

// Computes half precision in float32, so that a composition rounds only once.
Results lower_widened(Lowering lower, const NodeView& node);
template <Lowering Lower>
Results wide(const NodeView& node) {
  return lower_widened(Lower, node);
}

// One table to a file.
std::span<const Operator> elementwise_operators();
std::span<const Operator> reduction_operators();
std::span<const Operator> shape_operators();
std::span<const Operator> indexing_operators();
std::span<const Operator> layer_operators();
std::span<const Operator> image_operators();
std::span<const Operator> resize_operators();
std::span<const Operator> recurrent_operators();
std::span<const Operator> attention_operators();
std::span<const Operator> signal_operators();
std::span<const Operator> control_operators();
std::span<const Operator> sequence_operators();
std::span<const Operator> quantized_operators();
std::span<const Operator> microsoft_operators();
std::span<const Operator> microsoft_attention_operators();
std::span<const Operator> fused_operators();
std::span<const Operator> block_weight_operators();
std::span<const Operator> blocked_channel_operators();
std::span<const Operator> caffe2_operators();

// What the families share.

inline constexpr double infinity = std::numeric_limits<double>::infinity();

inline Value integer_list(Graph& graph, const std::vector<int64_t>& values) {
  return graph.constant({std::ssize(values)}, values);
}

// From `kernel`, `strides`, `dilations`, `pads` and `auto_pad`, for the axes of x after the first two.
std::vector<Window> windows_of(const NodeView& node, Value x, const Shape& kernel);

// AveragePool that divides by the window's size, also where it overhangs the padding.
Results average_of_whole_windows(const NodeView& node);

// Between reals and codes, by a node's scale in input `first` and its zero point in the next. Several run
// along `axis`.
Value dequantize_by(Value codes, const NodeView& node, size_t first, int64_t axis = 0);
Value quantize_by(Value x, const NodeView& node, size_t first, DType without_zero_point);
// The same with a scale and a zero point, which may be none, given as such.
Value dequantize_with(Value codes, Value scale, Value zero_point, int64_t axis = 0);

// Only of a constant uint4 matrix.
Value transposed_nibbles(Value x, const Shape& order);
// MatMul as a 4-bit layer, if its weights are symmetric uint4 codes in blocks of inputs. Otherwise none.
Value product_with_nibbles(const NodeView& node);

// After the function that a fused operator's `activation` names, if any.
Value activated(Value x, const NodeView& node);

// ONNX Runtime's LSTM with weights as codes.
Results dynamic_lstm(const NodeView& node);

// The parts along a new axis.
Value stacked(std::vector<Value> parts, int64_t axis);

}  // namespace sprat::onnx
