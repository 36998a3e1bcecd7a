// The outputs of a transposed convolution that lie a stride apart, a phase, all use the same few weights. So
// each phase is a stride-1 convolution, no zero is ever multiplied, and integer sums are those of the
// original.
#include <algorithm>
#include <numeric>
#include <utility>

#include "base/checked.h"
#include "ops/conv.h"
#include "ops/generate.h"
#include "ops/layout.h"

namespace sprat {
namespace {

// The convolution that gives one phase along one axis.
struct Phase {
  Window window;      // Its padding is negative where the input is cut.
  int64_t first = 0;  // The weight that the window's first tap uses, or -1 if the phase is only the bias.
  int64_t step = 0;   // From one tap's weight to the next.
};

struct SpreadAxis {
  Dim size = 0;       // Of the result.
  Dim positions = 0;  // Of each phase; the last may lie past the result.
  std::vector<Phase> phases;
};

SpreadAxis split_axis(const Window& window, Dim extent, int64_t extra, const Limits& limits) {
  // Checks the window's fields, on an input that it is sure to fit.
  window_positions(window, max_elements / 2);
  require(extent > 0 && extra >= 0 && extra <= max_elements,
          "a transposed convolution cannot take an input of {} and add {} outputs", extent, extra);
  SpreadAxis axis;
  axis.size = (extent - 1) * window.stride + window.span() + extra - window.pad_before - window.pad_after;
  require(axis.size > 0 && axis.size <= max_elements, "a transposed convolution cannot give {} outputs",
          axis.size);
  axis.positions = ceil_div(axis.size, window.stride);
  const int64_t count = std::min<Dim>(window.stride, axis.size).pinned();
  if (saturated_size(count) > limits.max_nodes) {
    fail(Code::limit_exceeded, "a transposed convolution's stride of {} needs too many nodes", window.stride);
  }
  const int64_t common = std::gcd(window.stride, window.dilation);
  const int64_t period = window.stride / common;
  axis.phases.assign(static_cast<size_t>(count), {.first = -1});
  // Weight k takes input i to output i * stride + k * dilation - pad_before. The last weight of a phase
  // reaches furthest back, so it is the window's first tap.
  for (int64_t k = std::max<int64_t>(window.size - period, 0); k < window.size; ++k) {
    const int64_t reach = k * window.dilation - window.pad_before;
    const int64_t index = (reach % window.stride + window.stride) % window.stride;
    if (index >= count) continue;
    Window taps{.size = k / period + 1,
                .dilation = k < period ? 1 : window.dilation / common,
                .pad_before = (reach - index) / window.stride};
    taps.pad_after = (axis.positions - 1 + taps.span() - taps.pad_before - extent).pinned();
    axis.phases[static_cast<size_t>(index)] = {taps, k, -period};
  }
  return axis;
}

bool share_a_window(const SpreadAxis& axis) {
  return std::ranges::all_of(axis.phases, [&](const Phase& phase) {
    return phase.first >= 0 && std::memcmp(&phase.window, &axis.phases[0].window, sizeof(Window)) == 0;
  });
}

// The tensor that `x` is a transposition of, and the strides of x's axes in it. Otherwise x itself.
std::pair<Value, Shape> before_transposition(Value x) {
  const std::pair itself(x, dense_strides(x.shape()));
  const Value turned = x.is(ops::view_op) ? x.input(0) : x;
  if (!x.is_constant() || !turned.is(ops::transpose_op) || turned.dtype() != x.dtype() ||
      turned.quant() != x.quant()) {
    return itself;
  }
  const Shape all = permuted(dense_strides(turned.input(0).shape()), turned.attrs<TransposeAttrs>().order);
  Shape strides = itself.second;
  for (int axis = 0, own = 0; axis < x.rank(); ++axis) {
    if (x.shape()[axis] == 1) continue;
    while (turned.shape()[own] == 1) ++own;
    if (turned.shape()[own] != x.shape()[axis]) return itself;
    strides[axis] = all[own++];
  }
  return {turned.input(0), strides};
}

// Picked from the file's own layout, or each phase would transpose all the weights again.
Value phase_weights(Value weights, const Phase& row, const Phase& column) {
  const Shape shape = {weights.shape()[0], row.window.size, column.window.size, weights.shape()[3]};
  const auto [source, strides] = before_transposition(weights);
  return ops::strided(source, shape,
                      {strides[0], row.step * strides[1], column.step * strides[2], strides[3]},
                      row.first * strides[1] + column.first * strides[2]);
}

Value phase_conv(Value x, const Layer& layer, ConvAttrs attrs, const Phase& row, const Phase& column) {
  attrs.rows = row.window;
  attrs.columns = column.window;
  Shape before = filled_shape(4, 0);
  Shape after = before;
  for (const int axis : {1, 2}) {
    Window& window = axis == 1 ? attrs.rows : attrs.columns;
    if (window.pad_before >= 0 && window.pad_after >= 0) continue;
    before[axis] = std::exchange(window.pad_before, 0);
    after[axis] = std::exchange(window.pad_after, 0);
  }
  return ops::conv(ops::pad(x, before, after), layer, attrs);
}

// A phase that no weight reaches. It must not read x, since zero times an infinity is NaN.
Value phase_of_bias(Value x, Layer layer, const ConvAttrs& attrs, Dim rows, Dim columns) {
  const int64_t outputs = layer.weights.shape()[0];
  layer.weights = ops::full(x.graph(), layer.weights.type().with_shape({outputs, 1, 1, 1}), 0);
  const Value zero = ops::full(x.graph(), x.open_type().with_shape({1, 1, 1, 1}), x.quant().zero_point);
  return ops::broadcast_to(ops::conv(zero, layer, {.bounds = attrs.bounds, .rounding = attrs.rounding}),
                           {x.dims()[0], rows, columns, outputs});
}

// A bias or scales, once for each phase.
Value repeated(Value per_output, int64_t outputs, int64_t times) {
  if (!per_output || per_output.rank() == 0 || per_output.shape()[0] != outputs) return per_output;
  return ops::concat(std::vector<Value>(static_cast<size_t>(times), per_output), 0);
}

// Every phase of a pixel, side by side in the channels.
Value all_phases(Value x, Layer layer, const ConvAttrs& attrs, const SpreadAxis& rows,
                 const SpreadAxis& columns) {
  const Value weights = layer.weights;
  const bool one_layer =
      attrs.groups == 1 && attrs.rounding != Rounding::q31 && share_a_window(rows) && share_a_window(columns);
  std::vector<Value> parts;
  for (const Phase& row : rows.phases) {
    for (const Phase& column : columns.phases) {
      if (row.first < 0 || column.first < 0) {
        parts.push_back(phase_of_bias(x, layer, attrs, rows.positions, columns.positions));
        continue;
      }
      layer.weights = phase_weights(weights, row, column);
      parts.push_back(one_layer ? layer.weights : phase_conv(x, layer, attrs, row, column));
    }
  }
  if (!one_layer) return ops::concat(parts, 3);
  layer.weights = ops::concat(parts, 0);
  layer.bias = repeated(layer.bias, weights.shape()[0], std::ssize(parts));
  layer.scales = repeated(layer.scales, weights.shape()[0], std::ssize(parts));
  return phase_conv(x, layer, attrs, rows.phases[0], columns.phases[0]);
}

// Padding shifts some phases' windows against the others'. Without it they are all one layer, which is worth
// a few more outputs along a sequence.
Value cut_afterwards(Value x, const Layer& layer, ConvAttrs attrs, int64_t extra_rows,
                     int64_t extra_columns) {
  const int axis = attrs.rows.size == 1 ? 2 : 1;
  Window& window = axis == 1 ? attrs.rows : attrs.columns;
  const Window& across = axis == 1 ? attrs.columns : attrs.rows;
  window_positions(window, max_elements / 2);
  if (attrs.groups != 1 || attrs.rounding == Rounding::q31 || across.size != 1 || across.stride != 1 ||
      window.dilation != 1 || window.size % window.stride != 0 || window.pad_before % window.stride <= 0) {
    return {};
  }
  const int64_t cut = window.pad_before % window.stride;
  window.pad_before -= cut;
  const Value y = ops::conv_transpose(x, layer, attrs, extra_rows, extra_columns);
  require(y.dims()[axis] > cut, "a transposed convolution cannot give {} outputs", y.dims()[axis] - cut);
  return ops::slice_axis(y, axis, cut, y.dims()[axis] - cut);
}

}  // namespace

Value ops::conv_transpose(Value x, const Layer& layer, ConvAttrs attrs, int64_t extra_rows,
                          int64_t extra_columns) {
  const Shape& weights = layer.weights.shape();
  require(x.rank() == 4 && weights.rank() == 4,
          "weights {} of a transposed convolution do not fit the input {}", weights, x.dims());
  require(attrs.groups > 0 && Dim(weights[3]) * attrs.groups == x.dims()[3],
          "weights {} in {} groups do not fit the channels-last input {}", weights, attrs.groups, x.dims());
  attrs.rows.size = weights[1];
  attrs.columns.size = weights[2];
  if (const Value y = cut_afterwards(x, layer, attrs, extra_rows, extra_columns)) return y;
  const SpreadAxis rows = split_axis(attrs.rows, x.dims()[1], extra_rows, x.graph().limits());
  const SpreadAxis columns = split_axis(attrs.columns, x.dims()[2], extra_columns, x.graph().limits());
  const Dim images = x.dims()[0];
  const int64_t row_phases = std::ssize(rows.phases);
  const int64_t column_phases = std::ssize(columns.phases);

  Value y = all_phases(x, layer, attrs, rows, columns);
  y = reshape(y, {images * rows.positions, columns.positions, row_phases, column_phases * weights[0]});
  y = transpose(y, {0, 2, 1, 3});
  y = reshape(y, {images, rows.positions * row_phases, columns.positions * column_phases, weights[0]});
  return slice(y, filled_shape(4, 0), {images, rows.size, columns.size, weights[0]});
}

}  // namespace sprat
