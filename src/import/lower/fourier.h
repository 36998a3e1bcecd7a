// Fourier transforms of any float dtype. A complex tensor has a last axis of 2, which `axis` never names.
#pragma once

#include "graph/graph.h"

namespace sprat::lower {

// What the sums are divided by, in the order of PyTorch's `normalization` argument.
enum class FourierDivisor { one, root_of_length, length };

struct Transform {
  int64_t axis;  // Not negative.
  Dim length;    // Of the signal. The operand is cut, or padded with zeros, to fit it.
  FourierDivisor divisor = FourierDivisor::one;
};

// To a complex tensor, from one or from reals with a last axis of 1.
Value dft(Value x, const Transform& transform, bool inverse = false);
// From reals to length / 2 + 1 complex bins.
Value real_dft(Value x, const Transform& transform);
// From those bins to reals.
Value inverse_real_dft(Value spectrum, const Transform& transform);

struct Framing {
  int64_t length;
  int64_t hop;
  Value window;  // [length] reals, or none.
  bool one_sided = true;
  FourierDivisor divisor = FourierDivisor::one;
};

// From [batch, samples, 1 or 2] to [batch, frames, bins, 2]. The signal is not padded.
Value stft(Value signal, const Framing& framing);
// From [batch, frames, bins, 2] to [batch, length + hop * (frames - 1), 1 if one-sided or else 2]: windowed
// frames added up, over the squared windows added up. Where every window is zero, that is NaN.
Value inverse_stft(Value spectrum, const Framing& framing);

// A `fourier` node as a product with a constant matrix, for a target that has no such transform.
Value fourier_as_product(Value node);

}  // namespace sprat::lower
