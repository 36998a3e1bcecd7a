// Groups that are too narrow for a matrix product. A vector holds whole groups. Each input is multiplied in
// its own lane, once for each output of its group, and the sums move to their outputs' lanes at the end.
// Codes are multiplied as floats too, which is exact for so few products.
#include "kernels/narrow_groups_params.h"
#include "kernels/simd/across.h"

namespace sprat::kernels::SPRAT_SET {
namespace {

template <class Read>
SPRAT_INLINE F32* stage_plane(const Work& work, const NarrowGroupsParams& p, Read read) {
  const ptrdiff_t first = ptrdiff_t{work.row_begin} * p.rows.stride - p.rows.pad;
  const ptrdiff_t last =
      ptrdiff_t{work.row_end - 1} * p.rows.stride - p.rows.pad + ptrdiff_t{p.rows.size - 1} * p.rows.dilation;
  const F32 padding = splat<F32>(static_cast<float>(p.pad_code));
  const ptrdiff_t before = least(p.columns.pad, p.staged_columns);
  const ptrdiff_t inside = least(p.columns.input, p.staged_columns - before);
  auto* to = reinterpret_cast<F32*>(work.scratch);
  for (ptrdiff_t y = first; y <= last; ++y) {
    const F32* const end = to + p.staged_columns;
    if (y >= 0 && y < p.rows.input) {
      for (ptrdiff_t x = 0; x < before; ++x) *to++ = padding;
      const ptrdiff_t row = (y - work.input_first_row) * p.columns.input;
      for (ptrdiff_t x = 0; x < inside; ++x) *to++ = read((row + x) * p.channels);
    }
    while (to != end) *to++ = padding;
  }
  return to;
}

template <int Width>
void convolve_plane(const Work& work, const NarrowGroupsParams p, const F32* weights, ptrdiff_t channel) {
  constexpr int pixels = least((geometry.registers - 4) / Width, 4);
  const F32* const plane = reinterpret_cast<const F32*>(work.scratch);
  const Clamp clamp(p.range);
  const CodePacker<> pack(p.range);
  const ptrdiff_t element_bytes = p.codes != 0 ? 1 : 4;
  std::byte* output = work.output + channel * element_bytes;
  const ptrdiff_t rows = work.row_end - work.row_begin;
  for (ptrdiff_t y = 0; y < rows; ++y) {
    for (ptrdiff_t x = 0; x < p.columns.output; x += pixels) {
      F32 sums[pixels][Width] = {};
      const F32* tap = weights + 2;
      const F32* row = plane + y * p.rows.stride * p.staged_columns + x * p.columns.stride;
      for (ptrdiff_t i = 0; i < p.rows.size; ++i, row += ptrdiff_t{p.rows.dilation} * p.staged_columns) {
        for (ptrdiff_t j = 0; j < p.columns.size; ++j, tap += Width) {
          F32 inputs[pixels];
          SPRAT_UNROLL
          for (ptrdiff_t k = 0; k < pixels; ++k)
            inputs[k] = row[j * p.columns.dilation + k * p.columns.stride];
          SPRAT_UNROLL
          for (int k = 0; k < pixels * Width; ++k)
            sums[k % pixels][k / pixels] =
                multiply_add(inputs[k % pixels], tap[k / pixels], sums[k % pixels][k / pixels]);
        }
      }
      SPRAT_UNROLL
      for (int k = 0; k < pixels; ++k) {
        if (x + k == p.columns.output) break;
        unroll<__builtin_ctz(Width)>([&]<int Level>() __attribute__((always_inline)) {
          constexpr int distance = Width >> (Level + 1);
          SPRAT_UNROLL
          for (int j = 0; j < distance; ++j)
            sums[k][j] +=
                swap_lanes<distance>(sums[k][j + distance], std::make_integer_sequence<int, lanes>());
        });
        if (p.codes != 0) {
          const I32 steps = rescale(
              bits_as<I32>(bits_as<U32>(round_to_int(sums[k][0])) + bits_as<U32>(weights[0])), weights[1]);
          store_first(output, pack.in_order(steps, steps, steps, steps), lanes);
        } else {
          store(output, clamp(sums[k][0] + weights[0]));
        }
        output += p.channels * element_bytes;
      }
    }
  }
}

}  // namespace

Status narrow_groups(const Work& work) {
  const auto p = params_of<NarrowGroupsParams>(work);
  const auto widest = convolve_plane<least(8, lanes)>;
  const auto convolve = p.width == 2 ? convolve_plane<2> : p.width == 4 ? convolve_plane<4> : widest;
  const ptrdiff_t vectors = 2 + ptrdiff_t{p.rows.size} * p.columns.size * p.width;
  for (ptrdiff_t channel = work.channel_begin; channel < work.channel_end; channel += lanes) {
    const std::byte* input = work.input + channel * (p.codes != 0 ? 1 : 4);
    F32* end =
        p.codes != 0
            ? stage_plane(work, p, [=](ptrdiff_t at) { return to_float(load_codes(input + at, lanes)); })
            : stage_plane(work, p, [=](ptrdiff_t at) { return load<F32>(input + 4 * at); });
    for (ptrdiff_t i = 0; i < ptrdiff_t{NarrowGroupsParams::slack} * p.columns.stride; ++i) end[i] = F32{};
    convolve(work, p, reinterpret_cast<const F32*>(work.operands[0]) + channel / lanes * vectors, channel);
  }
  return Status::ok;
}

}  // namespace sprat::kernels::SPRAT_SET
