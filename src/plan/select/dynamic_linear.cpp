// Linear layers that quantize their input as they run. DynamicLinearParams has the layout.
#include <algorithm>
#include <utility>

#include "kernels/product_params.h"
#include "ops/ops.h"
#include "plan/select/select.h"
#include "plan/select/weight_reader.h"

namespace sprat {
namespace {

// Finds the ByteBlocks of a layer, as its panels are packed.
class BlockSurvey {
 public:
  // Adds 128 to each weight of a panel.
  void add_panel(std::byte* weights, int64_t steps, int64_t step_bytes) {
    for (int64_t at = 0; at < step_bytes; at += sizeof(Halves)) {
      Halves sums[lengths] = {};
      for (int64_t first = 0; first < steps; first += shortest) {
        Halves sum = {};
        for (int64_t step = first; step < first + shortest; ++step) {
          Codes codes;
          std::memcpy(&codes, weights + step * step_bytes + at, sizeof codes);
          const Codes negated = -codes;
          const auto sizes = __builtin_bit_cast(Bits, codes < negated ? codes : negated);
          sum += __builtin_bit_cast(Halves, (sizes & 255) + (sizes >> 8));
          codes ^= 128;
          std::memcpy(weights + step * step_bytes + at, &codes, sizeof codes);
        }
        for (int i = 0; i < lengths; ++i) {
          sums[i] = (first & ((shortest << i) - 1)) == 0 ? sum : sums[i] + sum;
          largest_[i] = sums[i] > largest_[i] ? sums[i] : largest_[i];
        }
      }
    }
  }

  // A longer block saves a few percent, and a shorter reach leaves more excesses.
  ByteBlocks best() const {
    constexpr int32_t least_reach[lengths] = {0, 40, 56};
    for (int i = lengths - 1;; --i) {
      int32_t largest = 1;
      for (size_t lane = 0; lane < sizeof(Halves) / 2; ++lane)
        largest = std::max<int32_t>(largest, largest_[i][lane]);
      if (const int32_t reach = std::min(INT16_MAX / largest, 64); reach >= least_reach[i])
        return {shortest << i, reach};
    }
  }

 private:
  typedef uint8_t Codes __attribute__((vector_size(16)));
  typedef uint16_t Bits __attribute__((vector_size(16)));
  typedef int16_t Halves __attribute__((vector_size(16)));
  static constexpr int shortest = 4;
  static constexpr int lengths = 3;

  Halves largest_[lengths] = {};  // Sums of magnitudes.
};

int32_t sum_of(const std::byte* weights, int64_t count) {
  int32_t sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += static_cast<int8_t>(weights[i]);
  return sum;
}

// 4-bit codes as bytes, less their zero point.
Bytes widened(Value nibbles) {
  const Bytes pairs = evaluate(nibbles);
  const Buffer bytes(static_cast<size_t>(nibbles.type().elements()));
  for (size_t i = 0; i < bytes.size(); ++i)
    bytes.as<int8_t>()[i] = static_cast<int8_t>((pairs.as<uint8_t>()[i / 2] >> (4 * (i % 2)) & 15) - 8);
  return bytes;
}

void pack_dynamic(std::byte* to, Value node, const DynamicLinearParams& p, const IsaGeometry& geometry) {
  const Value codes = node.input(1);
  WeightReader weights =
      codes.dtype() == DType::int8 ? WeightReader(codes) : WeightReader(widened(codes), p.extent.channels);
  const Bytes bias = evaluate(node.input(2));
  const Bytes scales = evaluate(node.input(3));
  const bool in_blocks = p.in_blocks != 0;
  const int64_t outputs = p.extent.channels;
  const int64_t panel_width = int64_t{geometry.panel_vectors()} * geometry.lanes();
  std::byte* header = std::exchange(to, to + (in_blocks ? sizeof(ByteBlocks) : 0));
  BlockSurvey survey;
  for (int64_t first = 0; first < outputs; first += panel_width) {
    const int64_t columns = std::min(panel_width, outputs - first);
    const int64_t width = in_blocks ? panel_width : round_up(columns, geometry.lanes());
    WeightRows rows = weights.rows(first, columns);
    std::memcpy(to, bias.data() + 4 * first, 4 * columns);
    to += 4 * width;
    for (int64_t group = 0; group < p.groups; ++group, rows.first += p.group_size) {
      pack_run(to, width, rows, p.group_size, in_blocks ? 4 : geometry.weight_word);
      if (in_blocks) survey.add_panel(to, p.steps, 4 * width);
      to += p.steps * width * (in_blocks ? 4 : geometry.int8_depth());
      for (int64_t column = 0; column < columns; ++column) {
        const int32_t sum = in_blocks ? 0 : sum_of(rows.first + column * rows.stride, p.group_size);
        std::memcpy(to + 4 * column, &sum, 4);
        std::memcpy(to + 4 * (width + column), scales.data() + 4 * ((first + column) * p.groups + group), 4);
      }
      to += 8 * width;
    }
  }
  const ByteBlocks blocks = survey.best();
  if (in_blocks) std::memcpy(header, &blocks, offsetof(ByteBlocks, reach) + sizeof blocks.reach);
}

}  // namespace

Candidates select_dynamic_linear(const Request& request) {
  const Value node = request.node;
  if (!node.is(ops::dynamic_linear_op) || !std::all_of(node->inputs.begin() + 1, node->inputs.begin() + 4,
                                                       [](Value x) { return x.is_constant(); }))
    return {};
  if (node.attrs<DynamicLinearAttrs>().by_groups != 0) return {};
  const IsaGeometry geometry = request.target.geometry();
  const int64_t groups = node.input(3).shape()[1];
  const int64_t group_size = node.input(0).shape().back() / groups;
  const bool in_blocks = !geometry.dot_product && geometry.vector_bytes > 16 && groups == 1;
  const int64_t step_depth = in_blocks ? 4 : geometry.int8_depth();
  const int64_t steps = round_up(group_size, in_blocks ? 16 : geometry.run_multiple()) / step_depth;
  const int64_t code_bytes = 4 * steps * groups;
  if (group_size > INT32_MAX / (255 * 128) || code_bytes > INT32_MAX / DynamicLinearParams::block_rows)
    return {};

  StagePlan stage = window_stage(node, {});
  const DynamicLinearParams params = {stage.out.extent(),
                                      narrow(groups),
                                      narrow(group_size),
                                      narrow(steps),
                                      output_range(node.attrs<DynamicLinearAttrs>().bounds, node.type()),
                                      node->inputs.size() > 4 ? 1 : 0,
                                      in_blocks ? 1 : 0};
  stage.operands.assign(node->inputs.begin() + 4, node->inputs.end());
  stage.set_kernel(KernelId::dynamic_linear, params);
  stage.channel_step = int64_t{geometry.panel_vectors()} * geometry.lanes();
  Fingerprint key;
  key.mix(KernelId::dynamic_linear);
  for (const int64_t number :
       {stage.channel_step, int64_t{geometry.lanes()}, int64_t{geometry.weight_word}, steps, step_depth})
    key.mix(number);
  for (size_t i = 1; i < 4; ++i) key.mix(node.input(i)->fingerprint);
  const int64_t output_bytes = 4 + groups * (steps * step_depth + 8);
  const int64_t packed_outputs =
      round_up(stage.out.channels, in_blocks ? stage.channel_step : geometry.lanes());
  stage.packing =
      Packing{key, saturated_size(packed_outputs * output_bytes) + (in_blocks ? sizeof(ByteBlocks) : 0),
              [=](std::byte* to) { pack_dynamic(to, node, params, geometry); }};

  const int64_t block =
      std::min<int64_t>(DynamicLinearParams::block_rows, stage.out.rows * stage.out.columns);
  stage.scratch = {.fixed =
                       real(640 + block * (12 + 4 * stage.channel_step + code_bytes * (in_blocks ? 4 : 1)))};
  const double width = real(stage.out.columns);
  const double products = real(groups * (steps + 6)) * request.target.dot_cycles() / geometry.lanes();
  stage.cycles = {.fixed = 150,
                  .per_row = width * (80 + 4 * real(stage.in.channels) / geometry.lanes()),
                  .per_channel = products,
                  .per_row_and_channel = width * products};
  return {stage};
}

}  // namespace sprat
