#include "quantize/rounding.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/checked.h"
#include "quantize/products.h"

namespace sprat::quantizer {
namespace {

// A bias of more steps would not come back whole from a float.
constexpr float most_bias_steps = 1 << 21;
constexpr float least_scale = 1e-12F;
// An input that the samples hardly show must not be trusted with a correction of more steps.
constexpr float most_carried = 3;
constexpr int64_t outputs_at_once = 32;

struct Grid {
  float lowest;  // Code.
  float highest;
  std::span<const float> scales;
  int64_t run;  // Of the weights that each scale is for.
};

// A NaN gives `low`.
template <class Floats>
Floats within(Floats x, Floats low, Floats high) {
  x = x > low ? x : low;
  return x < high ? x : high;
}

void round_to_nearest(std::span<const float> weights, const Grid& grid, int8_t* codes) {
  const float* from = weights.data();
  for (const float scale : grid.scales) {
    for (int64_t i = 0, run = grid.run; i < run; ++i)
      codes[i] = static_cast<int8_t>(nearest_integer(within(from[i] / scale, grid.lowest, grid.highest)));
    from += grid.run;
    codes += grid.run;
  }
}

// Rounds the weights that one block of inputs meets, for several outputs side by side.
class BlockRounder {
 public:
  BlockRounder(const Weights& weights, const PatchStatistics::Block& block, const Grid& grid, bool centred)
      : weights_(weights),
        block_(block),
        grid_(grid),
        row_(std::ssize(weights.values) / weights.outputs),
        factors_(weights.patches->factors_of(block, centred)),
        errors_(block.stride * outputs_at_once) {
    for (const int64_t i : factors_.order) positions_.push_back(block.position(i, weights.patches->depth()));
  }

  void round(int64_t first_output, int64_t outputs, int8_t* codes, std::span<float> bias) {
    const int64_t stride = block_.stride;
    const int64_t end = round_up(block_.size, tile_rows);
    for (int64_t first = end - tile_rows; first >= 0; first -= tile_rows) {
      const int64_t next = first + tile_rows;
      float carried[tile_rows][outputs_at_once] = {};
      for (int64_t o = 0; next < end && o < outputs; o += tile_columns) {
        add_tile({&factors_.upper[first * stride + next], stride, 1}, &errors_[next * outputs_at_once + o],
                 end - next, outputs_at_once, &carried[0][o]);
      }
      for (int64_t j = std::min(next, block_.size) - 1; j >= first; --j) {
        float* own = carried[j - first];
        for (int64_t i = j + 1; i < next; ++i) {
          const float factor = factors_.upper[j * stride + i];
          for (int64_t o = 0; o < outputs; ++o) own[o] += factor * errors_[i * outputs_at_once + o];
        }
        round_input(j, first_output, outputs, own, codes);
      }
    }
    for (int64_t o = 0; !bias.empty() && o < outputs; ++o) {
      double lost = 0;
      for (int64_t j = 0; j < block_.size; ++j)
        lost += errors_[j * outputs_at_once + o] * block_.sums[factors_.order[j]];
      bias[first_output + o] += static_cast<float>(lost / static_cast<double>(weights_.patches->count()));
    }
  }

 private:
  void round_input(int64_t j, int64_t first_output, int64_t outputs, const float* carried, int8_t* codes) {
    const int64_t first = first_output * row_ + positions_[j];
    const float* scales = &grid_.scales[first / grid_.run];
    const int64_t scales_in_row = row_ / grid_.run;
    for (int64_t o = 0; o < outputs; ++o) {
      const float weight = weights_.values[first + o * row_];
      const float scale = scales[o * scales_in_row];
      const float aim = weight / scale + within(carried[o] / scale, -most_carried, most_carried);
      const float code = nearest_integer(within(aim, grid_.lowest, grid_.highest));
      codes[first + o * row_] = static_cast<int8_t>(code);
      errors_[j * outputs_at_once + o] = weight - code * scale;
    }
  }

  const Weights& weights_;
  const PatchStatistics::Block& block_;
  const Grid& grid_;
  int64_t row_;
  PatchStatistics::Factors factors_;
  std::vector<int64_t> positions_;  // Within a row of the weights, for each input in the factors' order.
  std::vector<float> errors_;       // By input in that order, and output.
};

bool has_patches(const Weights& weights) {
  return weights.patches != nullptr && weights.patches->count() > 0;
}

Buffer codes_on(const Weights& weights, const Grid& grid, std::span<float> bias) {
  Buffer codes(weights.values.size());
  if (!has_patches(weights)) {
    round_to_nearest(weights.values, grid, codes.as<int8_t>());
    return codes;
  }
  const int64_t each = weights.outputs / weights.patches->groups();
  for (const PatchStatistics::Block& block : weights.patches->blocks()) {
    BlockRounder rounder(weights, block, grid, !bias.empty());
    for (int64_t first = 0; first < each; first += outputs_at_once)
      rounder.round(block.group * each + first, std::min(outputs_at_once, each - first), codes.as<int8_t>(),
                    bias);
  }
  return codes;
}

// Of each input, as a share of the largest.
std::vector<float> mean_squares(const Weights& weights) {
  std::vector<float> squares(weights.values.size() / static_cast<size_t>(weights.outputs));
  for (const PatchStatistics::Block& block : has_patches(weights)
                                                 ? std::span(weights.patches->blocks())
                                                 : std::span<const PatchStatistics::Block>()) {
    for (int64_t i = 0; i < block.size; ++i)
      squares[block.first_channel + i] = block.products[i * (block.stride + 1)];
  }
  const float largest = std::ranges::max(squares);
  for (float& square : squares) square = std::isnormal(largest) ? square / largest + 1e-9F : 1;
  return squares;
}

float as_bfloat16(float value) {
  return std::bit_cast<float>((std::bit_cast<uint32_t>(value) + 0x8000U) & 0xffff0000U);
}

// Of a few that clip the largest weight a little or leave it room, the one with the least weighted error.
float group_scale(std::span<const float> weights, const float* importance, bool may_be_negative) {
  constexpr float shares[] = {1, 1.1F, 1.05F, 0.95F, 0.9F, 0.85F, 0.8F};
  // The least that float16 holds as exactly.
  constexpr float least_group_scale = 0x1p-17F;
  float lowest = 0;
  float highest = 0;
  for (const float weight : weights) {
    lowest = std::min(lowest, weight);
    highest = std::max(highest, weight);
  }
  const float sign = may_be_negative && highest > -lowest ? -1 : 1;
  const float fitting = sign < 0 ? std::max(highest / 8, -lowest / 7) : std::max(highest / 7, -lowest / 8);
  if (fitting < least_group_scale) return as_bfloat16(fitting == 0 ? 1 : std::max(fitting, least_scale));
  float best = as_bfloat16(sign * fitting);
  float least = HUGE_VALF;
  for (const float share : shares) {
    const float scale = as_bfloat16(sign * fitting * share);
    const float inverse = 1 / scale;
    Lanes errors = {};
    for (size_t i = 0; i < weights.size(); i += 4) {
      const Lanes own = load_lanes(&weights[i]);
      const Lanes error = own - scale * nearest_integer(within(own * inverse, Lanes{} - 8, Lanes{} + 7));
      errors += error * error * load_lanes(importance + i);
    }
    if (const float error = (errors[0] + errors[1]) + (errors[2] + errors[3]); error < least) {
      least = error;
      best = scale;
    }
  }
  return best;
}

}  // namespace

std::vector<float> RoundedWeights::reals(int64_t count) const {
  std::vector<float> values(static_cast<size_t>(count));
  const size_t run = values.size() / scales.size();
  for (size_t first = 0; const float scale : scales) {
    for (size_t i = first; i < first + run; ++i) {
      const int code =
          dtype == DType::int8 ? codes.as<int8_t>()[i] : (codes.as<uint8_t>()[i / 2] >> (i % 2 * 4) & 15) - 8;
      values[i] = scale * static_cast<float>(code);
    }
    first += run;
  }
  return values;
}

RoundedWeights round_to_int8(const Weights& weights, std::span<const float> bias, float input_scale) {
  const int64_t row = std::ssize(weights.values) / weights.outputs;
  RoundedWeights rounded = {.bias = {bias.begin(), bias.end()}};
  for (int64_t output = 0; output < weights.outputs; ++output) {
    // The order of magnitudes is that of their bits, whose maximum is a vector instruction.
    int32_t peak = 0;
    for (const float weight : weights.values.subspan(output * row, row))
      peak = std::max(peak, std::bit_cast<int32_t>(weight) & INT32_MAX);
    rounded.scales.push_back(
        std::max({least_scale, std::bit_cast<float>(peak) / INT8_MAX,
                  input_scale > 0 ? std::abs(bias[output]) / input_scale / most_bias_steps : 0}));
  }
  rounded.codes = codes_on(weights, {-INT8_MAX, INT8_MAX, rounded.scales, row}, rounded.bias);
  return rounded;
}

RoundedWeights round_to_int4(const Weights& weights, int64_t group, bool signed_scales) {
  const std::vector<float> importance = mean_squares(weights);
  RoundedWeights rounded = {DType::uint4, Buffer(weights.values.size() / 2)};
  const auto run = static_cast<size_t>(group);
  for (size_t first = 0; first < weights.values.size(); first += run) {
    rounded.scales.push_back(group_scale(weights.values.subspan(first, run),
                                         &importance[first % importance.size()], signed_scales));
  }
  const Buffer codes = codes_on(weights, {-8, 7, rounded.scales, group}, {});
  const int8_t* pair = codes.as<int8_t>();
  for (uint8_t& byte : std::span(rounded.codes.as<uint8_t>(), rounded.codes.size())) {
    byte = static_cast<uint8_t>((pair[0] + 8) | (pair[1] + 8) << 4);
    pair += 2;
  }
  return rounded;
}

}  // namespace sprat::quantizer
