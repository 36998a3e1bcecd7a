// Dynamically quantized linear layers with 4-bit weights. product_params.h has the layout.
#include <algorithm>

#include "kernels/product_params.h"
#include "ops/matmul.h"
#include "plan/select/halves.h"
#include "plan/select/select.h"
#include "plan/select/weight_reader.h"

namespace sprat {
namespace {

using Params = NibbleLinearParams;

template <class T>
T read(const std::byte* address) {
  T value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

// The sum of a block's weights.
int block_sum(const std::byte* block) {
  constexpr uint64_t low = 0x0f0f0f0f0f0f0f0f;
  constexpr uint64_t even = 0x00ff00ff00ff00ff;
  using Halves = uint64_t __attribute__((vector_size(16)));
  const auto halves = read<Halves>(block);
  const Halves nibbles = (halves & low) + (halves >> 4 & low);
  const uint64_t bytes = nibbles[0] + nibbles[1];
  return static_cast<int>(((bytes & even) + (bytes >> 8 & even)) * 0x0001000100010001 >> 48) -
         8 * Params::block;
}

// The sum of an output's real weights.
float total_of(const std::byte* scales, const std::byte* weights, const Params p) {
  double total = 0;
  for (int64_t group = 0; group < p.groups; ++group) {
    int64_t sum = 0;
    for (int64_t block = 0; block < p.group_blocks; ++block, weights += Params::block / 2)
      sum += block_sum(weights);
    total += real(sum) * read<float>(scales + 4 * group);
  }
  return static_cast<float>(total);
}

// Copies the high `Size` bytes of each scale.
template <int64_t Size>
void copy_scales(std::byte* to, int64_t stride, const std::byte* scales, int64_t groups) {
  for (int64_t group = 0; group < groups; ++group)
    std::memcpy(to + group * stride, scales + 4 * group + 4 - Size, Size);
}

void pack_nibbles(std::byte* to, Value node, const Params p, int64_t lanes, int64_t word_bytes) {
  WeightReader weights(node.input(1));
  WeightReader all_scales(node.input(3));
  const Bytes bias = evaluate(node.input(2));
  const int64_t width = 2 * lanes;
  const int64_t group_bytes = int64_t{p.group_blocks} * Params::block / 2;
  const int64_t stride = width * (p.scale_bytes + group_bytes);
  for (int64_t first = 0; first < p.extent.channels; first += width) {
    const int64_t columns = std::min(width, p.extent.channels - first);
    const WeightRows rows = weights.rows(first, columns);
    const WeightRows scales = all_scales.rows(first, columns);
    std::memcpy(to, bias.data() + 4 * first, 4 * columns);
    for (int64_t column = 0; column < columns; ++column) {
      const std::byte* own = scales.first + column * scales.stride;
      if (p.scale_bytes == 4) copy_scales<4>(to + 8 * width + 4 * column, stride, own, p.groups);
      if (p.scale_bytes == 2)
        copy_scales<2>(to + 8 * width + 4 * (column % lanes) + 2 * (column / lanes), stride, own, p.groups);
      const float total = p.by_groups != 0 ? 0 : total_of(own, rows.first + column * rows.stride, p);
      std::memcpy(to + 4 * (width + column), &total, 4);
    }
    to += 8 * width;
    for (int64_t group = 0; group < p.groups; ++group, to += stride) {
      pack_run(to + p.scale_bytes * width, width, {rows.first + group * group_bytes, rows.stride, columns},
               group_bytes, word_bytes);
    }
  }
}

}  // namespace

Candidates select_nibble_linear(const Request& request) {
  const Value node = request.node;
  if (!node.is(ops::dynamic_linear_op) || node->inputs.size() != 4 || node.input(1).dtype() != DType::uint4 ||
      !std::all_of(node->inputs.begin() + 1, node->inputs.end(), [](Value x) { return x.is_constant(); })) {
    return {};
  }
  const int64_t depth = node.input(0).shape().back();
  const int64_t groups = node.input(3).shape()[1];
  if (depth / groups % Params::block != 0) return {};

  const int64_t lanes = request.target.geometry().lanes();
  const int64_t word_bytes = std::max(request.target.geometry().weight_word, 4);
  StagePlan stage = window_stage(node, {});
  const Params params = {stage.out.extent(),
                         narrow(groups),
                         narrow(depth / groups / Params::block),
                         narrowest_float(node.input(3), request) == DType::bfloat16 ? 2 : 4,
                         narrow(node.attrs<DynamicLinearAttrs>().by_groups),
                         output_range(node.attrs<DynamicLinearAttrs>().bounds, node.type())};
  stage.set_kernel(KernelId::nibble_linear, params);
  stage.channel_step = 2 * lanes;
  stage.row_step = stage.out.columns == 1 && stage.out.rows > 1 ? 2 : 1;
  Fingerprint key;
  key.mix(KernelId::nibble_linear);
  key.mix(lanes);
  key.mix(word_bytes);
  key.mix(params.by_groups);
  for (size_t i = 1; i < node->inputs.size(); ++i) key.mix(node.input(i)->fingerprint);
  const int64_t output_bytes = 8 + groups * params.scale_bytes + depth / 2;
  stage.packing = Packing{key, saturated_size(round_up(stage.out.channels, 2 * lanes) * output_bytes),
                          [=](std::byte* to) { pack_nibbles(to, node, params, lanes, word_bytes); }};

  const int64_t rows = std::min<int64_t>(Params::strip_rows, stage.out.rows * stage.out.columns);
  stage.scratch = {.fixed = real(320 + (rows + 3) * (8 + depth + depth / 4))};
  const double width = real(stage.out.columns);
  const double products = real(depth) / 4 * 1.4 * request.target.vector_cycles() / real(lanes);
  stage.cycles = {.fixed = 150,
                  .per_row = width * (80 + 6 * real(depth) / real(lanes)),
                  .per_channel = 2 * products,
                  .per_row_and_channel = width * products};
  return {stage};
}

}  // namespace sprat
