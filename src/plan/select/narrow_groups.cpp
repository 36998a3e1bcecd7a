// NarrowGroupsParams has the layout.
#include <bit>

#include "kernels/narrow_groups_params.h"
#include "plan/select/conv.h"

namespace sprat {
namespace {

void pack_narrow_groups(std::byte* packed, const LayerFacts& layer, int64_t lanes) {
  const Bytes weights = evaluate(layer.weights());
  const std::vector<uint32_t> sums = layer.initial_sums(weights, 0);
  const std::vector<float> multipliers = layer.multipliers();
  const int64_t width = layer.group_inputs();
  const int64_t depth = layer.taps() * width;
  for (int64_t channel = 0; channel < layer.out.channels; ++channel) {
    float* lane =
        reinterpret_cast<float*>(packed) + (channel - channel % lanes) * (2 + depth) + channel % lanes;
    std::memcpy(lane, &sums[channel], 4);
    lane[lanes] = multipliers[channel];
    for (int64_t i = 0; i < depth; ++i) {
      const int64_t at = (channel ^ i % width) * depth + i - i % width + channel % width;
      lane[(2 + i) * lanes] =
          layer.integer ? static_cast<float>(weights.as<int8_t>()[at]) : weights.as<float>()[at];
    }
  }
}

}  // namespace

std::optional<StagePlan> narrow_groups_stage(const LayerFacts& layer, const Target& target) {
  const int64_t lanes = target.geometry().lanes();
  const int64_t width = layer.group_inputs();
  const int64_t depth = layer.taps() * width;
  // Wider groups of codes do better with the 8-bit instructions.
  const int64_t widest = layer.integer ? std::min<int64_t>(lanes / 2, 4) : std::min<int64_t>(lanes, 8);
  if (layer.attrs.groups == 1 || width == 1 || width > widest ||
      !std::has_single_bit(static_cast<uint64_t>(width)) || layer.group_outputs() != width ||
      layer.out.channels % lanes != 0) {
    return std::nullopt;
  }
  if (layer.integer && (layer.finish != Finish::codes || depth * 255 * 128 > 1 << 24)) return std::nullopt;

  const Window& rows = layer.attrs.rows;
  const Window& columns = layer.attrs.columns;
  const int64_t staged_columns = (layer.out.columns - 1) * columns.stride + columns.span();
  StagePlan stage = window_stage(layer.node, rows);
  stage.set_kernel(KernelId::narrow_groups, NarrowGroupsParams{.rows = layer.row_axis(),
                                                               .columns = layer.column_axis(),
                                                               .channels = narrow(layer.out.channels),
                                                               .width = narrow(width),
                                                               .staged_columns = narrow(staged_columns),
                                                               .codes = layer.integer ? 1 : 0,
                                                               .pad_code = layer.pad_code(),
                                                               .range = layer.range()});
  stage.packing = Packing{layer.packing_key(KernelId::narrow_groups, {lanes}),
                          saturated_size(4 * layer.out.channels * (2 + depth)),
                          [=](std::byte* to) { pack_narrow_groups(to, layer, lanes); }};
  stage.channel_step = 64 / layer.out.element_bytes;

  const double halo = real(std::max<int64_t>(rows.span() - rows.stride, 0) * staged_columns);
  const double fresh = real(rows.stride * staged_columns);
  stage.scratch = {.fixed = real(4 * lanes) * (halo + real(NarrowGroupsParams::slack * columns.stride)),
                   .per_row = real(4 * lanes) * fresh};
  const double products = real(layer.out.columns * (depth + 2 * width + 4)) * target.vector_cycles();
  stage.cycles = {.fixed = 100,
                  .per_channel = (40 + 2 * halo) / real(lanes),
                  .per_row_and_channel = (2 * fresh + products) / real(lanes)};
  return stage;
}

}  // namespace sprat
