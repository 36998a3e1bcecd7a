// Max and average pooling.
#include "ops/pool.h"

#include "plan/select/select.h"

namespace sprat {
namespace {

Candidates select_max_pool(const Request& request) {
  const Value node = request.node;
  const auto& attrs = node.attrs<PoolAttrs>();
  if (!fits_kernels(Image::of(node.input(0).type()), attrs.rows, attrs.columns)) return {};
  StagePlan stage = window_stage(node, attrs.rows);
  stage.set_kernel(node.dtype() == DType::float32 ? KernelId::max_pool_f32 : KernelId::max_pool_u8,
                   PoolParams{axis_of(attrs.rows, stage.in.rows, stage.out.rows),
                              axis_of(attrs.columns, stage.in.columns, stage.out.columns),
                              narrow(stage.out.channels), output_range(attrs.bounds, node.type())});
  stage.channelwise = true;
  stage.channel_step = 64 / stage.out.element_bytes;
  const double width = real(stage.out.columns);
  const double taps = real(attrs.rows.size * attrs.columns.size);
  stage.cycles = {.fixed = 60,
                  .per_row = 10 * width,
                  .per_row_and_channel = width * (taps + 4) * real(stage.out.element_bytes) / 48};
  return {stage};
}

Candidates select_avg_pool(Value node) {
  const auto& attrs = node.attrs<PoolAttrs>();
  const int64_t taps = attrs.rows.size * attrs.columns.size;
  const bool codes = node.dtype() == DType::uint8 && node.quant();
  const bool q31 = codes && attrs.rounding == Rounding::q31;
  // That kernel needs every window to hold inputs, and to count only those.
  const auto may_miss = [](const Window& window) {
    return std::max(window.pad_before, window.pad_after) >= window.size;
  };
  if (q31 &&
      (attrs.count_padding != 0 || attrs.divisor != 0 || may_miss(attrs.rows) || may_miss(attrs.columns)))
    return {};
  // The limit of the kernels' float sums.
  constexpr int64_t most_taps = 1 << 13;
  if ((!codes && node.dtype() != DType::float32) || attrs.rows.dilation != 1 || attrs.columns.dilation != 1 ||
      taps > most_taps || attrs.divisor < 0 || attrs.divisor > most_taps ||
      !fits_kernels(Image::of(node.input(0).type()), attrs.rows, attrs.columns)) {
    return {};
  }
  StagePlan stage = window_stage(node, attrs.rows);
  const auto counted = [&](const Window& window, int64_t extent) {
    return narrow(attrs.count_padding != 0 ? extent + window.pad_after : -1);
  };
  const PoolParams pool = {axis_of(attrs.rows, stage.in.rows, stage.out.rows),
                           axis_of(attrs.columns, stage.in.columns, stage.out.columns),
                           stage.out.extent().channels, output_range(attrs.bounds, node.type())};
  stage.set_kernel(q31     ? KernelId::avg_pool_q31_u8
                   : codes ? KernelId::avg_pool_u8
                           : KernelId::avg_pool_f32,
                   AverageParams{pool, counted(attrs.rows, stage.in.rows),
                                 counted(attrs.columns, stage.in.columns), narrow(attrs.divisor)});
  stage.channelwise = true;
  stage.channel_step = 64 / stage.out.element_bytes;
  const double width = real(stage.out.columns);
  stage.cycles = {.fixed = 60, .per_row = 10 * width, .per_row_and_channel = width * real(taps + 8) / 12};
  return {stage};
}

}  // namespace

Candidates select_pool(const Request& request) {
  if (request.node.dtype() != DType::float32 && request.node.dtype() != DType::uint8) return {};
  if (request.node.is(ops::max_pool_op)) return select_max_pool(request);
  if (request.node.is(ops::avg_pool_op)) return select_avg_pool(request.node);
  return {};
}

}  // namespace sprat
