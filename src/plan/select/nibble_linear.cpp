// Dynamically quantized linear layers with 4-bit weights. product_params.h has the layout.
#include <algorithm>
#include <bit>

#include "kernels/product_params.h"
#include "ops/matmul.h"
#include "plan/select/select.h"
#include "plan/select/transpose_words.h"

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

// Copies an output's scales to places `stride` apart, and returns the sum of its real weights.
template <class Scale>
float pack_scales(std::byte* to, int64_t stride, const std::byte* scales, const std::byte* weights,
                  const Params p) {
  double total = 0;
  for (int64_t group = 0; group < p.groups; ++group) {
    const auto scale = read<Scale>(scales + group * sizeof(Scale));
    std::memcpy(to + group * stride, &scale, sizeof scale);
    int64_t sum = 0;
    for (int64_t block = 0; block < p.group_blocks; ++block, weights += Params::block / 2)
      sum += block_sum(weights);
    total += real(sum) * std::bit_cast<float>(uint32_t{scale} << (32 - 8 * sizeof scale));
  }
  return static_cast<float>(total);
}

void pack_nibbles(std::byte* to, Value node, const Params p, int64_t lanes, int64_t word_bytes) {
  const Bytes weights = evaluate(node.input(1));
  const Bytes bias = evaluate(node.input(2));
  const Bytes scales = evaluate(ops::stored_scales(node));
  const int64_t width = 2 * lanes;
  const int64_t group_bytes = int64_t{p.group_blocks} * Params::block / 2;
  const int64_t row_bytes = p.groups * group_bytes;
  const int64_t stride = width * (p.scale_bytes + group_bytes);
  for (int64_t first = 0; first < p.extent.channels; first += width) {
    const int64_t columns = std::min(width, p.extent.channels - first);
    const std::byte* rows = weights.data() + first * row_bytes;
    std::memcpy(to, bias.data() + 4 * first, 4 * columns);
    for (int64_t column = 0; column < columns; ++column) {
      const int64_t place = p.scale_bytes == 4 ? 4 * column : 4 * (column % lanes) + 2 * (column / lanes);
      const float total =
          (p.scale_bytes == 4
               ? pack_scales<uint32_t>
               : pack_scales<uint16_t>)(to + 8 * width + place, stride,
                                        scales.data() + (first + column) * p.groups * p.scale_bytes,
                                        rows + column * row_bytes, p);
      std::memcpy(to + 4 * (width + column), &total, 4);
    }
    to += 8 * width;
    for (int64_t group = 0; group < p.groups; ++group, to += stride) {
      pack_run(to + p.scale_bytes * width, width, {rows + group * group_bytes, row_bytes, columns},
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
  const Params params = {stage.out.extent(), narrow(groups), narrow(depth / groups / Params::block),
                         bit_width(ops::stored_scales(node).dtype()) / 8,
                         output_range(node.attrs<DynamicLinearAttrs>().bounds, node.type())};
  stage.set_kernel(KernelId::nibble_linear, params);
  stage.channel_step = 2 * lanes;
  stage.row_step = stage.out.columns == 1 && stage.out.rows > 1 ? 2 : 1;
  Fingerprint key;
  key.mix(KernelId::nibble_linear);
  key.mix(lanes);
  key.mix(word_bytes);
  for (size_t i = 1; i < node->inputs.size(); ++i) key.mix(node.input(i)->fingerprint);
  const int64_t output_bytes = 8 + groups * params.scale_bytes + depth / 2;
  stage.packing = Packing{key, static_cast<size_t>(round_up(stage.out.channels, 2 * lanes) * output_bytes),
                          [=](std::byte* to) { pack_nibbles(to, node, params, lanes, word_bytes); }};

  const int64_t rows = std::min<int64_t>(Params::strip_rows, stage.out.rows * stage.out.columns);
  stage.scratch = {.fixed = real(192 + (rows + 2) * (8 + depth + depth / 8))};
  const double width = real(stage.out.columns);
  const double products = real(depth) / 4 * 1.4 * request.target.vector_cycles() / real(lanes);
  stage.cycles = {.fixed = 150,
                  .per_row = width * (80 + 6 * real(depth) / real(lanes)),
                  .per_channel = 2 * products,
                  .per_row_and_channel = width * products};
  return {stage};
}

}  // namespace sprat
