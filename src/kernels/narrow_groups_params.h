#pragma once

#include "kernels/params.h"

namespace sprat {

// A convolution whose groups have 2, 4 or 8 inputs and as many outputs, of floats or from codes to codes.
//
// Weights, for each vector of channels: the biases, the scales of codes, and then float [taps][width]. Lane c
// of vector j is the weight from input c to output c ^ j.
// Scratch: one vector of channels of the strip's padded input, as floats; and then `slack` strides of pixels.
struct NarrowGroupsParams {
  static constexpr int slack = 3;
  Axis rows;
  Axis columns;
  int32_t channels;
  int32_t width;
  int32_t staged_columns;
  int32_t codes;
  int32_t pad_code;
  OutputRange range;
};

}  // namespace sprat
