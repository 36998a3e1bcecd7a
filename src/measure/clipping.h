// Activations that lie outside the range of their codes, and what that costs.
#pragma once

#include <optional>
#include <span>

#include "measure/fixes.h"

namespace sprat::measure {

// The same tensor in the reference and in the quantized model, as real values.
struct ValuePair {
  std::span<const float> truth;
  std::span<const float> actual;
};

struct Clipping {
  std::string layer;
  double signal = 0;  // Sums of squares, after the activation.
  double lost = 0;
  float worst = 0;  // The value whose clipping cost most, the end of the range that it passed, and that cost.
  float limit = 0;
  double worst_loss = 0;

  // Values are clipped in `coded`, and the loss is read from `activated`, since an activation that is flat
  // beyond the range, as hardswish is below -3, loses nothing. The two may be the same.
  void add(const ValuePair& coded, const Quantization& quantization, const ValuePair& activated);
  double share() const { return signal > 0 ? lost / signal : 0; }
};

// What is known of the samples that the model was calibrated on.
struct Calibration {
  Origin origin = Origin::other;
  bool fits_inputs = false;  // The input's range is that of the user's samples.
};

// The entry for the model's input, if there is one, is the first, and is named "input".
std::optional<Finding> find_clipping(std::span<const Clipping> layers, const Calibration& calibration);

}  // namespace sprat::measure
