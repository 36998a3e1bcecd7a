#include "measure/clipping.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace sprat::measure {
namespace {

// Calibration by histogram clips on purpose, but loses well under this share of the signal's energy.
constexpr double clipped_share = 0.02;

Fix fix_for_clipping(bool at_input, const Calibration& calibration) {
  if (!at_input && (calibration.fits_inputs || calibration.origin == Origin::sprat)) {
    return quantize_again(
        "These layers have rare large values, which int8 cannot hold beside the small ones. `sprat quantize` "
        "keeps "
        "such layers in float if its budget needs that:");
  }
  if (calibration.origin != Origin::executorch) {
    return quantize_again(
        "These inputs have another range than the calibration samples had. Check that both are scaled and "
        "normalised "
        "as the app does it, and calibrate on a hundred or so:");
  }
  return {
      "Calibrate on a hundred or so real inputs, prepared as the app prepares them, and not on torch.randn "
      "or on one "
      "sample:",
      "for sample in real_samples:\n    prepared(*sample)"};
}

}  // namespace

void Clipping::add(const ValuePair& coded, const Quantization& quantization, const ValuePair& activated) {
  const float step = quantization.scale;
  const float low = static_cast<float>(quantization.quant_min - quantization.zero_point) * step;
  const float high = static_cast<float>(quantization.quant_max - quantization.zero_point) * step;
  for (size_t i = 0; i < coded.truth.size(); ++i) {
    const double wanted = activated.truth[i];
    if (!std::isfinite(wanted)) continue;
    signal += wanted * wanted;
    const float kept = std::max(low, std::min(coded.truth[i], high));
    // Where the model's own code is not at the end of the range, the error came from earlier layers.
    if (kept == coded.truth[i] || std::abs(coded.actual[i] - kept) > step / 2) continue;
    const double loss = (wanted - activated.actual[i]) * (wanted - activated.actual[i]);
    lost += loss;
    if (loss <= worst_loss) continue;
    worst_loss = loss;
    worst = coded.truth[i];
    limit = kept;
  }
}

std::optional<Finding> find_clipping(std::span<const Clipping> layers, const Calibration& calibration) {
  Finding finding{.id = "clipping",
                  .kind = Finding::Kind::accuracy,
                  .title = "Activations exceed the range that they were calibrated for"};
  for (const Clipping& layer : layers) {
    if (layer.share() < clipped_share) continue;
    if (finding.layers.empty()) {
      finding.detail = fmt::format(
          "It starts at {}, where values reach {:.3g} but are cut off at {:.3g}, which "
          "loses {:.0f}% of the signal's energy.",
          layer.layer, layer.worst, layer.limit, 100 * layer.share());
    }
    finding.layers.push_back(layer.layer);
    finding.cost = std::max(finding.cost, layer.share());
  }
  if (finding.layers.empty()) return {};
  return with_fix(finding, fix_for_clipping(finding.layers[0] == "input", calibration));
}

}  // namespace sprat::measure
