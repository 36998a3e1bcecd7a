// Linear layers that quantize each row of floats by its own range, and multiply in integers.
#include "kernels/elementwise.h"
#include "kernels/product.h"
#include "kernels/product_params.h"
#include "kernels/row_range.h"

#ifdef __AVX2__
#include "kernels/x86/byte_blocks.h"
#endif

namespace sprat::kernels::SPRAT_SET {
namespace {

constexpr ptrdiff_t panel_width = ptrdiff_t{geometry.panel_vectors()} * lanes;

// A row as centred codes: x = (code - zero_point) * scale.
struct RowScale {
  float scale;
  int32_t zero_point;
};

// Writes up to two vectors past the row's end.
template <class Scaled>
SPRAT_INLINE void write_codes(const Work& work, const float* x, std::byte* codes, int32_t zero_point,
                              Scaled scaled) {
  const auto& p = params_of<DynamicLinearParams>(work);
  const bool as_bytes = geometry.dot_product || p.in_blocks != 0;
  const CodePacker pack({.zero_point = static_cast<int16_t>(zero_point), .min_code = 0, .max_code = 255});
  for (ptrdiff_t group = 0; group < p.groups; ++group, x += p.group_size, codes += ptrdiff_t{4} * p.steps) {
    for_pieces<vector_bytes>(
        0, p.group_size, [&](ptrdiff_t at, ptrdiff_t count) __attribute__((always_inline)) {
          const auto part = [&](ptrdiff_t index) {
            const ptrdiff_t first = index * lanes;
            if (first >= count) return I32{};
            return rounded_within(scaled(load_first<F32>(x + at + first, 4 * (count - first))), -512, 512);
          };
          const U8 bytes = pack.in_order(part(0), part(1), part(2), part(3));
          if (as_bytes) {
            store(codes + at, centre(bytes));
          } else {
            using Half = Vec<uint8_t, vector_bytes / 2>;
            const auto* halves = reinterpret_cast<const std::byte*>(&bytes);
            store(codes + 2 * at, widen<I16>(load<Half>(halves)));
            store(codes + 2 * at + vector_bytes, widen<I16>(load<Half>(halves + sizeof(Half))));
          }
        });
  }
}

// The arithmetic of `choose_row_quant`, unless the step and the zero point are given.
RowScale quantize_row(const Work& work, const float* x, std::byte* codes) {
  const auto& p = params_of<DynamicLinearParams>(work);
  if (p.given_step != 0) {
    const auto step = load<float>(work.operands[1]);
    const auto zero_point = static_cast<int32_t>(load<float>(work.operands[2]));
    write_codes(work, x, codes, zero_point, [step](F32 values) { return values / step; });
    return {step, zero_point - geometry.code_offset};
  }
  const RowRange range = range_of_row(x, ptrdiff_t{p.groups} * p.group_size);
  write_codes(work, x, codes, range.zero_point, [range](F32 values) { return values * range.multiplier; });
  return {1.0F / range.multiplier, range.zero_point - geometry.code_offset};
}

// Where one group's sums go.
struct Destination {
  const std::byte* start;  // The biases, or what the groups before have left.
  ptrdiff_t start_stride;
  std::byte* output;
  ptrdiff_t output_stride;
  OutputRange range;
};

// `sums` has rows of a panel's width. `footer` has the sums of the weights, and `apart` after them their
// scales.
void add_group(const std::byte* sums, const RowScale* rows, ptrdiff_t row_count, ptrdiff_t columns,
               const std::byte* footer, ptrdiff_t apart, const Destination to) {
  const Clamp clamp(to.range);
  const auto add_rows = [&](ptrdiff_t bytes) __attribute__((always_inline)) {
    for (ptrdiff_t row = 0; row < row_count; ++row, sums += 4 * panel_width) {
      const RowScale own = rows[row];
      SPRAT_UNROLL
      for (ptrdiff_t at = 0; at < 4 * panel_width; at += vector_bytes) {
        if (at >= bytes) break;
        const U32 sum = load_first<U32>(sums + at, bytes - at) -
                        load<U32>(footer + at) * static_cast<uint32_t>(own.zero_point);
        const F32 start = load_first<F32>(to.start + row * to.start_stride + at, bytes - at);
        store_first(to.output + row * to.output_stride + at,
                    clamp(multiply_add(to_float(sum), load<F32>(footer + apart + at) * own.scale, start)),
                    bytes - at);
      }
    }
  };
  // Row by row, since the rows of a wide result lie in the same few sets of the cache.
  columns == panel_width ? add_rows(4 * panel_width) : add_rows(4 * columns);
}

// Some rows, quantized.
struct Block {
  const Work& work;
  const DynamicLinearParams& p;
  int32_t* offsets;
  RowScale* scales;
  std::byte* sums;
  std::byte* codes;
  ptrdiff_t rows;
  std::byte* output;
};

#ifdef __AVX2__

// A lone row waits for memory, and a core reads several streams faster than one.
constexpr int streams = 4;

// The whole panels of a layer of one group.
struct WholePanels {
  const Block& block;
  const std::byte* first;
  ptrdiff_t weight_bytes = 4 * panel_width * block.p.steps;
  ptrdiff_t bytes = weight_bytes + 12 * panel_width;

  const std::byte* weights(ptrdiff_t channel) const {
    return first + channel / panel_width * bytes + 4 * panel_width;
  }

  void finish(ptrdiff_t channel, const std::byte* sums) const {
    add_group(sums, block.scales, block.rows, least(block.work.channel_end - channel, panel_width),
              weights(channel) + weight_bytes, 4 * panel_width,
              {weights(channel) - 4 * panel_width, 0, block.output + 4 * channel,
               ptrdiff_t{4} * block.p.extent.channels, block.p.range});
  }

  // Calls multiply(weights, bytes apart, sums) for what it can of a lone row, and returns the first channel
  // that is left.
  template <class Multiply>
  ptrdiff_t in_streams(Multiply multiply) const {
    const ptrdiff_t begin = block.work.channel_begin;
    const ptrdiff_t panels = block.rows == 1 ? (block.work.channel_end - begin) / panel_width / streams : 0;
    for (ptrdiff_t i = 0; i < panels; ++i) {
      std::byte sums[streams][4 * panel_width];
      multiply(weights(begin + i * panel_width), panels * bytes, sums[0]);
      for (ptrdiff_t k = 0; k < streams; ++k) finish(begin + (i + k * panels) * panel_width, sums[k]);
    }
    return begin + streams * panels * panel_width;
  }
};

#ifdef SPRAT_VNNI

// Does what it can in a way of its own, and returns the first channel that is left.
ptrdiff_t multiply_on_x86(const Block& block) {
  if (block.p.groups != 1) return block.work.channel_begin;
  return WholePanels{block, block.work.operands[0]}.in_streams([&](const std::byte* weights, ptrdiff_t apart,
                                                                   std::byte* to) {
    constexpr ptrdiff_t vectors = geometry.panel_vectors();
    I32 sums[streams * vectors] = {};
    for (ptrdiff_t step = 0; step < block.p.steps; ++step, weights += 4 * panel_width) {
      const I32 word = splat<I32>(load<int32_t>(block.codes + 4 * step));
      SPRAT_UNROLL
      for (ptrdiff_t i = 0; i < streams * vectors; ++i)
        sums[i] =
            dot_quads(sums[i], word, load<I32>(weights + i / vectors * apart + i % vectors * vector_bytes));
    }
    SPRAT_UNROLL
    for (ptrdiff_t i = 0; i < streams * vectors; ++i) store(to + i * vector_bytes, sums[i]);
  });
}

#else

ptrdiff_t multiply_on_x86(const Block& block) {
  const Work& work = block.work;
  if (block.p.in_blocks == 0) return work.channel_begin;
  BlockProduct product(*reinterpret_cast<const ByteBlocks*>(work.operands[0]), block.p.steps, block.codes,
                       block.rows);
  product.stage(block.rows, [&](ptrdiff_t row) { return block.scales[row].zero_point; });
  for (ptrdiff_t row = 0; row < block.rows; ++row) block.scales[row].zero_point = 0;
  const WholePanels panels = {block, work.operands[0] + sizeof(ByteBlocks)};
  ptrdiff_t channel = panels.in_streams([&](const std::byte* weights, ptrdiff_t apart, std::byte* sums) {
    product.multiply_row<streams>(weights, apart, sums);
  });
  for (; channel < work.channel_end; channel += panel_width) {
    product.multiply(panels.weights(channel), block.sums);
    panels.finish(channel, block.sums);
  }
  return channel;
}

#endif
#endif

void multiply_block(const Block& block) {
  const DynamicLinearParams& p = block.p;
  const ptrdiff_t output_bytes = 4 + p.groups * (ptrdiff_t{p.steps} * geometry.int8_depth() + 8);
  const ptrdiff_t stride = ptrdiff_t{4} * p.extent.channels;
  Product product = product_of_rows(block.offsets, p.steps, 4 * panel_width, Finish::raw);
  product.output = block.sums;
  product.rows = block.rows;
#ifdef __AVX2__
  ptrdiff_t channel = multiply_on_x86(block);
#else
  ptrdiff_t channel = block.work.channel_begin;
#endif
  for (; channel < block.work.channel_end; channel += panel_width) {
    product.columns = least(block.work.channel_end - channel, panel_width);
    const ptrdiff_t vector_row = 4 * round_up(product.columns, lanes);
    const std::byte* biases = block.work.operands[0] + channel * output_bytes;
    Destination to = {biases, 0, block.output + 4 * channel, stride, {-infinity, infinity}};
    product.panel = biases + vector_row;
    for (ptrdiff_t group = 0; group < p.groups; ++group) {
      product.input = block.codes + group * 4 * p.steps;
      const std::byte* footer = multiply_codes(product);
      if (group == p.groups - 1) to.range = p.range;
      add_group(block.sums, block.scales, block.rows, product.columns, footer, vector_row, to);
      to.start = to.output;
      to.start_stride = stride;
      product.panel = footer + 2 * vector_row;
    }
  }
}

}  // namespace

Status dynamic_linear(const Work& work) {
  const auto& p = params_of<DynamicLinearParams>(work);
  const int32_t depth = p.groups * p.group_size;
  const ptrdiff_t count = ptrdiff_t{work.row_end - work.row_begin} * p.extent.columns;
  const ptrdiff_t rows = ceil_div(count, ceil_div(count, DynamicLinearParams::block_rows));
  const ptrdiff_t code_bytes = ptrdiff_t{4} * p.steps * p.groups;
  const auto* x =
      reinterpret_cast<const float*>(strip_input(work, {p.extent.rows, p.extent.columns, depth}, 4));

  Block block = {work, p, reinterpret_cast<int32_t*>(work.scratch)};
  block.scales = reinterpret_cast<RowScale*>(block.offsets + round_up(rows + lanes, 16));
  block.sums = reinterpret_cast<std::byte*>(block.scales + round_up(rows, 8));
  block.codes = block.sums + rows * 4 * panel_width;
  fill_offsets(block.offsets, rows, 0, code_bytes);
  for (ptrdiff_t first = 0; first < count; first += rows) {
    block.rows = least(rows, count - first);
    block.output = work.output + 4 * first * p.extent.channels;
    for (ptrdiff_t i = 0; i < block.rows; ++i)
      block.scales[i] = quantize_row(work, x + (first + i) * depth, block.codes + i * code_bytes);
    multiply_block(block);
  }
  return Status::ok;
}

}  // namespace sprat::kernels::SPRAT_SET
