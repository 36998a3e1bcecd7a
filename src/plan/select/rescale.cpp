// Layers that round in fixed point: depthwise ones, and the output stage of the rest.
#include <algorithm>
#include <functional>

#include "kernels/fixed_point_params.h"
#include "ops/routines.h"
#include "plan/select/layer.h"
#include "plan/select/select.h"

namespace sprat {
namespace {

void pack_depthwise(std::byte* packed, const LayerFacts& layer, int64_t lanes) {
  const Bytes weights = evaluate(layer.weights());
  const Bytes factors = evaluate(layer.node.input(3)).aligned(sizeof(int32_t));
  const std::vector<uint32_t> sums = layer.initial_sums(weights, 0);
  const int64_t taps = layer.taps();
  const int64_t padded = round_up(layer.out.channels, lanes);
  for (int64_t channel = 0; channel < layer.out.channels; ++channel) {
    int32_t* to = reinterpret_cast<int32_t*>(packed) + channel;
    to[0] = static_cast<int32_t>(sums[channel]);
    for (int64_t i = 0; i < 2; ++i) to[(1 + i) * padded] = factors.as<int32_t>()[2 * channel + i];
    for (int64_t tap = 0; tap < taps; ++tap)
      to[(3 + tap) * padded] = int32_t{weights.as<int8_t>()[channel * taps + tap]};
  }
}

Candidates select_depthwise_q31(const Request& request) {
  const Value node = request.node;
  const LayerFacts layer = {node, node.attrs<ConvAttrs>(), Image::of(node.input(0).type()),
                            Image::of(node.type()), true};
  if (layer.attrs.rounding != Rounding::q31 || node.dtype() != DType::uint8 ||
      node.input(0).dtype() != DType::uint8 || layer.weights().dtype() != DType::int8 ||
      layer.group_inputs() != 1 || layer.group_outputs() != 1 ||
      !std::all_of(node->inputs.begin() + 1, node->inputs.end(), std::mem_fn(&Value::is_constant)) ||
      !fits_kernels(layer.in, layer.attrs.rows, layer.attrs.columns)) {
    return {};
  }
  const Bytes factors = evaluate(node.input(3)).aligned(sizeof(int32_t));
  for (int64_t i = 0; i < layer.out.channels; ++i) {
    if (!is_usual_factor(factors.as<int32_t>()[2 * i], factors.as<int32_t>()[2 * i + 1])) return {};
  }
  const int64_t lanes = request.target.geometry().lanes();
  StagePlan stage = window_stage(node, layer.attrs.rows);
  stage.channelwise = true;
  stage.channel_step = 4 * lanes;
  stage.set_kernel(KernelId::depthwise_q31_u8,
                   DepthwiseQ31Params{layer.row_axis(), layer.column_axis(), narrow(layer.out.channels),
                                      layer.pad_code(), layer.range()});
  stage.packing = Packing{layer.packing_key(KernelId::depthwise_q31_u8, {lanes}),
                          saturated_size(4 * round_up(layer.out.channels, lanes) * (3 + layer.taps())),
                          [layer, lanes](std::byte* to) { pack_depthwise(to, layer, lanes); }};
  stage.cycles = {.fixed = 100,
                  .per_row_and_channel = real(layer.out.columns * (2 * layer.taps() + 12)) *
                                         request.target.vector_cycles() / real(lanes)};
  return {stage};
}

}  // namespace

Candidates select_rescale(const Request& request) {
  const Value node = request.node;
  if (node.is(ops::conv_op)) return select_depthwise_q31(request);
  if (!ops::is_rescale(node) || node.dtype() != DType::uint8 || node.input(0).dtype() != DType::int32)
    return {};
  StagePlan stage = elementwise_stage(request, node.input(0), 60);
  const Value terms = node.input(1);
  const int64_t channels = stage.out.channels;
  if (!terms.is_constant() || terms.shape()[1] != channels) return {};
  const Bytes bytes = evaluate(terms).aligned(sizeof(int32_t));
  for (int64_t i = 0; i < channels; ++i) {
    if (!is_usual_factor(bytes.as<int32_t>()[channels + i], bytes.as<int32_t>()[2 * channels + i])) return {};
  }
  OutputRange range = output_range({}, node.type());
  const CodeRange codes = ops::rescaled_range(node);
  range.min_code = static_cast<uint8_t>(codes.min);
  range.max_code = static_cast<uint8_t>(codes.max);
  stage.operands = {terms};
  stage.set_kernel(KernelId::rescale_u8, RescaleSumsParams{stage.out.extent(), range});
  return {stage};
}

}  // namespace sprat
