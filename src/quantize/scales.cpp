#include "quantize/scales.h"

#include <algorithm>
#include <cmath>

#include "emit/integer_forms.h"

namespace sprat::quantizer {
namespace {

constexpr float least_activation_scale = 1e-12F;

DType codes_for(const Choice& choice) {
  // x86 kernels, ours and ONNX Runtime's, want unsigned activations.
  return choice.int8_inputs || choice.format != Format::onnx ? DType::int8 : DType::uint8;
}

}  // namespace

Quant quant_for(const Range& range, DType dtype) {
  const float width = range.highest / 255 - range.lowest / 255;
  const float scale = width == 0 ? 1 : std::max(width, least_activation_scale);
  return {scale,
          code_range(dtype).min + static_cast<int32_t>(std::min(std::lrint(-range.lowest / scale), 255L))};
}

Scales::Scales(const Network& network, const Calibration& calibration, const Choice& choice,
               const std::vector<bool>& coded, bool wide)
    : dtype(wide ? DType::int16 : codes_for(choice)), groups_(network.sites.size()) {
  std::set<size_t> shared;
  const auto share = [&](size_t a, size_t b) {
    groups_.join(a, b);
    shared.insert({a, b});
  };
  for (const Value node : network.sites) {
    if (coded[node->id] == wide || !shares_scale(node)) continue;
    for (const Value operand : node->inputs) {
      if (network.site_of(operand) != Network::no_site)
        share(network.site_of(operand), network.site_of(node));
    }
  }
  for (const StateSites& state : calibration.states) share(state.input, state.output);
  for (const auto& [site, ranges] : calibration.ranges) {
    ranges_[groups_.find(site)].include(wide ? ranges.whole : ranges.clipped[choice.clipping_weight]);
    if (choice.format != Format::tflite || shared.contains(site)) continue;
    if (const std::optional<Quant> quant = emit::fixed_result(network.sites[site], dtype))
      fixed_[site] = *quant;
  }
}

Quant Scales::of(size_t site) {
  if (const auto fixed = fixed_.find(site); fixed != fixed_.end()) return fixed->second;
  const Range& range = ranges_.at(groups_.find(site));
  if (dtype != DType::int16) return quant_for(range, dtype);
  // One of the sixteen bits is for inputs that go further than any sample.
  const float step = std::max(-range.lowest, range.highest) / (INT16_MAX / 2.0F);
  return {step == 0 ? 1 : std::max(step, least_activation_scale), 0};
}

}  // namespace sprat::quantizer
