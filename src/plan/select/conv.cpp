// Convolutions and linear layers as matrix products. ConvParams has the layout.
#include "plan/select/conv.h"
#include "plan/select/byte_steps.h"
#include "plan/select/layer.h"
#include "plan/select/select.h"
#include "plan/select/weight_reader.h"

namespace sprat {
namespace {

constexpr int64_t rows_of_a_tile = 6;
constexpr int64_t most_block_steps = 512;

// See ConvParams.
bool pairs_fit(std::span<const int8_t> weights) {
  bool fit = true;
  for (size_t i = 2; i < weights.size(); ++i) fit &= weights[i] != INT8_MIN || weights[i - 2] != INT8_MIN;
  return fit;
}

void pack_conv(std::byte* to, const LayerFacts& layer, const ConvParams& p, IsaGeometry geometry) {
  const int64_t lanes = geometry.lanes();
  const int64_t step_bytes = layer.integer ? geometry.int8_depth() : 4;
  // Integer weights are looked at as a whole first.
  const Bytes weights = layer.integer ? evaluate(layer.weights()) : Bytes();
  WeightReader reader =
      layer.integer ? WeightReader(weights, layer.out.channels) : WeightReader(layer.weights());
  const std::vector<uint32_t> sums = layer.initial_sums(weights, geometry.code_offset);
  const std::vector<float> multipliers = layer.multipliers();
  const auto row_bytes = static_cast<int64_t>(layer.weights().type().bytes()) / layer.out.channels;
  const int64_t run_bytes = row_bytes / p.runs;
  const bool as_bytes = p.byte_steps != 0 && suits_byte_multiply(p.panel_vectors * lanes,
                                                                 {weights.data() + p.runs / 2 * run_bytes,
                                                                  row_bytes, layer.out.channels},
                                                                 run_bytes);
  if (layer.integer && geometry.has_small_weight_math()) {
    *to = static_cast<std::byte>(geometry.widening_dot ? pairs_fit(weights.as<int8_t>()) : as_bytes);
    to += ConvParams::choice_bytes;
  }
  for (int64_t output = 0; output < layer.out.channels;) {
    const int64_t columns = std::min(p.panel_vectors * lanes, p.group_outputs - output % p.group_outputs);
    const int64_t width = round_up(columns, lanes);
    std::memcpy(to, &sums[output], 4 * columns);
    to += 4 * width;
    if (layer.integer) {
      std::memcpy(to, &multipliers[output], 4 * columns);
      to += 4 * width;
    }
    WeightRows rows = reader.rows(output, columns);
    for (int64_t run = 0; run < p.runs; ++run, rows.first += run_bytes) {
      if (as_bytes) {
        pack_byte_run(to, width, rows, run_bytes);
      } else {
        pack_run(to, width, rows, run_bytes, layer.integer ? geometry.weight_word : 4);
      }
      to += width * (as_bytes ? int64_t{4} * p.byte_steps : step_bytes * p.steps);
    }
    output += columns;
  }
}

// With so few outputs, vectors across them would be mostly empty.
bool is_thin(const LayerFacts& layer, IsaGeometry geometry) {
  const int64_t run = layer.in.channels * (layer.attrs.columns.dilation == 1 ? layer.attrs.columns.size : 1);
  return !layer.integer && layer.attrs.groups == 1 && 2 * layer.out.channels < geometry.lanes() &&
         run >= 2 * geometry.lanes() && layer.taps() * layer.in.channels >= 8 * geometry.lanes();
}

StagePlan thin_stage(const LayerFacts& layer, const Target& target) {
  StagePlan stage = direct_stage(layer, target);
  const int64_t outputs = layer.out.channels;
  const int64_t depth = layer.taps() * layer.in.channels;
  stage.kernel = KernelId::thin_conv_f32;
  stage.packing = Packing{layer.packing_key(KernelId::thin_conv_f32, {}),
                          saturated_size(4 * outputs * (depth + 1)), [=](std::byte* to) {
                            const Bytes weights = evaluate(layer.weights());
                            const Bytes bias = evaluate(layer.bias());
                            for (int64_t output = 0; output < outputs; ++output, to += 4 * (depth + 1)) {
                              std::memcpy(to, bias.data() + 4 * output, 4);
                              std::memcpy(to + 4, weights.data() + 4 * output * depth, 4 * depth);
                            }
                          }};
  stage.cycles.per_row_and_channel *= 2 * real(outputs) / target.geometry().lanes();
  return stage;
}

}  // namespace

StagePlan direct_stage(const LayerFacts& layer, const Target& target) {
  const IsaGeometry geometry = target.geometry();
  const int64_t lanes = geometry.lanes();
  const Window& rows = layer.attrs.rows;
  const Window& columns = layer.attrs.columns;
  const int64_t groups = layer.attrs.groups;
  const int64_t depth = layer.integer ? geometry.int8_depth() : 1;
  const int64_t step_bytes = layer.integer ? depth : 4;
  const int64_t multiple = layer.integer ? geometry.run_multiple() : 1;
  const int64_t run_pixels = columns.dilation == 1 ? columns.size : 1;
  const int64_t runs = layer.taps() / run_pixels;
  const int64_t run_inputs = run_pixels * layer.group_inputs();
  const int64_t steps = round_up(run_inputs, multiple) / depth;

  const bool padded = rows.pad_before + rows.pad_after + columns.pad_before + columns.pad_after != 0;
  // In place, the last word of a run could reach past the tensor, and a run would take in other groups'
  // channels.
  const bool converted = layer.integer && (depth == 2 || geometry.code_offset != 0);
  const bool gathered = padded || (groups > 1 && run_pixels > 1);
  const bool staged = gathered || converted || run_inputs % multiple != 0;
  const int64_t byte_steps = layer.integer && geometry.multiplies_bytes() ? byte_steps_for(run_inputs) : 0;
  const int64_t staged_columns = staged ? (layer.out.columns - 1) * columns.stride + columns.span() : 0;
  const int64_t input_bytes = 4 / depth;
  const double staged_row_bytes = real(staged_columns * layer.group_inputs() * input_bytes);

  // A panel and the next, which is being prefetched, should both fit the second-level cache.
  const int64_t output_bytes = runs * std::max(steps * step_bytes, 4 * byte_steps) + (layer.integer ? 8 : 4);
  const bool is_deep = saturated_size(3 * geometry.panel_vectors() * lanes * output_bytes) > target.l2_bytes;
  // If they do not, the panel is cut into blocks of steps where that is possible, and otherwise narrowed.
  const bool in_blocks = is_deep && !layer.integer && runs == 1 && !staged;
  const int64_t panel_vectors = is_deep && !in_blocks ? 2 : geometry.panel_vectors();
  const bool rereads_panels = layer.out.rows * layer.out.columns > rows_of_a_tile;
  const int64_t blocks = in_blocks && rereads_panels ? ceil_div(steps, most_block_steps) : 1;

  const ConvParams params = {.rows = layer.row_axis(),
                             .columns = layer.column_axis(),
                             .groups = narrow(groups),
                             .group_inputs = narrow(layer.group_inputs()),
                             .group_outputs = narrow(layer.group_outputs()),
                             .runs = narrow(runs),
                             .steps = narrow(steps),
                             .panel_vectors = narrow(panel_vectors),
                             .block_steps = narrow(blocks == 1 ? 0 : round_up(ceil_div(steps, blocks), 16)),
                             .staged_columns = narrow(staged_columns),
                             .byte_steps = narrow(byte_steps),
                             .bytes_in_place = !gathered && run_inputs % 4 == 0 ? 1 : 0,
                             .pad_code = layer.pad_code(),
                             .bounded = layer.bounded(),
                             .finish = layer.finish,
                             .range = layer.range()};
  const KernelId kernel = layer.integer ? KernelId::conv_u8 : KernelId::conv_f32;
  StagePlan stage = window_stage(layer.node, rows);
  stage.set_kernel(kernel, params);
  const int64_t vectors = groups * ceil_div(layer.group_outputs(), lanes);
  const int64_t choice_bytes =
      layer.integer && geometry.has_small_weight_math() ? ConvParams::choice_bytes : 0;
  stage.packing = Packing{
      layer.packing_key(kernel, {lanes, geometry.weight_word, geometry.code_offset, runs, panel_vectors}),
      saturated_size(vectors * lanes * output_bytes + choice_bytes),
      [=](std::byte* to) { pack_conv(to, layer, params, geometry); }};
  stage.input_blocks = blocks;
  stage.channel_step = groups > 1 ? layer.group_outputs() : panel_vectors * lanes;

  const double width = real(layer.out.columns);
  const double halo = real(std::max<int64_t>(rows.span() - rows.stride, 0));
  const double stride = real(rows.stride);
  stage.scratch = {.fixed = 512 + 4 * real(runs) + halo * staged_row_bytes,
                   .per_row = 4 * width + stride * staged_row_bytes};

  const double vectors_a_channel = real(vectors) / real(layer.out.channels);
  const double products = real(runs * steps) * (layer.integer ? target.dot_cycles() : target.vector_cycles());
  const double staging = staged_row_bytes / 24 + (staged && groups > 1 ? 3 * width : 0);
  stage.cycles = {.fixed = 150,
                  // A short last tile wastes about a row of multiplications.
                  .per_channel = vectors_a_channel * (products + 20),
                  .per_row_and_channel = width * vectors_a_channel * (products + 3 * target.vector_cycles())};
  if (groups == 1) {
    stage.cycles.fixed += halo * staging;
    stage.cycles.per_row = stride * staging;
  } else {
    stage.cycles.per_channel += halo * staging / real(layer.group_outputs());
    stage.cycles.per_row_and_channel += stride * staging / real(layer.group_outputs());
  }
  return stage;
}

Candidates select_conv(const Request& request) {
  const std::optional<LayerFacts> layer = LayerFacts::of(request.node);
  if (!layer) return {};
  if (std::optional<StagePlan> stage = narrow_groups_stage(*layer, request.target))
    return {*std::move(stage)};
  if (is_thin(*layer, request.target.geometry())) return {thin_stage(*layer, request.target)};
  Candidates candidates = winograd_candidates(*layer, request);
  if (candidates.empty()) candidates = winograd_1d_candidates(*layer, request);
  if (request.chosen != nullptr && !candidates.empty()) return candidates;
  candidates.insert(candidates.begin(), direct_stage(*layer, request.target));
  return candidates;
}

}  // namespace sprat
