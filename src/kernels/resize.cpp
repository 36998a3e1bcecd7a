// Resizing, by a table of the rows and pixels that each result blends.
#include "kernels/elementwise.h"
#include "kernels/movement.h"
#include "kernels/movement_params.h"

namespace sprat::kernels::SPRAT_SET {
namespace {

const ResizeStep* steps_of(const Work& work) {
  return reinterpret_cast<const ResizeStep*>(&params_of<ResizeParams>(work) + 1);
}

}  // namespace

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
