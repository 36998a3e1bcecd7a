#include "kernels/conv.h"
#include "kernels/elementwise.h"
#include "kernels/simd/across.h"
#include "kernels/tiles.h"

namespace sprat::kernels::SPRAT_SET {

namespace {

// One row by `streams` panels that lie `apart` bytes from each other. Such a product waits for memory, and a
// core reads several streams half again as fast as one.
constexpr ptrdiff_t streams = 4;
constexpr ptrdiff_t panel_vectors = geometry.panel_vectors();
constexpr ptrdiff_t panel_columns = panel_vectors * lanes;

void multiply_row(const ConvParams& p, const float* row, const std::byte* panel, ptrdiff_t apart,
                  float* output, ptrdiff_t outputs_apart) {
  const auto weights = [&](ptrdiff_t i) {
    return load<F32>(panel + i / panel_vectors * apart + i % panel_vectors * vector_bytes);
  };
  F32 sums[streams * panel_vectors];
  SPRAT_UNROLL
  for (ptrdiff_t i = 0; i < streams * panel_vectors; ++i) sums[i] = weights(i);
  for (ptrdiff_t step = 0; step < p.steps; ++step) {
    panel += panel_vectors * vector_bytes;
    SPRAT_UNROLL
    for (ptrdiff_t i = 0; i < streams * panel_vectors; ++i)
      sums[i] = multiply_add(splat<F32>(row[step]), weights(i), sums[i]);
  }
  const Clamp clamp(p.range);
  SPRAT_UNROLL
  for (ptrdiff_t i = 0; i < streams * panel_vectors; ++i)
    store(output + i / panel_vectors * outputs_apart + i % panel_vectors * lanes, clamp(sums[i]));
}

// Does what it can of a linear layer with one row, and returns the first channel that is left.
int32_t multiply_lone_row(const Work& work, const ConvParams& p, ptrdiff_t output_bytes) {
  if (p.rows.output != 1 || p.columns.output != 1 || p.runs != 1 || p.groups != 1 || p.staged_columns != 0 ||
      p.panel_vectors != panel_vectors) {
    return work.channel_begin;
  }
  const ptrdiff_t share = (work.channel_end - work.channel_begin) / (streams * panel_columns) * panel_columns;
  for (ptrdiff_t channel = work.channel_begin; channel < work.channel_begin + share;
       channel += panel_columns) {
    multiply_row(p, reinterpret_cast<const float*>(work.input), work.operands[0] + channel * output_bytes,
                 share * output_bytes, reinterpret_cast<float*>(work.output) + channel, share);
  }
  return static_cast<int32_t>(work.channel_begin + streams * share);
}

// Adds `count` steps from `first` on to the outputs of one panel, which it clamps after the last.
const std::byte* multiply_block(const Product& product, ptrdiff_t first, ptrdiff_t count) {
  constexpr ptrdiff_t most_rows = 96;
  F32 sums[most_rows][panel_vectors];
  const ptrdiff_t width = round_up(product.columns, lanes);
  const ptrdiff_t panel_bytes = 4 * width * (product.steps + 1);
  const ptrdiff_t passes = ceil_div(product.rows, most_rows);
  const bool is_last = first + count == product.steps;
  const Clamp clamp(product.range);
  Product part = product;
  part.input += 4 * first;
  part.steps = count;
  part.panel += 4 * width * (first + 1);
  part.columns = width;
  part.output = reinterpret_cast<std::byte*>(sums);
  part.output_stride = sizeof sums[0];
  part.finish = Finish::raw;
  part.ahead = part.panel + panel_bytes;
  part.ahead_bytes = 4 * width * count / passes;
  for (ptrdiff_t row = 0; row < product.rows; part.ahead += part.ahead_bytes) {
    part.row_offsets = product.row_offsets + row;
    part.rows = least(ceil_div(product.rows, passes), product.rows - row);
    multiply_floats(part);
    for (ptrdiff_t i = 0; i < part.rows; ++i, ++row) {
      std::byte* output = product.output + row * product.output_stride;
      const std::byte* earlier = first == 0 ? product.panel : output;
      for_pieces<lanes>(0, product.columns, [&](ptrdiff_t at, ptrdiff_t some) __attribute__((always_inline)) {
        const F32 sum = load_first<F32>(earlier + 4 * at, 4 * some) + sums[i][at / lanes];
        store_first(output + 4 * at, is_last ? clamp(sum) : sum, 4 * some);
      });
    }
  }
  return product.panel + panel_bytes;
}

// Vectors run along the inputs. The panel is [outputs][a bias, then runs and steps].
const std::byte* multiply_thin(const Product& product) {
  constexpr ptrdiff_t together = 4;
  const Clamp clamp(product.range);
  for (ptrdiff_t first = 0; first < product.rows; first += together) {
    const std::byte* rows[together];
    SPRAT_UNROLL
    for (ptrdiff_t i = 0; i < together; ++i)
      rows[i] = product.input + product.row_offsets[least(first + i, product.rows - 1)];
    const auto* weights = reinterpret_cast<const float*>(product.panel);
    for (ptrdiff_t column = 0; column < product.columns; ++column) {
      const float bias = *weights++;
      F32 sums[together] = {};
      for (ptrdiff_t run = 0; run < product.runs; ++run, weights += product.steps) {
        const ptrdiff_t offset = product.run_offsets[run];
        for_pieces<lanes>(
            0, product.steps, [&](ptrdiff_t at, ptrdiff_t count) __attribute__((always_inline)) {
              const F32 some = load_first<F32>(weights + at, 4 * count);
              SPRAT_UNROLL
              for (ptrdiff_t i = 0; i < together; ++i)
                sums[i] = multiply_add(load_first<F32>(rows[i] + offset + 4 * at, 4 * count), some, sums[i]);
            });
      }
      SPRAT_UNROLL
      for (ptrdiff_t i = 0; i < together; ++i) {
        const F32 sum = across_lanes(sums[i], [](F32 a, F32 b) { return a + b; });
        store(product.output + least(first + i, product.rows - 1) * product.output_stride + 4 * column,
              clamp(sum + bias)[0]);
      }
    }
  }
  return nullptr;
}

}  // namespace

const std::byte* multiply_floats(const Product& product) { return Tiles<FloatMath>::multiply(product); }

Status conv_f32(const Work& work) {
  const auto& p = params_of<ConvParams>(work);
  const ptrdiff_t output_bytes = 4 * (ptrdiff_t{p.runs} * p.steps + 1);
  if (p.block_steps != 0) {
    // A block of the input meets every panel while it is in the cache.
    for (ptrdiff_t first = 0; first < p.steps; first += p.block_steps) {
      convolve<float, float>(work, output_bytes, [&](const Product& product) {
        return multiply_block(product, first, least(p.block_steps, p.steps - first));
      });
    }
    return Status::ok;
  }
  Work rest = work;
  rest.channel_begin = multiply_lone_row(work, p, output_bytes);
  convolve<float, float>(rest, output_bytes, multiply_floats);
  return Status::ok;
}

Status thin_conv_f32(const Work& work) {
  convolve<float, float>(work, 0, multiply_thin);
  return Status::ok;
}

}  // namespace sprat::kernels::SPRAT_SET
