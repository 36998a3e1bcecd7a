#include "data/resize.h"

#include <algorithm>
#include <cmath>

namespace sprat::data {
namespace {

// Pillow's fixed point, which leaves room for a sum of bytes in 32 bits.
constexpr int weight_bits = 22;

// A run of source pixels and their weights.
struct Taps {
  int64_t first = 0;
  std::vector<int32_t> weights;
};

// The triangle widens when shrinking, so that every source pixel counts.
Taps taps_at(int64_t position, int64_t from, int64_t to) {
  const double ratio = static_cast<double>(from) / static_cast<double>(to);
  const double centre = (static_cast<double>(position) + 0.5) * ratio, reach = std::max(ratio, 1.0);
  const auto height = [&](int64_t i) {
    return std::max(0.0, 1 - std::abs(static_cast<double>(i) + 0.5 - centre) / reach);
  };
  Taps taps{std::max<int64_t>(0, std::llround(centre - reach))};
  const int64_t end = std::min<int64_t>(from, std::llround(centre + reach));
  double sum = 0;
  for (int64_t i = taps.first; i < end; ++i) sum += height(i);
  for (int64_t i = taps.first; i < end; ++i)
    taps.weights.push_back(static_cast<int32_t>(std::lround(height(i) / sum * (1 << weight_bits))));
  return taps;
}

// For the middle `kept` of `to` pixels.
std::vector<Taps> central_taps(int64_t from, int64_t to, int64_t kept) {
  const auto margin = static_cast<int64_t>(std::nearbyint(static_cast<double>(to - kept) / 2));
  std::vector<Taps> all;
  for (int64_t i = 0; i < kept; ++i) all.push_back(taps_at(margin + i, from, to));
  return all;
}

uint8_t blend(const uint8_t* in, int64_t stride, const Taps& taps) {
  int32_t sum = 1 << (weight_bits - 1);
  for (int64_t at = 0; const int32_t weight : taps.weights) {
    sum += weight * in[at];
    at += stride;
  }
  return static_cast<uint8_t>(std::min(sum >> weight_bits, UINT8_MAX));
}

}  // namespace

Image resize_and_crop(const Image& source, Size resized, Size crop) {
  const int64_t channels = source.channels, row_bytes = crop.width * channels;
  const std::vector<Taps> columns = central_taps(source.width, resized.width, crop.width);
  const std::vector<Taps> rows = central_taps(source.height, resized.height, crop.height);
  const int64_t top = rows.front().first, bottom = rows.back().first + std::ssize(rows.back().weights);

  std::vector<uint8_t> narrowed(static_cast<size_t>((bottom - top) * row_bytes));
  uint8_t* out = narrowed.data();
  for (int64_t y = top; y < bottom; ++y) {
    for (const Taps& taps : columns) {
      const uint8_t* in = source.pixels.data() + (y * source.width + taps.first) * channels;
      for (int64_t channel = 0; channel < channels; ++channel) *out++ = blend(in + channel, channels, taps);
    }
  }

  Image result{crop.height, crop.width, channels,
               std::vector<uint8_t>(static_cast<size_t>(crop.height * row_bytes))};
  out = result.pixels.data();
  for (const Taps& taps : rows) {
    const uint8_t* in = narrowed.data() + (taps.first - top) * row_bytes;
    for (int64_t i = 0; i < row_bytes; ++i) *out++ = blend(in + i, row_bytes, taps);
  }
  return result;
}

}  // namespace sprat::data
