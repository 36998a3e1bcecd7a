// Fixed-point routines for layers with state, with the bits of TFLite Micro's reference kernels or LiteRT's.
#pragma once

#include "kernels/cortex_m/routines.h"

namespace sprat::cortex_m {

// The gates are input, forget, candidate and output. They take 12 fraction bits, and give 15.
struct LstmParams {
  Lines lines;
  int32_t batch;
  int32_t size;
  FixedFactor from_input[4];
  FixedFactor from_output[4];
  FixedFactor to_output;  // From the product of two gates.
  int32_t memory_bits;    // Of its fraction.
  Stretch memory_stretch;
  int32_t memory_min;
  int32_t memory_max;
  int32_t zero_point;  // Of the output.
};

// The rules by which the two runtimes differ.
struct MicroCell {
  const LstmParams& p;
  const uint16_t* table;

  static int32_t joined(int32_t seen, int32_t recalled) { return seen + saturated<int16_t>(recalled); }
  static int32_t lowered(int32_t product, int32_t bits) { return scaled(product, {1 << 30, 0, bits - 1}); }
  int32_t sigmoid(int32_t sum) const { return sigmoid_q15(table, 3 * sum); }
  int32_t tanh(int32_t sum) const { return tanh_q15(table, 3 * sum); }
  int32_t shown(int32_t memory) const { return tanh_q15(table, p.memory_stretch(memory)); }
};

struct LiteRtCell {
  const LstmParams& p;
  const uint16_t* table;

  static int32_t joined(int32_t seen, int32_t recalled) { return wrapping_sum(seen, recalled); }
  static int32_t lowered(int32_t product, int32_t bits) { return shifted_down(product, bits); }
  static int32_t sigmoid(int32_t sum) { return Series<int16_t>::sigmoid(sum, 12); }
  static int32_t tanh(int32_t sum) { return Series<int16_t>::tanh(sum, 12); }
  int32_t shown(int32_t memory) const { return Series<int16_t>::tanh(memory, p.memory_bits); }
};

// Operands: x [steps][batch][width]; int8 weights for it, [4][size][width], and for the last output,
// [4][size][size]; [2][4][size] sums that those products start from; the last output; the int16 memory; and
// the table of `sigmoid_q15`. The result is the memory, and then each step's output.
template <class Code, class Sum, class Cell>
Status lstm(const Work& work) {
  const auto& p = *as<LstmParams>(work.params);
  const int32_t width = p.lines.width;
  const Cell cell = {p, as<uint16_t>(work.operands[6])};
  auto* memory = as_mutable<int16_t>(work.output);
  copy_bytes(memory, work.operands[5], 2 * p.batch * p.size);
  auto* out = as_mutable<Code>(memory + p.batch * p.size);
  for (int32_t line = 0; line < p.lines.count; ++line, out += p.size) {
    const Code* x = as<Code>(work.operands[0]) + line * width;
    const Code* last = line < p.batch ? as<Code>(work.operands[4]) + line * p.size : out - p.batch * p.size;
    int16_t* cells = memory + line % p.batch * p.size;
    for (int32_t unit = 0; unit < p.size; ++unit) {
      int32_t gates[4];
      for (int32_t gate = 0; gate < 4; ++gate) {
        const int32_t row = gate * p.size + unit;
        Sum starts[2];
        for (int32_t i = 0; i < 2; ++i)
          __builtin_memcpy(&starts[i], work.operands[3] + sizeof(Sum) * (4 * p.size * i + row), sizeof(Sum));
        const Sum seen = dot(starts[0], x, as<int8_t>(work.operands[1]) + row * width, width);
        const Sum recalled = dot(starts[1], last, as<int8_t>(work.operands[2]) + row * p.size, p.size);
        const int32_t sum = saturated<int16_t>(Cell::joined(
            saturated<int16_t>(scaled(seen, p.from_input[gate])), scaled(recalled, p.from_output[gate])));
        gates[gate] = gate == 2 ? cell.tanh(sum) : cell.sigmoid(sum);
      }
      const int32_t kept = saturated<int16_t>(Cell::lowered(gates[1] * cells[unit], 15));
      const int32_t added = saturated<int16_t>(Cell::lowered(gates[0] * gates[2], 30 - p.memory_bits));
      cells[unit] = static_cast<int16_t>(clamped(kept + added, p.memory_min, p.memory_max));
      const int32_t shown = gates[3] * cell.shown(cells[unit]);
      out[unit] = saturated<Code>(int64_t{scaled(shown, p.to_output)} + p.zero_point);
    }
  }
  return Status::ok;
}

inline Status lstm_i8(const Work& work) { return lstm<int8_t, int32_t, MicroCell>(work); }
inline Status lstm_i16(const Work& work) { return lstm<int16_t, int64_t, MicroCell>(work); }
inline Status lstm_litert(const Work& work) { return lstm<int8_t, int32_t, LiteRtCell>(work); }

// An SVDF layer keeps the last `length` values of each of its filters, and weighs them.
struct SvdfParams {
  Lines lines;
  int32_t filters;
  int32_t length;
  int32_t rank;  // Filters for each output.
  FixedFactor factor;
  int32_t zero_point;  // Of the result.
};

// Operands: int8 x [batch][width], int8 weights [filters][width], the sums that their products start from,
// and the history [batch][filters][length]. The result is the history a step later.
template <class T>
Status svdf_advance(const Work& work) {
  const SvdfParams p = *as<SvdfParams>(work.params);
  auto* history = as_mutable<T>(work.output);
  copy_bytes(history, as<T>(work.operands[3]) + 1,
             (p.lines.count * p.filters * p.length - 1) * static_cast<int32_t>(sizeof(T)));
  for (int32_t line = 0; line < p.lines.count; ++line) {
    for (int32_t filter = 0; filter < p.filters; ++filter, history += p.length) {
      const int32_t sum =
          dot(as<int32_t>(work.operands[2])[filter], as<int8_t>(work.operands[0]) + line * p.lines.width,
              as<int8_t>(work.operands[1]) + filter * p.lines.width, p.lines.width);
      // As in TFLite Micro, the zero point comes after the clamp, and may wrap.
      history[p.length - 1] = static_cast<T>(saturated<T>(scaled(sum, p.factor)) + p.zero_point);
    }
  }
  return Status::ok;
}

// Operands: the history, its weights [filters][length], and the sum that each output starts from.
template <class T>
Status svdf_weigh(const Work& work) {
  const SvdfParams p = *as<SvdfParams>(work.params);
  const int32_t depth = p.rank * p.length;
  const int32_t outputs = p.filters / p.rank;
  for (int32_t i = 0; i < p.lines.count * p.lines.width / depth; ++i) {
    const int32_t output = i % outputs;
    const auto sum =
        static_cast<int32_t>(dot(as<int32_t>(work.operands[2])[output], as<T>(work.operands[0]) + i * depth,
                                 as<T>(work.operands[1]) + output * depth, depth));
    as_mutable<int8_t>(work.output)[i] = saturated<int8_t>(int64_t{scaled(sum, p.factor)} + p.zero_point);
  }
  return Status::ok;
}

}  // namespace sprat::cortex_m
