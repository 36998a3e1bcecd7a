// Convolutions, pools and resizes in the forms that formats have: padding apart, or slice by slice.
#include <cmath>

#include "emit/legalize/steps.h"
#include "emit/resized_axis.h"
#include "ops/sizes.h"

namespace sprat::emit {
namespace {

using namespace lower;

bool has_padding(const Window& rows, const Window& columns) {
  return rows.pad_before + rows.pad_after + columns.pad_before + columns.pad_after > 0;
}

// Takes the padding out of the windows.
Value padded_image(Value x, Window& rows, Window& columns, double value) {
  return ops::pad(x, {0, std::exchange(rows.pad_before, 0), std::exchange(columns.pad_before, 0), 0},
                  {0, std::exchange(rows.pad_after, 0), std::exchange(columns.pad_after, 0), 0}, value);
}

// Joins the taps of windows that have no padding, along the rows and then along the columns.
Value over_taps(Binary join, Value x, const PoolAttrs& attrs, const Dims& result) {
  for (const auto& [window, axis] : {std::pair(attrs.rows, 1), std::pair(attrs.columns, 2)}) {
    Value joined;
    for (int64_t offset = 0; offset < window.span(); offset += window.dilation) {
      const Value tap = ops::slice_axis(x, axis, offset, result[axis], window.stride);
      joined = joined ? ops::binary(join, joined, tap) : tap;
    }
    x = joined;
  }
  return x;
}

// A padding that never wins. Zeros are the cheapest for a runtime, and will do after a ReLU.
double losing_value(Value x) {
  if (x.quant()) return (code_range(x.dtype()).min - x.quant().zero_point) * double{x.quant().scale};
  const double least = passes::is_unary(x, Unary::clamp) ? x.attrs<UnaryAttrs>().alpha : bounds_of(x).min;
  if (least >= 0) return 0;
  if (is_float(x.dtype()) || x.dtype() == DType::int64) return -HUGE_VAL;
  return code_range(x.dtype()).min;
}

Value composed_max_pool(Value node) {
  PoolAttrs attrs = node.attrs<PoolAttrs>();
  const Value x = node.input(0);
  if (has_padding(attrs.rows, attrs.columns)) {
    const Value whole = padded_image(x, attrs.rows, attrs.columns, losing_value(x));
    return x.graph().add(ops::max_pool_op, {whole}, node.open_type(), attrs);
  }
  if (!attrs.bounds.unbounded() || (x.quant() && attrs.rows.size * attrs.columns.size > 1)) return {};
  return over_taps(Binary::maximum, x, attrs, node.dims());
}

Value composed_avg_pool(Value node) {
  const PoolAttrs& given = node.attrs<PoolAttrs>();
  const Value x = node.input(0);
  if (!x.quant() && !is_float(x.dtype())) return {};
  const auto taps = static_cast<double>(given.rows.size * given.columns.size);
  const bool is_padded = has_padding(given.rows, given.columns);
  if (!is_padded && given.ceil_mode == 0 && given.divisor == 0) {
    if (!given.bounds.unbounded() || x.quant()) return {};
    return over_taps(Binary::add, x, given, node.dims()) * (1 / taps);
  }
  // How far the last windows reach past the padding.
  const auto overhang = [&](const Window& window, int axis) {
    const Dim end = (node.dims()[axis] - 1) * window.stride - window.pad_before + window.span();
    return given.ceil_mode == 0 ? 0 : std::max<Dim>(end - x.dims()[axis] - window.pad_after, 0).pinned();
  };
  const Dims beyond = {0, overhang(given.rows, 1), overhang(given.columns, 2), 0};
  const auto means = [&](Value image, double padding, const Bounds& bounds) {
    PoolAttrs attrs = {.rows = given.rows, .columns = given.columns, .bounds = bounds};
    const Value whole =
        ops::pad(padded_image(image, attrs.rows, attrs.columns, padding), {0, 0, 0, 0}, beyond);
    return x.graph().add(
        ops::avg_pool_op, {whole},
        image.open_type().with_shape({image.dims()[0], node.dims()[1], node.dims()[2], image.dims()[3]}),
        attrs);
  };
  const bool counts_all = same(beyond, Dims{0, 0, 0, 0}) && (given.count_padding != 0 || !is_padded);
  if (counts_all && given.divisor == 0) return means(x, 0, given.bounds);
  if (x.quant()) return spelled_out(node);
  if (given.divisor != 0)
    return ops::clamp(means(x, 0, {}) * (taps / static_cast<double>(given.divisor)), given.bounds);
  const Value ones = ops::full(x.graph(), {x.dtype(), {1, x.dims()[1], x.dims()[2], 1}}, 1);
  return ops::binary(Binary::divide, means(x, 0, {}), means(ones, given.count_padding != 0 ? 1 : 0, {}),
                     given.bounds);
}

// Each place along the axis, so many times. What follows the axis is copied side by side.
Value repeated_along(Value x, int axis, int64_t times) {
  const Value lines = axis == 2 ? x : ops::reshape(x, {x.dims().product(0, 2), x.dims().product(2, 4)});
  const Value copies = ops::concat(std::vector<Value>(static_cast<size_t>(times), lines), lines.rank() - 1);
  return ops::reshape(copies, with_dim(x.dims(), axis, x.dims()[axis] * times));
}

// By the arithmetic of `resize_step` and `resize_tap`.
Value resized_along(Value x, int axis, const ResizedAxis& resized) {
  Graph& graph = x.graph();
  const bool is_nearest = resized.attrs.interpolation == Interpolation::nearest;
  if (same(resized.from, resized.to) && resized.steps_by_ratio_of_sizes()) return x;
  if (is_nearest && resized.repeats_pixels()) return repeated_along(x, axis, resized.multiple());
  const auto real = [&](Dim size) { return ops::cast(ops::size(graph, size), DType::float32); };
  Value step = graph.scalar(resized.step);
  if (resized.is_open() && resized.steps_by_ratio_of_sizes()) {
    const int64_t less = resized.aligns_corners() ? 1 : 0;
    step = real(resized.from - less) / ops::clamp(real(resized.to - less), {.min = 1});
  }
  const bool is_centred = resized.attrs.coordinates == Coordinates::half_pixel;
  Value places = (ops::iota(graph, DType::float32, resized.to) + (is_centred ? 0.5 : 0)) * step;
  if (is_centred && !is_nearest) places = ops::clamp(places - 0.5, {.min = 0});
  const auto inside = [&](Value at) { return ops::binary(Binary::minimum, at, real(resized.from - 1)); };
  const auto taken = [&](Value at) { return ops::gather(x, ops::cast(at, DType::int32), {.axis = axis}); };
  const Value first = inside(ops::unary(Unary::floor, places));
  if (is_nearest) return taken(first);
  const Value weights = along_axis(ops::clamp(places - first, {.max = 1}), axis, 4);
  const Value close = taken(first) * (1 - weights);
  return close + taken(inside(first + 1)) * weights;
}

Value composed_resize(Value node) {
  const Value x = node.input(0);
  if (!passes::only_moves_elements(node) && !is_float(x.dtype())) return {};
  return resized_along(resized_along(x, 2, {node, 2}), 1, {node, 1});
}

}  // namespace

PaddingRule padding_rule(Value node, const Window& rows, const Window& columns) {
  bool is_valid = true;
  bool is_same = true;
  for (const auto& [window, axis] : {std::pair(rows, 1), std::pair(columns, 2)}) {
    const Dim from = node.input(0).dims()[axis];
    if (!is_fixed(from)) {
      is_valid &= window.pad_before == 0 && window.pad_after == 0;
      is_same &= window.stride == 1 && window.pad_before == (window.span() - 1) / 2 &&
                 window.pad_after == window.span() / 2;
      continue;
    }
    // Padding that no window reaches makes no difference.
    const int64_t to = node.dims()[axis].hint();
    const int64_t needed = std::max<int64_t>((to - 1) * window.stride + window.span() - from.hint(), 0);
    is_valid &= window.pad_before == 0 && needed == 0;
    is_same &= to == ceil_div(from.hint(), window.stride) && window.pad_before == needed / 2;
  }
  return is_valid ? PaddingRule::valid : is_same ? PaddingRule::same : PaddingRule::other;
}

Value composed_image_operator(Value node) {
  if (node.is(ops::max_pool_op)) return composed_max_pool(node);
  if (node.is(ops::avg_pool_op)) return composed_avg_pool(node);
  if (node.is(ops::resize_op)) return composed_resize(node);
  if (!node.is(ops::conv_op)) return {};
  ConvAttrs attrs = node.attrs<ConvAttrs>();
  if (!has_padding(attrs.rows, attrs.columns)) return {};
  const Value whole = padded_image(node.input(0), attrs.rows, attrs.columns, 0);
  return node.graph().add(ops::conv_op, passes::with_first(node, whole), node.open_type(), attrs);
}

}  // namespace sprat::emit
