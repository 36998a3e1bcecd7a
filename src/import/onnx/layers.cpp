// Convolutions and matrix products.
#include <algorithm>
#include <cmath>

#include "import/onnx/operators.h"

namespace sprat::onnx {
namespace {

enum class AutoPad : size_t { not_set, valid, same_upper, same_lower };

AutoPad auto_pad_of(const NodeView& node) {
  return static_cast<AutoPad>(node.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}));
}

void share_padding(Window& window, int64_t total, AutoPad mode) {
  window.pad_before = mode == AutoPad::same_upper ? total / 2 : total - total / 2;
  window.pad_after = total - window.pad_before;
}

Shape kernel_of(Value weights) { return part_of(weights.shape(), 2, weights.rank()); }

Results conv(const NodeView& node) {
  const Value x = node[0];
  const Geometry geometry = {.windows = windows_of(node, x, kernel_of(node[1])),
                             .groups = node.integer("group", 1)};
  return convolve(x, node[1], node.optional(2), geometry);
}

Results conv_transpose(const NodeView& node) {
  const Value x = node[0];
  Geometry geometry = {.windows = windows_of(node, x, kernel_of(node[1])),
                       .extra = node.per_axis("output_padding", x.rank() - 2, 0),
                       .groups = node.integer("group", 1),
                       .transposed = true};
  const AutoPad mode = auto_pad_of(node);
  // Some files name the batch and the channels too.
  const Shape wanted = shape_from(node.integers("output_shape"));
  for (int axis = 0; axis < x.rank() - 2 && (wanted.rank() > 0 || mode >= AutoPad::same_upper); ++axis) {
    Window& window = geometry.windows[axis];
    const int64_t inputs = x.shape()[axis + 2];
    const int64_t outputs = wanted.rank() == 0
                                ? inputs * window.stride
                                : part_of(wanted, wanted.rank() - x.rank() + 2, wanted.rank())[axis];
    const int64_t full = checked_add((inputs - 1) * window.stride + window.span(), geometry.extra[axis]);
    require(outputs > 0 && full > 0, "a transposed convolution cannot give {} outputs", outputs);
    share_padding(window, std::max<int64_t>(full - outputs, 0), mode);
    geometry.extra[axis] += std::max<int64_t>(outputs - full, 0);
  }
  return convolve(x, node[1], node.optional(2), geometry);
}

// A depthwise convolution that goes on from the last call's inputs.
Results causal_conv(const NodeView& node) {
  const Value x = node[0];
  require(x.rank() == 3 && node[1].rank() == 3, "weights {} do not fit the input {}", node[1].shape(),
          x.dims());
  const Window window = {.size = node[1].shape()[2], .dilation = node.integer("dilation", 1)};
  window_positions(window, max_elements);
  const int64_t kept = window.span() - 1;
  const Value all = node.has(3) ? ops::concat({node[3], x}, 2) : ops::pad(x, {0, 0, kept}, {0, 0, 0});
  Value y = x.dims()[2] == 0 ? x
                             : convolve(all, node[1], node.optional(2),
                                        {.windows = {window}, .groups = x.dims()[1].pinned()});
  if (node.choice("activation", {"none", "silu", "swish"}) != 0) y = ops::unary(Unary::silu, y);
  return {y, ops::slice_axis(all, 2, x.dims()[2], kept)};
}

Results matmul(const NodeView& node) {
  const Value layer = product_with_nibbles(node);
  return layer ? layer : matrix_product(node[0], node[1]);
}

Results gemm(const NodeView& node) {
  const int rank = node[0].rank();
  const Value a = node.flag("transA") && rank > 1 ? ops::move_axis(node[0], rank - 1, rank - 2) : node[0];
  const Value weights = ops::transpose(node[1], node.flag("transB") ? Shape{0, 1} : Shape{1, 0});
  const double alpha = node.real("alpha", 1);
  const double beta = node.real("beta", 1);
  const auto scaled = [](Value x, double factor) {
    return is_float(x.dtype()) || factor == std::trunc(factor)
               ? x * factor
               : ops::cast(ops::cast(x, DType::float64) * factor, x.dtype());
  };
  const Value bias = node.has(2) && beta != 0 ? scaled(node[2], beta) : Value();
  if (alpha == 1) return apply_weights(a, weights, bias);
  const Value product = scaled(apply_weights(a, weights, {}), alpha);
  return bias ? product + bias : product;
}

Results einsum(const NodeView& node) {
  return einstein_sum(std::string(node.text("equation")), node.tensors());
}

constexpr Operator layer_table[] = {
    {"CausalConvWithState", wide<causal_conv>, 4, "activation dilation"},
    {"Conv", conv, 3, "auto_pad dilations group kernel_shape pads strides"},
    {"ConvTranspose", conv_transpose, 3,
     "auto_pad dilations group kernel_shape output_padding output_shape pads strides"},
    {"Einsum", wide<einsum>, 64, "equation"},
    {"Gemm", wide<gemm>, 3, "alpha beta transA transB"},
    {"MatMul", matmul, 2, "sprat.input_codes"},
};

}  // namespace

std::vector<Window> windows_of(const NodeView& node, Value x, const Shape& kernel) {
  const int axes = x.rank() - 2;
  require(axes >= 1 && kernel.rank() == axes, "a window of shape {} does not fit the input {}", kernel,
          x.dims());
  if (axes > 3) fail(Code::unsupported, "windows over more than three axes are not supported");
  const Shape strides = node.per_axis("strides", axes, 1);
  const Shape dilations = node.per_axis("dilations", axes, 1);
  const AutoPad mode = auto_pad_of(node);
  const Shape pads =
      mode == AutoPad::not_set ? node.per_axis("pads", 2 * axes, 0) : filled_shape(2 * axes, 0);
  std::vector<Window> windows;
  for (int axis = 0; axis < axes; ++axis) {
    Window window = {kernel[axis], strides[axis], dilations[axis], pads[axis], pads[axis + axes]};
    // Checks the window's fields, on an input that it is sure to fit.
    window_positions(window, max_elements / 2);
    if (mode >= AutoPad::same_upper) {
      const Dim size = x.dims()[axis + 2];
      const Dim reach = (ceil_div(size, window.stride) - 1) * window.stride + window.span();
      share_padding(window, std::max<Dim>(reach - size, 0).pinned(), mode);
    }
    windows.push_back(window);
  }
  return windows;
}

std::span<const Operator> layer_operators() { return layer_table; }

}  // namespace sprat::onnx
