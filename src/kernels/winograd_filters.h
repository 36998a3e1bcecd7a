// The products of Winograd's F(4, 3) from filters that are transformed as they are read. Transformed weights
// take four times the memory, and on a small image they would come from it slower than they are multiplied.
#pragma once

#include "kernels/product.h"

namespace sprat::kernels::SPRAT_SET {

// Each position's transformed inputs, [tiles][inputs], and its sums, [tiles][outputs].
struct PositionMatrices {
  const std::byte* inputs;
  ptrdiff_t input_tile_bytes;
  ptrdiff_t input_position_bytes;
  std::byte* sums;
  ptrdiff_t sum_tile_bytes;
  ptrdiff_t sum_position_bytes;
  ptrdiff_t tiles;
  ptrdiff_t depth;
};

// For two vectors of outputs. It takes a few inputs and half the positions at a time, so that their weights
// never leave the first-level cache.
class FilterProducts {
 public:
  static constexpr ptrdiff_t input_bytes = ptrdiff_t{9} * 2 * vector_bytes;

  // `filters` is [inputs][3][3][two vectors].
  static void multiply(const PositionMatrices& shared, const std::byte* filters) {
    const PositionMatrices all = shared;  // Or every store would force it to be read again.
    for (ptrdiff_t position = 0; position < positions; ++position) {
      for (ptrdiff_t tile = 0; tile < all.tiles; ++tile) {
        std::byte* sums = all.sums + position * all.sum_position_bytes + tile * all.sum_tile_bytes;
        store(sums, F32{});
        store(sums + vector_bytes, F32{});
      }
    }
    Block weights;
    for (ptrdiff_t first = 0; first < all.depth; first += block, filters += block * input_bytes) {
      const ptrdiff_t steps = least(block, all.depth - first);
      const std::byte* ahead = filters + block * input_bytes;
      const std::byte* inputs = all.inputs + 4 * first;
      std::byte* sums = all.sums;
      for (ptrdiff_t half = 0; half < 2; ++half) {
        (half == 0 ? transform<false> : transform<true>)(weights, filters, steps);
        for (const Steps& position : weights) {
          prefetch(ahead, block * input_bytes / positions);
          ahead += block * input_bytes / positions;
          add_position(all, position, steps, inputs, sums);
          inputs += all.input_position_bytes;
          sums += all.sum_position_bytes;
        }
      }
    }
    divide(all);
  }

 private:
  static constexpr ptrdiff_t block = 128 / lanes;
  static constexpr ptrdiff_t positions = 36;
  // One more step, so that positions do not share cache sets.
  using Steps = F32[block + 1][2];
  using Block = Steps[positions / 2];

  // A filter's polynomial at three of the points: 0, 1 and -1, or 2, -2 and infinity.
  template <bool Later>
  SPRAT_INLINE static void at_points(F32* to, F32 a, F32 b, F32 c) {
    const F32 even = Later ? multiply_add(c, splat<F32>(4.0F), a) : a + c;
    const F32 odd = Later ? b + b : b;
    to[0] = Later ? even + odd : a;
    to[1] = Later ? even - odd : even + odd;
    to[2] = Later ? c : even - odd;
  }

  template <bool Later>
  static void transform(Block& weights, const std::byte* filters, ptrdiff_t steps) {
    for (ptrdiff_t step = 0; step < steps; ++step, filters += input_bytes) {
      SPRAT_UNROLL
      for (ptrdiff_t v = 0; v < 2; ++v) {
        const auto tap = [&](ptrdiff_t index) { return load<F32>(filters + (2 * index + v) * vector_bytes); };
        F32 columns[3][3];
        SPRAT_UNROLL
        for (ptrdiff_t x = 0; x < 3; ++x) at_points<Later>(columns[x], tap(x), tap(3 + x), tap(6 + x));
        SPRAT_UNROLL
        for (ptrdiff_t y = 0; y < 3; ++y) {
          F32 row[6];
          at_points<false>(row, columns[0][y], columns[1][y], columns[2][y]);
          at_points<true>(row + 3, columns[0][y], columns[1][y], columns[2][y]);
          SPRAT_UNROLL
          for (ptrdiff_t x = 0; x < 6; ++x) weights[6 * y + x][step][v] = row[x];
        }
      }
    }
  }

  SPRAT_INLINE static void add_position(const PositionMatrices& all, const Steps& weights, ptrdiff_t steps,
                                        const std::byte* inputs, std::byte* sums) {
    ptrdiff_t tile = 0;
    for (; tile + 4 <= all.tiles; tile += 4)
      add_tiles<4>(all, weights, steps, inputs + tile * all.input_tile_bytes,
                   sums + tile * all.sum_tile_bytes);
    for (; tile < all.tiles; ++tile)
      add_tiles<1>(all, weights, steps, inputs + tile * all.input_tile_bytes,
                   sums + tile * all.sum_tile_bytes);
  }

  template <ptrdiff_t Count>
  SPRAT_INLINE static void add_tiles(const PositionMatrices& all, const Steps& weights, ptrdiff_t steps,
                                     const std::byte* inputs, std::byte* sums) {
    const auto sum_at = [&](ptrdiff_t i) { return sums + i / 2 * all.sum_tile_bytes + i % 2 * vector_bytes; };
    F32 totals[2 * Count];
    SPRAT_UNROLL
    for (ptrdiff_t i = 0; i < Count; ++i)
      __builtin_prefetch(inputs + i * all.input_tile_bytes + 2 * all.input_position_bytes);
    SPRAT_UNROLL
    for (ptrdiff_t i = 0; i < 2 * Count; ++i) totals[i] = load<F32>(sum_at(i));
    for (ptrdiff_t step = 0; step < steps; ++step) {
      const F32 left = weights[step][0];
      const F32 right = weights[step][1];
      SPRAT_UNROLL
      for (ptrdiff_t i = 0; i < Count; ++i) {
        const F32 input = splat<F32>(load<float>(inputs + i * all.input_tile_bytes + 4 * step));
        totals[2 * i] = multiply_add(input, left, totals[2 * i]);
        totals[2 * i + 1] = multiply_add(input, right, totals[2 * i + 1]);
      }
    }
    SPRAT_UNROLL
    for (ptrdiff_t i = 0; i < 2 * Count; ++i) store(sum_at(i), totals[i]);
  }

  // By each point's distances to the others, which `at_points` left out.
  static void divide(const PositionMatrices& all) {
    static constexpr float factors[] = {1.0F / 4, -1.0F / 6, -1.0F / 6, 1.0F / 24, 1.0F / 24, 1};
    for (ptrdiff_t position = 0; position < positions; ++position) {
      const float factor = factors[position / 6] * factors[position % 6];
      for (ptrdiff_t i = 0; i < 2 * all.tiles; ++i) {
        std::byte* sum =
            all.sums + position * all.sum_position_bytes + i / 2 * all.sum_tile_bytes + i % 2 * vector_bytes;
        store(sum, load<F32>(sum) * factor);
      }
    }
  }
};

}  // namespace sprat::kernels::SPRAT_SET
