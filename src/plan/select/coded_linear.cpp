// Float linear layers with int8 weights, as `keep_weights_coded` spells them. CodedLinearParams has the
// layout.
#include "kernels/product_params.h"
#include "ops/quantize.h"
#include "plan/select/layer.h"
#include "plan/select/select.h"
#include "plan/select/transpose_words.h"

namespace sprat {
namespace {

void pack_coded(std::byte* to, const LayerFacts& layer, const CodedLinearParams& p, int64_t width) {
  const Bytes codes = evaluate(layer.weights().input(0));
  const Bytes scales = evaluate(layer.weights().input(1));
  const Bytes bias = evaluate(layer.bias());
  const int64_t depth = layer.in.channels;
  const int64_t group_size = depth / p.groups;
  for (int64_t first = 0; first < layer.out.channels; first += width) {
    const int64_t columns = std::min(width, layer.out.channels - first);
    std::memcpy(to, bias.data() + 4 * first, 4 * columns);
    to += 4 * width;
    for (int64_t group = 0; group < p.groups; ++group, to += width * (4 + group_size)) {
      pack_run(to, width, {scales.data() + 4 * (first * p.groups + group), int64_t{4} * p.groups, columns}, 4,
               4);
      pack_run(to + 4 * width, width, {codes.data() + first * depth + group * group_size, depth, columns},
               group_size, 4);
    }
  }
}

}  // namespace

Candidates select_coded_linear(const Request& request) {
  if (!request.node.is(ops::linear_op)) return {};
  const Value weights = request.node.input(1);
  if (!weights.is(ops::dequantize_axis_op) || weights->inputs.size() != 2 ||
      weights.input(0).dtype() != DType::int8 || weights.input(1).shape()[0] != weights.shape()[0]) {
    return {};
  }
  const int64_t depth = weights.shape()[1];
  const int64_t groups = weights.input(1).shape()[1];
  const std::optional<LayerFacts> layer = LayerFacts::of(request.node);
  if (!layer || depth / groups % 4 != 0) return {};

  const IsaGeometry geometry = request.target.geometry();
  const int64_t width = int64_t{geometry.panel_vectors()} * geometry.lanes();
  StagePlan stage = window_stage(request.node, {});
  const CodedLinearParams params = {stage.out.extent(), narrow(groups), narrow(depth / groups / 4),
                                    layer->range()};
  stage.set_kernel(KernelId::coded_linear, params);
  stage.channel_step = width;
  stage.packing =
      Packing{layer->packing_key(KernelId::coded_linear, {width}),
              static_cast<size_t>(round_up(stage.out.channels, width) * (4 + 4 * groups + depth)),
              [facts = *layer, params, width](std::byte* to) { pack_coded(to, facts, params, width); }};
  stage.scratch = {.fixed = real(128 + 4 * width * (depth + 1)), .per_row = real(4 * stage.out.columns)};
  const double products = real(depth + 4) * request.target.vector_cycles() / geometry.lanes();
  stage.cycles = {
      .fixed = 150, .per_channel = 3 * products, .per_row_and_channel = real(stage.out.columns) * products};
  return {stage};
}

}  // namespace sprat
