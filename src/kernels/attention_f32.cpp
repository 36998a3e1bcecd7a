// Attention that reads keys and values where they lie, a block of positions at a time and only as far as a
// row can see. The softmax is online: when a block brings a higher score, the sums so far are scaled down.
//
// Many queries go through it two vectors at a time, one in each lane. Then both products broadcast single
// floats of the cache, and softmax needs no operation across lanes. A few queries, as in decoding, take dot
// products along the head instead.
#include "kernels/attention_task.h"
#include "kernels/movement.h"
#include "kernels/simd/math.h"

namespace sprat::kernels::SPRAT_SET {
namespace {

using Task = AttentionTask;

constexpr ptrdiff_t width = ptrdiff_t{2} * lanes;
constexpr ptrdiff_t block = Task::block;

// A row that is all minus infinity gives weights of zero.
SPRAT_INLINE F32 shift_for(F32 highest) { return highest == -infinity ? F32{} : highest; }

SPRAT_INLINE F32 masked(F32 scores, F32 mask, float hidden) { return mask <= hidden ? mask : scores + mask; }

// Row i of `to` becomes the sum over k of a[i * stride + k * step] times row k of `from`, plus what it held
// times `kept` if there is that. All rows are two vectors.
struct LaneProduct {
  const float* a;
  ptrdiff_t stride;
  ptrdiff_t step;
  ptrdiff_t depth;
  const float* from;
  float* to;
  const F32* kept = nullptr;
};

// Arm multiplies by a lane of a register, so there one load serves four rows, or four steps of one row.
enum class Loads { single, four_rows, four_steps };

template <int Rows, Loads How = Loads::single>
[[gnu::noinline]] void multiply_tile(const LaneProduct& p, ptrdiff_t first) {
  using Four = Vec<float, 16>;
  constexpr int steps = How == Loads::four_steps ? 4 : 1;
  const ptrdiff_t stride = p.stride;
  const ptrdiff_t step = p.step;
  const float* a = p.a + first * stride;
  float* to = p.to + first * width;
  F32 sums[Rows][2] = {};
  if (p.kept != nullptr) {
    SPRAT_UNROLL
    for (ptrdiff_t i = 0; i < 2 * ptrdiff_t{Rows}; ++i)
      sums[i / 2][i % 2] = load<F32>(to + i * lanes) * p.kept[i % 2];
  }
  for (const float *from = p.from, *end = from + p.depth * width; from != end; a += steps * step) {
    Four fours[Rows] = {};
    SPRAT_UNROLL
    for (ptrdiff_t i = 0; i < Rows; ++i) {
      if (How == Loads::four_steps) fours[i] = load<Four>(a + i * stride);
      if (How == Loads::four_rows && i % 4 == 0) fours[i] = load<Four>(a + i);
    }
    SPRAT_UNROLL
    for (int k = 0; k < steps; ++k, from += width) {
      const F32 columns[] = {load<F32>(from), load<F32>(from + lanes)};
      SPRAT_UNROLL
      for (int i = 0; i < Rows; ++i) {
        const F32 factor = splat<F32>(How == Loads::single      ? a[i * stride]
                                      : How == Loads::four_rows ? fours[i - i % 4][i % 4]
                                                                : fours[i][k]);
        sums[i][0] = multiply_add(factor, columns[0], sums[i][0]);
        sums[i][1] = multiply_add(factor, columns[1], sums[i][1]);
      }
    }
  }
  SPRAT_UNROLL
  for (ptrdiff_t i = 0; i < 2 * ptrdiff_t{Rows}; ++i) store(to + i * lanes, sums[i / 2][i % 2]);
}

void multiply(ptrdiff_t rows, const LaneProduct& p) {
  ptrdiff_t i = 0;
#ifdef SPRAT_NEON
  for (; p.stride == 1 && i + 8 <= rows; i += 8) multiply_tile<8, Loads::four_rows>(p, i);
  for (; p.step == 1 && p.depth % 4 == 0 && i + 6 <= rows; i += 6) multiply_tile<6, Loads::four_steps>(p, i);
#else
  for (; i + 6 <= rows && i + 8 != rows; i += 6) multiply_tile<6>(p, i);
#endif
  for (; i + 4 <= rows; i += 4) multiply_tile<4>(p, i);
  if (p.kept == nullptr && i < rows && rows >= 4) return multiply_tile<4>(p, rows - 4);
  for (; i < rows; ++i) multiply_tile<1>(p, i);
}

// Transposes dense floats, [rows][columns] to [columns][rows].
void turn(const float* from, ptrdiff_t rows, ptrdiff_t columns, float* to) {
  Turner<uint32_t>::turn({reinterpret_cast<const std::byte*>(from), 4 * columns,
                          reinterpret_cast<std::byte*>(to), 4 * rows, columns, rows});
}

// Two vectors of queries on their way through the positions.
class LaneBatch {
 public:
  // The queries of `heads` heads, which share their keys, are counted head by head within each row. This
  // takes `used` of them from number `first` on.
  void start(const Task& task, ptrdiff_t first_head, ptrdiff_t heads, ptrdiff_t first, ptrdiff_t used,
             float* own) {
    used_ = used;
    queries_ = own;
    sums_ = own + task.size * width;
    float* spare = spare_of(task);
    ptrdiff_t row = task.work.row_begin + first / heads;
    for (ptrdiff_t lane = 0, head = first % heads; lane < used; ++lane) {
      rows_[lane] = static_cast<int32_t>(row);
      heads_[lane] = static_cast<int32_t>(first_head + head);
      masks_[lane] = task.mask(row, heads_[lane]);
      const bool as_before = lane > 0 && masks_[lane] != nullptr && masks_[lane] == masks_[lane - 1];
      seen_[lane] = as_before ? seen_[lane - 1] : static_cast<int32_t>(task.seen(row, heads_[lane]));
      shares_mask_ = lane == 0 || (shares_mask_ && as_before);
      seen_by_any = lane == 0 ? seen_[0] : most(seen_by_any, seen_[lane]);
      seen_by_all_ = lane == 0 ? seen_[0] : least(seen_by_all_, seen_[lane]);
      Task::scale(task.query(row, heads_[lane]), task.p.scale, task.size, spare + lane * task.size);
      if (++head == heads) head = 0, ++row;
    }
    __builtin_memset(spare + used * task.size, 0, sizeof(float) * (width - used) * task.size);
    for (ptrdiff_t lane = used; lane < width; ++lane) masks_[lane] = masks_[0], seen_[lane] = seen_[0];
    turn(spare, width, task.size, queries_);
    highest_[0] = highest_[1] = splat<F32>(-infinity);
    totals_[0] = totals_[1] = F32{};
  }

  void add_block(const Task& task, ptrdiff_t position, CachedRows keys, CachedRows values) {
    const ptrdiff_t count = least(block, seen_by_any - position);
    if (count <= 0) return;
    float* scores = task.scratch;
    multiply(count, {keys.first, keys.stride, 1, task.size, queries_, scores});
    hide(task, position, count);
    const F32 kept[] = {exponentiate(0, scores, count), exponentiate(1, scores + lanes, count)};
    multiply(task.value_size,
             {values.first, 1, values.stride, count, scores, sums_, position == 0 ? nullptr : kept});
  }

  void finish(const Task& task) const {
    float* spare = spare_of(task);
    turn(sums_, task.value_size, width, spare);
    for (ptrdiff_t lane = 0; lane < used_; ++lane) {
      task.normalize(spare + lane * task.value_size, totals_[lane / lanes][lane % lanes],
                     task.result(rows_[lane], heads_[lane]));
    }
  }

  // Scratch starts with a block of scores, and then has room for two blocks or for a key and a value.
  static float* spare_of(const Task& task) { return task.scratch + block * width; }
  static float* end_of_spare(const Task& task) {
    return spare_of(task) + (2 * block + task.size + task.value_size) * width;
  }

  ptrdiff_t seen_by_any;

 private:
  void hide(const Task& task, ptrdiff_t position, ptrdiff_t count) const {
    float* scores = task.scratch;
    const float hidden = task.p.visibility.hidden;
    if (masks_[0] == nullptr) {
      for (ptrdiff_t i = 2 * most(seen_by_all_ - position, 0); i < 2 * count; ++i) {
        const auto sees = load<I32>(seen_ + i % 2 * lanes) > static_cast<int32_t>(position + i / 2);
        store(scores + i * lanes, sees ? load<F32>(scores + i * lanes) : splat<F32>(-infinity));
      }
    } else if (shares_mask_) {
      for (ptrdiff_t i = 0; i < count; ++i) {
        const float term = masks_[0][position + i];
        for (ptrdiff_t at = i * width; term != 0 && at < (i + 1) * width; at += lanes)
          store(scores + at, masked(load<F32>(scores + at), splat<F32>(term), hidden));
      }
    } else {
      float* gathered = spare_of(task);
      float* terms = gathered + block * width;
      for (ptrdiff_t lane = 0; lane < width; ++lane)
        Task::scale(masks_[lane] + position, 1, count, gathered + lane * count);
      turn(gathered, width, count, terms);
      for (ptrdiff_t at = 0; at < count * width; at += lanes)
        store(scores + at, masked(load<F32>(scores + at), load<F32>(terms + at), hidden));
    }
  }

  // Turns one vector's scores into weights, and returns the factor for the sums before them.
  [[gnu::noinline]] F32 exponentiate(int vector, float* scores, ptrdiff_t count) {
    F32 highest = highest_[vector];
    for (ptrdiff_t i = 0; i < count; ++i) highest = max(load<F32>(scores + i * width), highest);
    const F32 shift = shift_for(highest);
    const F32 kept = exp(highest_[vector] - shift);
    F32 totals = {};
    for (ptrdiff_t i = 0; i < count; ++i) {
      const F32 weights = exp(load<F32>(scores + i * width) - shift);
      store(scores + i * width, weights);
      totals += weights;
    }
    highest_[vector] = highest;
    totals_[vector] = multiply_add(totals_[vector], kept, totals);
    return kept;
  }

  F32 highest_[2];
  F32 totals_[2];
  int32_t rows_[width];
  int32_t heads_[width];
  int32_t seen_[width];
  const float* masks_[width];
  ptrdiff_t used_;
  ptrdiff_t seen_by_all_;
  bool shares_mask_;
  float* queries_;  // [size][lanes].
  float* sums_;
};

void attend_in_lanes(const Task& task, ptrdiff_t first_head, ptrdiff_t heads) {
  const ptrdiff_t queries = heads * (task.work.row_end - task.work.row_begin);
  const ptrdiff_t key_head = first_head / task.p.group;
  LaneBatch batches[AttentionParams::batches];
  for (ptrdiff_t first = 0; first < queries;) {
    ptrdiff_t used = 0;
    ptrdiff_t seen = 0;
    for (; used < AttentionParams::batches && first < queries; ++used, first += width) {
      batches[used].start(task, first_head, heads, first, least(width, queries - first),
                          LaneBatch::end_of_spare(task) + used * (task.size + task.value_size) * width);
      seen = most(seen, batches[used].seen_by_any);
    }
    for (ptrdiff_t position = 0; position < seen; position += block) {
      const CachedRows keys = task.read(Task::keys, key_head, position, least(block, seen - position));
      const CachedRows values = task.read(Task::values, key_head, position, least(block, seen - position));
      for (ptrdiff_t i = 0; i < used; ++i) batches[i].add_block(task, position, keys, values);
    }
    for (ptrdiff_t i = 0; i < used; ++i) batches[i].finish(task);
  }
}

// The lanes without this bit of their number from a, and the others from b.
template <int Bit, int... Lane>
SPRAT_INLINE F32 by_turns(F32 a, F32 b, std::integer_sequence<int, Lane...> /*lanes*/) {
  return __builtin_shufflevector(a, b, ((Lane & Bit) == 0 ? Lane : lanes + Lane)...);
}

// Lane i is the sum of vector i.
template <int Half = lanes / 2>
SPRAT_INLINE F32 sum_of_each(F32 (&vectors)[lanes]) {
  constexpr std::make_integer_sequence<int, lanes> all;
  SPRAT_UNROLL
  for (int i = 0; i < Half; ++i) {
    const F32 a = vectors[i];
    const F32 b = vectors[i + Half];
    vectors[i] = by_turns<Half>(a, b, all) + swap_lanes<Half>(by_turns<Half>(b, a, all), all);
  }
  if constexpr (Half > 1) return sum_of_each<Half / 2>(vectors);
  return vectors[0];
}

// One query's products with `count` keys. Decoding finds the cache cold, so this asks for as many `wanted`.
void score_keys(const float* query, ptrdiff_t size, CachedRows keys, ptrdiff_t count, CachedRows wanted,
                float* scores) {
  const ptrdiff_t whole = size % lanes == 0 && count >= lanes ? count : 0;
  for (ptrdiff_t next = 0; next < whole; next += lanes) {
    const ptrdiff_t first = least(next, count - lanes);
    F32 sums[lanes] = {};
    for (ptrdiff_t at = 0; at < size; at += lanes) {
      const F32 part = load<F32>(query + at);
      SPRAT_UNROLL
      for (ptrdiff_t k = 0; k < lanes; ++k)
        sums[k] = multiply_add(part, load<F32>(keys.first + (first + k) * keys.stride + at), sums[k]);
    }
    for (ptrdiff_t k = first; vector_bytes > 16 && wanted.first != nullptr && k < first + lanes; ++k) {
      for (ptrdiff_t at = 0; at < size; at += 16)
        __builtin_prefetch(wanted.first + k * wanted.stride + at, 0, 2);
    }
    store(scores + first, sum_of_each(sums));
  }
  for (ptrdiff_t k = whole; k < count; ++k) {
    const Floats32 key = {keys.first + k * keys.stride};
    scores[k] = sum_of_run(
        size, [&](ptrdiff_t at, ptrdiff_t part) { return Floats32{query}(at, part) * key(at, part); })[0];
  }
}

// Scales `Vectors` vectors of a result, of which the last has `bytes`, and adds `count` weighted values.
template <int Vectors>
SPRAT_INLINE void add_values(const float* weights, const float* values, ptrdiff_t stride, ptrdiff_t count,
                             F32 kept, float* result, ptrdiff_t bytes) {
  F32 sums[Vectors];
  SPRAT_UNROLL
  for (ptrdiff_t v = 0; v < Vectors; ++v) sums[v] = load_first<F32>(result + v * lanes, bytes) * kept;
  for (ptrdiff_t k = 0; k < count; ++k, values += stride) {
    SPRAT_UNROLL
    for (ptrdiff_t v = 0; v < Vectors; ++v)
      sums[v] = multiply_add(splat<F32>(weights[k]), load_first<F32>(values + v * lanes, bytes), sums[v]);
  }
  SPRAT_UNROLL
  for (ptrdiff_t v = 0; v < Vectors; ++v) store_first(result + v * lanes, sums[v], bytes);
}

// One query's online softmax.
struct Running {
  float highest;
  float total;
};

// Turns products into weights, up to the end of a vector, and returns the factor for the sums before them.
F32 weigh(const Task& task, const float* mask, float* scores, ptrdiff_t count, Running& running) {
  F32 highest = splat<F32>(running.highest);
  for (ptrdiff_t at = 0; at < count; at += lanes) {
    F32 some = load_first<F32>(scores + at, 4 * (count - at)) * task.p.scale;
    if (mask != nullptr)
      some = masked(some, load_first<F32>(mask + at, 4 * (count - at)), task.p.visibility.hidden);
    some = first_lanes(some, count - at, splat<F32>(-infinity));
    highest = max(some, highest);
    store(scores + at, some);
  }
  highest = across_lanes(highest, [](F32 a, F32 b) { return max(a, b); });
  const F32 shift = shift_for(highest);
  const F32 kept = exp(running.highest - shift);
  F32 totals = {};
  for (ptrdiff_t at = 0; at < count; at += lanes) {
    const F32 weights = exp(load<F32>(scores + at) - shift);
    store(scores + at, weights);
    totals += weights;
  }
  running = {highest[0],
             running.total * kept[0] + across_lanes(totals, [](F32 a, F32 b) { return a + b; })[0]};
  return kept;
}

// All heads take each block in turn, so a cache with the positions first is read from front to back.
void attend_one_row(const Task& task, ptrdiff_t row, ptrdiff_t first_head, ptrdiff_t end_head) {
  float* scores = task.scratch;
  auto* running = reinterpret_cast<Running*>(scores + block);
  const ptrdiff_t size = task.value_size;
  ptrdiff_t seen = 0;
  for (ptrdiff_t head = first_head; head < end_head; ++head) {
    if (head == first_head || task.p.visibility.head_stride != 0) seen = most(seen, task.seen(row, head));
    running[head] = {-infinity, 0};
    __builtin_memset(task.result(row, head), 0, sizeof(float) * size);
  }
  for (ptrdiff_t position = 0; position < seen; position += block) {
    const ptrdiff_t count = least(block, seen - position);
    CachedRows keys = {};
    CachedRows values = {};
    for (ptrdiff_t head = first_head; head < end_head; ++head) {
      const bool is_new = head == first_head || head % task.p.group == 0;
      if (is_new) {
        keys = task.read(Task::keys, head / task.p.group, position, count);
        values = task.read(Task::values, head / task.p.group, position, count);
      }
      score_keys(task.query(row, head), task.size, keys, count, is_new ? values : CachedRows{}, scores);
      const float* mask = task.mask(row, head);
      const F32 kept = weigh(task, mask == nullptr ? mask : mask + position, scores, count, running[head]);
      float* result = task.result(row, head);
      ptrdiff_t i = 0;
      for (; i + 4 * width <= size; i += 4 * width)
        add_values<8>(scores, values.first + i, values.stride, count, kept, result + i, vector_bytes);
      for (; i + 2 * width <= size; i += 2 * width)
        add_values<4>(scores, values.first + i, values.stride, count, kept, result + i, vector_bytes);
      for (; i < size; i += lanes)
        add_values<1>(scores, values.first + i, values.stride, count, kept, result + i, 4 * (size - i));
    }
  }
  for (ptrdiff_t head = first_head; head < end_head; ++head)
    task.normalize(task.result(row, head), running[head].total, task.result(row, head));
}

}  // namespace

Status attention_f32(const Work& work) {
  const Task task(work);
  if (!task.has_valid_indices()) return Status::index_out_of_range;
  const ptrdiff_t first_head = work.channel_begin / task.value_size;
  const ptrdiff_t end_head = work.channel_end / task.value_size;
  if (task.p.rows == 1 || 2 * task.p.rows * task.p.group < lanes) {
    for (ptrdiff_t row = work.row_begin; row < work.row_end; ++row)
      attend_one_row(task, row, first_head, end_head);
    return Status::ok;
  }
  for (ptrdiff_t head = first_head; head < end_head;) {
    const ptrdiff_t heads = least(end_head, round_up(head + 1, task.p.group)) - head;
    attend_in_lanes(task, head, heads);
    head += heads;
  }
  return Status::ok;
}

}  // namespace sprat::kernels::SPRAT_SET
