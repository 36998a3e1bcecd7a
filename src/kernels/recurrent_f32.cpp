// RNN, GRU and LSTM. Each step multiplies the state by the packed weights, and then applies the gates.
#include "kernels/recurrent_params.h"
#include "kernels/simd/across.h"
#include "kernels/simd/math.h"
#include "kernels/simd/small_pairs.h"

namespace sprat::kernels::SPRAT_SET {
namespace {

constexpr int vectors = recurrent_panel_vectors;
constexpr ptrdiff_t columns = ptrdiff_t{vectors} * lanes;
constexpr int most_rows = geometry.registers == 32 ? 5 : 3;

SPRAT_INLINE F32 within(F32 x, float low, float high) {
  return at_most(splat<F32>(high), at_least(splat<F32>(low), x));
}

[[gnu::noinline]] F32 activate_rarely(const ActivationParams& activation, F32 x) {
  switch (activation.kind) {
    case ActivationKind::leaky_relu:
      return x > 0 ? x : x * activation.alpha;
    case ActivationKind::thresholded_relu:
      return x > activation.alpha ? x : F32{};
    case ActivationKind::elu: {
      // exp(x) - 1 in a form that does not cancel near zero.
      const F32 half = tanh(x * 0.5F);
      return x > 0 ? x : half * (2 * activation.alpha) / (1.0F - half);
    }
    case ActivationKind::hard_sigmoid:
      return within(x * activation.alpha + activation.beta, 0, 1);
    case ActivationKind::softsign:
      return x / (abs(x) + 1.0F);
    case ActivationKind::softplus: {
      // log(1 + e) is 2 atanh(e / (2 + e)), whose argument is at most a third.
      constexpr float series[] = {2.0F / 13, 2.0F / 11, 2.0F / 9, 2.0F / 7, 2.0F / 5, 2.0F / 3, 2};
      const F32 small = exp(-abs(x));
      const F32 ratio = small / (small + 2.0F);
      return multiply_add(ratio, polynomial(ratio * ratio, series), at_least(F32{}, x));
    }
    default:
      return at_least(F32{}, x);
  }
}

SPRAT_INLINE F32 activate(const ActivationParams& activation, F32 x) {
  if (activation.kind == ActivationKind::sigmoid) return gate(splat<F32>(1.0F), x);
  return activation.kind == ActivationKind::tanh ? tanh(x) : activate_rarely(activation, x);
}

struct Rows {
  float* first;
  ptrdiff_t stride;

  SPRAT_INLINE float* operator[](ptrdiff_t row) const { return first + row * stride; }
};

template <int Count>
void multiply_tile(const float* panel, ptrdiff_t depth, Rows from, Rows to) {
  // One row has too few sums to hide the latency of a multiply-add, so it sums even and odd inputs apart.
  constexpr int ways = Count == 1 ? 2 : 1;
  F32 sums[Count * ways][vectors];
  SPRAT_UNROLL
  for (int i = 0; i < Count * ways * vectors; ++i)
    sums[i / vectors][i % vectors] = i < Count * vectors ? load<F32>(panel + i % vectors * lanes) : F32{};
  const auto add = [&](ptrdiff_t k, int way) __attribute__((always_inline)) {
    SPRAT_UNROLL
    for (int v = 0; v < vectors; ++v) {
      const F32 weights = load<F32>(panel + (k + 1) * columns + v * lanes);
      SPRAT_UNROLL
      for (int row = 0; row < Count; ++row)
        sums[row + way][v] = multiply_add(splat<F32>(from[row][k]), weights, sums[row + way][v]);
    }
  };
  ptrdiff_t k = 0;
  for (; k + ways <= depth; k += ways) {
    add(k, 0);
    if constexpr (ways == 2) add(k + 1, 1);
  }
  if constexpr (ways == 2) {
    if (k < depth) add(k, 0);
    SPRAT_UNROLL
    for (int v = 0; v < vectors; ++v) sums[0][v] += sums[1][v];
  }
  SPRAT_UNROLL
  for (int i = 0; i < Count * vectors; ++i)
    store(to[i / vectors] + i % vectors * lanes, sums[i / vectors][i % vectors]);
}

// A state as codes less their zero point, which need nine bits. Each is 16 * high + low, so that products of
// bytes cannot saturate. It lies in the floats of one row.
struct CodedState {
  int8_t* high;
  int8_t* low;
  float* sum_and_scale;

  CodedState(float* row, ptrdiff_t stride)
      : high(reinterpret_cast<int8_t*>(row)), low(high + stride), sum_and_scale(row + stride - 2) {}
};

SPRAT_INLINE void store_bytes(int8_t* to, I32 words) {
  const I16 halves = narrow_signed(words & 255, words & 255);
  store_first(to, order_narrowed(narrow_unsigned(halves, halves)), lanes);
}

void multiply_codes_of_state(const float* panel, ptrdiff_t depth, CodedState state, float* to) {
  I32 sums[vectors] = {};
  const float* weights = panel + columns;
  for (ptrdiff_t first = 0; first < depth - 2; first += coded_block) {
    I32 highs[vectors] = {};
    I32 lows[vectors] = {};
    SPRAT_UNROLL
    for (ptrdiff_t k = 0; k < coded_block; ++k, weights += columns) {
      const I32 high = splat<I32>(load<int32_t>(state.high + 4 * (first + k)));
      const I32 low = splat<I32>(load<int32_t>(state.low + 4 * (first + k)));
      SPRAT_UNROLL
      for (ptrdiff_t v = 0; v < vectors; ++v) {
        const I32 bytes = load<I32>(weights + v * lanes);
        highs[v] = dot_small_pairs(highs[v], bytes, high);
        lows[v] = dot_small_pairs(lows[v], bytes, low);
      }
    }
    SPRAT_UNROLL
    for (int v = 0; v < vectors; ++v)
      sums[v] = dot_pairs(dot_pairs(sums[v], highs[v], splat<I32>(0x100010)), lows[v], splat<I32>(0x10001));
  }
  const auto total = load<uint32_t>(state.sum_and_scale);
  SPRAT_UNROLL
  for (ptrdiff_t at = 0; at < columns; at += lanes) {
    const U32 exact = bits_as<U32>(sums[at / lanes]) + load<U32>(weights + at) * total;
    const F32 scales = load<F32>(weights + columns + at) * state.sum_and_scale[1];
    store(to + at, multiply_add(to_float(exact), scales, load<F32>(panel + at)));
  }
}

class Scan {
 public:
  explicit Scan(const Work& work)
      : work_(work),
        p_(params_of<RecurrentParams>(work)),
        count_(work.channel_end - work.channel_begin),
        padded_(round_up(p_.size, lanes)),
        stride_(most(p_.size, p_.width)),
        packed_(reinterpret_cast<const float*>(work.operands[0])) {
    auto* free = reinterpret_cast<float*>(work.scratch);
    if (p_.weights >= 0) {
      pack_recurrent(free, p_, lanes, floats(p_.weights), floats(p_.bias), floats(p_.projection));
      packed_ = free;
      free += p_.packed_floats;
    }
    sums_ = {free, p_.sums_stride};
    output_ = {sums_[count_], p_.state_stride};
    memory_ = {output_[count_], p_.state_stride};
    spare_ = {memory_[count_], p_.state_stride};
  }

  void run() {
    __builtin_memset(output_[0], 0, 3 * sizeof(float) * count_ * p_.state_stride);
    for (ptrdiff_t n = 0; n < count_; ++n) {
      if (!is_active(0, n)) continue;
      const ptrdiff_t sequence = work_.channel_begin + n;
      if (p_.output >= 0) copy(output_[n], floats(p_.output) + sequence * p_.width, p_.width);
      if (p_.memory >= 0) copy(memory_[n], floats(p_.memory) + sequence * p_.size, p_.size);
    }
    for (ptrdiff_t done = 0; done < p_.steps; ++done) {
      const ptrdiff_t time = p_.backwards ? p_.steps - 1 - done : done;
      step(time);
      for (ptrdiff_t n = 0; n < count_; ++n) give(time, n, output_[n], is_active(time, n) ? p_.width : 0);
    }
    for (ptrdiff_t n = 0; n < count_; ++n) {
      give(p_.steps, n, output_[n], p_.width);
      give(ptrdiff_t{p_.steps} + 1, n, p_.cell == Cell::lstm ? memory_[n] : output_[n], p_.size);
    }
  }

 private:
  const float* floats(int operand) const {
    return operand < 0 ? nullptr : reinterpret_cast<const float*>(work_.operands[operand]);
  }

  bool is_active(ptrdiff_t time, ptrdiff_t n) const {
    return p_.lengths < 0 ||
           time < reinterpret_cast<const int32_t*>(work_.operands[p_.lengths])[work_.channel_begin + n];
  }

  SPRAT_INLINE static void copy(float* to, const float* from, ptrdiff_t count) {
    for (ptrdiff_t at = 0; at < count; at += lanes)
      store_first(to + at, load_first<F32>(from + at, 4 * (count - at)), 4 * (count - at));
  }

  // One row of the result, filled up with zeros.
  SPRAT_INLINE void give(ptrdiff_t time, ptrdiff_t n, const float* values, ptrdiff_t count) const {
    float* to =
        reinterpret_cast<float*>(work_.output) + (time * p_.batch + work_.channel_begin + n) * stride_;
    copy(to, values, count);
    if (count < stride_) __builtin_memset(to + count, 0, sizeof(float) * (stride_ - count));
  }

  // Steps go through the panels forwards and backwards by turns, so each starts with those still in the
  // cache.
  void multiply(const GateMatrix& matrix, ptrdiff_t time, Rows from, Rows to) const {
    const bool coded = has_pair_products && p_.coded && &matrix == &p_.first;
    for (ptrdiff_t i = 0; i < matrix.panels; ++i) {
      const ptrdiff_t number = time % 2 == 0 ? i : matrix.panels - 1 - i;
      const float* panel = packed_ + matrix.offset + number * columns * (ptrdiff_t{matrix.depth} + 1);
      for (ptrdiff_t n = 0; coded && n < count_; ++n)
        multiply_codes_of_state(panel, matrix.depth, {from[n], from.stride}, to[n] + number * columns);
      for (ptrdiff_t n = 0; !coded && n < count_; n += most_rows) {
        const ptrdiff_t rows = least(most_rows, count_ - n);
        unroll<most_rows>([&]<int Less>() __attribute__((always_inline)) {
          if (rows == Less + 1)
            multiply_tile<Less + 1>(panel, matrix.depth, {from[n], from.stride},
                                    {to[n] + number * columns, to.stride});
        });
      }
    }
  }

  // The outputs as codes for a coded matrix, and otherwise after a round trip through those.
  Rows quantized_outputs() const {
    float lowest = 0;
    float highest = 0;
    for (ptrdiff_t n = 0; n < count_; ++n) {
      const float low = smallest_of(output_[n], p_.width)[0];
      const float high = largest_of(output_[n], p_.width)[0];
      lowest = low < lowest ? low : lowest;
      highest = high > highest ? high : highest;
    }
    const float scale = lowest == highest ? 1 : (highest - lowest) / 255;
    // Adding this and taking it away again rounds half to even.
    constexpr float magic = 0x1.8p23F;
    const float zero_point = -lowest / scale + magic - magic;
    for (ptrdiff_t n = 0; n < count_; ++n) {
      const CodedState state(spare_[n], spare_.stride);
      F32 total = {};
      for (ptrdiff_t at = 0; at < p_.width; at += lanes) {
        const F32 steps =
            within(load<F32>(output_[n] + at) / scale + magic - magic, -zero_point, 255 - zero_point);
        if (p_.coded) {
          const I32 whole = round_to_int(steps);
          store_bytes(state.high + at, whole >> 4);
          store_bytes(state.low + at, whole & 15);
          total += first_lanes(steps, p_.width - at, F32{});
        } else {
          store(spare_[n] + at, steps * scale);
        }
      }
      if (!p_.coded) continue;
      // No code stands for NaN, so the scale takes it on.
      total = across_lanes(total, [](F32 a, F32 b) { return a + b; });
      store(state.sum_and_scale, round_to_int(total)[0]);
      state.sum_and_scale[1] = scale + total[0] * 0.0F;
    }
    return spare_;
  }

  SPRAT_INLINE F32 bounded(int which, F32 x) const {
    return activate(p_.activations[which], p_.clip < infinity ? within(x, -p_.clip, p_.clip) : x);
  }

  // The vector at `at` of one of several parts that lie side by side in an operand.
  SPRAT_INLINE F32 part(const float* parts, ptrdiff_t which, ptrdiff_t at) const {
    return load_first<F32>(parts + which * p_.size + at, 4 * (p_.size - at));
  }

  // Calls body(sequence, its products, position) for each vector of the state of the active sequences.
  template <class Body>
  SPRAT_INLINE void for_each_vector(ptrdiff_t time, ptrdiff_t gates, Body body) const {
    const float* products = floats(p_.products) + (time * p_.batch + work_.channel_begin) * gates * p_.size;
    for (ptrdiff_t n = 0; n < count_; ++n, products += gates * p_.size) {
      if (!is_active(time, n)) continue;
      for (ptrdiff_t at = 0; at < p_.size; at += lanes) body(n, products, at);
    }
  }

  SPRAT_INLINE F32 sum(ptrdiff_t n, const float* x, ptrdiff_t which, ptrdiff_t at) const {
    return part(x, which, at) + load<F32>(sums_[n] + which * padded_ + at);
  }

  void gru_step(ptrdiff_t time) const {
    const bool resets_first = p_.second.gates != 0;
    if (resets_first) {
      for_each_vector(time, 3, [&](ptrdiff_t n, const float* x, ptrdiff_t at) __attribute__((always_inline)) {
        store(spare_[n] + at, bounded(0, sum(n, x, 1, at)) * load<F32>(output_[n] + at));
      });
      multiply(p_.second, time, spare_, {sums_[0] + 2 * padded_, sums_.stride});
    }
    for_each_vector(time, 3, [&](ptrdiff_t n, const float* x, ptrdiff_t at) __attribute__((always_inline)) {
      F32 kept = load<F32>(sums_[n] + 2 * padded_ + at);
      if (!resets_first) kept *= bounded(0, sum(n, x, 1, at));
      const F32 update = bounded(0, sum(n, x, 0, at));
      const F32 candidate = bounded(1, part(x, 2, at) + kept);
      store(output_[n] + at, multiply_add(1.0F - update, candidate, update * load<F32>(output_[n] + at)));
    });
  }

  // In two sweeps, whose chains of operations are short enough for the processor to overlap.
  void lstm_step(ptrdiff_t time) const {
    const float* peepholes = floats(p_.peepholes);
    const auto opening = [&](ptrdiff_t n, const float* x, ptrdiff_t which, ptrdiff_t at,
                             F32 memory) __attribute__((always_inline)) {
      const F32 total = sum(n, x, which, at);
      return bounded(0,
                     peepholes == nullptr ? total : multiply_add(part(peepholes, which, at), memory, total));
    };
    for_each_vector(time, 4, [&](ptrdiff_t n, const float* x, ptrdiff_t at) __attribute__((always_inline)) {
      const F32 memory = load<F32>(memory_[n] + at);
      const F32 input = opening(n, x, 0, at, memory);
      const F32 forget = p_.input_forget ? 1.0F - input : opening(n, x, 2, at, memory);
      const F32 next = multiply_add(input, bounded(1, sum(n, x, 3, at)), forget * memory);
      store(memory_[n] + at, within(next, -p_.memory_clip, p_.memory_clip));
    });
    const bool projects = p_.second.gates != 0;
    const Rows next = projects ? spare_ : output_;
    for_each_vector(time, 4, [&](ptrdiff_t n, const float* x, ptrdiff_t at) __attribute__((always_inline)) {
      const F32 memory = load<F32>(memory_[n] + at);
      store(next[n] + at, opening(n, x, 1, at, memory) * activate(p_.activations[2], memory));
    });
    if (projects) multiply(p_.second, time, spare_, output_);
  }

  void step(ptrdiff_t time) const {
    const Rows state = p_.quantizes_state ? quantized_outputs() : output_;
    multiply(p_.first, time, state, sums_);
    if (p_.cell == Cell::lstm) return lstm_step(time);
    if (p_.cell == Cell::gru) return gru_step(time);
    for_each_vector(time, 1, [&](ptrdiff_t n, const float* x, ptrdiff_t at) __attribute__((always_inline)) {
      store(output_[n] + at, bounded(0, sum(n, x, 0, at)));
    });
  }

  const Work& work_;
  const RecurrentParams p_;  // A copy, which no store can alias.
  ptrdiff_t count_;          // Of the sequences in this call.
  ptrdiff_t padded_;         // A gate's size in `sums_`.
  ptrdiff_t stride_;         // Of the result.
  const float* packed_;
  Rows sums_ = {};
  Rows output_ = {};
  Rows memory_ = {};
  Rows spare_ = {};
};

}  // namespace

Status recurrent_f32(const Work& work) {
  Scan(work).run();
  return Status::ok;
}

}  // namespace sprat::kernels::SPRAT_SET
