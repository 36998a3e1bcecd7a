// Float linear layers whose weights stay int8 in memory. A row or two wait for memory, and widen each weight
// as they use it. For more, each panel is widened into scratch once, for the usual product.
#include "kernels/elementwise.h"
#include "kernels/product.h"
#include "kernels/product_params.h"

namespace sprat::kernels::SPRAT_SET {
namespace {

constexpr ptrdiff_t panel_vectors = geometry.panel_vectors();
constexpr ptrdiff_t panel_width = panel_vectors * lanes;
constexpr ptrdiff_t step_bytes = 4 * panel_width;
// A core reads memory faster as several streams than as one.
constexpr int streams = 4;

// Weight number `k` of each word.
SPRAT_INLINE F32 weights_in(U32 words, int k) { return to_float(bits_as<I32>(words << (24 - 8 * k)) >> 24); }

ptrdiff_t bytes_of_panel(const CodedLinearParams& p) {
  return step_bytes * (1 + p.groups * (ptrdiff_t{p.steps} + 1));
}

// One row by `Panels` panels, whose first channels lie `apart` from each other.
template <int Panels>
[[gnu::noinline]] void multiply_row(const Work& work, const float* x, std::byte* y, ptrdiff_t channel,
                                    ptrdiff_t apart) {
  constexpr ptrdiff_t vectors = Panels * panel_vectors;
  const auto& p = params_of<CodedLinearParams>(work);
  const ptrdiff_t bytes_apart = apart / panel_width * bytes_of_panel(p);
  const std::byte* step = work.operands[0] + channel / panel_width * bytes_of_panel(p);
  const auto place = [&](ptrdiff_t i) {
    return i / panel_vectors * bytes_apart + i % panel_vectors * vector_bytes;
  };
  F32 totals[vectors];
  for (ptrdiff_t i = 0; i < vectors; ++i) totals[i] = load<F32>(step + place(i));
  for (ptrdiff_t group = 0; group < p.groups; ++group) {
    const std::byte* scales = step += step_bytes;
    F32 sums[vectors] = {};
    for (const float* end = x + ptrdiff_t{4} * p.steps; x != end; x += 4) {
      step += step_bytes;
      SPRAT_UNROLL
      for (ptrdiff_t i = 0; i < vectors; ++i) {
        const U32 words = load<U32>(step + place(i));
        SPRAT_UNROLL
        for (int k = 0; k < 4; ++k) sums[i] = multiply_add(splat<F32>(x[k]), weights_in(words, k), sums[i]);
      }
    }
    SPRAT_UNROLL
    for (ptrdiff_t i = 0; i < vectors; ++i)
      totals[i] = multiply_add(sums[i], load<F32>(scales + place(i)), totals[i]);
  }
  const Clamp clamp(p.range);
  for (ptrdiff_t i = 0; i < vectors; ++i) {
    const ptrdiff_t first = channel + i / panel_vectors * apart + i % panel_vectors * lanes;
    if (first < work.channel_end)
      store_first(y + 4 * first, clamp(totals[i]), 4 * (work.channel_end - first));
  }
}

void multiply_row_by_all(const Work& work, const float* x, std::byte* y) {
  const ptrdiff_t apart =
      ceil_div(work.channel_end - work.channel_begin, panel_width) / streams * panel_width;
  for (ptrdiff_t at = 0; at < apart; at += panel_width)
    multiply_row<streams>(work, x, y, work.channel_begin + at, apart);
  for (ptrdiff_t channel = work.channel_begin + streams * apart; channel < work.channel_end;
       channel += panel_width)
    multiply_row<1>(work, x, y, channel, 0);
}

// Writes the first `vectors` vectors of a panel as `multiply_floats` reads them.
void widen_panel(const CodedLinearParams p, const std::byte* step, ptrdiff_t vectors, std::byte* to) {
  const ptrdiff_t row_bytes = vectors * vector_bytes;
  __builtin_memcpy(to, step, row_bytes);
  to += row_bytes;
  for (ptrdiff_t group = 0; group < p.groups; ++group) {
    const std::byte* scales = step += step_bytes;
    for (ptrdiff_t left = p.steps; left > 0; --left, to += 4 * row_bytes) {
      step += step_bytes;
      for (ptrdiff_t at = 0; at < row_bytes; at += vector_bytes) {
        const U32 words = load<U32>(step + at);
        const F32 scale = load<F32>(scales + at);
        SPRAT_UNROLL
        for (int k = 0; k < 4; ++k) store(to + k * row_bytes + at, weights_in(words, k) * scale);
      }
    }
  }
}

}  // namespace

Status coded_linear(const Work& work) {
  const auto& p = params_of<CodedLinearParams>(work);
  const int32_t depth = 4 * p.groups * p.steps;
  const ptrdiff_t rows = ptrdiff_t{work.row_end - work.row_begin} * p.extent.columns;
  const ptrdiff_t stride = ptrdiff_t{4} * p.extent.channels;
  const std::byte* input = strip_input(work, {p.extent.rows, p.extent.columns, depth}, 4);
  if (rows <= 2) {
    for (ptrdiff_t row = 0; row < rows; ++row)
      multiply_row_by_all(work, reinterpret_cast<const float*>(input) + row * depth,
                          work.output + row * stride);
    return Status::ok;
  }
  auto* offsets = reinterpret_cast<int32_t*>(work.scratch);
  std::byte* floats = work.scratch + 4 * round_up(rows + lanes, 16);
  fill_offsets(offsets, rows, 0, ptrdiff_t{4} * depth);
  Product product = product_of_rows(offsets, depth, stride, Finish::sums);
  product.input = input;
  product.rows = rows;
  product.panel = floats;
  product.range = p.range;
  for (ptrdiff_t channel = work.channel_begin; channel < work.channel_end; channel += panel_width) {
    product.columns = least(work.channel_end - channel, panel_width);
    product.output = work.output + 4 * channel;
    widen_panel(p, work.operands[0] + channel / panel_width * bytes_of_panel(p),
                ceil_div(product.columns, lanes), floats);
    multiply_floats(product);
  }
  return Status::ok;
}

}  // namespace sprat::kernels::SPRAT_SET
