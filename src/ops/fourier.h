// The discrete Fourier transform. A complex tensor has a last axis of two floats, and a real one of one.
#pragma once

#include "graph/graph.h"

namespace sprat {

struct FourierAttrs {
  int64_t inverse = 0;    // The exponent is positive, and the result is divided by the length.
  int64_t one_sided = 0;  // The signal is real, and the spectrum has only its first length / 2 + 1 bins.
};

namespace ops {

extern const Op fourier_op;

// Along the last axis but one, of float32 or float64. It has the forms of ONNX's `DFT`:
//   two-sided, either way   [..., length, 1 or 2]    ->  [..., length, 2]
//   one-sided               [..., length, 1]         ->  [..., length / 2 + 1, 2]
//   one-sided inverse       [..., length / 2 + 1, 2] ->  [..., length, 1]
// The first and the middle bin of a real signal have an imaginary part of exactly 0, and no 0 is negative.
Value fourier(Value x, Dim length, const FourierAttrs& attrs);

}  // namespace ops
}  // namespace sprat
