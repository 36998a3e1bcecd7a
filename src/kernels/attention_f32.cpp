// Attention that reads keys and values where they lie, and only as far as a row can see.
//
// Many queries go through it two vectors at a time, one in each lane. Then both products broadcast single
// floats of the cache, and softmax needs no operation across lanes. A few queries, as in decoding, take dot
// products along the head instead.
#include "kernels/elementwise.h"
#include "kernels/language_params.h"
#include "kernels/simd/across.h"
#include "kernels/simd/math.h"
#include "kernels/visibility.h"

namespace sprat::kernels::SPRAT_SET {
namespace {

constexpr ptrdiff_t width = ptrdiff_t{2} * lanes;

// One task's operands, from its image on. Its output starts at its first row.
struct Attention {
  const AttentionParams& p;
  const float* queries;
  const float* keys;
  const float* values;
  const std::byte* visible;
  float* output;
  ptrdiff_t first_row;
  float* scratch;

  const float* query(ptrdiff_t row, ptrdiff_t head) const {
    return queries + (row * p.heads + head) * p.size;
  }
  float* result(ptrdiff_t row, ptrdiff_t head) const {
    return output + ((row - first_row) * p.heads + head) * p.size;
  }
  const float* mask(ptrdiff_t row) const {
    return reinterpret_cast<const float*>(visible) + row * p.visibility.positions;
  }

  int64_t count(ptrdiff_t row) const { return positions_seen(p.visibility, visible, row); }
};

// A row that is all minus infinity gives weights of zero.
SPRAT_INLINE F32 shift_for(F32 highest) { return highest == -infinity ? F32{} : highest; }

// Row i of `to` is the sum over k of a[i * stride + k * step] times row k of `from`.
template <int Rows>
SPRAT_INLINE void multiply_tile(const float* a, ptrdiff_t stride, ptrdiff_t step, ptrdiff_t depth,
                                const float* from, float* to) {
  F32 sums[Rows][2] = {};
  for (ptrdiff_t k = 0; k < depth; ++k, a += step, from += width) {
    const F32 columns[] = {load<F32>(from), load<F32>(from + lanes)};
    SPRAT_UNROLL
    for (int i = 0; i < 2 * Rows; ++i)
      sums[i / 2][i % 2] = multiply_add(splat<F32>(a[i / 2 * stride]), columns[i % 2], sums[i / 2][i % 2]);
  }
  SPRAT_UNROLL
  for (ptrdiff_t i = 0; i < 2 * ptrdiff_t{Rows}; ++i) store(to + i * lanes, sums[i / 2][i % 2]);
}

void multiply(ptrdiff_t rows, const float* a, ptrdiff_t stride, ptrdiff_t step, ptrdiff_t depth,
              const float* from, float* to) {
  ptrdiff_t i = 0;
  for (; i + 6 <= rows; i += 6) multiply_tile<6>(a + i * stride, stride, step, depth, from, to + i * width);
  for (; i + 4 <= rows; i += 4) multiply_tile<4>(a + i * stride, stride, step, depth, from, to + i * width);
  for (; i < rows; ++i) multiply_tile<1>(a + i * stride, stride, step, depth, from, to + i * width);
}

// Turns each lane's scores into weights, and returns their totals.
F32 exponentiate_lanes(float* scores, ptrdiff_t count) {
  F32 highest = splat<F32>(-infinity);
  for (ptrdiff_t i = 0; i < count; ++i) highest = max(load<F32>(scores + i * width), highest);
  const F32 shift = shift_for(highest);
  F32 totals = {};
  for (ptrdiff_t i = 0; i < count; ++i) {
    const F32 weights = exp(load<F32>(scores + i * width) - shift);
    store(scores + i * width, weights);
    totals += weights;
  }
  return totals;
}

// The queries of `heads` heads from `first_head` on, which share their keys, are counted head by head within
// each row. This takes `used` of them from number `first` on.
void attend_in_lanes(const Attention& a, ptrdiff_t first_head, ptrdiff_t heads, ptrdiff_t first,
                     ptrdiff_t used) {
  const AttentionParams& p = a.p;
  const auto row_of = [&](ptrdiff_t lane) { return a.first_row + (first + lane) / heads; };
  const auto head_of = [&](ptrdiff_t lane) { return first_head + (first + lane) % heads; };
  float* turned = a.scratch;
  float* sums = turned + p.size * width;
  float* scores = sums + p.size * width;
  ptrdiff_t counts[width];
  ptrdiff_t count = 0;
  if (used < width) __builtin_memset(turned, 0, sizeof(float) * width * p.size);
  for (ptrdiff_t lane = 0; lane < used; ++lane) {
    counts[lane] = lane > 0 && row_of(lane) == row_of(lane - 1) ? counts[lane - 1] : a.count(row_of(lane));
    count = most(count, counts[lane]);
    const float* query = a.query(row_of(lane), head_of(lane));
    for (ptrdiff_t i = 0; i < p.size; ++i) turned[i * width + lane] = query[i] * p.scale;
  }
  const ptrdiff_t key_head = first_head / p.group * p.head_stride;
  multiply(count, a.keys + key_head, p.position_stride, 1, p.size, turned, scores);
  for (ptrdiff_t lane = 0; lane < used; ++lane) {
    if (p.visibility.masked != 0) {
      const float* mask = a.mask(row_of(lane));
      for (ptrdiff_t i = 0; i < counts[lane]; ++i) scores[i * width + lane] += mask[i];
    }
    for (ptrdiff_t i = counts[lane]; i < count; ++i) scores[i * width + lane] = -infinity;
  }
  const F32 totals[] = {exponentiate_lanes(scores, count), exponentiate_lanes(scores + lanes, count)};
  multiply(p.size, a.values + key_head, 1, p.position_stride, count, scores, sums);
  for (ptrdiff_t lane = 0; lane < used; ++lane) {
    const float total = totals[lane / lanes][lane % lanes];
    const float factor = total == 0 ? p.empty_row : 1 / total;
    float* result = a.result(row_of(lane), head_of(lane));
    for (ptrdiff_t i = 0; i < p.size; ++i) result[i] = sums[i * width + lane] * factor;
  }
}

// The scores of one query with `Keys` keys. As many rows from `wanted` on are prefetched.
template <int Keys>
SPRAT_INLINE void score_keys(const AttentionParams& p, const float* query, const float* keys, float* scores,
                             const float* wanted) {
  F32 sums[Keys] = {};
  for_pieces<lanes>(0, p.size, [&](ptrdiff_t at, ptrdiff_t count) __attribute__((always_inline)) {
    const F32 part = load_first<F32>(query + at, 4 * count);
    SPRAT_UNROLL
    for (ptrdiff_t k = 0; k < Keys; ++k) {
      sums[k] = multiply_add(part, load_first<F32>(keys + k * p.position_stride + at, 4 * count), sums[k]);
      if constexpr (vector_bytes > 16) __builtin_prefetch(wanted + k * p.position_stride + at, 0, 2);
    }
  });
  SPRAT_UNROLL
  for (int k = 0; k < Keys; ++k)
    scores[k] = across_lanes(sums[k], [](F32 x, F32 y) { return x + y; })[0] * p.scale;
}

void softmax_in_place(float* scores, ptrdiff_t count, float empty_row) {
  const F32 shift = shift_for(largest_of(scores, count));
  const float total = sum_of_run(count, [&](ptrdiff_t at, ptrdiff_t size) __attribute__((always_inline)) {
    const F32 weights = exp(load_first<F32>(scores + at, 4 * size) - shift);
    store_first(scores + at, weights, 4 * size);
    return weights;
  })[0];
  const float factor = total == 0 ? empty_row : 1 / total;
  for_pieces<lanes>(0, count, [&](ptrdiff_t at, ptrdiff_t size) __attribute__((always_inline)) {
    store_first(scores + at, load_first<F32>(scores + at, 4 * size) * factor, 4 * size);
  });
}

// Adds `count` weighted values to `Vectors` vectors of a result, of which the last has `bytes`.
template <int Vectors>
SPRAT_INLINE void add_values(const float* weights, const float* values, ptrdiff_t stride, ptrdiff_t count,
                             float* result, ptrdiff_t bytes) {
  F32 sums[Vectors];
  SPRAT_UNROLL
  for (ptrdiff_t v = 0; v < Vectors; ++v) sums[v] = load_first<F32>(result + v * lanes, bytes);
  for (ptrdiff_t k = 0; k < count; ++k, values += stride) {
    SPRAT_UNROLL
    for (ptrdiff_t v = 0; v < Vectors; ++v)
      sums[v] = multiply_add(splat<F32>(weights[k]), load_first<F32>(values + v * lanes, bytes), sums[v]);
  }
  SPRAT_UNROLL
  for (ptrdiff_t v = 0; v < Vectors; ++v) store_first(result + v * lanes, sums[v], bytes);
}

// All heads take each few positions in turn, so the cache is read once, from front to back.
void attend_one_row(const Attention& a, ptrdiff_t row, ptrdiff_t first_head, ptrdiff_t end_head) {
  constexpr ptrdiff_t turn = 8;
  const AttentionParams& p = a.p;
  const ptrdiff_t count = a.count(row);
  const auto scores_of = [&](ptrdiff_t head) { return a.scratch + (head - first_head) * count; };
  const auto place = [&](ptrdiff_t head, ptrdiff_t position) {
    return static_cast<int32_t>(head) / p.group * ptrdiff_t{p.head_stride} + position * p.position_stride;
  };
  for (ptrdiff_t at = 0; at < count; at += turn) {
    for (ptrdiff_t head = first_head; head < end_head; ++head) {
      // Decoding finds the cache cold. Heads that share keys take turns to ask for later keys and the values.
      const float* wanted = static_cast<int32_t>(head) % p.group % 2 == 0 ? a.keys + place(head, at + turn)
                                                                          : a.values + place(head, at);
      if (at + turn <= count) {
        score_keys<turn>(p, a.query(row, head), a.keys + place(head, at), scores_of(head) + at, wanted);
        continue;
      }
      for (ptrdiff_t k = at; k < count; ++k)
        score_keys<1>(p, a.query(row, head), a.keys + place(head, k), scores_of(head) + k, wanted);
    }
  }
  for (ptrdiff_t head = first_head; head < end_head; ++head) {
    for (ptrdiff_t k = 0; k < count && p.visibility.masked != 0; ++k) scores_of(head)[k] += a.mask(row)[k];
    softmax_in_place(scores_of(head), count, p.empty_row);
    __builtin_memset(a.result(row, head), 0, sizeof(float) * p.size);
  }
  for (ptrdiff_t at = 0; at < count; at += 2 * turn) {
    const ptrdiff_t positions = least(2 * turn, count - at);
    for (ptrdiff_t head = first_head; head < end_head; ++head) {
      const float* weights = scores_of(head) + at;
      const float* values = a.values + place(head, at);
      float* result = a.result(row, head);
      ptrdiff_t i = 0;
      for (; i + 4 * width <= p.size; i += 4 * width)
        add_values<8>(weights, values + i, p.position_stride, positions, result + i, vector_bytes);
      for (; i + 2 * width <= p.size; i += 2 * width)
        add_values<4>(weights, values + i, p.position_stride, positions, result + i, vector_bytes);
      for (; i < p.size; i += lanes)
        add_values<1>(weights, values + i, p.position_stride, positions, result + i, 4 * (p.size - i));
    }
  }
}

}  // namespace

Status attention_f32(const Work& work) {
  const auto& p = params_of<AttentionParams>(work);
  const auto floats = [&](int operand, ptrdiff_t rows) {
    return reinterpret_cast<const float*>(work.operands[operand]) + work.image * rows * p.size;
  };
  const ptrdiff_t cached = ptrdiff_t{p.visibility.positions} * (p.heads / p.group);
  const Attention a = {p,
                       floats(0, ptrdiff_t{p.rows} * p.heads),
                       floats(1, cached),
                       floats(2, cached),
                       work.operands[3],
                       reinterpret_cast<float*>(work.output),
                       work.row_begin,
                       reinterpret_cast<float*>(work.scratch)};
  for (ptrdiff_t row = work.row_begin; row < work.row_end && p.visibility.masked == 0; ++row) {
    if (a.count(row) < 1 || a.count(row) > p.visibility.positions) return Status::index_out_of_range;
  }
  const ptrdiff_t first_head = work.channel_begin / p.size;
  const ptrdiff_t end_head = work.channel_end / p.size;
  if (p.rows == 1 || p.rows * p.group < lanes) {
    for (ptrdiff_t row = work.row_begin; row < work.row_end; ++row)
      attend_one_row(a, row, first_head, end_head);
    return Status::ok;
  }
  for (ptrdiff_t head = first_head; head < end_head;) {
    const ptrdiff_t heads = least(end_head, round_up(head + 1, p.group)) - head;
    const ptrdiff_t queries = heads * (work.row_end - work.row_begin);
    for (ptrdiff_t first = 0; first < queries; first += width)
      attend_in_lanes(a, head, heads, first, least(width, queries - first));
    head += heads;
  }
  return Status::ok;
}

}  // namespace sprat::kernels::SPRAT_SET
