// Convolution of any geometry as a matrix product that reads its rows straight from the image. Where there is
// padding, or elements must be converted, the strip's input is first staged in scratch; that copy is
// tiny beside the products, and leaves the inner loop without borders.
#pragma once

#include "kernels/product.h"

namespace sprat::kernels::SPRAT_SET {

// Elements as the matrix product reads them.
template <class Staged, class V>
SPRAT_INLINE Vec<Staged> as_staged(V stored) {
  if constexpr (sizeof(V) != vector_bytes) {
    return widen<Vec<Staged>>(stored);
  } else if constexpr (sizeof(Staged) == 1) {
    return centre(stored);
  } else {
    return stored;
  }
}

template <class Stored, class Staged>
using StoredVector = Vec<Stored, vector_bytes / sizeof(Staged) * sizeof(Stored)>;

template <class Stored, class Staged>
SPRAT_INLINE void stage_elements(Staged* to, const Stored* from, ptrdiff_t count) {
  using V = StoredVector<Stored, Staged>;
  constexpr ptrdiff_t step = vector_bytes / sizeof(Staged);
  for (; count >= 4 * step; count -= 4 * step, from += 4 * step, to += 4 * step) {
    asm("" : "+r"(from), "+r"(to));  // Or GCC picks addresses that Arm cannot pair.
    V stored[4];
    SPRAT_UNROLL
    for (ptrdiff_t i = 0; i < 4; ++i) stored[i] = load<V>(from + i * step);
    SPRAT_UNROLL
    for (ptrdiff_t i = 0; i < 4; ++i) store(to + i * step, as_staged<Staged>(stored[i]));
  }
  for (ptrdiff_t i = 0; i < count; i += step)
    store(to + i, as_staged<Staged>(load_first<V>(from + i, (count - i) * sizeof(Stored))));
}

#ifdef SPRAT_NEON
// Rounds to fp16.
SPRAT_INLINE void stage_elements(float16_t* to, const float* from, ptrdiff_t count) {
  for (const float* end = from + count / 32 * 32; from != end; from += 32, to += 32) {
    asm("" : "+r"(from), "+r"(to));
    F32 floats[8];
    SPRAT_UNROLL
    for (ptrdiff_t i = 0; i < 8; ++i) floats[i] = load<F32>(from + i * lanes);
    SPRAT_UNROLL
    for (ptrdiff_t i = 0; i < 8; i += 2)
      store(to + i * lanes, vcvt_high_f16_f32(vcvt_f16_f32(floats[i]), floats[i + 1]));
  }
  for (ptrdiff_t i = 0; i < count % 32; i += lanes)
    store(to + i, vcvt_f16_f32(load_first<F32>(from + i, 4 * (count % 32 - i))));
}
#endif

// Copies one group's channels of the rows that the strip needs, with their padding. It goes front to back,
// and each piece may write up to a vector past its end.
template <class Stored, class Staged>
void stage_input(const Work& work, const ConvParams& p, ptrdiff_t group, Staged* to) {
  const ptrdiff_t inputs = p.group_inputs;
  const ptrdiff_t channels = p.groups * inputs;
  const ptrdiff_t before = least(p.columns.pad, p.staged_columns);
  const ptrdiff_t inside = least(p.columns.input, p.staged_columns - before);
  const auto pad = [&](ptrdiff_t pixels) {
    Vec<Staged> filler = {};
    if constexpr (sizeof(Stored) == 1)
      filler = as_staged<Staged>(splat<StoredVector<Stored, Staged>>(static_cast<Stored>(p.pad_code)));
    for (ptrdiff_t i = 0; i < pixels * inputs; i += vector_bytes / sizeof(Staged)) store(to + i, filler);
    to += pixels * inputs;
  };
  const ptrdiff_t first = ptrdiff_t{work.row_begin} * p.rows.stride - p.rows.pad;
  const ptrdiff_t last = ptrdiff_t{work.row_end - 1} * p.rows.stride - p.rows.pad +
                         (p.rows.size - 1) * ptrdiff_t{p.rows.dilation};
  for (ptrdiff_t y = first; y <= last; ++y) {
    if (y < 0 || y >= p.rows.input) {
      pad(p.staged_columns);
      continue;
    }
    const Stored* from = reinterpret_cast<const Stored*>(work.input) +
                         (y - work.input_first_row) * p.columns.input * channels + group * inputs;
    pad(before);
    if (p.groups == 1) {
      stage_elements(to, from, inside * inputs);
    } else {
      // Whole vectors, as far as the row has them.
      const ptrdiff_t whole = round_up(inputs, vector_bytes / sizeof(Staged));
      for (ptrdiff_t x = 0; x < inside; ++x) {
        const bool fits = x * channels + group * inputs + whole <= p.columns.input * channels;
        stage_elements(to + x * inputs, from + x * channels, fits ? whole : inputs);
      }
    }
    to += inside * inputs;
    pad(p.staged_columns - before - inside);
  }
}

// `output_bytes` is the size of an output's packed weights with its bias and scale.
template <class Stored, class Staged, class Multiply>
void convolve(const Work& work, ptrdiff_t output_bytes, Multiply multiply) {
  const auto& p = params_of<ConvParams>(work);
  const bool staged = p.staged_columns != 0;
  const ptrdiff_t rows = work.row_end - work.row_begin;
  const ptrdiff_t pixel_bytes =
      staged ? p.group_inputs * sizeof(Staged) : ptrdiff_t{p.groups} * p.group_inputs * sizeof(Stored);
  const ptrdiff_t row_bytes = (staged ? p.staged_columns : p.columns.input) * pixel_bytes;

  auto* row_offsets = reinterpret_cast<int32_t*>(work.scratch);
  int32_t* run_offsets = row_offsets + round_up(rows * p.columns.output + lanes, 16);
  auto* staging = reinterpret_cast<Staged*>(run_offsets + round_up(p.runs, 16));
  for (ptrdiff_t y = 0; y < rows; ++y) {
    fill_offsets(row_offsets + y * p.columns.output, p.columns.output, y * p.rows.stride * row_bytes,
                 p.columns.stride * pixel_bytes);
  }
  const int32_t runs_a_row = p.runs / p.rows.size;
  for (ptrdiff_t y = 0, run = 0; y < p.rows.size; ++y) {
    for (ptrdiff_t x = 0; x < runs_a_row; ++x) {
      run_offsets[run++] =
          static_cast<int32_t>(y * p.rows.dilation * row_bytes + x * p.columns.dilation * pixel_bytes);
    }
  }

  const ptrdiff_t result_bytes = p.finish == Finish::codes ? 1 : 4;
  Product product = {.row_offsets = row_offsets,
                     .run_offsets = run_offsets,
                     .rows = rows * p.columns.output,
                     .runs = p.runs,
                     .steps = p.steps,
                     .output_stride = result_bytes * p.groups * p.group_outputs,
                     .finish = p.finish,
                     .range = p.range,
                     .bounded = p.bounded != 0};
  for (ptrdiff_t channel = work.channel_begin; channel < work.channel_end;) {
    const ptrdiff_t group = channel / p.group_outputs;
    if (staged) {
      stage_input<Stored>(work, p, group, staging);
      product.input = reinterpret_cast<const std::byte*>(staging);
    } else {
      product.input = work.input +
                      (ptrdiff_t{work.row_begin} * p.rows.stride - work.input_first_row) * row_bytes +
                      group * p.group_inputs * sizeof(Stored);
    }
    product.panel = work.operands[0] +
                    (group * round_up(p.group_outputs, lanes) + channel % p.group_outputs) * output_bytes;
    const ptrdiff_t end = least(work.channel_end, (group + 1) * p.group_outputs);
    for (; channel < end; channel += product.columns) {
      product.columns = least(end - channel, ptrdiff_t{p.panel_vectors} * lanes);
      product.output = work.output + channel * result_bytes;
      product.panel = multiply(product);
    }
  }
}

}  // namespace sprat::kernels::SPRAT_SET
