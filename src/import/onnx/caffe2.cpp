// The `org.pytorch._caffe2` operators, which PyTorch wrote for eager-quantized models up to 1.10. Codes are
// uint8 and carry their Quant, each node names its result's, and images are channels-last.
#include <algorithm>

#include "import/lower/indexing.h"
#include "import/onnx/operators.h"

namespace sprat::onnx {
namespace {

Quant result_quant(const NodeView& node) {
  const int64_t zero_point = node.integer("Y_zero_point", 0);
  require(zero_point >= 0 && zero_point <= UINT8_MAX, "zero point {} is outside the range of uint8",
          zero_point);
  return {static_cast<float>(node.real("Y_scale", 1)), static_cast<int32_t>(zero_point)};
}

Value reals(const NodeView& node, size_t index) { return ops::dequantize(node.codes(index)); }
Value as_result(const NodeView& node, Value y) { return ops::quantize(y, DType::uint8, result_quant(node)); }

Results quantize(const NodeView& node) { return as_result(node, node[0]); }
Results dequantize(const NodeView& node) { return reals(node, 0); }

Results given_weights(const NodeView& node) {
  const Name bytes = node.text("values");
  return node.graph.constant({DType::uint8, shape_from(node.integers("shape")), result_quant(node)},
                             Bytes::copy_of(bytes.data(), bytes.size()));
}

Results given_bias(const NodeView& node) {
  const Value values = ops::cast(integer_list(node.graph, node.integers("values")), DType::int32);
  return ops::view(values, {DType::int32, shape_from(node.integers("shape")), result_quant(node)});
}

void set_windows(const NodeView& node, Window& rows, Window& columns) {
  require(node.text("order") == "NHWC", "the order is '{}', and quantized images are NHWC",
          printable(node.text("order")));
  const Shape sizes = node.per_axis("kernels", 2, node.integer("kernel", 1));
  const Shape strides = node.per_axis("strides", 2, 1);
  const Shape dilations = node.per_axis("dilations", 2, 1);
  const Shape pads = node.per_axis("pads", 4, 0);
  rows = {sizes[0], strides[0], dilations[0], pads[0], pads[2]};
  columns = {sizes[1], strides[1], dilations[1], pads[1], pads[3]};
}

template <bool Relu>
Results conv(const NodeView& node) {
  ConvAttrs attrs = {.groups = node.integer("group", 1), .bounds = {.min = Relu ? 0 : -infinity}};
  set_windows(node, attrs.rows, attrs.columns);
  return as_result(node, ops::conv(reals(node, 0), {reals(node, 1), reals(node, 2)}, attrs));
}

// Caffe2 flattens from axis 1, but PyTorch, which wrote the file, meant the last axis.
Results linear(const NodeView& node) {
  Value x = reals(node, 0);
  const Value weights = reals(node, 1);
  if (x.rank() > 2 && weights.rank() == 2 && x.shape().back() != weights.shape()[1])
    x = ops::reshape(x, {x.shape()[0], x.shape().product(1, x.rank())});
  return as_result(node, ops::linear(x, {weights, reals(node, 2)}));
}

template <bool Relu>
Results add(const NodeView& node) {
  return as_result(node,
                   ops::binary(Binary::add, reals(node, 0), reals(node, 1), {.min = Relu ? 0 : -infinity}));
}

Results int8_relu(const NodeView& node) { return ops::clamp_codes(node.codes(0), {.min = 0}); }
Results sigmoid(const NodeView& node) { return as_result(node, ops::unary(Unary::sigmoid, reals(node, 0))); }

// The file does not say whether an average counts the padding. PyTorch's default does.
PoolAttrs pool_attrs(const NodeView& node) {
  PoolAttrs attrs = {.count_padding = 1};
  set_windows(node, attrs.rows, attrs.columns);
  return attrs;
}

Results int8_max_pool(const NodeView& node) { return ops::max_pool(node.codes(0), pool_attrs(node)); }
Results int8_average_pool(const NodeView& node) {
  return as_result(node, ops::avg_pool(reals(node, 0), pool_attrs(node)));
}

Results resize_nearest(const NodeView& node) {
  const Shape size = shape_from(node.integers("output_size"));
  require(size.rank() == 2, "an image cannot be resized to {}", size);
  return ops::resize(node.codes(0), size[0], size[1], {});
}

Results int8_transpose(const NodeView& node) {
  return ops::transpose(node.codes(0), axes_from(node.integers("axes"), node[0].rank()));
}

Results int8_reshape(const NodeView& node) { return lower_as("Reshape", node); }

Results int8_slice(const NodeView& node) {
  const Value x = node.codes(0);
  const int64_t axis = NodeView::checked_axis(node.integer("dim"), x.rank());
  const Dim start = slice_bound(node.integer("start_idx"), x.dims()[axis]);
  const Dim end = slice_bound(node.integer("end_idx"), x.dims()[axis]);
  return ops::slice_axis(x, axis, start, std::max<Dim>(end - start, 0));
}

Results int8_concat(const NodeView& node) {
  std::vector<Value> parts;
  for (size_t i = 0; i < node.inputs.size(); ++i) parts.push_back(as_result(node, reals(node, i)));
  return lower_as("Concat", node.with(parts));
}

constexpr Name coded = "Y_scale Y_zero_point";
constexpr Name given = "Y_scale Y_zero_point shape values";
constexpr Name windowed = "Y_scale Y_zero_point dilations group kernel kernels order pads strides";

constexpr Operator caffe2_table[] = {
    {"Int8Add", add<false>, 2, coded},
    {"Int8AddRelu", add<true>, 2, coded},
    {"Int8AveragePool", int8_average_pool, 1, windowed},
    {"Int8Concat", int8_concat, any_number, "Y_scale Y_zero_point axis"},
    {"Int8Conv", conv<false>, 3, windowed},
    {"Int8ConvRelu", conv<true>, 3, windowed},
    {"Int8Dequantize", dequantize},
    {"Int8FC", linear, 3, coded},
    {"Int8GivenIntTensorFill", given_bias, 0, given},
    {"Int8GivenTensorFill", given_weights, 0, given},
    {"Int8MaxPool", int8_max_pool, 1, windowed},
    {"Int8Quantize", quantize, 1, coded},
    {"Int8Relu", int8_relu, 1, coded},
    {"Int8Reshape", int8_reshape, 2, coded},
    {"Int8ResizeNearest", resize_nearest, 1, "Y_scale Y_zero_point output_size"},
    {"Int8Sigmoid", sigmoid, 1, coded},
    {"Int8Slice", int8_slice, 1, "Y_scale Y_zero_point dim end_idx start_idx"},
    {"Int8Transpose", int8_transpose, 1, "Y_scale Y_zero_point axes"},
};

}  // namespace

std::span<const Operator> caffe2_operators() { return caffe2_table; }

}  // namespace sprat::onnx
