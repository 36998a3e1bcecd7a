// Max and average pooling.
#include "kernels/elementwise.h"
#include "kernels/simd/rounding.h"

namespace sprat::kernels::SPRAT_SET {
namespace {

// The taps of one window that fall inside the input.
struct Taps {
  ptrdiff_t first;  // An input position.
  ptrdiff_t count;

  Taps(const Axis& axis, ptrdiff_t output) : first(output * axis.stride - axis.pad), count(axis.size) {
    if (first < 0) {
      const ptrdiff_t skipped = ceil_div(-first, axis.dilation);
      first += skipped * axis.dilation;
      count -= skipped;
    }
    if (first + (count - 1) * axis.dilation >= axis.input)
      count = ceil_div(most(axis.input - first, 0), axis.dilation);
  }
};

// `larger` gives the winner of two vectors. The lower bound is the first contender.
template <class V, class Larger>
Status max_pool(const Work& work, V low, V high, Larger larger) {
  const auto p = params_of<PoolParams>(work);
  constexpr ptrdiff_t element_bytes = sizeof(low[0]);
  const ptrdiff_t pixel_bytes = p.channels * element_bytes;
  const ptrdiff_t row_bytes = p.columns.input * pixel_bytes;
  const ptrdiff_t begin = work.channel_begin * element_bytes;
  const ptrdiff_t end = work.channel_end * element_bytes;
  const std::byte* input = work.input;
  std::byte* output = work.output;
  for (ptrdiff_t y = work.row_begin; y < work.row_end; ++y) {
    const Taps rows(p.rows, y);
    const ptrdiff_t top = (rows.first - work.input_first_row) * row_bytes;
    for (ptrdiff_t x = 0; x < p.columns.output; ++x, output += pixel_bytes) {
      const Taps columns(p.columns, x);
      const std::byte* corner = input + (top + columns.first * pixel_bytes);
      // `Count` vectors share the loops over the taps.
      const auto pool = [&]<int Count>(ptrdiff_t at, ptrdiff_t count) __attribute__((always_inline)) {
        V best[Count];
        SPRAT_UNROLL
        for (V& each : best) each = low;
        for (ptrdiff_t i = 0; i < rows.count; ++i) {
          const std::byte* tap = corner + i * p.rows.dilation * row_bytes + at;
          for (ptrdiff_t j = 0; j < columns.count; ++j, tap += p.columns.dilation * pixel_bytes) {
            SPRAT_UNROLL
            for (ptrdiff_t v = 0; v < Count; ++v)
              best[v] = larger(best[v], load_first<V>(tap + v * vector_bytes, count));
          }
        }
        SPRAT_UNROLL
        for (ptrdiff_t v = 0; v < Count; ++v)
          store_first(output + at + v * vector_bytes, min(high, best[v]), count);
      };
      ptrdiff_t at = begin;
      for (; at + 4 * sizeof(V) <= static_cast<size_t>(end); at += 4 * sizeof(V))
        pool.template operator()<4>(at, vector_bytes);
      for_pieces<vector_bytes>(at, end - at,
                               [&](ptrdiff_t first, ptrdiff_t count) __attribute__((always_inline)) {
                                 pool.template operator()<1>(first, count);
                               });
    }
  }
  return Status::ok;
}

// The input positions that one window of an average covers, and what it counts of them and of its padding.
struct Span {
  ptrdiff_t begin;
  ptrdiff_t end;
  ptrdiff_t counted;

  Span(const Axis& axis, ptrdiff_t output, ptrdiff_t counted_end) {
    const ptrdiff_t start = output * axis.stride - axis.pad;
    begin = most(start, 0);
    end = most(least(start + axis.size, axis.input), begin);
    counted = counted_end < 0 ? end - begin : least(start + axis.size, counted_end) - start;
  }
};

// `read(address, count)` gives a vector to add up, and `write(address, mean, count)` stores the result.
template <ptrdiff_t ElementBytes, class Read, class Write>
Status average(const Work& work, Read read, Write write) {
  const auto p = params_of<AverageParams>(work);
  const ptrdiff_t pixel_bytes = p.pool.channels * ElementBytes;
  const ptrdiff_t row_bytes = p.pool.columns.input * pixel_bytes;
  const std::byte* input = work.input;
  std::byte* output = work.output;
  for (ptrdiff_t y = work.row_begin; y < work.row_end; ++y) {
    const Span rows(p.pool.rows, y, p.counted_rows);
    for (ptrdiff_t x = 0; x < p.pool.columns.output; ++x, output += pixel_bytes) {
      const Span columns(p.pool.columns, x, p.counted_columns);
      const auto divisor =
          static_cast<float>(p.divisor != 0 ? p.divisor : most(rows.counted * columns.counted, 1));
      const auto piece = [&](ptrdiff_t channel, ptrdiff_t count) __attribute__((always_inline)) {
        F32 sum = {};
        for (ptrdiff_t i = rows.begin - work.input_first_row; i < rows.end - work.input_first_row; ++i) {
          for (ptrdiff_t j = columns.begin; j < columns.end; ++j) {
            sum += read(input + i * row_bytes + j * pixel_bytes + channel * ElementBytes, count);
          }
        }
        write(output + channel * ElementBytes, sum / divisor, count);
      };
      for_pieces<lanes>(work.channel_begin, work.channel_end - work.channel_begin, piece);
    }
  }
  return Status::ok;
}

// Windows are small enough for float to sum exactly, and for its quotient to round as the exact one does.
Status average_codes(const Work& work, int32_t origin, bool halves_away) {
  const OutputRange& range = params_of<AverageParams>(work).pool.range;
  const CodePacker pack(range);
  const int32_t offset = origin - range.zero_point;
  return average<1>(
      work,
      [=](const std::byte* from, ptrdiff_t count) { return to_float(load_codes(from, count) - origin); },
      [=](std::byte* to, F32 mean, ptrdiff_t count) {
        const I32 steps = (halves_away ? rounded_away(mean) : round_to_int(mean)) + offset;
        const U8 codes = pack.in_order(steps, steps, steps, steps);
        store_first(to, load<Vec<uint8_t, lanes>>(&codes), count);
      });
}

}  // namespace

Status max_pool_f32(const Work& work) {
  const Clamp clamp(params_of<PoolParams>(work).range);
  // `max` keeps an old NaN, and the comparison makes a new one.
  return max_pool(work, clamp.low, clamp.high, [](F32 best, F32 x) {
    return bits_as<F32>(bits_as<I32>(max(x, best)) | (x != x));  // NOLINT(misc-redundant-expression)
  });
}

Status max_pool_u8(const Work& work) {
  const CodePacker pack(params_of<PoolParams>(work).range);
  return max_pool(work, pack.low, pack.high, [](U8 best, U8 x) { return max(best, x); });
}

Status avg_pool_f32(const Work& work) {
  const Clamp clamp(params_of<AverageParams>(work).pool.range);
  return average<4>(
      work, [](const std::byte* from, ptrdiff_t count) { return load_first<F32>(from, 4 * count); },
      [=](std::byte* to, F32 mean, ptrdiff_t count) { store_first(to, clamp(mean), 4 * count); });
}

Status avg_pool_u8(const Work& work) {
  return average_codes(work, params_of<AverageParams>(work).pool.range.zero_point, false);
}

// CMSIS-NN rounds the mean of the signed codes themselves.
Status avg_pool_q31_u8(const Work& work) { return average_codes(work, 128, true); }

}  // namespace sprat::kernels::SPRAT_SET
