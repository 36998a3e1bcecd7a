// Resizing and average pooling.
#include "kernels/elementwise.h"
#include "kernels/movement.h"
#include "kernels/movement_params.h"
#include "kernels/row_params.h"

namespace sprat::kernels::SPRAT_SET {
namespace {

const ResizeStep* steps_of(const Work& work) {
  return reinterpret_cast<const ResizeStep*>(&params_of<ResizeParams>(work) + 1);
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

}  // namespace

Status avg_pool_f32(const Work& work) {
  const Clamp clamp(params_of<AverageParams>(work).pool.range);
  return average<4>(
      work, [](const std::byte* from, ptrdiff_t count) { return load_first<F32>(from, 4 * count); },
      [=](std::byte* to, F32 mean, ptrdiff_t count) { store_first(to, clamp(mean), 4 * count); });
}

// Windows are small enough for float to sum exactly, and for its quotient to round as the exact one does.
Status avg_pool_u8(const Work& work) {
  const OutputRange& range = params_of<AverageParams>(work).pool.range;
  const CodePacker pack(range);
  const int32_t zero_point = range.zero_point;
  return average<1>(
      work,
      [=](const std::byte* from, ptrdiff_t count) { return to_float(load_codes(from, count) - zero_point); },
      [=](std::byte* to, F32 mean, ptrdiff_t count) {
        const I32 steps = round_to_int(mean);
        const U8 codes = pack.in_order(steps, steps, steps, steps);
        store_first(to, load<Vec<uint8_t, lanes>>(&codes), count);
      });
}

Status resize_nearest(const Work& work) {
  const auto p = params_of<ResizeParams>(work);
  const ResizeStep* rows = steps_of(work);
  const ResizeStep* columns = rows + p.rows;
  const ptrdiff_t row_bytes = p.columns * p.pixel_bytes;
  std::byte* to = work.output;
  for (ptrdiff_t y = work.row_begin; y < work.row_end; ++y, to += row_bytes) {
    if (y > work.row_begin && rows[y].first == rows[y - 1].first) {
      copy_bytes(to, to - row_bytes, row_bytes);
      continue;
    }
    const std::byte* from = work.operands[0] + work.image * p.image_bytes + rows[y].first;
    for (ptrdiff_t x = 0; x < p.columns; ++x)
      copy_bytes(to + x * p.pixel_bytes, from + columns[x].first, p.pixel_bytes);
  }
  return Status::ok;
}

// Blends two whole rows into scratch, which takes full vectors however few the channels, and then its pixels.
Status resize_bilinear_f32(const Work& work) {
  const auto p = params_of<ResizeParams>(work);
  const ResizeStep* rows = steps_of(work);
  const ResizeStep* columns = rows + p.rows;
  const std::byte* image = work.operands[0] + work.image * p.image_bytes;
  const ptrdiff_t used_bytes = columns[p.columns - 1].second + p.pixel_bytes;
  std::byte* line = work.scratch;
  std::byte* to = work.output;
  const std::byte* end = to + (work.row_end - work.row_begin) * p.pixel_bytes * p.columns;
  const auto blend = [](F32 a, F32 b, float weight) {
    return multiply_add(b, splat<F32>(weight), a * (1 - weight));
  };
  store(line + used_bytes, F32{});
  for (ptrdiff_t y = work.row_begin; y < work.row_end; ++y) {
    const ResizeStep row = rows[y];
    for_pieces<vector_bytes>(
        0, used_bytes, [&](ptrdiff_t at, ptrdiff_t count) __attribute__((always_inline)) {
          store(line + at, blend(load_first<F32>(image + row.first + at, count),
                                 load_first<F32>(image + row.second + at, count), row.weight));
        });
    for (ptrdiff_t x = 0; x < p.columns; ++x, to += p.pixel_bytes) {
      const ResizeStep column = columns[x];
      // What spills into the next pixel is overwritten.
      for (ptrdiff_t at = 0; at < p.pixel_bytes; at += vector_bytes) {
        const F32 value =
            blend(load<F32>(line + column.first + at), load<F32>(line + column.second + at), column.weight);
        store_first(to + at, value, end - to - at);
      }
    }
  }
  return Status::ok;
}

}  // namespace sprat::kernels::SPRAT_SET
