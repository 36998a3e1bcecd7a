#include "quantize/rounding.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "base/checked.h"

namespace sprat::quantizer {
namespace {

// Time and memory grow in proportion to it.
constexpr int64_t block_inputs = 256;
// A bias of more steps would not come back whole from a float.
constexpr float most_bias_steps = 1 << 21;
constexpr float least_scale = 1e-12F;
constexpr int64_t together = 4;

Shape as_image(Value x, Value layer) {
  return layer.is(ops::conv_op) ? x.shape() : Shape{1, 1, 1, x.shape().back()};
}

// Adds the outer products of `together` patches.
void add_products(const float* __restrict patches, int64_t size, float* __restrict products) {
  for (int64_t i = 0; i < size; ++i) {
    const float a = patches[i], b = patches[size + i], c = patches[2 * size + i], d = patches[3 * size + i];
    if (a == 0 && b == 0 && c == 0 && d == 0) continue;
    float* row = products + i * size;
    for (int64_t j = 0; j <= i; ++j)
      row[j] +=
          (a * patches[j] + b * patches[size + j]) + (c * patches[2 * size + j] + d * patches[3 * size + j]);
  }
}

}  // namespace

PatchStatistics::PatchStatistics(Value layer)
    : attrs_(layer.attrs<ConvAttrs>()),
      input_(as_image(layer.input(0), layer)),
      result_(as_image(layer, layer)),
      depth_(input_[3] / attrs_.groups),
      has_known_images_(!layer.is(ops::conv_op) || !layer.input(0)->open) {
  const int64_t each = std::max<int64_t>(block_inputs / taps(), 1);
  for (int64_t group = 0; group < attrs_.groups; ++group) {
    for (int64_t first = 0; first < depth_; first += each)
      blocks_.push_back({group, first, std::min(each, depth_ - first)});
  }
}

void PatchStatistics::gather(const float* input, int64_t position, const Block& block, float* patch) const {
  const int64_t image = position / (result_[1] * result_[2]);
  for (int64_t tap = 0; tap < taps(); ++tap, patch += block.channels) {
    const int64_t y = attrs_.rows.start(position / result_[2] % result_[1]) +
                      tap / attrs_.columns.size * attrs_.rows.dilation;
    const int64_t x =
        attrs_.columns.start(position % result_[2]) + tap % attrs_.columns.size * attrs_.columns.dilation;
    if (y < 0 || y >= input_[1] || x < 0 || x >= input_[2]) continue;
    const int64_t pixel = (image * input_[1] + y) * input_[2] + x;
    std::copy_n(input + pixel * input_[3] + block.group * depth_ + block.first_channel, block.channels,
                patch);
  }
}

// A factor that shrinks a sample far larger than those before it, which would otherwise stand for them all.
float PatchStatistics::trust_in(const float* input) {
  constexpr double most_unusual = 4;
  double size = 0;
  for (int64_t i = 0, count = input_.elements(); i < count; ++i) size += std::abs(input[i]);
  if (size == 0) return 1;
  size /= static_cast<double>(input_[0]);
  const double usual = samples_ == 0 ? size : std::exp(log_sizes_ / samples_);
  log_sizes_ += std::log(size);
  ++samples_;
  return static_cast<float>(std::min(most_unusual * usual / size, 1.0));
}

void PatchStatistics::add(std::span<const float> values, int64_t most, uint32_t seed) {
  // A window so large has a covariance that would take longer than it is worth.
  if (taps() > 4 * block_inputs || !has_known_images_ || values.empty()) return;
  const float* input = values.data();
  input_[0] = result_[0] = std::ssize(values) / input_.product(1, 4);
  const int64_t positions = result_.product(0, 3);
  const int64_t count = std::min(most, positions);
  // One from each of `count` equal stretches.
  std::mt19937 random(seed);
  std::vector<int64_t> chosen;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t first = i * positions / count;
    chosen.push_back(first + static_cast<int64_t>(random()) % ((i + 1) * positions / count - first));
  }
  const float trust = trust_in(input);
  std::vector<float> patches;
  for (Block& block : blocks_) {
    const int64_t size = taps() * block.channels;
    block.sums.resize(size);
    block.products.resize(size * size);
    patches.assign(round_up(count, together) * size, 0);
    for (int64_t i = 0; i < count; ++i) {
      gather(input, chosen[i], block, &patches[i * size]);
      for (int64_t j = 0; j < size; ++j) block.sums[j] += patches[i * size + j] *= trust;
    }
    for (int64_t i = 0; i < count; i += together)
      add_products(&patches[i * size], size, block.products.data());
  }
  patches_ += count;
}

// The L of covariance = L D L^T. With it, an error e costs the sum over j of D[j] * (e[j] + the sum over
// i > j of L[i][j] * e[i])^2, so weight j should aim that far off its own value.
std::vector<float> PatchStatistics::carry_factors(const Block& block) const {
  const int64_t size = taps() * block.channels;
  std::vector<float> factors(size * size);
  if (patches_ == 0) return factors;
  const auto count = static_cast<double>(patches_);
  // The fewer the patches, the less their correlations are trusted.
  const double damping = 0.01 + static_cast<double>(size) / count / 4;
  std::vector<double> lower(size * size);
  std::vector<double> diagonal(size);
  std::vector<double> scaled(size);
  for (int64_t i = 0; i < size; ++i) {
    for (int64_t j = 0; j <= i; ++j) {
      const double moment = block.products[i * size + j] / count;
      double rest = moment - block.sums[i] / count * (block.sums[j] / count);
      // The second term covers the rounding of the float sums.
      if (j == i) rest = std::max(rest, 0.0) * (1 + damping) + 1e-3 * moment;
      for (int64_t k = 0; k < j; ++k) rest -= scaled[k] * lower[j * size + k];
      (j == i ? diagonal[i] : scaled[j]) = rest;
      if (j < i && diagonal[j] > 0) lower[i * size + j] = rest / diagonal[j];
    }
  }
  std::ranges::copy(lower, factors.begin());
  return factors;
}

RoundedWeights PatchStatistics::round(std::span<const float> weights, std::span<const float> bias,
                                      float input_scale) const {
  const int64_t outputs = result_[3];
  const int64_t row = taps() * depth_;
  RoundedWeights rounded = {Buffer(weights.size()), {}, {bias.begin(), bias.end()}};
  for (int64_t output = 0; output < outputs; ++output) {
    float scale =
        std::max(least_scale, input_scale > 0 ? std::abs(bias[output]) / input_scale / most_bias_steps : 0);
    for (const float weight : weights.subspan(output * row, row))
      scale = std::max(scale, std::abs(weight) / INT8_MAX);
    rounded.scales.push_back(scale);
  }
  const int64_t group_outputs = outputs / attrs_.groups;
  std::vector<float> carried;
  for (const Block& block : blocks_) {
    const int64_t size = taps() * block.channels;
    const std::vector<float> factors = patches_ > 0 ? carry_factors(block) : std::vector<float>();
    for (int64_t output = block.group * group_outputs; output < (block.group + 1) * group_outputs; ++output) {
      const float scale = rounded.scales[output];
      carried.assign(size, 0);
      double lost = 0;
      for (int64_t i = size - 1; i >= 0; --i) {
        const int64_t at =
            output * row + i / block.channels * depth_ + block.first_channel + i % block.channels;
        const float exact = weights[at] / scale;
        // An input that the samples hardly show must not be trusted with a large correction.
        constexpr float most_carried = 3;
        const float code = std::clamp(std::rint(exact + std::clamp(carried[i], -most_carried, most_carried)),
                                      -127.0F, 127.0F);
        rounded.codes.as<int8_t>()[at] = static_cast<int8_t>(code);
        if (patches_ == 0) continue;
        const float error = exact - code;
        for (int64_t j = 0; j < i; ++j) carried[j] += factors[i * size + j] * error;
        lost += error * block.sums[i];
      }
      if (patches_ > 0)
        rounded.bias[output] += static_cast<float>(lost / static_cast<double>(patches_)) * scale;
    }
  }
  return rounded;
}

}  // namespace sprat::quantizer
