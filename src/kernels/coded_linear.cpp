// Float linear layers whose weights stay in 4, 8 or 16 bits in memory. A row or two wait for memory, and
// widen each weight as they use it. For more, each panel is widened into scratch once, for the usual product.
#include "kernels/elementwise.h"
#include "kernels/product.h"
#include "kernels/product_params.h"
#include "kernels/simd/halves.h"

namespace sprat::kernels::SPRAT_SET {
namespace {

constexpr ptrdiff_t panel_vectors = geometry.panel_vectors();
constexpr ptrdiff_t panel_width = panel_vectors * lanes;
constexpr ptrdiff_t step_bytes = 4 * panel_width;
// A core reads memory faster as several streams than as one.
constexpr int streams = vector_bytes == 16 ? 2 : 4;

using Format = CodedLinearParams::Format;

template <Format Stored>
constexpr int step_depth = Stored == Format::int4   ? 8
                           : Stored == Format::int8 ? 4
                                                    : 2;

// Weight number `k` of a step, for one vector of outputs.
template <Format Stored>
SPRAT_INLINE F32 weights_in(const std::byte* step, ptrdiff_t vector, int k) {
  if constexpr (step_depth<Stored> == 2) {
    const auto halves = load<HalfBits>(step + (k * panel_vectors + vector) * sizeof(HalfBits));
    return Stored == Format::float16 ? from_float16(halves) : from_bfloat16(halves);
  } else {
    constexpr int bits = 32 / step_depth<Stored>;
    return to_float(bits_as<I32>(load<U32>(step + vector * vector_bytes) << (32 - bits - bits * k)) >>
                    (32 - bits));
  }
}

ptrdiff_t bytes_of_panel(const CodedLinearParams& p) {
  return step_bytes * (1 + p.groups * (ptrdiff_t{p.steps} + 1));
}

// One row by `Panels` panels, whose first channels lie `apart` from each other.
template <Format Stored, int Panels>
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
    for (const float* end = x + ptrdiff_t{step_depth<Stored>} * p.steps; x != end; x += step_depth<Stored>) {
      step += step_bytes;
      SPRAT_UNROLL
      for (ptrdiff_t i = 0; i < vectors; ++i) {
        const std::byte* own = step + i / panel_vectors * bytes_apart;
        SPRAT_UNROLL
        for (int k = 0; k < step_depth<Stored>; ++k)
          sums[i] = multiply_add(splat<F32>(x[k]), weights_in<Stored>(own, i % panel_vectors, k), sums[i]);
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

template <Format Stored>
void multiply_row_by_all(const Work& work, const float* x, std::byte* y) {
  const ptrdiff_t apart =
      ceil_div(work.channel_end - work.channel_begin, panel_width) / streams * panel_width;
  for (ptrdiff_t at = 0; at < apart; at += panel_width)
    multiply_row<Stored, streams>(work, x, y, work.channel_begin + at, apart);
  for (ptrdiff_t channel = work.channel_begin + streams * apart; channel < work.channel_end;
       channel += panel_width)
    multiply_row<Stored, 1>(work, x, y, channel, 0);
}

// Writes the first `vectors` vectors of a panel as `multiply_floats` reads them.
template <Format Stored>
void widen_panel(const CodedLinearParams p, const std::byte* step, ptrdiff_t vectors, std::byte* to) {
  const ptrdiff_t row_bytes = vectors * vector_bytes;
  __builtin_memcpy(to, step, row_bytes);
  to += row_bytes;
  for (ptrdiff_t group = 0; group < p.groups; ++group) {
    const std::byte* scales = step += step_bytes;
    for (ptrdiff_t left = p.steps; left > 0; --left, to += step_depth<Stored> * row_bytes) {
      step += step_bytes;
      for (ptrdiff_t v = 0; v < vectors; ++v) {
        F32 weights[step_depth<Stored>];
        SPRAT_UNROLL
        for (int k = 0; k < step_depth<Stored>; ++k) weights[k] = weights_in<Stored>(step, v, k);
        const F32 scale = step_depth<Stored> == 2 ? splat<F32>(1.0F) : load<F32>(scales + v * vector_bytes);
        SPRAT_UNROLL
        for (int k = 0; k < step_depth<Stored>; ++k)
          store(to + k * row_bytes + v * vector_bytes, weights[k] * scale);
      }
    }
  }
}

struct Reader {
  decltype(&multiply_row_by_all<Format::int8>) multiply_row;
  decltype(&widen_panel<Format::int8>) widen;
};

template <Format Stored>
constexpr Reader reader = {multiply_row_by_all<Stored>, widen_panel<Stored>};

constexpr Reader readers[] = {reader<Format::int4>, reader<Format::int8>, reader<Format::float16>,
                              reader<Format::bfloat16>};

}  // namespace

Status coded_linear(const Work& work) {
  const auto& p = params_of<CodedLinearParams>(work);
  const int32_t depth = p.depth;
  const Reader& weights = readers[static_cast<int>(p.format)];
  const ptrdiff_t rows = ptrdiff_t{work.row_end - work.row_begin} * p.extent.columns;
  const ptrdiff_t stride = ptrdiff_t{4} * p.extent.channels;
  const std::byte* input = strip_input(work, {p.extent.rows, p.extent.columns, depth}, 4);
  if (rows <= 2) {
    for (ptrdiff_t row = 0; row < rows; ++row)
      weights.multiply_row(work, reinterpret_cast<const float*>(input) + row * depth,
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
    weights.widen(p, work.operands[0] + channel / panel_width * bytes_of_panel(p),
                  ceil_div(product.columns, lanes), floats);
    product.ahead = work.operands[0] + (channel / panel_width + 1) * bytes_of_panel(p);
    product.ahead_bytes = bytes_of_panel(p);
    multiply_floats(product);
  }
  return Status::ok;
}

}  // namespace sprat::kernels::SPRAT_SET
