// The one matrix product behind covariances, their factors and the passing on of rounding errors. Its sums
// have one order on every CPU.
#pragma once

#include <cstdint>
#include <cstring>

namespace sprat::quantizer {

typedef float Lanes __attribute__((vector_size(16)));

inline constexpr int64_t tile_rows = 4;
inline constexpr int64_t tile_columns = 8;

inline Lanes load_lanes(const float* from) {
  Lanes lanes;
  std::memcpy(&lanes, from, sizeof lanes);
  return lanes;
}

// Element (i, k) lies at data[i * row + k * depth].
struct LeftFactor {
  const float* data;
  int64_t row;
  int64_t depth;
};

// to[i][j] += the sum over k of a(i, k) * b[k][j], for one tile. The rows of `b` and `to` are `stride` apart.
inline void add_tile(const LeftFactor& a, const float* b, int64_t depth, int64_t stride, float* to) {
  Lanes sums[tile_rows][2] = {};
  for (int64_t k = 0; k < depth; ++k) {
    const Lanes right[2] = {load_lanes(b + k * stride), load_lanes(b + k * stride + 4)};
    for (int64_t i = 0; i < tile_rows; ++i) {
      const float left = a.data[i * a.row + k * a.depth];
      sums[i][0] += left * right[0];
      sums[i][1] += left * right[1];
    }
  }
  for (int64_t i = 0; i < tile_rows; ++i) {
    const Lanes row[2] = {load_lanes(to + i * stride) + sums[i][0],
                          load_lanes(to + i * stride + 4) + sums[i][1]};
    std::memcpy(to + i * stride, row, sizeof row);
  }
}

// For magnitudes below 2^22. Unlike std::rint, this is an instruction on every CPU.
template <class Floats>
Floats nearest_integer(Floats x) {
  constexpr float shift = 0x1.8p23F;
  return (x + shift) - shift;
}

}  // namespace sprat::quantizer
