// Writing to a key-value cache, and reading a quantized one. Both touch only what is in use.
#include "kernels/elementwise.h"
#include "kernels/indices.h"
#include "kernels/visibility.h"

namespace sprat::kernels::SPRAT_SET {
namespace {

// Every index is checked before any slice is written.
Status scatter(const WriteSlicesParams& p, const std::byte* indices, const std::byte* slices, std::byte* to) {
  for (int64_t i = 0; i < p.indices.count; ++i) {
    if (position_at(p.indices, indices, i) < 0) return Status::index_out_of_range;
  }
  for (int64_t block = 0; block < p.blocks; ++block, to += p.indices.extent * p.slice_bytes) {
    for (int64_t i = 0; i < p.indices.count; ++i, slices += p.slice_bytes)
      __builtin_memcpy(to + position_at(p.indices, indices, i) * p.slice_bytes, slices, p.slice_bytes);
  }
  return Status::ok;
}

}  // namespace

Status write_slices(const Work& work) {
  return scatter(params_of<WriteSlicesParams>(work), work.operands[0], work.operands[1], work.output);
}

Status read_cache(const Work& work) {
  const auto& p = params_of<ReadCacheParams>(work);
  const ptrdiff_t positions = p.visibility.positions;
  const ptrdiff_t size = p.size;
  ptrdiff_t filled = 0;
  for (ptrdiff_t row = 0; row < p.rows; ++row)
    filled = most(filled, least(positions_seen(p.visibility, work.operands[3], row), positions));
  for (ptrdiff_t sequence = 0; sequence < p.batch; ++sequence) {
    const ptrdiff_t first = sequence * positions * p.heads;
    for (ptrdiff_t head = first; head < first + filled * p.heads; ++head) {
      const std::byte* codes = work.operands[0] + head * size;
      const auto scale = load<float>(work.operands[1] + 4 * head);
      const int32_t zero_point = load<int8_t>(work.operands[2] + head) + 128;
      std::byte* reals = work.output + 4 * head * size;
      for_pieces<lanes>(0, size, [=](ptrdiff_t at, ptrdiff_t count) __attribute__((always_inline)) {
        store_first(reals + 4 * at, to_float((load_codes(codes + at, count) ^ 0x80) - zero_point) * scale,
                    4 * count);
      });
    }
  }
  return p.fresh.blocks == 0 ? Status::ok : scatter(p.fresh, work.operands[4], work.operands[5], work.output);
}

}  // namespace sprat::kernels::SPRAT_SET
