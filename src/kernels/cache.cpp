// Writing a few rows of a key-value cache.
#include "kernels/indices.h"
#include "kernels/language_params.h"

namespace sprat::kernels::SPRAT_SET {

// Every index is checked before any slice is written.
Status write_slices(const Work& work) {
  const auto& p = params_of<WriteSlicesParams>(work);
  const std::byte* indices = work.operands[0];
  const std::byte* slices = work.operands[1];
  std::byte* to = work.output;
  if (!are_in_range(p.indices, indices)) return Status::index_out_of_range;
  for (int64_t block = 0; block < p.blocks; ++block, to += p.indices.extent * p.slice_bytes) {
    for (int64_t i = 0; i < p.indices.count; ++i, slices += p.slice_bytes)
      __builtin_memcpy(to + position_at(p.indices, indices, i) * p.slice_bytes, slices, p.slice_bytes);
  }
  return Status::ok;
}

}  // namespace sprat::kernels::SPRAT_SET
