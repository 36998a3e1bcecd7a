// Instance norms on channels-last tensors, and the snake activation.
#include "kernels/channelwise_params.h"
#include "kernels/elementwise.h"
#include "kernels/simd/trigonometry.h"

namespace sprat::kernels::SPRAT_SET {
namespace {

// Stores function(x, number), where number(k) is operand k's for the same channels.
template <class Function>
Status map_channels(const Work& work, Function function) {
  const auto p = params_of<ChannelwiseParams>(work);
  const ptrdiff_t stride = ptrdiff_t{4} * p.extent.channels;
  const ptrdiff_t begin = ptrdiff_t{4} * work.channel_begin;
  const ptrdiff_t bytes = ptrdiff_t{4} * work.channel_end - begin;
  const ptrdiff_t first = (ptrdiff_t{work.image} * p.extent.rows + work.row_begin) * p.extent.columns;
  const ptrdiff_t end = first + ptrdiff_t{work.row_end - work.row_begin} * p.extent.columns;
  const std::byte* input = strip_input(work, p.extent, 4);
  std::byte* output = work.output;
  for (ptrdiff_t pixel = first; pixel < end;) {
    const ptrdiff_t set = pixel / p.pixels;
    const auto each = function(work.operands, set * stride);
    for (const ptrdiff_t last = least(end, (set + 1) * p.pixels); pixel < last; ++pixel) {
      for_pieces<vector_bytes>(
          begin, bytes, [=](ptrdiff_t at, ptrdiff_t count) __attribute__((always_inline)) {
            const auto read = [=](const std::byte* run)
                                  __attribute__((always_inline)) { return load_first<F32>(run + at, count); };
            store_first(output + at, each(read(input), read), count);
          });
      input += stride;
      output += stride;
    }
  }
  return Status::ok;
}

}  // namespace

Status channel_affine_f32(const Work& work) {
  return map_channels(work, [](const std::byte* const* operands, ptrdiff_t at) {
    return [centre = operands[0] + at, scale = operands[1] + at, shift = operands[2] + at](F32 x, auto read)
               __attribute__((always_inline)) {
                 return multiply_add(x - read(centre), read(scale), read(shift));
               };
  });
}

Status snake_f32(const Work& work) {
  return map_channels(work, [](const std::byte* const* operands, ptrdiff_t at) {
    return [frequency = operands[0] + at, gain = operands[1] + at](F32 x, auto read)
               __attribute__((always_inline)) {
                 const F32 sine = unsigned_sin(x * read(frequency));
                 return multiply_add(sine * sine, read(gain), x);
               };
  });
}

// Two levels of sums keep the rounding error small on long sequences.
Status variance_f32(const Work& work) {
  constexpr ptrdiff_t pixels_a_pass = 8;
  constexpr ptrdiff_t pixels_a_block = 1024;
  const auto p = params_of<ChannelwiseParams>(work);
  const ptrdiff_t stride = ptrdiff_t{4} * p.extent.channels;
  const ptrdiff_t begin = ptrdiff_t{4} * work.channel_begin;
  const ptrdiff_t bytes = ptrdiff_t{4} * work.channel_end - begin;
  const ptrdiff_t vectors = ceil_div(bytes, vector_bytes);
  const std::byte* centres = work.operands[0] + work.image * stride + begin;
  auto* totals = reinterpret_cast<F32*>(work.scratch);
  F32* sums = totals + vectors;
  for (ptrdiff_t i = 0; i < 2 * vectors; ++i) totals[i] = F32{};
  for (ptrdiff_t first = 0; first < p.pixels; first += pixels_a_pass) {
    const std::byte* input = work.input + first * stride + begin;
    const ptrdiff_t pixels = least(pixels_a_pass, p.pixels - first);
    for_pieces<vector_bytes>(0, bytes, [=](ptrdiff_t at, ptrdiff_t count) __attribute__((always_inline)) {
      const F32 centre = load_first<F32>(centres + at, count);
      F32 sum = {};
      for (ptrdiff_t i = 0; i < pixels; ++i) {
        const F32 centred = load_first<F32>(input + i * stride + at, count) - centre;
        sum = multiply_add(centred, centred, sum);
      }
      sums[at / vector_bytes] += sum;
    });
    for (ptrdiff_t i = 0; i < vectors && first % pixels_a_block == 0; ++i) {
      totals[i] += sums[i];
      sums[i] = F32{};
    }
  }
  for (ptrdiff_t i = 0; i < vectors; ++i) {
    store_first(work.output + begin + i * vector_bytes, (totals[i] + sums[i]) / static_cast<float>(p.pixels),
                bytes - i * vector_bytes);
  }
  return Status::ok;
}

}  // namespace sprat::kernels::SPRAT_SET
