// Rounds a layer's weights so that the errors cancel on the inputs that it really gets, as GPTQ does.
//
// Inputs that vary together let one weight make up for another's rounding. So weights are rounded in turn,
// those of the largest inputs first, and each error is passed on to those still to come.
#pragma once

#include "quantize/patches.h"

namespace sprat::quantizer {

struct RoundedWeights {
  DType dtype = DType::int8;  // Or uint4, with a zero point of 8.
  Buffer codes = {};
  std::vector<float> scales = {};  // Each for a run of the codes, all equally long.
  std::vector<float> bias = {};    // Empty if the layer keeps its own.

  std::vector<float> reals(int64_t count) const;
};

// A matrix with a row for each output.
struct Weights {
  std::span<const float> values;
  int64_t outputs = 1;
  const PatchStatistics* patches = nullptr;  // Without any, each weight goes to its nearest code.
};

// With a scale for each output. The mean error goes into `bias`, if there is one. `input_scale` is the least
// that the input's codes may have, or 0 if the bias stays a float.
RoundedWeights round_to_int8(const Weights& weights, std::span<const float> bias = {}, float input_scale = 0);

// With a scale that fits bfloat16 for each `group` of inputs. There is one more code below zero than above,
// and with `signed_scales` that may serve either side.
RoundedWeights round_to_int4(const Weights& weights, int64_t group, bool signed_scales);

}  // namespace sprat::quantizer
