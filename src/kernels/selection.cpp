// Picking elements by their values: the best few, the boxes that suppression keeps, and those of a mask.
#include "kernels/selection_params.h"
#include "kernels/simd/math.h"

namespace sprat::kernels::SPRAT_SET {
namespace {

// A float as an integer that sorts alike, with NaN as the largest. `flip` is -1 to reverse the order, or 0.
SPRAT_INLINE I32 key_of(F32 x, int32_t flip) {
  const auto bits = bits_as<I32>(x + 0.0F);  // Makes both zeros one.
  const I32 key = bits ^ ((bits >> 31) & INT32_MAX);
  return ((bits & INT32_MAX) > 0x7f800000 ? splat<I32>(INT32_MAX) : key) ^ flip;
}

struct Entry {
  int32_t key;
  int32_t position;
};

// The elements of a row with the lowest keys. Most fail one comparison with a limit, a vector at a time.
class Ranking {
 public:
  Ranking(std::byte* scratch, ptrdiff_t room)
      : entries_(reinterpret_cast<Entry*>(scratch)), spare_(entries_ + room + ranking_slack), room_(room) {}

  // Up to `count` of those whose key is at most `limit`, in order. Returns how many.
  ptrdiff_t rank(const float* x, ptrdiff_t length, int32_t flip, int32_t limit, ptrdiff_t count) {
    ptrdiff_t size = 0;
    for (ptrdiff_t at = 0; at < length; at += lanes) {
      const I32 keys = key_of(load_first<F32>(x + at, 4 * (length - at)), flip);
      if (!any_lane(keys <= limit)) continue;
      for (ptrdiff_t lane = 0; lane < least(lanes, length - at); ++lane) {
        entries_[size] = {keys[lane], static_cast<int32_t>(at + lane)};
        size += keys[lane] <= limit ? 1 : 0;
      }
      if (size <= room_) continue;
      sort(size);
      size = count;
      // Of equal keys the earlier wins.
      if (entries_[count - 1].key == INT32_MIN) break;
      limit = entries_[count - 1].key - 1;
    }
    sort(size);
    return least(size, count);
  }

  const Entry& operator[](ptrdiff_t place) const { return entries_[place]; }

 private:
  // Stable: by insertion, or a byte at a time.
  void sort(ptrdiff_t size) {
    constexpr ptrdiff_t few = 64;
    for (ptrdiff_t i = 1; i < size && size <= few; ++i) {
      const Entry entry = entries_[i];
      ptrdiff_t place = i;
      for (; place > 0 && entries_[place - 1].key > entry.key; --place) entries_[place] = entries_[place - 1];
      entries_[place] = entry;
    }
    for (int shift = 0; shift < 32 && size > few; shift += 8) {
      const auto digit = [=](Entry entry) {
        return (static_cast<uint32_t>(entry.key) ^ 0x80000000U) >> shift & 255;
      };
      Entry* from = entries_;
      Entry* to = spare_;
      uint32_t starts[257] = {};
      for (ptrdiff_t i = 0; i < size; ++i) ++starts[digit(from[i]) + 1];
      for (int i = 1; i < 256; ++i) starts[i] += starts[i - 1];
      for (ptrdiff_t i = 0; i < size; ++i) to[starts[digit(from[i])]++] = from[i];
      entries_ = to;
      spare_ = from;
    }
  }

  Entry* entries_;
  Entry* spare_;
  ptrdiff_t room_;
};

// The boxes that a class has kept, as five lists: the low and high ends of two sides, and the areas.
class KeptBoxes {
 public:
  KeptBoxes(float* lists, ptrdiff_t room) : lists_(lists), room_(room) {}

  // Keeps the box unless one of the others hides it. The arithmetic is the reference's.
  bool offer(const float* corners, float most_overlap) {
    float box[5];
    for (int axis = 0; axis < 2; ++axis) {
      const bool reversed = corners[axis + 2] < corners[axis];
      box[axis] = corners[reversed ? axis + 2 : axis];
      box[axis + 2] = corners[reversed ? axis : axis + 2];
    }
    box[4] = (box[2] - box[0]) * (box[3] - box[1]);
    for (ptrdiff_t first = 0; first < size; first += SuppressParams::block) {
      I32 hidden = {};
      SPRAT_UNROLL
      for (ptrdiff_t at = 0; at < SuppressParams::block; at += lanes) {
        const auto kept = [&](int list) { return load<F32>(lists_ + list * room_ + first + at); };
        const auto side = [&](int axis) {
          return max(min(kept(axis + 2), splat<F32>(box[axis + 2])) - max(kept(axis), splat<F32>(box[axis])),
                     F32{});
        };
        const F32 shared = side(0) * side(1);
        hidden |= (shared > 0 ? shared / (kept(4) + box[4] - shared) : F32{}) > most_overlap;
      }
      if (any_lane(hidden)) return false;
    }
    // A block starts as copies of its first box, so that it can be read whole.
    const ptrdiff_t copies = size % SuppressParams::block == 0 ? SuppressParams::block : 1;
    for (int list = 0; list < 5; ++list) {
      for (ptrdiff_t i = 0; i < copies; ++i) lists_[list * room_ + size + i] = box[list];
    }
    ++size;
    return true;
  }

  ptrdiff_t size = 0;

 private:
  float* lists_;
  ptrdiff_t room_;
};

}  // namespace

Status top_k_f32(const Work& work) {
  const auto p = params_of<TopKParams>(work);
  Ranking ranking(work.scratch, p.room);
  auto* to = reinterpret_cast<int64_t*>(work.output);
  for (ptrdiff_t row = work.row_begin; row < work.row_end; ++row) {
    ranking.rank(reinterpret_cast<const float*>(work.operands[0]) + row * p.length, p.length, -p.descending,
                 INT32_MAX, p.count);
    for (ptrdiff_t i = 0; i < p.count; ++i) *to++ = ranking[i].position;
  }
  return Status::ok;
}

Status suppress_f32(const Work& work) {
  const auto p = params_of<SuppressParams>(work);
  const auto most_overlap = load<float>(work.operands[2]);
  // Reversed, the keys have NaN first, and that is above no threshold.
  const int64_t limit = p.has_least_score != 0
                            ? int64_t{key_of(splat<F32>(load<float>(work.operands[3])), -1)[0]} - 1
                            : INT32_MAX;
  Ranking ranking(work.scratch, p.boxes);
  auto* lists = reinterpret_cast<float*>(work.scratch + 2 * sizeof(Entry) * (p.boxes + ranking_slack));
  auto* to = reinterpret_cast<int64_t*>(work.output);
  const int64_t* end = to + ptrdiff_t{3} * p.rows;
  for (ptrdiff_t line = 0; line < ptrdiff_t{p.images} * p.classes && limit >= INT32_MIN; ++line) {
    const float* boxes = reinterpret_cast<const float*>(work.operands[0]) + line / p.classes * p.boxes * 4;
    const ptrdiff_t candidates =
        ranking.rank(reinterpret_cast<const float*>(work.operands[1]) + line * p.boxes, p.boxes, -1,
                     static_cast<int32_t>(limit), p.boxes);
    KeptBoxes kept(lists, p.kept_room);
    for (ptrdiff_t i = 0; i < candidates && kept.size < p.most_per_class && to != end; ++i) {
      const ptrdiff_t box = ranking[i].position;
      if ((p.has_least_score != 0 && ranking[i].key == INT32_MIN) ||
          !kept.offer(boxes + 4 * box, most_overlap))
        continue;
      *to++ = line / p.classes;
      *to++ = line % p.classes;
      *to++ = box;
    }
  }
  while (to != end) *to++ = -1;
  return Status::ok;
}

Status logic(const Work& work) {
  const auto p = params_of<LogicParams>(work);
  const ptrdiff_t first = (work.image * p.rows + work.row_begin) * p.row_elements;
  const ptrdiff_t count = (work.row_end - work.row_begin) * p.row_elements;
  const std::byte* left = work.operands[0] + first;
  const std::byte* right = work.operands[p.kind < Logic::negate ? 1 : 0] + first;
  std::byte* to = work.output;
  if (p.kind == Logic::to_float) {
    for (ptrdiff_t at = 0; at < count; at += lanes)
      store_first(to + 4 * at, to_float((load_codes(left + at, count - at) != 0) & 1), 4 * (count - at));
    return Status::ok;
  }
  for (ptrdiff_t at = 0; at < count; at += vector_bytes) {
    const auto a = load_first<U8>(left + at, count - at) != 0;
    const auto b = load_first<U8>(right + at, count - at) != 0;
    const auto flags = p.kind == Logic::both     ? a & b
                       : p.kind == Logic::either ? a | b
                       : p.kind == Logic::differ ? a ^ b
                                                 : ~a;
    store_first(to + at, bits_as<U8>(flags) & 1, count - at);
  }
  return Status::ok;
}

Status nonzero(const Work& work) {
  const auto p = params_of<NonzeroParams>(work);
  const std::byte* mask = work.operands[0];
  auto* to = reinterpret_cast<int64_t*>(work.output);
  int64_t found = 0;
  for (ptrdiff_t first = 0; first < p.length; first += vector_bytes) {
    const auto flags = bits_as<I32>(load_first<U8>(mask + first, p.length - first) != 0);
    if (!any_lane(flags != 0)) continue;
    if (p.count == 0) {
      const auto words = bits_as<Vec<uint64_t>>(flags) & 0x0101010101010101U;
      uint64_t sums = 0;
      for (int i = 0; i < vector_bytes / 8; ++i) sums += words[i];
      found += static_cast<int64_t>(sums * 0x0101010101010101U >> 56);
    }
    for (ptrdiff_t at = first; at < least(first + vector_bytes, p.length) && found < p.count; ++at) {
      to[found] = at;
      found += mask[at] != std::byte{0} ? 1 : 0;
    }
  }
  if (p.count == 0) *to = found;
  for (; found < p.count; ++found) to[found] = -1;
  return Status::ok;
}

}  // namespace sprat::kernels::SPRAT_SET
