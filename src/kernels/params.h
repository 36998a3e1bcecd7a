// Each kernel's parameters: fixed-width and free of pointers. Where a kernel reads packed weights, their
// layout is given here, and plan/ writes it.
#pragma once

#include <cstdint>

namespace sprat {

// One spatial axis of a sliding window.
struct Axis {
  int32_t input;  // Extents.
  int32_t output;
  int32_t size;
  int32_t stride;
  int32_t dilation;
  int32_t pad;  // Before the input.
};

// The output stage: float kernels use the first two, and kernels that write unsigned codes the rest.
struct OutputRange {
  float min;
  float max;
  int16_t zero_point;
  uint8_t min_code;
  uint8_t max_code;
};

// What a tile of a matrix product does with its sums.
enum class Finish : int32_t {
  raw,    // Stores them. The panels hold weights only.
  sums,   // Starts from the bias, and stores them; floats are clamped.
  reals,  // Starts from the bias, scales integer sums to floats, and clamps.
  codes,  // Starts from the bias, and requantizes.
};

// A convolution as a matrix product. An output pixel's inputs lie in `runs` runs of `steps` 32-bit words: a
// run is a row of the window, or with a horizontal dilation, one pixel.
//
// Weights: for each group, panels of `panel_vectors` vectors of outputs (the last may be narrower). A panel
// holds its biases, for integers then its scales, then [runs][words][outputs][a word: one float, or
// IsaGeometry::weight_word bytes]. The input's zero point is folded into the bias.
//
// With IsaGeometry::has_small_weight_math, 64 bytes come before integer weights. They start with a 1 if the
// packer found the weights small enough for the faster inner loop:
// - NEON: no two weights at a distance of two are both -128, so the sum of their products fits 16 bits.
// - x86: few pairs of weights add up to more than 128. Each run is then a ByteRun of `byte_steps` steps.
//
// Scratch: [row offsets, run offsets, staged input].
struct ConvParams {
  static constexpr int choice_bytes = 64;
  Axis rows;
  Axis columns;
  int32_t groups;
  int32_t group_inputs;
  int32_t group_outputs;
  int32_t runs;
  int32_t steps;
  int32_t panel_vectors;
  int32_t block_steps;     // If not 0, a lone run of floats is multiplied so many steps at a time.
  int32_t staged_columns;  // Width of the padded copy of the input, or 0 if the input is read where it is.
  int32_t byte_steps;
  int32_t bytes_in_place;  // Whether the input is then read where it is.
  int32_t pad_code;
  int32_t bounded;  // Every scaled sum fits 16 bits.
  Finish finish;
  OutputRange range;
};

// A 3x3 convolution of stride 1 by Winograd's F(tile, 3), for a tile of 2 or 4.
//
// Weights: the biases and, for integers, the scales, each padded to whole vectors; then for each panel and
// each of the (tile + 2)^2 positions, [steps][outputs][one float or two int16]. The float kernel's next
// operand, at any alignment, has the untransformed weights: [outputs][3][3][inputs], or with `taps_last`
// [outputs][inputs][3][3].
//
// With `plain_filters` the kernel transforms float weights as it goes, for a tile of 4. After the biases they
// lie as [outputs / two vectors][inputs][3][3][two vectors].
struct WinogradParams {
  // In bytes of a vector. Narrower ones multiply by lanes, which that product does not.
  static constexpr int narrowest_for_plain_filters = 32;

  Axis rows;
  Axis columns;
  int32_t inputs;
  int32_t outputs;
  int32_t tile;
  int32_t plain_filters;
  int32_t taps_last;
  int32_t pad_code;
  OutputRange range;
};

// Weights of depthwise_f32: for each vector of channels, the bias and then [rows][columns]. Then the same
// for a vector that ends with the last channel, and so overlaps the one before instead of being partial.
//
// depthwise_u8 interleaves `depth` input rows (IsaGeometry::int8_depth) so that a dot product takes that many
// taps of a column at once. A band of `band_rows` output rows shares the interleaved rows, and each of them
// reads `row_groups` groups, from the one that holds its first tap. Weights, for each block of one vector of
// bytes of channels: [4] vectors of biases, [4] of scales, then [band_rows][4][row_groups][columns]. Lane i
// of the j-th of four vectors is channel 16 * (i / 4) + 4 * j + i % 4, the order in which interleaving leaves
// them. With IsaGeometry::widening_dot, the first two taps of all lanes come before their last two.
//
// With `in_registers`, a last block of so few channels that it fills half or a quarter of each vector is
// repeated over the rest. With IsaGeometry::multiplies_bytes too, a lane's bytes go with the rows 0, 1, 2 and
// 1, and the second group holds a 16-bit factor for each pair of them.
struct DepthwiseParams {
  Axis rows;
  Axis columns;
  int32_t channels;
  int32_t chunk_channels;  // Floats: channels that go down the rows together.
  int32_t band_rows;
  int32_t row_groups;
  int32_t chunk_columns;  // Output pixels whose inputs are interleaved at a time.
  int32_t in_registers;   // A 3x3 window of stride 1 or 2, with bands of IsaGeometry::sliding_band.
  int32_t bounded;        // Every scaled sum fits 16 bits.
  int32_t pad_code;
  OutputRange range;
};

struct PoolParams {
  Axis rows;
  Axis columns;
  int32_t channels;
  OutputRange range;
};

// No dilation.
struct AverageParams {
  PoolParams pool;
  // Where the padding that the divisor counts ends, or -1 if it counts none.
  int32_t counted_rows;
  int32_t counted_columns;
  int32_t divisor;  // If not 0, it stands for the count.
};

// The mean of all pixels of an image: sum / scale, or for codes
// round(float(sum - sum_offset) * scale + offset) + code_offset, which gives the bits of signed codes too.
struct MeanKernelParams {
  int32_t pixels;
  int32_t channels;
  float scale;
  float offset;
  int32_t sum_offset;
  int32_t code_offset;
};

// The shape of an elementwise kernel's result.
struct Extent {
  int32_t rows;
  int32_t columns;
  int32_t channels;
};

// Where the second operand of an elementwise kernel has its values. A pixel's number, counted through the
// whole result, has digits in the bases `sizes`, the innermost last; `strides` are in elements.
struct Broadcast {
  static constexpr int max_axes = 4;
  int32_t sizes[max_axes];
  int32_t strides[max_axes];
  int32_t per_channel;  // Whether it has a value for each channel, or one for all.
};

enum class Activation : int32_t {
  clamp,
  sigmoid,
  silu,
  tanh,
  hardswish,
  hardsigmoid,
  gelu,
  gelu_tanh,
  leaky_relu,
  abs,
  neg,
  square,
  exp,
};

struct UnaryParams {
  Extent extent;
  Activation kind;
  float alpha;
  float beta;
};

// The streamed operand comes first, or in the reversed kinds second.
enum class Arithmetic : int32_t {
  add,
  subtract,
  subtract_reversed,
  multiply,
  divide,
  divide_reversed,
  prelu
};

struct BinaryParams {
  Extent extent;
  Broadcast other;
  Arithmetic kind;
  OutputRange range;
};

// (input * input_factor + other * other_factor + offset) >> shift.
struct AddCodesParams {
  Extent extent;
  Broadcast other;
  int32_t input_factor;
  int32_t other_factor;
  int32_t offset;
  int32_t shift;
  OutputRange range;
};

struct MultiplyCodesParams {
  Extent extent;
  Broadcast other;
  int32_t input_zero_point;
  int32_t other_zero_point;
  float scale;
  OutputRange range;
};

struct PeakParams {
  static constexpr int vectors_a_round = 12;
  int32_t rounds;
};

// Quantize and dequantize work on unsigned codes; `flip` is 0x80 where the stored ones are signed.
struct ConvertParams {
  Extent extent;
  float scale;      // Quantize takes the reciprocal, unless it divides.
  int32_t divides;  // If 2, it also rounds halves away from zero.
  int32_t flip;
  OutputRange range;
};

}  // namespace sprat
