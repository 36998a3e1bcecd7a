// What one task of attention reads and writes: its queries, what they may see, and blocks of the cache.
#pragma once

#include "kernels/elementwise.h"
#include "kernels/indices.h"
#include "kernels/language_params.h"
#include "kernels/simd/across.h"
#include "kernels/simd/halves.h"

namespace sprat::kernels::SPRAT_SET {

// One head's keys or values at neighbouring positions.
struct CachedRows {
  const float* first;
  ptrdiff_t stride;
};

class AttentionTask {
 public:
  static constexpr ptrdiff_t block = AttentionParams::block;
  static constexpr int keys = 0;
  static constexpr int values = 1;

  explicit AttentionTask(const Work& task)
      : work(task),
        p(params_of<AttentionParams>(task)),
        size(p.cache.sizes[keys]),
        value_size(p.cache.sizes[values]),
        scratch(reinterpret_cast<float*>(work.scratch) + block * (size + value_size)) {}

  // Counts and places come from data.
  bool has_valid_indices() const {
    for (ptrdiff_t row = work.row_begin; row < work.row_end && p.visibility.kind == Visibility::Kind::counts;
         ++row) {
      if (seen(row, 0) < 1 || seen(row, 0) > p.visibility.positions) return false;
    }
    return p.cache.places[keys].count == 0 || (are_in_range(p.cache.places[keys], work.operands[8]) &&
                                               are_in_range(p.cache.places[values], work.operands[10]));
  }

  const float* query(ptrdiff_t row, ptrdiff_t head) const {
    return floats(0) + ((ptrdiff_t{work.image} * p.rows + row) * p.heads + head) * size;
  }
  float* result(ptrdiff_t row, ptrdiff_t head) const {
    return reinterpret_cast<float*>(work.output) + ((row - work.row_begin) * p.heads + head) * value_size;
  }
  // Null if there is none.
  const float* mask(ptrdiff_t row, ptrdiff_t head) const {
    const Visibility& v = p.visibility;
    if (v.kind != Visibility::Kind::mask) return nullptr;
    return floats(3) + ptrdiff_t{work.image} * v.image_stride + head * v.head_stride + row * v.row_stride;
  }

  // How many of the first positions a row needs.
  [[gnu::noinline]] int64_t seen(ptrdiff_t row, ptrdiff_t head) const {
    const Visibility& v = p.visibility;
    if (v.kind == Visibility::Kind::counts) return load<int64_t>(work.operands[3] + 8 * row);
    const float* terms = mask(row, head);
    if (terms == nullptr || !(terms[v.positions - 1] <= v.hidden)) return v.positions;
    int64_t end = v.positions;
    while (end >= 64 && largest_of(terms + end - 64, 64)[0] <= v.hidden) end -= 64;
    while (end > 0 && terms[end - 1] <= v.hidden) --end;
    return end == 0 ? v.positions : end;
  }

  // Up to a block of positions. What is not stored as floats is widened, and stays until the next such call.
  [[gnu::noinline]] CachedRows read(int which, ptrdiff_t key_head, ptrdiff_t position,
                                    ptrdiff_t count) const {
    const CacheLayout& cache = p.cache;
    const ptrdiff_t length = cache.sizes[which];
    ptrdiff_t number = ptrdiff_t{work.image} * p.visibility.positions * cache.heads +
                       key_head * cache.head_stride + position * cache.position_stride;
    if (cache.format == CacheLayout::Format::float32)
      return {floats(1 + which) + number * length, cache.position_stride * length};
    float* wide = reinterpret_cast<float*>(work.scratch) + which * block * size;
    for (ptrdiff_t i = 0; i < count; ++i, number += cache.position_stride)
      widen_head(which, number, wide + i * length);
    const Indices& places = cache.places[which];
    for (ptrdiff_t i = 0; i < places.count; ++i) {
      const int64_t at = position_at(places, work.operands[8 + 2 * which], i) - position;
      if (at < 0 || at >= count) continue;
      const ptrdiff_t fresh = (work.image * places.count + i) * cache.heads + key_head;
      __builtin_memcpy(wide + at * length, floats(9 + 2 * which) + fresh * length, sizeof(float) * length);
    }
    return {wide, length};
  }

  // Writes a row of the result from its weighted sums, which may lie there already, and its weights' total.
  void normalize(const float* sums, float total, float* to) const {
    if (p.zero_nan_rows != 0 && __builtin_isnan(total) != 0) {
      __builtin_memset(to, 0, sizeof(float) * value_size);
    } else {
      scale(sums, total == 0 ? p.empty_row : 1 / total, value_size, to);
    }
  }

  [[gnu::noinline]] static void scale(const float* from, float factor, ptrdiff_t count, float* to) {
    for_pieces<lanes>(0, count, [=](ptrdiff_t at, ptrdiff_t part) __attribute__((always_inline)) {
      store_first(to + at, load_first<F32>(from + at, 4 * part) * factor, 4 * part);
    });
  }

  const Work& work;
  const AttentionParams& p;
  ptrdiff_t size;
  ptrdiff_t value_size;
  float* scratch;

 private:
  const float* floats(int operand) const { return reinterpret_cast<const float*>(work.operands[operand]); }

  void widen_head(int which, ptrdiff_t number, float* to) const {
    const ptrdiff_t length = p.cache.sizes[which];
    const bool halves = p.cache.format == CacheLayout::Format::float16;
    const std::byte* from = work.operands[1 + which] + number * length * (halves ? 2 : 1);
    const float step = halves ? 1 : floats(4 + 2 * which)[number];
    const int32_t zero_point = halves ? 0 : load<int8_t>(work.operands[5 + 2 * which] + number) + 128;
    for_pieces<lanes>(0, length, [=](ptrdiff_t at, ptrdiff_t count) __attribute__((always_inline)) {
      const F32 reals = halves ? from_float16(load_first<HalfBits>(from + 2 * at, 2 * count))
                               : to_float((load_codes(from + at, count) ^ 0x80) - zero_point) * step;
      store_first(to + at, reals, 4 * count);
    });
  }
};

}  // namespace sprat::kernels::SPRAT_SET
