// Dynamically quantized linear layers with 4-bit weights, which stay packed: a token reads each of them once,
// so memory decides the speed.
//
// A word holds weights of one output as the file does, 0 to 15, the even ones in the low nibbles. The
// codes of a row are signed, and ordered to match. Each block's sum starts at -8 times the sum of its codes,
// which stands for the weights' zero point.
#include "kernels/elementwise.h"
#include "kernels/product_params.h"
#include "kernels/row_range.h"

#ifdef SPRAT_NEON
#include "kernels/arm/nibble_math.h"
#elif defined(__AVX512BW__)
#include "kernels/x86/nibble_pairs.h"
#else
#include "kernels/nibble_math.h"
#endif

namespace sprat::kernels::SPRAT_SET {
namespace {

using Params = NibbleLinearParams;

constexpr ptrdiff_t panel_width = ptrdiff_t{2} * lanes;
// A core reads memory faster as several streams than as one.
constexpr int streams = 4;
// x86's own prefetcher stops at the end of each page.
constexpr ptrdiff_t lead_bytes = 1024;
constexpr uint64_t even_bytes = 0x00ff00ff00ff00ff;

struct RowScale {
  float scale;
  float zero_point;
};

// Puts the even codes before the odd ones, among those that one word of weights meets.
template <int... At>
SPRAT_INLINE U8 evens_first(U8 codes, std::integer_sequence<int, At...> /*positions*/) {
  constexpr int half = geometry.weight_word == 8 ? 8 : 4;
  return __builtin_shufflevector(codes, codes,
                                 (At / (2 * half) * 2 * half + At % half * 2 + At / half % 2)...);
}

// Writes up to a vector past the codes, which are round(x * multiplier) + zero_point - 128.
SPRAT_INLINE void write_codes(const float* x, ptrdiff_t depth, float multiplier, int32_t zero_point,
                              std::byte* codes) {
  const CodePacker pack({.zero_point = static_cast<int16_t>(zero_point), .min_code = 0, .max_code = 255});
  for (ptrdiff_t at = 0; at < depth; at += vector_bytes) {
    const auto part = [&](ptrdiff_t index) {
      const ptrdiff_t first = at + index * lanes;
      return vector_bytes <= Params::block || first < depth
                 ? rounded_within(load<F32>(x + first) * multiplier, -512, 512)
                 : I32{};
    };
    store(codes + at, evens_first(pack.in_order(part(0), part(1), part(2), part(3)) ^ 128,
                                  std::make_integer_sequence<int, vector_bytes>()));
  }
}

// A staged row has its codes, then a starting sum for each block, and then each block's scale.
SPRAT_INLINE ptrdiff_t start_of_block(ptrdiff_t depth, ptrdiff_t at) { return depth + at / 8; }
SPRAT_INLINE ptrdiff_t scale_of_block(ptrdiff_t depth, ptrdiff_t at) { return depth + depth / 8 + at / 8; }

RowScale quantize_groups(const float* x, ptrdiff_t depth, ptrdiff_t size, std::byte* codes) {
  // The last group's codes may spill over the first scales, so these wait in the row after.
  std::byte* scales = codes + scale_of_block(depth, depth) + vector_bytes;
  for (ptrdiff_t first = 0; first < depth; first += size) {
    // As integers, magnitudes have the same order, and NaN is the highest.
    I32 highest = {};
    for (ptrdiff_t at = first; at < first + size; at += lanes)
      highest = max(highest, load<I32>(x + at) & INT32_MAX);
    const float largest = across_lanes(bits_as<F32>(highest), [](F32 a, F32 b) {
      return bits_as<F32>(max(bits_as<I32>(a), bits_as<I32>(b)));
    })[0];
    const float step = largest < infinity ? largest / 127 : __builtin_nanf("");
    write_codes(x + first, size, step >= 0x1p-126F ? 127 / largest : 0, 128, codes + first);
    for (ptrdiff_t at = first; at < first + size; at += Params::block) store(scales + at / 8, step);
  }
  __builtin_memcpy(codes + scale_of_block(depth, 0), scales, static_cast<size_t>(depth) / 8);
  return {1, 0};
}

RowScale quantize_row(const Params& p, const float* x, ptrdiff_t depth, std::byte* codes) {
  if (p.by_groups != 0) return quantize_groups(x, depth, ptrdiff_t{p.group_blocks} * Params::block, codes);
  const RowRange range = range_of_row(x, depth);
  write_codes(x, depth, range.multiplier, range.zero_point, codes);
  // The zero point is taken off in float, and a row of zeros must not magnify what that leaves.
  return {range.all_zero ? 0 : 1.0F / range.multiplier, static_cast<float>(range.zero_point - 128)};
}

void append_starting_sums(std::byte* codes, ptrdiff_t depth) {
  for (ptrdiff_t at = 0; at < depth; at += Params::block) {
    uint64_t pairs = 0;
    SPRAT_UNROLL
    for (ptrdiff_t i = 0; i < Params::block; i += 8) {
      const uint64_t word = load<uint64_t>(codes + at + i) ^ 0x8080808080808080;
      pairs += (word & even_bytes) + (word >> 8 & even_bytes);
    }
    const auto halves = static_cast<uint32_t>(pairs + (pairs >> 32));
    const uint32_t low = 8 * (Params::block / 2 * 128 - (halves & 0xffff));
    const uint32_t high = 8 * (Params::block / 2 * 128 - (halves >> 16));
    store(codes + start_of_block(depth, at), geometry.dot_product ? low + high : (low & 0xffff) | high << 16);
  }
}

struct Tile {
  const Params& p;
  const RowScale* scales;
  std::byte* codes;
  ptrdiff_t code_stride;
  const std::byte* weights;
  ptrdiff_t panel_bytes;
  std::byte* output;
  ptrdiff_t channel_end;
};

// Turns a panel's totals into results, row after row.
class Finisher {
 public:
  SPRAT_INLINE Finisher(const Tile& tile, ptrdiff_t row, ptrdiff_t panel)
      : clamp_(tile.p.range),
        scale_(tile.scales + row),
        stride_(ptrdiff_t{4} * tile.p.extent.channels),
        output_(tile.output + row * stride_ + 4 * panel * panel_width),
        bytes_(4 * (tile.channel_end - panel * panel_width)) {
    const std::byte* header = tile.weights + panel * tile.panel_bytes;
    SPRAT_UNROLL
    for (ptrdiff_t v = 0; v < 2; ++v) {
      biases_[v] = load<F32>(header + v * vector_bytes);
      weight_sums_[v] = load<F32>(header + (2 + v) * vector_bytes);
    }
  }

  SPRAT_INLINE void operator()(F32 first, F32 second) {
    const RowScale scale = *scale_++;
    F32 results[] = {first, second};
    SPRAT_UNROLL
    for (int v = 0; v < 2; ++v) {
      const F32 sum = multiply_add(weight_sums_[v], splat<F32>(-scale.zero_point), results[v]);
      results[v] = clamp_(multiply_add(sum, splat<F32>(scale.scale), biases_[v]));
    }
    if (bytes_ >= 4 * panel_width) [[likely]] {
      store(output_, results[0]);
      store(output_ + vector_bytes, results[1]);
    } else {
      const bool two = bytes_ > vector_bytes;
      if (two) store(output_, results[0]);
      store_first(output_ + (two ? vector_bytes : 0), two ? results[1] : results[0],
                  bytes_ - (two ? vector_bytes : 0));
    }
    output_ += stride_;
  }

 private:
  Clamp clamp_;
  F32 biases_[2];
  F32 weight_sums_[2];
  const RowScale* scale_;
  ptrdiff_t stride_;
  std::byte* output_;
  ptrdiff_t bytes_;  // Up to the end of the slice.
};

SPRAT_INLINE void load_scales(F32 (&scales)[2], const std::byte* address, ptrdiff_t scale_bytes) {
  const U32 words = load<U32>(address);
  const bool halves = scale_bytes == vector_bytes;
  scales[0] = bits_as<F32>(halves ? words << 16 : words);
  scales[1] = halves ? bits_as<F32>(words & 0xffff0000) : load<F32>(address + vector_bytes);
}

// `Panels` panels that lie `distance` apart, side by side.
template <bool ByGroups, int Rows, int Panels>
[[gnu::noinline]] void multiply(const Tile& tile, ptrdiff_t row, ptrdiff_t panel, ptrdiff_t distance) {
  const ptrdiff_t group_size = ptrdiff_t{tile.p.group_blocks} * Params::block;
  const ptrdiff_t depth = tile.p.groups * group_size;
  const ptrdiff_t scale_bytes = tile.p.scale_bytes * panel_width;
  const ptrdiff_t apart = distance * tile.panel_bytes;
  const std::byte* weights = tile.weights + panel * tile.panel_bytes + ptrdiff_t{4} * vector_bytes;
  const std::byte* rows[Rows];
  SPRAT_UNROLL
  for (int r = 0; r < Rows; ++r) rows[r] = tile.codes + (row + r) * tile.code_stride;
  F32 totals[Panels][Rows][2] = {};
  for (ptrdiff_t at = 0; at < depth;) {
    F32 scales[Panels][2];
    SPRAT_UNROLL
    for (int i = 0; i < Panels; ++i) load_scales(scales[i], weights + i * apart, scale_bytes);
    weights += scale_bytes;
    for (const ptrdiff_t end = at + group_size; at < end; at += Params::block) {
      const BlockPlace place = {at, start_of_block(depth, at), scale_of_block(depth, at)};
#ifdef SPRAT_NEON
      SPRAT_UNROLL  // With 32 registers, the totals can stay in them.
#endif
          for (int i = 0; i < Panels; ++i)
              add_block<ByGroups>(rows, place, weights + i * apart, scales[i], totals[i]);
      if constexpr (Rows == 1 && vector_bytes > 16) {
        SPRAT_UNROLL
        for (int i = 0; i < Panels; ++i)
          prefetch(weights + i * apart + lead_bytes, ptrdiff_t{9} * vector_bytes);
      }
      weights += ptrdiff_t{8} * vector_bytes;
    }
  }
  for (int i = 0; i < Panels; ++i) {
    Finisher finish(tile, row, panel + i * distance);
    for (const auto& [first, second] : totals[i]) finish(first, second);
  }
}

#if defined(SPRAT_NEON) || defined(__AVX512BW__)

// Several rows lie after the place of two, as [blocks][pairs of rows].
std::byte* pairs_of(const Tile& tile) {
  return tile.codes + round_up(2 * tile.code_stride + vector_bytes, vector_bytes);
}

RowScale stage_row(const Tile& tile, const float* x, ptrdiff_t depth, ptrdiff_t row, ptrdiff_t rows) {
  const RowScale scale = quantize_row(tile.p, x, depth, tile.codes);
  if (rows == 1 || pairs_have_starts) append_starting_sums(tile.codes, depth);
  std::byte* pair = pairs_of(tile) + row / 2 * pair_bytes;
  for (ptrdiff_t at = 0; at < depth && rows > 1; at += Params::block, pair += ceil_div(rows, 2) * pair_bytes)
    place_in_pair(pair, row % 2, tile.codes, {at, start_of_block(depth, at), scale_of_block(depth, at)});
#ifdef SPRAT_NEON
  finish_stores();
#endif
  return scale;
}

// A block's weights are unpacked once and stay in registers for all the rows, whose totals stay in memory.
template <bool ByGroups>
[[gnu::noinline]] void multiply_panel(const Tile& tile, ptrdiff_t rows, ptrdiff_t panel) {
  if (rows == 1) return multiply<ByGroups, 1, 1>(tile, 0, panel, 0);
  const ptrdiff_t pairs = ceil_div(rows, 2);
  const ptrdiff_t scale_bytes = tile.p.scale_bytes * panel_width;
  const std::byte* weights = tile.weights + panel * tile.panel_bytes + ptrdiff_t{4} * vector_bytes;
  const std::byte* codes = pairs_of(tile);
  PairTotals totals[Params::strip_rows / 2];
  for (ptrdiff_t pair = 0; pair < pairs; ++pair) totals[pair] = {};
  for (ptrdiff_t groups = tile.p.groups; groups > 0; --groups) {
    F32 scales[2];
    load_scales(scales, weights, scale_bytes);
    weights += scale_bytes;
    for (ptrdiff_t blocks = tile.p.group_blocks; blocks > 0; --blocks, weights += ptrdiff_t{8} * vector_bytes)
      codes = add_block_to_pairs<ByGroups>(codes, weights, scales, totals, totals + pairs);
  }
  Finisher finish(tile, 0, panel);
  for (const PairTotals* pair = totals; rows > 0; ++pair, rows -= 2) {
    finish(pair->of_row(0, 0), pair->of_row(0, 1));
    if (rows > 1) finish(pair->of_row(1, 0), pair->of_row(1, 1));
  }
}

#else

RowScale stage_row(const Tile& tile, const float* x, ptrdiff_t depth, ptrdiff_t row, ptrdiff_t /*rows*/) {
  const RowScale scale = quantize_row(tile.p, x, depth, tile.codes + row * tile.code_stride);
  append_starting_sums(tile.codes + row * tile.code_stride, depth);
  return scale;
}

template <bool ByGroups>
void multiply_panel(const Tile& tile, ptrdiff_t rows, ptrdiff_t panel) {
  constexpr int tile_rows = 6;
  ptrdiff_t row = 0;
  for (; row + tile_rows <= rows; row += tile_rows) multiply<ByGroups, tile_rows, 1>(tile, row, panel, 0);
  for (; row + 2 <= rows; row += 2) multiply<ByGroups, 2, 1>(tile, row, panel, 0);
  if (row < rows) multiply<ByGroups, 1, 1>(tile, row, panel, 0);
}

#endif

template <bool ByGroups>
void multiply_panels(const Tile& tile, ptrdiff_t rows, ptrdiff_t panel) {
  const ptrdiff_t end = ceil_div(tile.channel_end, panel_width);
  if (rows == 1) {
    const ptrdiff_t distance = (end - panel) / streams;
    for (ptrdiff_t i = 0; i < distance; ++i) multiply<ByGroups, 1, streams>(tile, 0, panel + i, distance);
    panel += distance * streams;
  }
  for (; panel < end; ++panel) multiply_panel<ByGroups>(tile, rows, panel);
}

}  // namespace

Status nibble_linear(const Work& work) {
  const auto& p = params_of<Params>(work);
  const int32_t depth = p.groups * p.group_blocks * Params::block;
  const ptrdiff_t count = ptrdiff_t{work.row_end - work.row_begin} * p.extent.columns;
  const auto* x =
      reinterpret_cast<const float*>(strip_input(work, {p.extent.rows, p.extent.columns, depth}, 4));
  auto* scales = reinterpret_cast<RowScale*>(work.scratch);
  auto* codes = reinterpret_cast<std::byte*>(scales + round_up(least(count, Params::strip_rows), 8));
  Tile tile = {.p = p,
               .scales = scales,
               .codes = codes,
               .code_stride = depth + depth / 4,
               .weights = work.operands[0],
               .panel_bytes = panel_width * (8 + ptrdiff_t{p.groups} * p.scale_bytes + depth / 2),
               .channel_end = work.channel_end};
  for (ptrdiff_t first = 0; first < count; first += Params::strip_rows) {
    const ptrdiff_t rows = least(count - first, Params::strip_rows);
    for (ptrdiff_t r = 0; r < rows; ++r) scales[r] = stage_row(tile, x + (first + r) * depth, depth, r, rows);
    tile.output = work.output + 4 * first * p.extent.channels;
    (p.by_groups != 0 ? multiply_panels<true> : multiply_panels<false>)(tile, rows,
                                                                        work.channel_begin / panel_width);
  }
  return Status::ok;
}

}  // namespace sprat::kernels::SPRAT_SET
