// Which numbers a model gets for the 256 levels of a pixel.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sprat/data.h"

namespace sprat::data {

// value = (pixel / divisor - mean) / deviation, for red, green and blue.
struct Levels {
  float divisor = 255;
  std::vector<double> mean = {0};
  std::vector<double> deviation = {1};
  std::optional<RealRange> chosen_for;  // The input's range, if that decided.
  bool from_file = false;

  float apply(uint8_t pixel, size_t channel) const {
    return (static_cast<float>(pixel) / divisor - static_cast<float>(mean[channel % mean.size()])) /
           static_cast<float>(deviation[channel % deviation.size()]);
  }
};

bool takes_plain_pixels(const TensorInfo& input);

// `range` is what the input takes unclipped, if it is quantized. Levels that do not suit it are refused.
Levels levels_for(const LevelOptions& options, const TensorInfo& input, int64_t channels,
                  const std::optional<RealRange>& range);

// "from 0 to 1, mean 0.5, std 0.5"
std::string to_text(const Levels& levels);

}  // namespace sprat::data
