// Codes through a table of 256 codes. It has a file of its own because AVX-512 VBMI speeds up nothing else.
#include "kernels/elementwise.h"

namespace sprat::kernels::SPRAT_SET {

Status lookup(const Work& work) {
  const auto& extent = params_of<Extent>(work);
  const std::byte* input = strip_input(work, extent, 1);
  std::byte* output = work.output;
  const ByteTable table(work.operands[0]);
  // Where a vector is narrow, loading the table is worth sharing.
  constexpr ptrdiff_t together = vector_bytes == 16 ? 4 : 1;
  for_elements<together * vector_bytes>(
      work, extent, [=](ptrdiff_t at, ptrdiff_t count) __attribute__((always_inline)) {
        U8 bytes[together];
        SPRAT_UNROLL
        for (ptrdiff_t i = 0, first = 0; i < together; ++i, first += vector_bytes)
          bytes[i] = first < count ? load_first<U8>(input + at + first, count - first) : U8{};
        table(bytes);
        SPRAT_UNROLL
        for (ptrdiff_t i = 0, first = 0; i < together; ++i, first += vector_bytes) {
          if (first < count) store_first(output + at + first, bytes[i], count - first);
        }
      });
  return Status::ok;
}

}  // namespace sprat::kernels::SPRAT_SET
