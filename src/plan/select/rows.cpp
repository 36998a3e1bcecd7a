// Softmax, norms and reductions.
#include "kernels/row_params.h"
#include "ops/normalize.h"
#include "ops/reduce.h"
#include "ops/window.h"
#include "plan/select/select.h"

namespace sprat {
namespace {

// Like an elementwise stage, but it needs every channel of a pixel.
StagePlan row_stage(const Request& request, double operations) {
  StagePlan stage = elementwise_stage(request, request.node.input(0), operations);
  stage.channel_step = 0;
  stage.channelwise = false;
  stage.cycles.per_row = 30 * real(stage.out.columns);
  return stage;
}

StagePlan softmax_stage(const Request& request) {
  const auto& attrs = request.node.attrs<SoftmaxAttrs>();
  StagePlan stage = row_stage(request, 24);
  stage.set_kernel(KernelId::softmax_f32, SoftmaxParams{stage.out.extent(), attrs.log != 0 ? 1 : 0,
                                                        attrs.zero_masked_rows != 0 ? 1 : 0});
  stage.scratch = {
      .fixed = 64,
      .per_channel = stage.out.channels <= SoftmaxParams::short_run ? 4.0 * SoftmaxParams::block_runs : 4};
  return stage;
}

StagePlan norm_stage(const Request& request) {
  const auto& attrs = request.node.attrs<NormAttrs>();
  StagePlan stage = row_stage(request, 14);
  stage.set_kernel(KernelId::layer_norm_f32,
                   NormParams{stage.out.extent(), attrs.epsilon.f32(), attrs.rms != 0 ? 1 : 0});
  stage.operands = {request.node.input(1), request.node.input(2)};
  return stage;
}

RowReduction reduction_of(Reduce kind) {
  if (kind < Reduce::min) return RowReduction::sum;
  constexpr RowReduction extremes[] = {RowReduction::min, RowReduction::max, RowReduction::argmin,
                                       RowReduction::argmax};
  return extremes[static_cast<size_t>(kind) - static_cast<size_t>(Reduce::min)];
}

StagePlan extreme_columns_stage(Value node, const Image& in) {
  StagePlan stage = {.node = node,
                     .operands = node->inputs,
                     .out = {in.images, in.channels, 1, 1, static_cast<int64_t>(byte_size(node.dtype()))},
                     .row_step = std::min<int64_t>(in.channels, 64)};
  stage.set_kernel(KernelId::extreme_columns_f32,
                   ExtremeColumnsParams{narrow(in.rows), narrow(in.channels),
                                        reduction_of(node.attrs<ReduceAttrs>().kind)});
  stage.cycles = {.fixed = 200, .per_row = 1 + real(in.rows) / 3};
  return stage;
}

StagePlan reduce_rows_stage(Value node, int64_t length) {
  const Reduce kind = node.attrs<ReduceAttrs>().kind;
  StagePlan stage = {.node = node, .input = node.input(0), .out = Image::of(node.type())};
  if (stage.out.channels != 1) stage.out = {1, node.type().elements(), 1, 1, stage.out.element_bytes};
  stage.in = {stage.out.images, stage.out.rows, stage.out.columns, length, 4};
  stage.set_kernel(KernelId::reduce_rows_f32,
                   ReduceRowsParams{stage.in.extent(), reduction_of(kind),
                                    kind == Reduce::mean ? static_cast<float>(length) : 1});
  if (length <= SoftmaxParams::short_run)
    stage.scratch = {.fixed = real(4 * length * SoftmaxParams::block_runs)};
  stage.cycles = {.fixed = 60, .per_row = real(stage.in.columns * (160 + length)) / 8};
  return stage;
}

// The maximum over outer axes is a max pool of one tall window.
Candidates select_column_maximum(Value node, const Image& in) {
  const Window rows = {.size = in.rows};
  if (!fits_kernels(in, rows, {})) return {};
  StagePlan stage = window_stage(node, rows);
  stage.in = in;
  stage.out = {in.images, 1, 1, in.channels, in.element_bytes};
  stage.set_kernel(node.dtype() == DType::float32 ? KernelId::max_pool_f32 : KernelId::max_pool_u8,
                   PoolParams{axis_of(rows, in.rows, 1), axis_of({}, 1, 1), in.extent().channels,
                              output_range({}, node.type())});
  stage.channelwise = true;
  stage.channel_step = 64 / in.element_bytes;
  stage.cycles = {.fixed = 60, .per_channel = real(in.rows * in.element_bytes) / 16};
  return {stage};
}

// The mean or sum over outer axes.
Candidates select_mean(Value node) {
  const auto& attrs = node.attrs<ReduceAttrs>();
  const Value x = node.input(0);
  const Shape& shape = x.shape();
  const int64_t pixels = shape.product(attrs.first, attrs.last);
  const int64_t channels = shape.product(attrs.last, shape.rank());
  const bool codes = node.dtype() == DType::uint8;
  if (!codes && node.dtype() != DType::float32) return {};
  if (channels < 4 || (attrs.kind != Reduce::mean && (codes || attrs.kind != Reduce::sum))) return {};
  if (codes && (!node.quant() || pixels > INT32_MAX / 255)) return {};

  const auto element_bytes = static_cast<int64_t>(byte_size(node.dtype()));
  const int64_t rows = attrs.first == attrs.last ? 1 : shape[attrs.first];
  StagePlan stage = {.node = node,
                     .input = x,
                     .in = {shape.product(0, attrs.first), rows, pixels / rows, channels, element_bytes},
                     .out = {shape.product(0, attrs.first), 1, 1, channels, element_bytes},
                     .window = {.stride = narrow(rows), .span = narrow(rows)},
                     .channel_step = 64 / element_bytes,
                     .channelwise = true};
  MeanKernelParams params = {narrow(pixels), narrow(channels),
                             attrs.kind == Reduce::sum ? 1 : static_cast<float>(pixels)};
  if (codes) {
    const MeanParams mean = quantized_mean_params(x.type(), node.quant(), pixels);
    params.scale = mean.scale;
    params.offset = mean.offset;
    params.sum_offset = narrow(128 * pixels);
    params.code_offset = 128;
  }
  stage.set_kernel(codes ? KernelId::mean_u8 : KernelId::mean_f32, params);
  stage.scratch = {.fixed = 512, .per_channel = 8};
  stage.cycles = {.fixed = 100, .per_channel = real(pixels * element_bytes) / 32};
  return {stage};
}

Candidates select_reduce(Value node) {
  if (Candidates mean = select_mean(node); !mean.empty()) return mean;
  const auto& attrs = node.attrs<ReduceAttrs>();
  const Value x = node.input(0);
  const Image in = {x.shape().product(0, attrs.first), x.shape().product(attrs.first, attrs.last), 1,
                    x.shape().product(attrs.last, x.rank()), static_cast<int64_t>(byte_size(x.dtype()))};
  const bool floats = x.dtype() == DType::float32;
  if (floats && in.channels == 1 && attrs.kind != Reduce::prod) return {reduce_rows_stage(node, in.rows)};
  if ((floats || x.dtype() == DType::uint8) && attrs.kind == Reduce::max)
    return select_column_maximum(node, in);
  if (floats && attrs.kind >= Reduce::min) return {extreme_columns_stage(node, in)};
  return {};
}

}  // namespace

Candidates select_rows(const Request& request) {
  const Value node = request.node;
  if (node.is(ops::reduce_op)) return select_reduce(node);
  if (node.dtype() != DType::float32) return {};
  if (node.is(ops::softmax_op)) return {softmax_stage(request)};
  if (node.is(ops::layer_norm_op)) return {norm_stage(request)};
  return {};
}

}  // namespace sprat
