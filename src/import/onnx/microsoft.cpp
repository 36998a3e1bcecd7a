// ONNX Runtime's `com.microsoft` operators on 8-bit codes, which its quantizers write.
#include "import/lower/run_time_quant.h"
#include "import/onnx/operators.h"

namespace sprat::onnx {
namespace {

Results contrib_quantize_linear(const NodeView& node) { return lower_as("QuantizeLinear", node); }
Results contrib_dequantize_linear(const NodeView& node) { return lower_as("DequantizeLinear", node); }

// The operand in input `first`, which its scale and zero point follow.
Value reals_at(const NodeView& node, size_t first) { return dequantize_by(node[first], node, first + 1); }

template <Binary Kind>
Results qlinear_binary(const NodeView& node) {
  return quantize_by(ops::binary(Kind, reals_at(node, 0), reals_at(node, 3)), node, 6, node[0].dtype());
}

// A float operator, between a dequantize and a quantize.
Value on_codes(Lowering lower, NodeView node) {
  const bool channels_last = node.flag("channels_last");
  const int last = node[0].rank() - 1;
  const Value x = reals_at(node, 0);
  node.opset = node.integer("opset", node.opset);
  const Value y = lower(node.with({channels_last ? ops::move_axis(x, last, 1) : x})).first();
  return quantize_by(channels_last ? ops::move_axis(y, 1, last) : y, node, 3, node[0].dtype());
}

Value on_codes(Name name, const NodeView& node) { return on_codes(find_operator("", name)->lower, node); }

Results qlinear_sigmoid(const NodeView& node) { return on_codes("Sigmoid", node); }
Results qlinear_leaky_relu(const NodeView& node) { return on_codes("LeakyRelu", node); }
Results qlinear_softmax(const NodeView& node) { return on_codes("Softmax", node); }
Results qlinear_global_average_pool(const NodeView& node) { return on_codes("GlobalAveragePool", node); }
Results qlinear_reduce_mean(const NodeView& node) { return on_codes("ReduceMean", node); }

// Unlike AveragePool, it counts an overhang as padding.
Results qlinear_average_pool(const NodeView& node) {
  if (node.flag("ceil_mode") && node.flag("count_include_pad"))
    return on_codes(average_of_whole_windows, node);
  return on_codes("AveragePool", node);
}

Results contrib_qlinear_conv(const NodeView& node) {
  if (!node.flag("channels_last")) return lower_as("QLinearConv", node);
  const int last = node[0].rank() - 1;
  NodeView turned = node;
  turned.inputs[0] = ops::move_axis(node.codes(0), last, 1);
  return ops::move_axis(lower_as("QLinearConv", turned).first(), 1, last);
}

Results qlinear_concat(const NodeView& node) {
  std::vector<Value> parts;
  for (size_t first = 2; first < node.inputs.size(); first += 3) parts.push_back(reals_at(node, first));
  return quantize_by(lower_as("Concat", node.with(parts)).first(), node, 0, node[2].dtype());
}

Results qlinear_where(const NodeView& node) {
  return quantize_by(ops::where(node[0], reals_at(node, 1), reals_at(node, 4)), node, 7, node[1].dtype());
}

// The bias is in steps of the product. Without a scale for it, the result is float.
Results qgemm(const NodeView& node) {
  const Value weights = dequantize_by(node[3], node, 4, node.flag("transB") ? 0 : 1);
  const Value steps = flattened(node[1]) * flattened(node[4]) * node.real("alpha", 1);
  const Value bias = node.has(6) ? ops::cast(node[6], DType::float32) * steps : Value();
  const Value y = lower_as("Gemm", node.with({reals_at(node, 0), weights, bias})).first();
  return node.has(7) ? quantize_by(y, node, 7, node[0].dtype()) : y;
}

Value plus_bias(Value y, const NodeView& node, size_t index) { return node.has(index) ? y + node[index] : y; }

Results dynamic_quantize_matmul(const NodeView& node) {
  return plus_bias(matrix_product(round_dynamically(node[0]), dequantize_by(node[1], node, 2, -1)), node, 4);
}

Results matmul_integer_to_float(const NodeView& node) {
  const Value a = dequantize_with(node[0], node[2], node.optional(4), -2);
  const Value y = matrix_product(a, dequantize_with(node[1], node[3], node.optional(5), -1));
  return plus_bias(ops::narrow(y, node[2].dtype()), node, 6);
}

constexpr Operator microsoft_table[] = {
    {"DequantizeLinear", contrib_dequantize_linear, 3, "axis"},
    {"DynamicQuantizeLSTM", dynamic_lstm, 12,
     "activation_alpha activation_beta activations clip direction hidden_size input_forget"},
    {"DynamicQuantizeMatMul", dynamic_quantize_matmul, 5},
    {"MatMulIntegerToFloat", matmul_integer_to_float, 7},
    {"QGemm", qgemm, 9, "alpha transA transB"},
    {"QLinearAdd", qlinear_binary<Binary::add>, 8},
    {"QLinearAveragePool", qlinear_average_pool, 5,
     "auto_pad ceil_mode channels_last count_include_pad dilations kernel_shape pads strides"},
    {"QLinearConcat", qlinear_concat, any_number, "axis"},
    {"QLinearConv", contrib_qlinear_conv, 9,
     "auto_pad channels_last dilations group kernel_shape pads strides"},
    {"QLinearGlobalAveragePool", qlinear_global_average_pool, 5, "channels_last"},
    {"QLinearLeakyRelu", qlinear_leaky_relu, 5, "alpha"},
    {"QLinearMul", qlinear_binary<Binary::multiply>, 8},
    {"QLinearReduceMean", qlinear_reduce_mean, 5, "axes keepdims"},
    {"QLinearSigmoid", qlinear_sigmoid, 5},
    {"QLinearSoftmax", qlinear_softmax, 5, "axis opset"},
    {"QLinearWhere", qlinear_where, 9},
    {"QuantizeLinear", contrib_quantize_linear, 3, "axis"},
};

}  // namespace

std::span<const Operator> microsoft_operators() { return microsoft_table; }

}  // namespace sprat::onnx
