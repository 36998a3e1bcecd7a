// Fixed-point routines: primitives that are defined by a plain integer kernel of kernels/cortex_m/. A host
// runs that kernel as the reference and firmware ships it, so both give the same bits.
#pragma once

#include "kernels/work.h"
#include "ops/codes.h"
#include "ops/conv.h"

namespace sprat {

namespace cortex_m {
enum class Storage : int32_t;
}

struct Routine {
  Op op;
  KernelFn kernel;
  const char* header;  // These two are how firmware's sources name the kernel.
  const char* name;
};

// Null for any other node.
const Routine* routine_of(Value node);
// The kernel's parameters, for the node's present sizes.
std::vector<std::byte> routine_params(Value node);

// How those kernels name a dtype, if they take it.
std::optional<cortex_m::Storage> storage_with(DType dtype);

// The nearest factor, or zero for one that is negative, tiny or not finite.
Q31 to_q31(double factor);

// An LSTM on 8-bit or 16-bit codes with int16 memory. The gates are input, forget, candidate and output.
struct FixedLstm {
  Value input_weights;   // int8 [4 * size, inputs].
  Value output_weights;  // int8 [4 * size, size].
  Value bias;            // [4 * size] integers, in steps of the first products.
  Q31 from_input[4];     // From each gate's sums to steps of 2^-12.
  Q31 from_output[4];
  int memory_exponent = -12;    // The memory's step is this power of 2.
  double memory_clip = 0;       // None if 0.
  bool follows_litert = false;  // Its curves and rounding, rather than TFLite Micro's. For int8 only.
  Value output;                 // Before the first step: [batch, size] codes of x's dtype.
  Value memory;                 // The bytes of [batch, size] int16s, as x's dtype.
};

struct FixedRecurrence {
  Value outputs;  // [steps, batch, size].
  Value memory;
};

// What takes an estimate of the noise towards the signal, with `share_bits` fraction bits.
struct NoiseRule {
  int64_t signal_shares[2];  // For even and for odd channels.
  int64_t noise_shares[2];
  int64_t least_share;  // Of the signal that is left.
  int64_t share_bits;
  int64_t noise_bits;  // The estimate's fraction bits.
  bool clamps;         // Whether the estimate is held to the signal.
};

namespace ops {

// clamp((x + offset) * factor + zero point), rounded as `Rounding::q31` says. x holds integers of up to 32
// bits, or float32 whole numbers. `terms` is int32 [3, 1 or channels]: offsets, multipliers and shifts.
Value rescale(Value x, Value terms, DType dtype, const Quant& quant, const Bounds& bounds = {});
Value rescale(Value x, int64_t offset, Q31 factor, DType dtype, const Quant& quant = {},
              const Bounds& bounds = {});
bool is_rescale(Value node);
CodeRange rescaled_range(Value node);

// [outer, count, inner] integers of up to 32 bits to int32 [outer, inner].
Value sum_codes(Value x);
// Along the last axis of int8 codes, to int8 or int16 with the lowest code for 0. `exponentials` has the
// value of each distance below the largest code, with 31 fraction bits, and starts with 1.
Value softmax_q31(Value x, const std::vector<int32_t>& exponentials, DType dtype);
// The sigmoid or tanh of int16 codes without a zero point. The result has 15 fraction bits.
Value squash_q15(Value x, bool is_tanh);
// As `conv` with `Rounding::q31`, from int16 to int16 without zero points. The bias's dtype is that of the
// sums: int32 or int64.
Value conv_q15(Value x, const Layer& layer, ConvAttrs attrs);

// x is [steps, batch, inputs].
FixedRecurrence lstm_q15(Value x, const FixedLstm& layer);
// The two halves of an SVDF layer. The history is [batch, filters, length] codes of 8 or 16 bits; it moves on
// by one, and takes in int8 x [batch, inputs] times `weights` [filters, inputs].
Value svdf_advance(Value x, Value weights, Q31 factor, Value history);
// `weights` is [filters, length], and `bias` int32 with an element for each int8 output.
Value svdf_weigh(Value history, Value weights, Value bias, Q31 factor, const Quant& result);

// The steps from int16 samples to log-mel features. kernels/cortex_m/audio.h describes each.
Value window_q15(Value samples, Value weights, int64_t shift);
Value headroom_q15(Value samples);
// Along the last axis, which becomes `length` / 2 + 1 pairs. `length` is a power of 2.
Value rfft_q15(Value samples, int64_t length);
Value energy_q15(Value bins, int64_t first, int64_t end);
Value filter_bank(Value energies, Value falling, Value rising, Value first_bins, Value first_weights,
                  Value widths);
Value square_roots(Value x, Value shift);
Value subtract_noise(Value x, Value noise, const NoiseRule& rule);
Value normalize_gain(Value x, Value noise, Value gains, int64_t shift);
Value logarithms(Value x, int64_t shift, int64_t scale);

}  // namespace ops
}  // namespace sprat
