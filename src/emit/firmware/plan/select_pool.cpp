// Pools, reductions and resizing.
#include <cmath>

#include "emit/firmware/plan/task.h"
#include "kernels/cortex_m/pool.h"
#include "kernels/cortex_m/reduce.h"
#include "kernels/cortex_m/resize.h"
#include "ops/pool.h"
#include "ops/reduce.h"

namespace sprat::firmware {
namespace {

using namespace cortex_m;

// Sums of this many codes, and of their zero points, stay far inside 32 bits.
constexpr int64_t most_summed_codes = 1 << 21;

MaybeTask select_window(Value node, bool codes) {
  const auto& attrs = node.attrs<PoolAttrs>();
  Task task = window_task(node, attrs.rows);
  if (!fits_kernels(task.in, attrs.rows, attrs.columns)) return std::nullopt;
  const int64_t padding = attrs.count_padding != 0 ? 1 : 0;
  const cortex_m::PoolParams params = {axis_of(attrs.rows, task.in.rows, task.out.rows),
                                       axis_of(attrs.columns, task.in.columns, task.out.columns),
                                       narrow(task.out.channels),
                                       narrow(attrs.divisor),
                                       narrow(-padding * attrs.rows.pad_before),
                                       narrow(task.in.rows + padding * attrs.rows.pad_after),
                                       narrow(-padding * attrs.columns.pad_before),
                                       narrow(task.in.columns + padding * attrs.columns.pad_after),
                                       attrs.rounding == Rounding::q31 ? 1 : 0,
                                       limits_of(attrs.bounds, node.type())};
  const bool is_wide = node.dtype() == DType::int16;
  if (node.is(ops::max_pool_op)) {
    task.set_kernel(is_wide ? SPRAT_FIRMWARE_KERNEL("pool.h", max_pool<int16_t>)
                    : codes ? SPRAT_FIRMWARE_KERNEL("pool.h", max_pool<int8_t>)
                            : SPRAT_FIRMWARE_KERNEL("pool.h", max_pool<float>),
                    params);
    return task;
  }
  const int64_t most_taps = is_wide ? most_summed_codes >> 8 : most_summed_codes;
  if (attrs.divisor < 0 || attrs.divisor > most_taps || attrs.rows.size * attrs.columns.size > most_taps ||
      (codes && !node.quant())) {
    return std::nullopt;
  }
  task.set_kernel(is_wide ? SPRAT_FIRMWARE_KERNEL("pool.h", avg_pool<int16_t, int32_t>)
                  : codes ? SPRAT_FIRMWARE_KERNEL("pool.h", avg_pool<int8_t, int32_t>)
                          : SPRAT_FIRMWARE_KERNEL("pool.h", avg_pool<float, float>),
                  params);
  return task;
}

#define SPRAT_EXTREME(...) SPRAT_FIRMWARE_KERNEL("reduce.h", extreme<__VA_ARGS__>)

Kernel reduce_kernel(Reduce kind, bool codes) {
  switch (kind) {
    case Reduce::sum:
      return codes ? Kernel{} : SPRAT_FIRMWARE_KERNEL("reduce.h", sum_f32);
    case Reduce::mean:
      return codes ? SPRAT_FIRMWARE_KERNEL("reduce.h", mean_i8) : SPRAT_FIRMWARE_KERNEL("reduce.h", sum_f32);
    case Reduce::min:
      return codes ? SPRAT_EXTREME(int8_t, false, int8_t) : SPRAT_EXTREME(float, false, float);
    case Reduce::max:
      return codes ? SPRAT_EXTREME(int8_t, true, int8_t) : SPRAT_EXTREME(float, true, float);
    case Reduce::argmin:
      return codes ? SPRAT_EXTREME(int8_t, false, int64_t) : SPRAT_EXTREME(float, false, int64_t);
    case Reduce::argmax:
      return codes ? SPRAT_EXTREME(int8_t, true, int64_t) : SPRAT_EXTREME(float, true, int64_t);
    default:
      return {};
  }
}

MaybeTask select_reduce(Value node, bool codes) {
  const auto& attrs = node.attrs<ReduceAttrs>();
  const Kernel kernel = reduce_kernel(attrs.kind, codes);
  if (kernel.name == nullptr) return std::nullopt;
  const Value x = node.input(0);
  const int64_t outer = x.shape().product(0, attrs.first);
  const int64_t count = x.shape().product(attrs.first, attrs.last);
  const int64_t inner = x.shape().product(attrs.last, x.rank());
  cortex_m::ReduceParams params = {narrow(count), narrow(inner),
                                   attrs.kind == Reduce::mean ? 1 / static_cast<float>(count) : 1};
  if (codes && attrs.kind == Reduce::mean) {
    if (!node.quant() || count > most_summed_codes) return std::nullopt;
    const MeanParams mean = quantized_mean_params(x.type(), node.quant(), count);
    if (!std::isfinite(mean.scale) || !std::isfinite(mean.offset)) return std::nullopt;
    params.scale = mean.scale;
    params.offset = mean.offset;
  }
  const int64_t rows = attrs.first == attrs.last ? 1 : x.shape()[attrs.first];
  Task task = {.node = node,
               .input = x,
               .in = {outer, rows, count / rows, inner, bit_width(x.dtype()) / 8},
               .out = {outer, 1, 1, inner, bit_width(node.dtype()) / 8},
               .window = {.stride = narrow(rows), .span = narrow(rows)}};
  task.set_kernel(kernel, params);
  return task;
}

Task resize_task(Value node, bool codes) {
  const auto& attrs = node.attrs<ResizeAttrs>();
  const Image in = Image::of(node.input(0).type());
  Task task = {.node = node, .out = Image::of(node.type()), .operands = {node.input(0)}};
  const auto pack_blends = [&](Real step, int64_t inputs, int64_t outputs) {
    for (int64_t i = 0; i < outputs; ++i) {
      const ResizeTap tap = resize_tap(attrs, step.f32(), i, inputs);
      append(task.packed, Blend{narrow(tap.first), narrow(tap.second), tap.weight});
    }
  };
  pack_blends(attrs.row_step, in.rows, task.out.rows);
  pack_blends(attrs.column_step, in.columns, task.out.columns);
  const Kernel nearest = codes ? SPRAT_FIRMWARE_KERNEL("resize.h", resize_nearest<int8_t>)
                               : SPRAT_FIRMWARE_KERNEL("resize.h", resize_nearest<float>);
  const Kernel bilinear = codes ? SPRAT_FIRMWARE_KERNEL("resize.h", resize_bilinear<int8_t, double>)
                                : SPRAT_FIRMWARE_KERNEL("resize.h", resize_bilinear<float, float>);
  task.set_kernel(attrs.interpolation == Interpolation::nearest ? nearest : bilinear,
                  cortex_m::ResizeParams{in.extent(), task.out.extent()});
  return task;
}

}  // namespace

MaybeTask select_pool(Value node) {
  const bool codes = holds_int8_codes(node.input(0));
  const bool is_pool = node.is(ops::max_pool_op) || node.is(ops::avg_pool_op);
  if (is_pool && node.dtype() == DType::int16 && node.quant().zero_point == 0)
    return select_window(node, true);
  if (!codes && node.input(0).dtype() != DType::float32) return std::nullopt;
  if (is_pool) return select_window(node, codes);
  if (node.is(ops::reduce_op)) return select_reduce(node, codes);
  if (node.is(ops::resize_op)) return resize_task(node, codes);
  return std::nullopt;
}

}  // namespace sprat::firmware
