// Orders the ways to buy accuracy with time.
//
// A float layer between int8 ones needs conversions on both sides, and its neighbours may then be as fast in
// float. So each step turns a run of neighbouring layers to float: the one that removes the most error for
// its time.
#pragma once

#include "quantize/cost.h"
#include "quantize/sensitivity.h"

namespace sprat::quantizer {

struct Tradeoff {
  Choice choice;
  std::set<size_t> slower;  // The layers that are float only because int8 would cost time.
  Cost cost;
};

// `all`, unless a model without some of its layers is clearly faster.
Tradeoff fastest_choice(const Network& network, const CostModel& costs, const Choice& all);

// From `first` to ever slower and more accurate choices. Each has an int8 layer, and if `first` is faster
// than the float model, so are all.
std::vector<Tradeoff> tradeoffs_from(const Tradeoff& first, const Network& network, const CostModel& costs,
                                     const Sensitivities& sensitivities);

}  // namespace sprat::quantizer
