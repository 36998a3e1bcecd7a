// A copy with some slices written or added to. A strip is copied, and then takes the updates that fall in it.
#include "kernels/elementwise.h"
#include "kernels/indices.h"
#include "kernels/movement.h"
#include "kernels/selection_params.h"

namespace sprat::kernels::SPRAT_SET {

Status scatter_slices(const Work& work) {
  const auto p = params_of<ScatterParams>(work);
  __builtin_memcpy(work.output,
                   work.operands[0] + (work.image * p.indices.extent + work.row_begin) * p.slice_bytes,
                   (work.row_end - work.row_begin) * p.slice_bytes);
  const std::byte* from = work.operands[2] + work.image * p.indices.count * p.slice_bytes;
  for (int64_t i = 0; i < p.indices.count; ++i, from += p.slice_bytes) {
    const int64_t row = position_at(p.indices, work.operands[1], i);
    if (row < 0) return Status::index_out_of_range;
    if (row < work.row_begin || row >= work.row_end) continue;
    std::byte* to = work.output + (row - work.row_begin) * p.slice_bytes;
    if (p.adds_floats == 0) {
      copy_bytes(to, from, p.slice_bytes);
      continue;
    }
    for_pieces<vector_bytes>(
        0, p.slice_bytes, [=](ptrdiff_t at, ptrdiff_t count) __attribute__((always_inline)) {
          store_first(to + at, load_first<F32>(to + at, count) + load_first<F32>(from + at, count), count);
        });
  }
  return Status::ok;
}

}  // namespace sprat::kernels::SPRAT_SET
