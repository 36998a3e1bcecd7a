// Dynamically quantized linear layers with 4-bit weights. product_params.h has the layout.
#include <algorithm>
#include <bit>

#include "kernels/product_params.h"
#include "ops/matmul.h"
#include "plan/select/select.h"

namespace sprat {
namespace {

using Params = NibbleLinearParams;

template <class T>
T read(const std::byte* address) {
  T value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

// Spreads one output's block over its steps, and returns the sum of its weights.
int pack_block(const std::byte* from, std::byte* to, int64_t width, int64_t word_bytes) {
  for (int64_t at = 0; at < Params::block / 2; at += 4)
    std::memcpy(to + (at & -word_bytes) * width + (at & (word_bytes - 1)), from + at, 4);
  constexpr uint64_t low = 0x0f0f0f0f0f0f0f0f;
  constexpr uint64_t even = 0x00ff00ff00ff00ff;
  const auto first = read<uint64_t>(from);
  const auto second = read<uint64_t>(from + 8);
  const uint64_t bytes = (first & low) + (first >> 4 & low) + (second & low) + (second >> 4 & low);
  return static_cast<int>(((bytes & even) + (bytes >> 8 & even)) * 0x0001000100010001 >> 48) -
         8 * Params::block;
}

void pack_nibbles(std::byte* panels, Value node, const Params p, int64_t lanes, int64_t word_bytes) {
  const Bytes weights = evaluate(node.input(1));
  const Bytes bias = evaluate(node.input(2));
  const Bytes scales = evaluate(ops::stored_scales(node));
  const int64_t width = 2 * lanes;
  const int64_t panel_bytes =
      width * (8 + p.groups * (p.scale_bytes + int64_t{p.group_blocks} * Params::block / 2));
  const std::byte* from = weights.data();
  const std::byte* scale = scales.data();
  for (int64_t output = 0; output < p.extent.channels; ++output) {
    std::byte* panel = panels + output / width * panel_bytes;
    const int64_t column = output % width;
    const int64_t scale_place = p.scale_bytes == 4 ? 4 * column : 4 * (column % lanes) + 2 * (column / lanes);
    std::byte* to = panel + 8 * width;
    double total = 0;
    for (int64_t group = 0; group < p.groups; ++group, scale += p.scale_bytes) {
      const uint32_t bits =
          p.scale_bytes == 4 ? read<uint32_t>(scale) : uint32_t{read<uint16_t>(scale)} << 16;
      if (p.scale_bytes == 4) {
        std::memcpy(to + scale_place, scale, 4);
      } else {
        std::memcpy(to + scale_place, scale, 2);
      }
      to += p.scale_bytes * width;
      int64_t sum = 0;
      for (int64_t block = 0; block < p.group_blocks; ++block, from += Params::block / 2, to += 16 * width)
        sum += pack_block(from, to + word_bytes * column, width, word_bytes);
      total += real(sum) * std::bit_cast<float>(bits);
    }
    const auto rounded = static_cast<float>(total);
    std::memcpy(panel + 4 * column, bias.data() + 4 * output, 4);
    std::memcpy(panel + 4 * (width + column), &rounded, 4);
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
