// Float convolutions and linear layers in fp16 arithmetic. kernels/arm/conv_f16.cpp has the layout.
#include "ops/elements.h"
#include "plan/select/layer.h"
#include "plan/select/select.h"

namespace sprat {
namespace {

constexpr int64_t half_lanes = 8;
constexpr int64_t panel_width = 4 * half_lanes;

void pack_halves(std::byte* to, const LayerFacts& layer) {
  const Bytes weights = evaluate(layer.weights());
  const Bytes bias = evaluate(layer.bias());
  const int64_t depth = layer.taps() * layer.group_inputs();
  const auto convert = [](const Bytes& floats, int64_t first, int64_t count, std::byte* halves,
                          int64_t stride) {
    const TensorView from = {{DType::float32}, const_cast<std::byte*>(floats.data())};
    double values[block_size];
    for (int64_t done = 0; done < count; done += block_size) {
      const int64_t size = std::min(block_size, count - done);
      load(from, first + done, 1, size, values);
      store({{DType::float16}, halves}, done * stride, stride, size, values);
    }
  };
  for (int64_t output = 0; output < layer.out.channels;) {
    const int64_t columns = std::min(panel_width, layer.group_outputs() - output % layer.group_outputs());
    const int64_t width = round_up(columns, half_lanes);
    convert(bias, output, columns, to, 1);
    for (int64_t column = 0; column < columns; ++column, ++output)
      convert(weights, output * depth, depth, to + 2 * (width + column), width);
    to += 2 * (1 + depth) * width;
  }
}

StagePlan half_stage(const LayerFacts& layer, const Target& target) {
  const Window& rows = layer.attrs.rows;
  const Window& columns = layer.attrs.columns;
  const int64_t groups = layer.attrs.groups;
  const int64_t run_pixels = columns.dilation == 1 ? columns.size : 1;
  const int64_t runs = layer.taps() / run_pixels;
  const int64_t steps = run_pixels * layer.group_inputs();
  const int64_t staged_columns = (layer.out.columns - 1) * columns.stride + columns.span();
  const ConvParams params = {.rows = layer.row_axis(),
                             .columns = layer.column_axis(),
                             .groups = narrow(groups),
                             .group_inputs = narrow(layer.group_inputs()),
                             .group_outputs = narrow(layer.group_outputs()),
                             .runs = narrow(runs),
                             .steps = narrow(steps),
                             .panel_vectors = narrow(panel_width / target.geometry().lanes()),
                             .staged_columns = narrow(staged_columns),
                             .finish = Finish::sums,
                             .range = layer.range()};
  StagePlan stage = window_stage(layer.node, rows);
  stage.set_kernel(KernelId::conv_f16, params);
  const int64_t vectors = ceil_div(layer.out.channels, half_lanes);
  stage.packing = Packing{layer.packing_key(KernelId::conv_f16, {}),
                          saturated_size(2 * half_lanes * vectors * (runs * steps + 1)),
                          [=](std::byte* to) { pack_halves(to, layer); }};
  stage.channel_step = groups > 1 ? layer.group_outputs() : panel_width;

  const double width = real(layer.out.columns);
  const double halo = real(std::max<int64_t>(rows.span() - rows.stride, 0));
  const double staged_row_bytes = real(2 * staged_columns * layer.group_inputs());
  stage.scratch = {.fixed = 512 + 4 * real(runs) + halo * staged_row_bytes,
                   .per_row = 4 * width + real(rows.stride) * staged_row_bytes};
  const double staging = real(groups) * staged_row_bytes / 8;
  const double products = real(runs * steps + 6) * target.vector_cycles() / half_lanes;
  stage.cycles = {.fixed = 150 + halo * staging,
                  .per_row = real(rows.stride) * staging,
                  .per_channel = 2 * products,  // The rows that the last tile does again.
                  .per_row_and_channel = width * products};
  return stage;
}

}  // namespace

Candidates select_conv_f16(const Request& request) {
  // A result that is compared or rounded keeps its precision.
  if (!request.target.fp16 || request.exposure == passes::Exposure::direct) return {};
  const std::optional<LayerFacts> layer = LayerFacts::of(request.node);
  if (!layer || layer->integer || layer->group_outputs() < half_lanes) return {};
  if (layer->attrs.groups > 1 && layer->group_outputs() % half_lanes != 0) return {};
  // Winograd in float32 can still be the faster.
  Candidates candidates = winograd_candidates(*layer, request);
  candidates.insert(candidates.begin(), half_stage(*layer, request.target));
  return candidates;
}

}  // namespace sprat
