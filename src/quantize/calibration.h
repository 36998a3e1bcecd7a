// What the samples have shown. All is by site.
#pragma once

#include "quantize/equalize.h"
#include "quantize/rounding.h"

namespace sprat::quantizer {

struct SiteRanges {
  std::array<Range, clipping_weights.size()> clipped;
  Range whole;
};

// A state that a streaming model takes, and gives for its next call.
struct StateSites {
  size_t input;
  size_t output;
};

struct Calibration {
  std::vector<const Op*> signature;
  Equalization equalization = {};
  std::map<size_t, SiteRanges> ranges = {};
  std::vector<StateSites> states = {};
  std::map<size_t, RoundedWeights> weights = {};  // int8.
  std::map<size_t, RoundedWeights> int4_weights = {};
};

}  // namespace sprat::quantizer
