// Convolutions and linear layers in fp16 arithmetic, between float32 tensors. The input is rounded as it is
// staged. ConvParams has the layout, with a step of one weight, and panels of up to four vectors of fp16.
#include "kernels/arm/tile_math.h"
#include "kernels/conv.h"

namespace sprat::kernels::SPRAT_SET {
namespace {

using F16 = float16x8_t;
constexpr ptrdiff_t half_lanes = 2 * ptrdiff_t{lanes};

template <int Lane>
SPRAT_INLINE void add_product(F16& sum, F16 weights, F16 inputs) {
  asm volatile("fmla %0.8h, %1.8h, %2.h[%3]" : "+w"(sum) : "w"(weights), "x"(inputs), "i"(Lane));
}

// Eight steps from one load of each row, or a single one.
template <int Steps, int Vectors, int Rows>
SPRAT_INLINE void add_steps(F16 (&sums)[Rows][Vectors], const ptrdiff_t (&rows)[Rows], const std::byte* at,
                            const std::byte*& weights) {
  F16 inputs[Rows];
  const auto load_inputs = [&]() __attribute__((always_inline)) {
    SPRAT_UNROLL
    for (int r = 0; r < Rows; ++r) {
      if constexpr (Steps == 8) {
        asm volatile("ldr %q0, [%1, %2]" : "=x"(inputs[r]) : "r"(at), "r"(rows[r]));
      } else {
        asm volatile("ldr %h0, [%1, %2]" : "=x"(inputs[r]) : "r"(at), "r"(rows[r]));
      }
    }
  };
  const auto add_column = [&]<int I>(F16 column) __attribute__((always_inline)) {
    SPRAT_UNROLL
    for (int r = 0; r < Rows; ++r) add_product<I / Vectors>(sums[r][I % Vectors], column, inputs[r]);
  };
  for_weights<Steps * Vectors, F16>(weights, load_inputs, add_column);
}

// Stores a row's `Index`-th sums, clamped. Adding sum * 0 turns an overflow into NaN, which no clamp hides.
template <int Index>
SPRAT_INLINE void store_floats(std::byte* row, F16 sum, F16 low, F16 high) {
  asm("fmla %0.8h, %0.8h, %1.8h" : "+w"(sum) : "w"(F16{}));
  const F16 result = vminq_f16(high, vmaxq_f16(low, sum));
  const F32 first = vcvt_f32_f16(vget_low_f16(result));
  const F32 second = vcvt_high_f32_f16(result);
  asm volatile("stp %q0, %q1, [%2, %3]" : : "w"(first), "w"(second), "r"(row), "i"(32 * Index) : "memory");
}

// The last tile may overlap the one before.
template <int Vectors, int Rows>
void multiply_halves(const Product& shared) {
  const Product product = shared;  // Or every store to the output would force it to be read again.
  const Panel panel = {.biases = product.panel, .weights = product.panel + Vectors * sizeof(F16)};
  const F16 low = vdupq_n_f16(static_cast<float16_t>(product.range.min));
  const F16 high = vdupq_n_f16(static_cast<float16_t>(product.range.max));
  // A panel that ends inside a vector is computed beside the output.
  const bool whole = product.columns == Vectors * half_lanes;
  F32 beside[Rows][2 * Vectors];
  const ptrdiff_t stride = whole ? product.output_stride : ptrdiff_t{sizeof beside[0]};
  for (ptrdiff_t done = 0; done < product.rows; done += Rows) {
    const ptrdiff_t first = least(done, product.rows - Rows);
    ptrdiff_t rows[Rows];
    SPRAT_UNROLL
    for (int r = 0; r < Rows; ++r) rows[r] = product.row_offsets[first + r];
    F16 sums[Rows][Vectors];
    start_sums(sums, panel);
    const std::byte* weights = panel.weights;
    ptrdiff_t run = 0;
    do {
      const std::byte* at = product.input + product.run_offsets[run];
      for (const std::byte* end = at + 16 * (product.steps >> 3); at != end; at += 16)
        add_steps<8>(sums, rows, at, weights);
      for (const std::byte* end = at + 2 * (product.steps & 7); at != end; at += 2)
        add_steps<1>(sums, rows, at, weights);
    } while (++run != product.runs);

    std::byte* output = product.output + first * product.output_stride;
    std::byte* to = whole ? output : reinterpret_cast<std::byte*>(beside);
    SPRAT_UNROLL
    for (int r = 0; r < Rows; ++r, to += stride)
      unroll<Vectors>([&]<int V>()
                          __attribute__((always_inline)) { store_floats<V>(to, sums[r][V], low, high); });
    for (ptrdiff_t r = 0; r < Rows && !whole; ++r)
      __builtin_memcpy(output + r * product.output_stride, beside[r], 4 * product.columns);
  }
}

template <int Vectors = 4>
const std::byte* multiply_panel(const Product& product) {
  if constexpr (Vectors > 1) {
    if (product.columns <= (Vectors - 1) * half_lanes) return multiply_panel<Vectors - 1>(product);
  }
  constexpr int rows = Vectors == 4 ? 5 : Vectors == 3 ? 6 : 7;
  // A few last rows go one by one, which is less work than a tile that overlaps.
  const ptrdiff_t rest = product.rows % rows;
  Product part = product;
  part.rows -= product.rows < rows || 2 * rest <= rows ? rest : 0;
  multiply_halves<Vectors, rows>(part);
  part.row_offsets += part.rows;
  part.output += part.rows * product.output_stride;
  part.rows = product.rows - part.rows;
  if (part.rows != 0) multiply_halves<Vectors, 1>(part);
  return product.panel + (1 + product.runs * product.steps) * Vectors * sizeof(F16);
}

}  // namespace

Status conv_f16(const Work& work) {
  const auto& p = params_of<ConvParams>(work);
  convolve<float, float16_t>(work, 2 * (ptrdiff_t{p.runs} * p.steps + 1), multiply_panel<>);
  return Status::ok;
}

}  // namespace sprat::kernels::SPRAT_SET
