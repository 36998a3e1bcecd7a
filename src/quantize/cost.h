// Estimates how long a model runs with any choice of int8 layers, conversions between them included.
//
// The planner prices each site once as a float and once as codes. It does so for two fixed CPUs, with and
// without an 8-bit dot product, so that the choice is the same wherever it is made.
#pragma once

#include "quantize/recipe.h"
#include "quantize/workbench.h"

namespace sprat::quantizer {

// On each of the CPUs, as a share of the float model's time.
struct Cost {
  std::array<double, 2> shares = {};

  double mean() const { return (shares[0] + shares[1]) / 2; }
};

class CostModel {
 public:
  // `all` has every layer that may be int8.
  CostModel(const Workbench& bench, const Network& network, const Calibration& calibration,
            const Choice& all);

  Cost of(const SiteUses& uses) const;
  // A tiny model's time goes on overheads that the estimate does not know, and it is quantized for its size.
  // So is any model with 4-bit weights.
  bool is_for_size() const { return prices_[0].float_model < 3e5; }

 private:
  // In cycles.
  struct Prices {
    std::vector<double> as_float;  // By site, and then for all that belongs to none.
    std::vector<double> as_codes;
    double quantize = 0;  // These three are for one element.
    double dequantize = 0;
    double add_bias = 0;
    double float_model = 0;
  };

  std::vector<double> elements_;  // By site.
  std::array<Prices, 2> prices_;
};

}  // namespace sprat::quantizer
