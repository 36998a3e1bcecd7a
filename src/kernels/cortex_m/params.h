// The parameters and packed constants of the microcontroller kernels. They hold only 32-bit fields, so the
// bytes that a host plans are the bytes that a Cortex-M reads.
//
// These kernels are templates and inline functions: a firmware holds only the ones that its steps name. Each
// has a plain C++ path with the same results, which other compilers and the host's tests take. They compute
// all channels of their rows, and need 4-byte alignment only.
#pragma once

#include "kernels/params.h"

namespace sprat::cortex_m {

// The output stage. Codes are clamped to the steps, and then get the zero point; floats use the last two.
struct OutputLimits {
  int32_t zero_point;
  int32_t min_steps;
  int32_t max_steps;
  float min;
  float max;
};

// CMSIS-NN's form of a factor: multiplier * 2^(left - right - 31). Shifts are from 0 to 31.
struct FixedFactor {
  int32_t multiplier;
  int32_t left;
  int32_t right;
};

// A quad is the output stage of four channels. Its type tells a kernel how to round. The input's zero point
// is folded into the bias.
struct HalfEvenQuad {
  using Result = int8_t;
  int32_t bias[4];
  float scale[4];
};

struct Q31Quad {
  using Result = int8_t;
  int32_t bias[4];
  int32_t multiplier[4];
  int32_t shift[4];  // To the left, from -31 to 31.
};

// Integer sums that leave as floats.
struct RealQuad {
  using Result = float;
  int32_t bias[4];
  float scale[4];
};

struct FloatQuad {
  using Result = float;
  float bias[4];
};

// A convolution as dot products of `depth` inputs. Weights: for each group and each four of its outputs, a
// quad, then 4 * padded_depth weights in the kernel's order.
//
// Scratch: unless `direct`, `batch` windows of `padded_depth` inputs. The DSP kernel adds two of int16,
// if `batch` is more than 1.
struct ConvParams {
  Axis rows;
  Axis columns;
  int32_t inputs;
  int32_t outputs;
  int32_t groups;
  int32_t depth;
  int32_t padded_depth;
  int32_t batch;   // Pixels that one pass over the weights serves.
  int32_t direct;  // Each window is one input pixel, and is read where it is.
  int32_t pad_code;
  OutputLimits limits;
};

// Channels go in blocks of the kernel's width. The last block ends at the last channel, so it may overlap the
// one before. Weights: for each block, its quads and then [taps][width].
//
// Scratch: `tap_pointer_bytes` for each tap, then a pixel of padding.
struct DepthwiseParams {
  static constexpr int tap_pointer_bytes = 8;
  Axis rows;
  Axis columns;
  int32_t channels;
  int32_t pad_code;
  OutputLimits limits;
};

struct PoolParams {
  Axis rows;
  Axis columns;
  int32_t channels;
  // An average's divisor is this, or if that is 0, the number of taps within the padding that counts.
  int32_t divisor;
  int32_t first_counted_row;
  int32_t end_counted_row;
  int32_t first_counted_column;
  int32_t end_counted_column;
  int32_t half_away;  // CMSIS-NN's rounding of an average.
  OutputLimits limits;
};

// Over `count` elements that are `inner` apart. A mean of codes is sum * scale + offset.
struct ReduceParams {
  int32_t count;
  int32_t inner;
  float scale;
  float offset;
};

// Where each element of a dense tensor lies in another. Axis 0 is the innermost, and all is in elements.
struct Walk {
  static constexpr int max_rank = 8;
  int32_t rank;
  int32_t offset;
  int32_t sizes[max_rank];
  int32_t strides[max_rank];
};

struct MapParams {
  Extent extent;
  float alpha;  // For quantize and dequantize, the scale or its reciprocal.
  float beta;
  OutputLimits limits;
};

// The streamed operand has the result's shape, and `other` finds the second one's elements.
template <class Rule>
struct BinaryParams {
  Extent extent;
  Walk other;
  OutputLimits limits;
  Rule rule;
};

struct GatherParams {
  Extent extent;
  Walk source;
};

// `inside` places the input's elements in the result.
struct PadParams {
  int32_t inputs;
  int32_t outputs;
  Walk inside;
  uint32_t element[2];
};

// Each operand in turn gives `bytes`, and that `rounds` times.
struct ConcatParams {
  static constexpr int max_parts = 16;
  int32_t rounds;
  int32_t parts;
  int32_t bytes[max_parts];
};

// Packed: a Blend for each output row, then for each output column.
struct ResizeParams {
  Extent input;
  Extent output;
};

struct Blend {
  int32_t first;
  int32_t second;
  float weight;  // Of the second.
};

// Softmax and layer norm.
struct LineParams {
  Extent extent;
  float epsilon;
  int32_t zero_masked_rows;
  int32_t rms;
};

// The walks give the number of each product's matrices.
struct MatmulParams {
  Walk a;
  Walk b;
  int32_t rows;
  int32_t columns;
  int32_t depth;
  int32_t transposed_b;
};

}  // namespace sprat::cortex_m
