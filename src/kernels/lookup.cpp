// Codes through a table of 256 codes. It has a file of its own because AVX-512 VBMI speeds up nothing else.
#include "kernels/elementwise.h"

namespace sprat::kernels::SPRAT_SET {

Status lookup(const Work& work) {
  const auto& extent = params_of<Extent>(work);
  const std::byte* input = strip_input(work, extent, 1);
  std::byte* output = work.output;
  const ByteTable table(work.operands[0]);
  for_elements<vector_bytes>(work, extent, [=](ptrdiff_t at, ptrdiff_t count) __attribute__((always_inline)) {
    store_first(output + at, table(load_first<U8>(input + at, count)), count);
  });
  return Status::ok;
}

}  // namespace sprat::kernels::SPRAT_SET
