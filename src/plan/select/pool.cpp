// Max pooling, and means over pixels.
#include "ops/pool.h"

#include "ops/reduce.h"
#include "plan/select/select.h"

namespace sprat {
namespace {

Candidates select_max_pool(const Request& request) {
  const Value node = request.node;
  const auto& attrs = node.attrs<PoolAttrs>();
  if (!fits_kernels(Image::of(node.input(0).type()), attrs.rows, attrs.columns)) return {};
  StagePlan stage = window_stage(node, attrs.rows);
  stage.set_kernel(
      node.dtype() == DType::float32 ? KernelId::max_pool_f32 : KernelId::max_pool_u8,
      PoolParams{axis_of(attrs.rows, stage.in.rows, stage.out.rows),
                 axis_of(attrs.columns, stage.in.columns, stage.out.columns),
                 static_cast<int32_t>(stage.out.channels), output_range(attrs.bounds, node.type())});
  stage.channelwise = true;
  stage.channel_step = 64 / stage.out.element_bytes;
  const auto width = static_cast<double>(stage.out.columns);
  const auto taps = static_cast<double>(attrs.rows.size * attrs.columns.size);
  stage.cycles = {
      .fixed = 60,
      .per_row = 10 * width,
      .per_row_and_channel = width * (taps + 4) * static_cast<double>(stage.out.element_bytes) / 48};
  return {stage};
}

Candidates select_mean(const Request& request) {
  const Value node = request.node;
  const auto& attrs = node.attrs<ReduceAttrs>();
  const Value x = node.input(0);
  const Shape& shape = x.shape();
  const int64_t pixels = shape.product(attrs.first, attrs.last);
  const int64_t channels = shape.product(attrs.last, shape.rank());
  const bool codes = node.dtype() == DType::uint8;
  if (channels < 4 || (attrs.kind != Reduce::mean && (codes || attrs.kind != Reduce::sum))) return {};
  if (codes && (!node.quant() || pixels > INT32_MAX / 255)) return {};

  const auto element_bytes = static_cast<int64_t>(byte_size(node.dtype()));
  const int64_t rows = attrs.first == attrs.last ? 1 : shape[attrs.first];
  StagePlan stage = {.node = node,
                     .input = x,
                     .in = {shape.product(0, attrs.first), rows, pixels / rows, channels, element_bytes},
                     .out = {shape.product(0, attrs.first), 1, 1, channels, element_bytes},
                     .window = {.stride = static_cast<int32_t>(rows), .span = static_cast<int32_t>(rows)},
                     .channel_step = 64 / element_bytes,
                     .channelwise = true};
  MeanKernelParams params = {static_cast<int32_t>(pixels), static_cast<int32_t>(channels),
                             attrs.kind == Reduce::sum ? 1 : 1 / static_cast<float>(pixels)};
  if (codes) {
    const MeanParams mean = quantized_mean_params(x.type(), node.quant(), pixels);
    params.scale = mean.scale;
    params.offset = mean.offset;
    params.sum_offset = static_cast<int32_t>(128 * pixels);
    params.code_offset = 128;
  }
  stage.set_kernel(codes ? KernelId::mean_u8 : KernelId::mean_f32, params);
  stage.scratch = {.fixed = 512, .per_channel = 8};
  stage.cycles = {.fixed = 100, .per_channel = static_cast<double>(pixels * element_bytes) / 32};
  return {stage};
}

}  // namespace

Candidates select_pool(const Request& request) {
  if (request.node.dtype() != DType::float32 && request.node.dtype() != DType::uint8) return {};
  if (request.node.is(ops::max_pool_op)) return select_max_pool(request);
  if (request.node.is(ops::reduce_op)) return select_mean(request);
  return {};
}

}  // namespace sprat
