// Each site's scale and zero point.
#pragma once

#include "quantize/calibration.h"
#include "quantize/choice.h"
#include "quantize/partition.h"

namespace sprat::quantizer {

// For 8-bit codes.
Quant quant_for(const Range& range, DType dtype);

class Scales {
 public:
  // `coded` comes from `coded_nodes`. With `wide`, these are the 16-bit scales of the nodes that are not.
  Scales(const Network& network, const Calibration& calibration, const Choice& choice,
         const std::vector<bool>& coded, bool wide = false);

  Quant of(size_t site);
  Value quantized(Value x, size_t site) {
    return ops::quantize(x, dtype, of(site), {.scaling = Scaling::divide});
  }
  Value rounded(Value x, size_t site) { return ops::dequantize(quantized(x, site)); }

  const DType dtype;

 private:
  Partition groups_;                // Of the sites that must have one scale.
  std::map<size_t, Range> ranges_;  // By group.
  std::map<size_t, Quant> fixed_;   // By the format.
};

}  // namespace sprat::quantizer
