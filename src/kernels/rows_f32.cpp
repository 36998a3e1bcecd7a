// Softmax, norms and reductions along the last axis, and extremes along another. The first two may overwrite
// their input.
#include "kernels/elementwise.h"
#include "kernels/movement.h"
#include "kernels/row_params.h"
#include "kernels/simd/across.h"
#include "kernels/simd/logarithm.h"

namespace sprat::kernels::SPRAT_SET {
namespace {

// Softmax's powers are 2^lift too large, which its division undoes. So the smallest shares become subnormal,
// as they should, and not zero, whose logarithm is infinite.
constexpr int lift = 32;
constexpr float unlift = 0x1p-32F;

const float* first_run(const Work& work, const Extent& extent) {
  return reinterpret_cast<const float*>(strip_input(work, extent, 4));
}

ptrdiff_t run_count(const Work& work, const Extent& extent) {
  return ptrdiff_t{work.row_end - work.row_begin} * extent.columns;
}

template <class Term>
SPRAT_INLINE void write_run(float* to, ptrdiff_t length, Term term) {
  for_pieces<lanes>(0, length, [&](ptrdiff_t at, ptrdiff_t count) __attribute__((always_inline)) {
    store_first(to + at, term(at, count), 4 * count);
  });
}

// The position of the first element that equals `extreme`, which is NaN if any is.
ptrdiff_t position_of(const float* x, ptrdiff_t length, float extreme) {
  ptrdiff_t at = 0;
  for (; at + lanes < length; at += lanes) {
    const F32 values = load<F32>(x + at);
    if (any_lane((values == extreme) | ~(values <= infinity))) break;
  }
  while (x[at] != extreme && !__builtin_isnan(x[at])) ++at;
  return at;
}

constexpr ptrdiff_t most_columns = 256;

// Of `length` rows that lie `stride` floats apart. Returns the end of what it writes.
std::byte* extremes_of_columns(const float* x, ptrdiff_t stride, ptrdiff_t length, ptrdiff_t width,
                               RowReduction kind, std::byte* to) {
  const float sign = kind == RowReduction::max || kind == RowReduction::argmax ? 1 : -1;
  float best[most_columns];
  int32_t places[most_columns];
  for (ptrdiff_t at = 0; at < width; at += lanes) {
    store(best + at, splat<F32>(-infinity));
    store(places + at, I32{});
  }
  for (int32_t i = 0; i < length; ++i, x += stride) {
    for_pieces<lanes>(0, width, [&](ptrdiff_t at, ptrdiff_t count) __attribute__((always_inline)) {
      const F32 old = load<F32>(best + at);
      const F32 next = Floats32{x}(at, count) * sign;
      // The first NaN wins, and stays.
      const I32 wins = (old <= infinity) & ~(next <= old);
      store(best + at, wins ? next : old);
      store(places + at, wins ? splat<I32>(i) : load<I32>(places + at));
    });
  }
  if (kind >= RowReduction::argmin) {
    for (ptrdiff_t at = 0; at < width; ++at) store<int64_t>(to + 8 * at, places[at]);
    return to + 8 * width;
  }
  for (ptrdiff_t at = 0; at < width; ++at) store(to + 4 * at, best[at] * sign);
  return to + 4 * width;
}

// Short runs would leave most of a vector idle and wait on sums across it. So a block of them is turned, and
// each lane takes one run.
void softmax_of_short_runs(const SoftmaxParams& p, const float* x, float* y, ptrdiff_t runs,
                           std::byte* turned) {
  constexpr ptrdiff_t stride = ptrdiff_t{4} * SoftmaxParams::block_runs;
  const ptrdiff_t length = p.extent.channels;
  const ptrdiff_t end = length * stride;
  // Lanes past the last run must hold something harmless.
  for (ptrdiff_t at = 0; at < end && runs % lanes != 0; at += stride)
    store(turned + at + 4 * (runs - runs % lanes), F32{});
  Turner<uint32_t>::turn({reinterpret_cast<const std::byte*>(x), 4 * length, turned, stride, length, runs});
  for (std::byte* column = turned; column < turned + 4 * runs; column += vector_bytes) {
    F32 highest = splat<F32>(-infinity);
    for (ptrdiff_t at = 0; at < end; at += stride) highest = max(load<F32>(column + at), highest);
    const I32 masked = (highest == -infinity) & -p.zero_masked_rows;
    highest = masked ? F32{} : highest;
    F32 sum = {};
    for (ptrdiff_t at = 0; at < end; at += stride) {
      const F32 power = exp<lift>(load<F32>(column + at) - highest);
      if (p.log == 0) store(column + at, power);
      sum += power;
    }
    const F32 last = p.log != 0 ? log(sum * unlift) : 1.0F / sum;
    for (ptrdiff_t at = 0; at < end; at += stride) {
      const F32 value = load<F32>(column + at);
      store(column + at, masked ? sum : p.log != 0 ? value - highest - last : value * last);
    }
  }
  Turner<uint32_t>::turn({turned, stride, reinterpret_cast<std::byte*>(y), 4 * length, runs, length});
}

}  // namespace

Status softmax_f32(const Work& work) {
  const auto p = params_of<SoftmaxParams>(work);
  const ptrdiff_t length = p.extent.channels;
  const float* x = first_run(work, p.extent);
  auto* y = reinterpret_cast<float*>(work.output);
  auto* powers = reinterpret_cast<float*>(work.scratch);
  ptrdiff_t runs = run_count(work, p.extent);
  while (length <= SoftmaxParams::short_run && runs >= 4) {
    const ptrdiff_t block = least(runs, SoftmaxParams::block_runs);
    softmax_of_short_runs(p, x, y, block, work.scratch);
    runs -= block;
    x += block * length;
    y += block * length;
  }
  for (; runs > 0; --runs, x += length, y += length) {
    const Floats32 read{x};
    F32 highest = largest_of(x, length);
    // Then every power is 0, and stays so; but NaN still spreads.
    const bool masked = p.zero_masked_rows != 0 && highest[0] == -infinity;
    if (masked) highest = F32{};
    const F32 sum = sum_of_run(length, [&](ptrdiff_t at, ptrdiff_t count) __attribute__((always_inline)) {
      const F32 power = exp<lift>(read(at, count) - highest);
      store(powers + at, power);
      return power;
    });
    if (p.log != 0 && !masked) {
      const F32 log_sum = log(sum * unlift);
      write_run(y, length,
                [&](ptrdiff_t at, ptrdiff_t count) { return read(at, count) - highest - log_sum; });
    } else {
      const F32 factor = masked ? sum : 1.0F / sum;
      write_run(y, length, [&](ptrdiff_t at, ptrdiff_t) { return load<F32>(powers + at) * factor; });
    }
  }
  return Status::ok;
}

Status layer_norm_f32(const Work& work) {
  const auto p = params_of<NormParams>(work);
  const ptrdiff_t length = p.extent.channels;
  const auto count = static_cast<float>(length);
  const Floats32 scale{reinterpret_cast<const float*>(work.operands[0])};
  const Floats32 shift{reinterpret_cast<const float*>(work.operands[1])};
  const float* x = first_run(work, p.extent);
  auto* y = reinterpret_cast<float*>(work.output);
  for (ptrdiff_t runs = run_count(work, p.extent); runs > 0; --runs, x += length, y += length) {
    const Floats32 read{x};
    const F32 mean = p.rms != 0 ? F32{} : sum_of_run(length, read) / count;
    const F32 squares = sum_of_run(length, [&](ptrdiff_t at, ptrdiff_t n) __attribute__((always_inline)) {
      const F32 centred = read(at, n) - mean;
      return centred * centred;
    });
    const float factor = 1 / __builtin_sqrtf(squares[0] / count + p.epsilon);
    write_run(y, length, [&](ptrdiff_t at, ptrdiff_t n) __attribute__((always_inline)) {
      return multiply_add((read(at, n) - mean) * factor, scale(at, n), shift(at, n));
    });
  }
  return Status::ok;
}

Status reduce_rows_f32(const Work& work) {
  const auto p = params_of<ReduceRowsParams>(work);
  const ptrdiff_t length = p.extent.channels;
  const float* x = first_run(work, p.extent);
  const ptrdiff_t runs = run_count(work, p.extent);
  if (p.kind != RowReduction::sum && length <= SoftmaxParams::short_run && runs >= lanes) {
    // As for softmax, a block of short runs is turned.
    constexpr ptrdiff_t block = SoftmaxParams::block_runs;
    std::byte* to = work.output;
    for (ptrdiff_t first = 0; first < runs; first += block) {
      const ptrdiff_t width = least(block, runs - first);
      Turner<uint32_t>::turn({reinterpret_cast<const std::byte*>(x + first * length), 4 * length,
                              work.scratch, 4 * block, length, width});
      to =
          extremes_of_columns(reinterpret_cast<const float*>(work.scratch), block, length, width, p.kind, to);
    }
    return Status::ok;
  }
  const bool largest = p.kind == RowReduction::max || p.kind == RowReduction::argmax;
  for (ptrdiff_t run = 0; run < runs; ++run, x += length) {
    if (p.kind == RowReduction::sum) {
      store(work.output + 4 * run, sum_of_run(length, Floats32{x})[0] / p.divisor);
      continue;
    }
    // `max` takes a new NaN, and the comparison keeps an old one.
    const float sign = largest ? 1 : -1;
    const F32 best = across_run(
        length, -infinity, [&](ptrdiff_t at, ptrdiff_t count) { return Floats32{x}(at, count) * sign; },
        [](F32 old, F32 next) { return old <= infinity ? max(old, next) : old; });
    if (p.kind >= RowReduction::argmin) {
      store<int64_t>(work.output + 8 * run, position_of(x, length, best[0] * sign));
    } else {
      store(work.output + 4 * run, best[0] * sign);
    }
  }
  return Status::ok;
}

Status extreme_columns_f32(const Work& work) {
  const auto p = params_of<ExtremeColumnsParams>(work);
  const float* x =
      reinterpret_cast<const float*>(work.operands[0]) + ptrdiff_t{work.image} * p.length * p.columns;
  std::byte* to = work.output;
  for (ptrdiff_t first = work.row_begin; first < work.row_end; first += most_columns)
    to = extremes_of_columns(x + first, p.columns, p.length, least(most_columns, work.row_end - first),
                             p.kind, to);
  return Status::ok;
}

}  // namespace sprat::kernels::SPRAT_SET
