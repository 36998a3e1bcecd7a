// Resizing and average pooling.
#include "kernels/movement_params.h"
#include "kernels/row_params.h"
#include "ops/pool.h"
#include "plan/select/select.h"

namespace sprat {
namespace {

Candidates select_resize(Value node) {
  const auto& attrs = node.attrs<ResizeAttrs>();
  const bool nearest = attrs.interpolation == Interpolation::nearest;
  const Image in = Image::of(node.input(0).type());
  const int64_t image_bytes = in.rows * in.row_bytes();
  if ((!nearest && node.dtype() != DType::float32) || image_bytes > INT32_MAX) return {};

  StagePlan stage = {.node = node, .operands = node->inputs, .out = Image::of(node.type())};
  // The steps should be small beside the tensors, whose size is not checked until the plan is made.
  constexpr int64_t most_steps = 1 << 22;
  if (stage.out.rows + stage.out.columns > most_steps) return {};
  const int64_t pixel_bytes = in.channels * in.element_bytes;
  const Extent extent = stage.out.extent();
  stage.set_kernel(nearest ? KernelId::resize_nearest : KernelId::resize_bilinear_f32,
                   ResizeParams{image_bytes, pixel_bytes, extent.rows, extent.columns});
  const auto append_steps = [&](Real step, int64_t outputs, int64_t inputs, int64_t bytes) {
    for (int64_t i = 0; i < outputs; ++i) {
      const ResizeTap tap = resize_tap(attrs, step.f32(), i, inputs);
      const ResizeStep entry = {static_cast<int32_t>(tap.first * bytes),
                                static_cast<int32_t>(tap.second * bytes), tap.weight};
      stage.params.resize(stage.params.size() + sizeof entry);
      std::memcpy(&stage.params[stage.params.size() - sizeof entry], &entry, sizeof entry);
    }
  };
  append_steps(attrs.row_step, extent.rows, in.rows, in.row_bytes());
  append_steps(attrs.column_step, extent.columns, in.columns, pixel_bytes);
  if (!nearest) stage.scratch = {.fixed = static_cast<double>(in.row_bytes() + 128)};
  stage.cycles = {.fixed = 60, .per_row = static_cast<double>(extent.columns * (48 + pixel_bytes)) / 16};
  return {stage};
}

Candidates select_avg_pool(Value node) {
  const auto& attrs = node.attrs<PoolAttrs>();
  const int64_t taps = attrs.rows.size * attrs.columns.size;
  const bool codes = node.dtype() == DType::uint8 && node.quant() && attrs.rounding == Rounding::half_even;
  // The limit of the kernels' float sums.
  constexpr int64_t most_taps = 1 << 13;
  if ((!codes && node.dtype() != DType::float32) || attrs.rows.dilation != 1 || attrs.columns.dilation != 1 ||
      taps > most_taps || attrs.divisor < 0 || attrs.divisor > most_taps ||
      !fits_kernels(Image::of(node.input(0).type()), attrs.rows, attrs.columns)) {
    return {};
  }
  StagePlan stage = window_stage(node, attrs.rows);
  const auto counted = [&](const Window& window, int64_t extent) {
    return static_cast<int32_t>(attrs.count_padding != 0 ? extent + window.pad_after : -1);
  };
  const PoolParams pool = {axis_of(attrs.rows, stage.in.rows, stage.out.rows),
                           axis_of(attrs.columns, stage.in.columns, stage.out.columns),
                           stage.out.extent().channels, output_range(attrs.bounds, node.type())};
  stage.set_kernel(
      codes ? KernelId::avg_pool_u8 : KernelId::avg_pool_f32,
      AverageParams{pool, counted(attrs.rows, stage.in.rows), counted(attrs.columns, stage.in.columns),
                    static_cast<int32_t>(attrs.divisor)});
  stage.channelwise = true;
  stage.channel_step = 64 / stage.out.element_bytes;
  const auto width = static_cast<double>(stage.out.columns);
  stage.cycles = {
      .fixed = 60, .per_row = 10 * width, .per_row_and_channel = width * static_cast<double>(taps + 8) / 12};
  return {stage};
}

}  // namespace

Candidates select_resample(const Request& request) {
  if (request.node.is(ops::resize_op)) return select_resize(request.node);
  if (request.node.is(ops::avg_pool_op)) return select_avg_pool(request.node);
  return {};
}

}  // namespace sprat
