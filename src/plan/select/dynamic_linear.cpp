// Linear layers that quantize their input as they run. DynamicLinearParams has the layout.
#include <algorithm>

#include "kernels/product_params.h"
#include "ops/matmul.h"
#include "plan/select/select.h"

namespace sprat {
namespace {

// Trims the weights and lists their excesses, as product_params.h says. False if there are too many.
bool trim_weights(int8_t* weights, WeightExcess* lists, const DynamicLinearParams& p, int64_t panel_width) {
  WeightExcess* next = nullptr;
  for (int64_t output = 0; output < p.extent.channels; ++output, weights += p.group_size) {
    WeightExcess* list = lists + output / panel_width * p.excess_capacity;
    if (output % panel_width == 0) next = list;
    for (int32_t first = 0; first < p.group_size; first += first % 8 == 0 ? 2 : 6) {
      const int8_t* quad = weights + first;
      if (std::abs(quad[0]) + std::abs(quad[1]) + std::abs(quad[4]) + std::abs(quad[5]) <= 128) continue;
      int room[2] = {128, 128};
      for (const int32_t input : {first, first + 1, first + 4, first + 5}) {
        const int weight = weights[input];
        const int kept = std::clamp(weight, -room[0], room[1]);
        room[weight < 0 ? 0 : 1] -= std::abs(kept);
        if (kept == weight) continue;
        if (next + 1 == list + p.excess_capacity) return false;
        *next++ = {input, static_cast<int16_t>(output % panel_width), static_cast<int16_t>(weight - kept)};
        weights[input] = static_cast<int8_t>(kept);
      }
    }
  }
  return true;
}

void pack_dynamic(std::byte* to, Value node, const DynamicLinearParams& p, const IsaGeometry& geometry) {
  const Bytes weights = evaluate(node.input(1));
  const Bytes bias = evaluate(node.input(2));
  const Bytes scales = evaluate(node.input(3));
  const bool nibbles = node.input(1).dtype() == DType::uint4;
  const auto weight_at = [bytes = weights.as<uint8_t>().data(), nibbles](int64_t at) {
    return static_cast<int8_t>(nibbles ? (bytes[at >> 1] >> ((at & 1) * 4) & 15) - 8 : bytes[at]);
  };
  const int64_t outputs = p.extent.channels;
  const int64_t panel_width = int64_t{geometry.panel_vectors()} * geometry.lanes();
  std::vector<int8_t> trimmed;
  if (p.excess_capacity != 0) {
    trimmed.assign(weights.as<int8_t>().begin(), weights.as<int8_t>().end());
    auto* flag = reinterpret_cast<int64_t*>(to + round_up(outputs, geometry.lanes()) * (12 + p.group_size));
    *flag = trim_weights(trimmed.data(), reinterpret_cast<WeightExcess*>(flag + 1), p, panel_width) ? 1 : 0;
    if (*flag == 0) trimmed.clear();
  }
  const int64_t word = trimmed.empty() ? geometry.weight_word : 4;
  for (int64_t first = 0; first < outputs; first += panel_width) {
    const int64_t columns = std::min(panel_width, outputs - first);
    const int64_t width = round_up(columns, geometry.lanes());
    std::memcpy(to, bias.data() + 4 * first, 4 * columns);
    to += 4 * width;
    for (int64_t group = 0; group < p.groups; ++group) {
      std::byte* footer = to + p.steps * width * geometry.int8_depth();
      for (int64_t column = 0; column < columns; ++column) {
        const int64_t number = (first + column) * p.groups + group;
        auto* place = reinterpret_cast<int8_t*>(to) + column * word;
        int32_t sum = 0;
        for (int64_t k = 0, size = p.group_size; k < size; k += word, place += width * word) {
          for (int64_t i = 0; i < std::min(word, size - k); ++i)
            sum += place[i] = weight_at(number * size + k + i);
          if (!trimmed.empty()) std::memcpy(place, &trimmed[number * size + k], 4);
        }
        std::memcpy(footer + 4 * column, &sum, 4);
        std::memcpy(footer + 4 * (width + column), scales.data() + 4 * number, 4);
      }
      to = footer + 8 * width;
    }
  }
}

}  // namespace

Candidates select_dynamic_linear(const Request& request) {
  const Value node = request.node;
  if (!node.is(ops::dynamic_linear_op) || !std::all_of(node->inputs.begin() + 1, node->inputs.begin() + 4,
                                                       [](Value x) { return x.is_constant(); }))
    return {};
  const IsaGeometry geometry = request.target.geometry();
  const int64_t groups = node.input(3).shape()[1];
  const int64_t group_size = node.input(0).shape().back() / groups;
  const int64_t steps = round_up(group_size, geometry.run_multiple()) / geometry.int8_depth();
  const int64_t code_bytes = 4 * steps * groups;
  if (group_size > INT32_MAX / (255 * 128) || code_bytes > INT32_MAX / DynamicLinearParams::block_rows)
    return {};

  // Only the packer sees the weights, so it decides whether they are small. It needs x86's byte multiply.
  const bool may_be_small = !geometry.dot_product && geometry.vector_bytes > 16 && groups == 1 &&
                            group_size % 8 == 0 && node.input(1).dtype() == DType::int8;
  const int64_t excess_capacity =
      may_be_small ? 4 + group_size * geometry.panel_vectors() * geometry.lanes() / 512 : 0;

  StagePlan stage = window_stage(node, {});
  const DynamicLinearParams params = {stage.out.extent(),
                                      narrow(groups),
                                      narrow(group_size),
                                      narrow(steps),
                                      output_range(node.attrs<DynamicLinearAttrs>().bounds, node.type()),
                                      node->inputs.size() > 4 ? 1 : 0,
                                      narrow(excess_capacity)};
  stage.operands.assign(node->inputs.begin() + 4, node->inputs.end());
  stage.set_kernel(KernelId::dynamic_linear, params);
  stage.channel_step = int64_t{geometry.panel_vectors()} * geometry.lanes();
  Fingerprint key;
  key.mix(KernelId::dynamic_linear);
  for (const int64_t number :
       {stage.channel_step, int64_t{geometry.lanes()}, int64_t{geometry.weight_word}, steps, excess_capacity})
    key.mix(number);
  for (size_t i = 1; i < 4; ++i) key.mix(node.input(i)->fingerprint);
  const int64_t output_bytes = 4 + groups * (steps * geometry.int8_depth() + 8);
  const int64_t excess_bytes = may_be_small ? 8 + ceil_div(stage.out.channels, stage.channel_step) *
                                                      excess_capacity * int64_t{sizeof(WeightExcess)}
                                            : 0;
  stage.packing = Packing{
      key, static_cast<size_t>(round_up(stage.out.channels, geometry.lanes()) * output_bytes + excess_bytes),
      [=](std::byte* to) { pack_dynamic(to, node, params, geometry); }};

  const int64_t block =
      std::min<int64_t>(DynamicLinearParams::block_rows, stage.out.rows * stage.out.columns);
  stage.scratch = {.fixed = real(512 + block * (12 + 4 * stage.channel_step + code_bytes))};
  const double width = real(stage.out.columns);
  const double products = real(groups * (steps + 6)) * request.target.dot_cycles() / geometry.lanes();
  stage.cycles = {.fixed = 150,
                  .per_row = width * (80 + 4 * real(stage.in.channels) / geometry.lanes()),
                  .per_channel = products,
                  .per_row_and_channel = width * products};
  return {stage};
}

}  // namespace sprat
