// The checks behind Finding. Each has a threshold, so that a sound model is told nothing.
#pragma once

#include <filesystem>
#include <optional>

#include "sprat/measure/profile.h"

namespace sprat::measure {

std::optional<Finding> find_misleading_name(const std::filesystem::path& path, const std::string& precision);

// Float islands, conversions, declined fusions, layers that wait for memory, and a missing dot product.
std::vector<Finding> find_speed_faults(const Profile& profile);

// One scale over values of very different size: depthwise channels, or the parts of a joined output.
std::vector<Finding> find_scale_faults(Subject& subject, const GraphInfo& optimized,
                                       std::span<const Tensor> inputs);

// How much of a layer's true result lies outside the range of its codes.
struct Clipping {
  std::string layer;
  double signal = 0;  // Sums of squares.
  double lost = 0;
  float largest = 0;  // Of the values outside, the one farthest out, and the end of the range that it passed.
  float limit = 0;

  void add(std::span<const float> truth, const Quantization& quantization);
  double share() const { return signal > 0 ? lost / signal : 0; }
};

std::optional<Finding> find_clipping(std::span<const Clipping> layers);

void rank(std::vector<Finding>& findings);

// The line of an ExecuTorch export script that quantizes every layer, with a scale for each channel.
inline constexpr const char* per_channel_quantizer =
    "quantizer = XNNPACKQuantizer().set_global(get_symmetric_quantization_config(is_per_channel=True))";

}  // namespace sprat::measure
