// Keeps float Winograd from changing what a convolution means.
//
// Winograd mixes all the pixels of a patch, so each output gets rounding errors in proportion to the whole
// patch, and any NaN or infinity in it. That is harmless while the patch holds values of a like size. The
// guard measures energies, which are sums of squares. It computes a tile again, directly, if the tile is not
// finite, if one window is far quieter than another, or if one pixel drowns the rest. So a window of zeros
// gives exactly the bias, and an outlier reaches only the windows that hold it.
#pragma once

#include "kernels/simd/across.h"

namespace sprat::kernels::SPRAT_SET {

// It runs after the strip's outputs are stored. Scratch: [one window][each padded pixel's energy].
template <int Tile>
class WinogradGuard {
 public:
  explicit WinogradGuard(const Work& work)
      : work_(work),
        p_(params_of<WinogradParams>(work)),
        rows_(work.row_end - work.row_begin),
        stride_(round_up(p_.columns.output, Tile) + 2),
        window_(reinterpret_cast<float*>(work.scratch)),
        energies_(window_ + 9 * ptrdiff_t{p_.inputs}) {}

  void run() const {
    __builtin_memset(energies_, 0, sizeof(float) * (round_up(rows_, Tile) + 2) * stride_);
    measure_pixels();
    for (ptrdiff_t top = 0; top < rows_; top += Tile) {
      for (ptrdiff_t left = 0; left < p_.columns.output; left += Tile) check_tile(top, left);
    }
  }

 private:
  static constexpr ptrdiff_t side = Tile + 2;
  // Winograd's error is a few millionths of the loudest window's result. At this ratio of energies, which is
  // 16 in amplitude, it is still below 1e-4 of the quietest's.
  static constexpr float widest_ratio = 256;

  // By its place in the strip's padded input. Null in the padding.
  const float* pixel(ptrdiff_t row, ptrdiff_t column) const {
    const ptrdiff_t y = work_.row_begin + row - p_.rows.pad;
    const ptrdiff_t x = column - p_.columns.pad;
    if (y < 0 || y >= p_.rows.input || x < 0 || x >= p_.columns.input) return nullptr;
    return reinterpret_cast<const float*>(work_.input) +
           ((y - work_.input_first_row) * p_.columns.input + x) * p_.inputs;
  }

  void measure_pixels() const {
    const ptrdiff_t inputs = p_.inputs;
    for (ptrdiff_t row = 0; row < rows_ + 2; ++row) {
      const float* values = pixel(row, p_.columns.pad);
      if (values == nullptr) continue;
      float* energies = energies_ + row * stride_ + p_.columns.pad;
      for (ptrdiff_t x = 0; x < p_.columns.input; ++x, values += inputs) {
        const auto square = [=](ptrdiff_t at, ptrdiff_t count) __attribute__((always_inline)) {
          const F32 some = Floats32{values}(at, count);
          return some * some;
        };
        energies[x] = across_run(inputs, 0, square, [](F32 a, F32 b) { return a + b; })[0];
      }
    }
  }

  bool is_even(ptrdiff_t top, ptrdiff_t left, ptrdiff_t height, ptrdiff_t width) const {
    const auto larger = [](float a, float b) { return a > b ? a : b; };
    float triples[side][Tile];
    float loudest_pixel = 0;
    for (ptrdiff_t y = 0; y < side; ++y) {
      const float* row = energies_ + (top + y) * stride_ + left;
      for (ptrdiff_t x = 0; x < Tile; ++x) triples[y][x] = row[x] + row[x + 1] + row[x + 2];
      // Only these can lie in every window of the tile.
      if (y < 3) loudest_pixel = larger(larger(row[0], row[1]), larger(row[2], loudest_pixel));
    }
    float total = 0;
    float loudest = 0;
    float quietest = infinity;
    for (ptrdiff_t y = 0; y < height; ++y) {
      for (ptrdiff_t x = 0; x < width; ++x) {
        const float energy = triples[y][x] + triples[y + 1][x] + triples[y + 2][x];
        total += energy;
        loudest = larger(energy, loudest);
        quietest = energy < quietest ? energy : quietest;
      }
    }
    return total < infinity && quietest * widest_ratio >= loudest &&
           (loudest - loudest_pixel) * widest_ratio >= loudest;
  }

  void check_tile(ptrdiff_t top, ptrdiff_t left) const {
    const ptrdiff_t height = least(Tile, rows_ - top);
    const ptrdiff_t width = least(Tile, p_.columns.output - left);
    if (is_even(top, left, height, width)) return;
    for (ptrdiff_t y = top; y < top + height; ++y) {
      for (ptrdiff_t x = left; x < left + width; ++x) convolve_directly(y, x);
    }
  }

  // Copies an output's window in the order of a filter. Returns whether it holds anything but zeros.
  bool gather_window(ptrdiff_t row, ptrdiff_t column) const {
    bool any = false;
    for (ptrdiff_t tap = 0; tap < 9; ++tap) {
      const float* values = pixel(row + tap / 3, column + tap % 3);
      for (ptrdiff_t input = 0; input < p_.inputs; ++input) {
        const float value = values == nullptr ? 0 : values[input];
        window_[p_.taps_last != 0 ? 9 * input + tap : tap * p_.inputs + input] = value;
        any |= value != 0;
      }
    }
    return any;
  }

  void convolve_directly(ptrdiff_t row, ptrdiff_t column) const {
    const ptrdiff_t depth = gather_window(row, column) ? 9 * ptrdiff_t{p_.inputs} : 0;
    const Clamp clamp(p_.range);
    std::byte* results = work_.output + 4 * (row * p_.columns.output + column) * p_.outputs;
    for (ptrdiff_t channel = work_.channel_begin; channel < work_.channel_end; ++channel) {
      const std::byte* filter = work_.operands[1] + 4 * channel * depth;
      const F32 sum = sum_of_run(depth, [&](ptrdiff_t at, ptrdiff_t count) __attribute__((always_inline)) {
        return Floats32{window_}(at, count) * load_first<F32>(filter + 4 * at, 4 * count);
      });
      store(results + 4 * channel, clamp(sum + load<float>(work_.operands[0] + 4 * channel))[0]);
    }
  }

  const Work& work_;
  const WinogradParams& p_;
  ptrdiff_t rows_;
  ptrdiff_t stride_;  // Between rows of energies.
  float* window_;
  float* energies_;
};

}  // namespace sprat::kernels::SPRAT_SET
