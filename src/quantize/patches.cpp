#include "quantize/patches.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "base/checked.h"
#include "quantize/products.h"

namespace sprat::quantizer {
namespace {

// A larger window has a covariance that would take longer than it is worth.
constexpr int64_t most_taps = 1024;
// So many stay in the cache.
constexpr int64_t patches_at_once = 128;

Shape as_image(Value x, Value layer) {
  return layer.is(ops::conv_op) ? x.dims().hint() : Shape{1, 1, 1, x.dims().back().hint()};
}

// Long rows are an odd number of cache lines, so that a column does not fall into a few of the cache's sets.
int64_t stride_for(int64_t size) {
  return size <= 64 ? round_up(size, tile_columns) : round_up(size, 16) | 16;
}

}  // namespace

PatchStatistics::PatchStatistics(Value layer, int64_t block_inputs)
    : attrs_(layer.attrs<ConvAttrs>()),
      input_(as_image(layer.input(0), layer)),
      result_(as_image(layer, layer)),
      depth_(input_[3] / attrs_.groups),
      is_conv_(layer.is(ops::conv_op)),
      has_fixed_images_(!is_conv_ || !layer.input(0)->open) {
  const int64_t each = ceil_div(depth_, ceil_div(depth_, std::max<int64_t>(block_inputs / taps(), 1)));
  for (int64_t group = 0; group < attrs_.groups; ++group) {
    for (int64_t first = 0; first < depth_; first += each) {
      const int64_t channels = std::min(each, depth_ - first);
      blocks_.push_back({group, first, channels, channels * taps(), stride_for(channels * taps())});
    }
  }
}

void PatchStatistics::gather(const float* input, int64_t position, const Block& block, float* patch) const {
  const int64_t image = position / (result_[1] * result_[2]);
  const int64_t top = attrs_.rows.start(position / result_[2] % result_[1]);
  const int64_t left = attrs_.columns.start(position % result_[2]);
  for (int64_t row = 0; row < attrs_.rows.size; ++row) {
    for (int64_t column = 0; column < attrs_.columns.size; ++column, patch += block.channels) {
      const int64_t y = top + row * attrs_.rows.dilation;
      const int64_t x = left + column * attrs_.columns.dilation;
      if (y < 0 || y >= input_[1] || x < 0 || x >= input_[2]) continue;
      const int64_t pixel = (image * input_[1] + y) * input_[2] + x;
      std::copy_n(input + pixel * input_[3] + block.group * depth_ + block.first_channel, block.channels,
                  patch);
    }
  }
}

// A factor that shrinks a sample far larger than those before it, which would otherwise stand for them all.
float PatchStatistics::trust_in(std::span<const float> input) {
  constexpr double most_unusual = 4;
  double size = 0;
  for (const float value : input) size += std::abs(value);
  if (size == 0) return 1;
  size /= static_cast<double>(input.size());
  const double usual = samples_ == 0 ? size : std::exp(log_sizes_ / samples_);
  log_sizes_ += std::log(size);
  ++samples_;
  return static_cast<float>(std::min(most_unusual * usual / size, 1.0));
}

void PatchStatistics::add(const Tensor& input, int64_t most, uint32_t seed) {
  const std::span<const float> values = input.values<const float>();
  if (taps() > most_taps || values.empty()) return;
  if (is_conv_ && input.shape().rank() == 4) {
    input_ = input.shape();
    result_[1] = window_positions(attrs_.rows, input_[1]);
    result_[2] = window_positions(attrs_.columns, input_[2]);
  } else if (!has_fixed_images_) {
    return;
  }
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
  const float trust = trust_in(values);
  std::vector<float> patches;
  for (Block& block : blocks_) {
    const int64_t stride = block.stride;
    block.sums.resize(block.size);
    block.products.resize(stride * stride);
    for (int64_t first = 0; first < count; first += patches_at_once) {
      const int64_t taken = std::min(patches_at_once, count - first);
      patches.assign(taken * stride, 0);
      for (int64_t k = 0; k < taken; ++k) {
        gather(values.data(), chosen[first + k], block, &patches[k * stride]);
        for (int64_t i = 0; i < block.size; ++i) block.sums[i] += patches[k * stride + i] *= trust;
      }
      for (int64_t j = 0; j < block.size; j += tile_columns) {
        for (int64_t i = 0; i < std::min(j + tile_columns, block.size); i += tile_rows)
          add_tile({&patches[i], 1, stride}, &patches[j], taken, stride, &block.products[i * stride + j]);
      }
    }
  }
  patches_ += count;
}

PatchStatistics::Factors PatchStatistics::factors_of(const Block& block, bool centred) const {
  const int64_t size = block.size;
  const int64_t stride = block.stride;
  const auto count = static_cast<double>(patches_);
  const auto moment = [&](int64_t i, int64_t j) {
    return block.products[std::min(i, j) * stride + std::max(i, j)] / count;
  };
  const auto covariance = [&](int64_t i, int64_t j) {
    return moment(i, j) - (centred ? block.sums[i] / count * (block.sums[j] / count) : 0);
  };
  Factors factors = {std::vector<int64_t>(size), std::vector<float>(stride * stride)};
  std::iota(factors.order.begin(), factors.order.end(), int64_t{0});
  if (!std::ranges::all_of(factors.order, [&](int64_t i) { return std::isfinite(moment(i, i)); }))
    return factors;
  std::ranges::stable_sort(factors.order, {}, [&](int64_t i) { return covariance(i, i); });

  // The fewer the patches, the less their correlations are trusted.
  const double damping = 0.01 + static_cast<double>(size) / count / 4;
  float* upper = factors.upper.data();
  for (int64_t j = 0; j < size; ++j) {
    const int64_t own = factors.order[j];
    // The second term covers the rounding of the float sums.
    upper[j * stride + j] =
        static_cast<float>(std::max(covariance(own, own), 0.0) * (1 + damping) + 1e-3 * moment(own, own));
    for (int64_t i = j + 1; i < size; ++i)
      upper[j * stride + i] = static_cast<float>(covariance(own, factors.order[i]));
  }
  std::vector<float> scaled(stride * stride);  // -D U.
  for (int64_t first = 0; first < size; first += tile_rows) {
    for (int64_t i = first / tile_columns * tile_columns; i < size; i += tile_columns)
      add_tile({&scaled[first], 1, stride}, upper + i, first, stride, upper + first * stride + i);
    for (int64_t j = first; j < std::min(first + tile_rows, size); ++j) {
      float* row = upper + j * stride;
      for (int64_t k = first; k < j; ++k) {
        const float factor = scaled[k * stride + j];
        for (int64_t i = j; i < size; ++i) row[i] += factor * upper[k * stride + i];
      }
      const float inverse = row[j] > 1e-30F ? 1 / row[j] : 0;
      std::fill_n(row, j + 1, 0.0F);
      for (int64_t i = j + 1; i < size; ++i) {
        scaled[j * stride + i] = -row[i];
        row[i] *= inverse;
      }
    }
  }
  return factors;
}

}  // namespace sprat::quantizer
