// The product of dynamic_linear.cpp for x86 without VNNI. Its byte multiply is twice as fast as widening, as
// long as the products are added in 16 bits. That is exact for small codes, and with a range that outliers
// have set, nearly all codes are near their zero point.
//
// So codes are clamped to the reach that the packer has proved for a block of steps (ByteBlocks), and what is
// cut off is multiplied separately. Rows with too much of that are widened instead. The byte multiply wants
// one factor unsigned, so the weights have 128 added, and each sum starts at -128 times its codes. It may
// wrap on the way.
#pragma once

#include "kernels/product_params.h"
#include "kernels/simd/small_pairs.h"

namespace sprat::kernels::SPRAT_SET {

class BlockProduct {
 public:
  static constexpr ptrdiff_t vectors = geometry.panel_vectors();
  static constexpr ptrdiff_t step_bytes = vectors * vector_bytes;

  // `codes` has rows of 4 * `steps` unsigned bytes, and is followed by this product's own scratch.
  BlockProduct(const ByteBlocks& blocks, ptrdiff_t steps, std::byte* codes, ptrdiff_t most_rows)
      : block_steps_(blocks.steps),
        reach_(blocks.reach),
        steps_(steps),
        stride_(8 * steps),
        codes_(codes),
        staged_(codes + round_up(most_rows * 4 * steps, 64) + 64),
        excesses_(reinterpret_cast<CodeExcess*>(staged_ + most_rows * stride_)) {}

  // `zero_point(row)` is that of its codes.
  template <class ZeroPoint>
  void stage(ptrdiff_t rows, ZeroPoint zero_point) {
    rows_ = rows;
    excess_count_ = 0;
    // A lone row waits for memory either way.
    widened_ = rows == 1;
    for (ptrdiff_t row = 0; row < rows && !widened_; ++row) widened_ = !clamp_row(row, zero_point(row));
    for (ptrdiff_t row = 0; row < rows && widened_; ++row) widen_row(row, zero_point(row));
  }

  // The sums of the weights times the codes less their zero point, in dense rows of a panel's width.
  void multiply(const std::byte* weights, std::byte* sums) const {
    const ptrdiff_t tiles = ceil_div(rows_, tile_rows);
    Ahead ahead = {weights + steps_ * step_bytes, least(64, ceil_div(step_bytes, tiles))};
    for (ptrdiff_t tile = 0, row = 0; tile < tiles; ++tile) {
      const ptrdiff_t count = ceil_div(rows_ - row, tiles - tile);
      run_tile<tile_rows>(count, row, weights, sums + row * step_bytes, ahead);
      row += count;
    }
    for (ptrdiff_t i = 0; i < excess_count_ && !widened_; ++i) {
      const CodeExcess excess = excesses_[i];
      const std::byte* step = weights + ptrdiff_t{excess.input >> 2} * step_bytes;
      const I32 value = splat<I32>(excess.value & 0xffff);
      SPRAT_UNROLL
      for (ptrdiff_t at = 0; at < step_bytes; at += vector_bytes) {
        std::byte* sum = sums + excess.row * step_bytes + at;
        store(sum, dot_pairs(load<I32>(sum), value, load<I32>(step + at) >> (excess.input & 3) * 8 & 255));
      }
    }
  }

  // The same for a lone row, and `Panels` panels that lie `apart`.
  template <int Panels>
  void multiply_row(const std::byte* weights, ptrdiff_t apart, std::byte* sums) const {
    Ahead none = {};
    widened_tile<1, Panels>(0, weights, apart, sums, none);
  }

 private:
  static constexpr int tile_rows = 6;
  using Piece = Vec<uint8_t, 16>;
  using PieceHalves = Vec<uint16_t, 16>;

  struct Ahead {
    const std::byte* address;
    ptrdiff_t step;

    SPRAT_INLINE void fetch() {
      __builtin_prefetch(address, 0, 2);
      address += step;
    }
  };

  // A staged row has the clamped codes, and then a word of two starting sums for each block. Returns false
  // once there are too many excesses.
  bool clamp_row(ptrdiff_t row, int32_t zero_point) {
    const std::byte* codes = codes_ + row * 4 * steps_;
    std::byte* staged = staged_ + row * stride_;
    std::byte* starts = staged + 4 * steps_;
    const auto zero = splat<Piece>(static_cast<uint8_t>(zero_point));
    const auto low = splat<Piece>(static_cast<uint8_t>(most(zero_point - reach_, 0)));
    const auto high = splat<Piece>(static_cast<uint8_t>(least(zero_point + reach_, 255)));
    const ptrdiff_t most_excesses = least(row + 8, rows_) * steps_ / 4;
    const ptrdiff_t depth = 4 * steps_;
    const ptrdiff_t block = 4 * block_steps_;
    int32_t cut = 0;
    for (ptrdiff_t at = 0; at < depth; starts += 4) {
      Vec<int32_t, 16> sums = {};
      for (const ptrdiff_t end = least(at + block, depth); at < end; at += 16) {
        const auto given = load<Piece>(codes + at);
        const Piece kept = min(max(given, low), high);
        store(staged + at, kept - zero);
        sums = dot_small_pairs(sums, bits_as<Vec<int32_t, 16>>(splat<Piece>(uint8_t{128})),
                               bits_as<Vec<int32_t, 16>>(zero - kept));
        for (unsigned beyond = set_bytes(given != kept); beyond != 0; beyond &= beyond - 1) {
          if (excess_count_ == most_excesses) return false;
          const ptrdiff_t input = at + __builtin_ctz(beyond);
          const int32_t value = load<uint8_t>(codes + input) - zero_point - load<int8_t>(staged + input);
          excesses_[excess_count_++] = {static_cast<int32_t>(input), static_cast<int16_t>(row),
                                        static_cast<int16_t>(value)};
          cut += value;
        }
      }
      auto halves = bits_as<PieceHalves>(sums);
      halves += __builtin_shufflevector(halves, halves, 4, 5, 6, 7, 0, 1, 2, 3);
      halves += __builtin_shufflevector(halves, halves, 2, 3, 0, 1, 6, 7, 4, 5);
      store(starts, bits_as<Vec<int32_t, 16>>(halves)[0]);
    }
    starts_[row] = static_cast<int32_t>(0U - 128U * static_cast<uint32_t>(cut));
    return true;
  }

  template <class Mask>
  SPRAT_INLINE static unsigned set_bytes(Mask mask) {
    return static_cast<unsigned>(_mm_movemask_epi8(raw(mask)));
  }

  // A staged row has two words of int16 for each step: its even codes, and then the odd ones.
  void widen_row(ptrdiff_t row, int32_t zero_point) {
    using Words = Vec<int32_t, 16>;
    const auto zero = static_cast<uint16_t>(zero_point);
    Words sums = {};
    for (ptrdiff_t at = 0; at < 4 * steps_; at += 16) {
      const auto pairs = load<PieceHalves>(codes_ + row * 4 * steps_ + at);
      const auto even = bits_as<Words>((pairs & 255) - zero);
      const auto odd = bits_as<Words>((pairs >> 8) - zero);
      sums = dot_pairs(dot_pairs(sums, even, splat<Words>(0x10001)), odd, splat<Words>(0x10001));
      store(staged_ + row * stride_ + 2 * at, __builtin_shufflevector(even, odd, 0, 4, 1, 5));
      store(staged_ + row * stride_ + 2 * at + 16, __builtin_shufflevector(even, odd, 2, 6, 3, 7));
    }
    starts_[row] =
        static_cast<int32_t>(0U - 128U * static_cast<uint32_t>(sums[0] + sums[1] + sums[2] + sums[3]));
  }

  template <int Rows>
  void run_tile(ptrdiff_t rows, ptrdiff_t row, const std::byte* weights, std::byte* sums,
                Ahead& ahead) const {
    if constexpr (Rows > 1) {
      if (rows < Rows) return run_tile<Rows - 1>(rows, row, weights, sums, ahead);
    }
    widened_ ? widened_tile<Rows, 1>(row, weights, 0, sums, ahead)
             : clamped_tile<Rows>(row, weights, sums, ahead);
  }

  template <int Rows>
  [[gnu::noinline]] void clamped_tile(ptrdiff_t row, const std::byte* weights, std::byte* totals,
                                      Ahead& shared) const {
    Ahead ahead = shared;
    const ptrdiff_t stride = stride_;
    const ptrdiff_t block = 4 * block_steps_;
    const std::byte* codes = staged_ + row * stride;
    const std::byte* last = codes + 4 * steps_;
    SPRAT_UNROLL
    for (ptrdiff_t i = 0; i < Rows * vectors; ++i)
      store(totals + i * vector_bytes, splat<I32>(starts_[row + i / vectors]));
    for (const std::byte* starts = last; codes != last; starts += 4) {
      I32 sums[Rows][vectors];
      SPRAT_UNROLL
      for (ptrdiff_t i = 0; i < Rows * vectors; ++i)
        sums[i / vectors][i % vectors] = splat<I32>(load<int32_t>(starts + i / vectors * stride));
      const std::byte* end = codes + least(block, last - codes);
      do {
        I32 columns[vectors];
        SPRAT_UNROLL
        for (ptrdiff_t v = 0; v < vectors; ++v, weights += vector_bytes) columns[v] = load<I32>(weights);
        ahead.fetch();
        SPRAT_UNROLL
        for (ptrdiff_t r = 0; r < Rows; ++r) {
          const I32 word = splat<I32>(load<int32_t>(codes + r * stride));
          SPRAT_UNROLL
          for (ptrdiff_t v = 0; v < vectors; ++v) sums[r][v] = dot_small_pairs(sums[r][v], columns[v], word);
        }
        codes += 4;
      } while (codes != end);
      SPRAT_UNROLL
      for (ptrdiff_t i = 0; i < Rows * vectors; ++i) {
        const I32 total = dot_pairs(load<I32>(totals + i * vector_bytes), sums[i / vectors][i % vectors],
                                    splat<I32>(0x10001));
        store(totals + i * vector_bytes, total);
      }
      asm volatile("" ::: "memory");  // The totals have no registers to stay in.
    }
    shared = ahead;
  }

  template <int Rows, int Panels>
  [[gnu::noinline]] void widened_tile(ptrdiff_t row, const std::byte* weights, ptrdiff_t apart,
                                      std::byte* totals, Ahead& shared) const {
    using Halves = Vec<uint16_t>;
    constexpr ptrdiff_t width = Panels * vectors;
    Ahead ahead = shared;
    const ptrdiff_t stride = stride_;
    const std::byte* codes = staged_ + row * stride;
    I32 sums[Rows][width];
    SPRAT_UNROLL
    for (ptrdiff_t i = 0; i < Rows * width; ++i)
      sums[i / width][i % width] = splat<I32>(starts_[row + i / width]);
    for (const std::byte* end = codes + stride; codes != end; weights += step_bytes) {
      if constexpr (Panels == 1) ahead.fetch();
      SPRAT_UNROLL
      for (int odd = 0; odd < 2; ++odd, codes += 4) {
        SPRAT_UNROLL
        for (ptrdiff_t panel = 0; panel < Panels; ++panel) {
          I32 columns[vectors];
          SPRAT_UNROLL
          for (ptrdiff_t v = 0; v < vectors; ++v) {
            auto pairs = load<Halves>(weights + panel * apart + v * vector_bytes);
            // Two shifts, since a mask would take a register.
            if (odd == 0) asm("vpsllw $8, %1, %0" : "=v"(pairs) : "v"(pairs));
            columns[v] = bits_as<I32>(pairs >> 8);
          }
          SPRAT_UNROLL
          for (ptrdiff_t r = 0; r < Rows; ++r) {
            const I32 word = splat<I32>(load<int32_t>(codes + r * stride));
            SPRAT_UNROLL
            for (ptrdiff_t v = 0; v < vectors; ++v)
              sums[r][panel * vectors + v] = dot_pairs(sums[r][panel * vectors + v], word, columns[v]);
          }
        }
        asm volatile("" ::: "memory");  // Or the weights would be held for the odd codes.
      }
    }
    SPRAT_UNROLL
    for (ptrdiff_t i = 0; i < Rows * width; ++i) store(totals + i * vector_bytes, sums[i / width][i % width]);
    shared = ahead;
  }

  ptrdiff_t block_steps_;
  int32_t reach_;
  ptrdiff_t steps_;
  ptrdiff_t stride_;  // Of staged rows.
  const std::byte* codes_;
  std::byte* staged_;
  CodeExcess* excesses_;
  ptrdiff_t rows_ = 0;
  ptrdiff_t excess_count_ = 0;
  bool widened_ = false;
  int32_t starts_[DynamicLinearParams::block_rows] = {};
};

}  // namespace sprat::kernels::SPRAT_SET
