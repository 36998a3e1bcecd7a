// A convolution of codes x with a zero point z that is found when running, by int8 weights w with an offset
// s:
//   sum((x - z) * (w + s)) = sum(x * w) + s * sum(x) - z * sum(w + s)
// The first term is a plain 8-bit convolution that pads with z, and the others cost little.
#include "kernels/dynamic_conv_params.h"
#include "kernels/elementwise.h"

namespace sprat::kernels::SPRAT_SET {

Status conv_u8(const Work& work);

namespace {

uint32_t sum_of_codes(const std::byte* codes, ptrdiff_t count) {
  // Neighbouring bytes add up in 16 bits, and then in 32.
  U32 sums = {};
  for_pieces<vector_bytes>(0, count, [&](ptrdiff_t at, ptrdiff_t bytes) __attribute__((always_inline)) {
    const U32 words = load_first<U32>(codes + at, bytes);
    const U32 halves = (words & 0xff00ff) + (words >> 8 & 0xff00ff);
    sums += (halves & 0xffff) + (halves >> 16);
  });
  uint32_t sum = 0;
  SPRAT_UNROLL
  for (int lane = 0; lane < lanes; ++lane) sum += sums[lane];
  return sum;
}

}  // namespace

Status dynamic_conv(const Work& work) {
  const auto& whole = params_of<DynamicConvParams>(work);
  const auto zero_point = uint32_t{load<uint8_t>(work.operands[1])};
  ConvParams p = whole.conv;
  p.pad_code = static_cast<int32_t>(zero_point);
  const auto* offsets = reinterpret_cast<const uint32_t*>(work.operands[0]);
  const uint32_t* totals = offsets + whole.stride;
  const auto* panels = reinterpret_cast<const std::byte*>(totals + whole.stride);
  Work plain = work;
  plain.params = &p;
  plain.operands = &panels;
  conv_u8(plain);

  const ptrdiff_t top = most(ptrdiff_t{work.row_begin} * p.rows.stride - p.rows.pad, 0);
  const ptrdiff_t bottom = least(ptrdiff_t{work.row_end - 1} * p.rows.stride - p.rows.pad +
                                     ptrdiff_t{p.rows.size - 1} * p.rows.dilation + 1,
                                 p.rows.input);
  auto* pixel_sums = reinterpret_cast<uint32_t*>(work.scratch);
  for (ptrdiff_t i = 0; i < (bottom - top) * p.columns.input; ++i)
    pixel_sums[i] = sum_of_codes(
        work.input + ((top - work.input_first_row) * p.columns.input + i) * p.group_inputs, p.group_inputs);

  const auto* bias = reinterpret_cast<const uint32_t*>(work.operands[2]);
  const bool gives_reals = whole.gives_reals != 0;
  const ptrdiff_t first = work.channel_begin;
  const ptrdiff_t channels = work.channel_end - first;
  auto* results = reinterpret_cast<uint32_t*>(work.output);
  for (ptrdiff_t row = work.row_begin; row < work.row_end; ++row) {
    for (ptrdiff_t column = 0; column < p.columns.output; ++column, results += p.group_outputs) {
      uint32_t window = 0;
      for (ptrdiff_t i = 0; i < p.rows.size; ++i) {
        const ptrdiff_t y = row * p.rows.stride - p.rows.pad + i * p.rows.dilation;
        for (ptrdiff_t j = 0; j < p.columns.size; ++j) {
          const ptrdiff_t x = column * p.columns.stride - p.columns.pad + j * p.columns.dilation;
          const bool inside = y >= top && y < bottom && x >= 0 && x < p.columns.input;
          window += inside ? pixel_sums[(y - top) * p.columns.input + x] : zero_point * p.group_inputs;
        }
      }
      for_pieces<lanes>(first, channels, [=](ptrdiff_t at, ptrdiff_t count) __attribute__((always_inline)) {
        const auto read = [=](const uint32_t* run) { return load_first<U32>(run + at, 4 * count); };
        const U32 sums = read(results) + read(bias) + read(offsets) * window - read(totals) * zero_point;
        store_first(results + at, gives_reals ? bits_as<U32>(to_float(sums)) : sums, 4 * count);
      });
    }
  }
  return Status::ok;
}

}  // namespace sprat::kernels::SPRAT_SET
