// A quantizer may enlarge a layer's channels, and undo that in the next layer's weights. The layer then
// differs from the original by a factor for each channel, which is no error.
#pragma once

#include <optional>
#include <span>
#include <vector>

namespace sprat::measure {

class Rescaling {
 public:
  // Channels are last.
  void add(std::span<const float> reference, std::span<const float> actual, size_t channels);

  // With each channel at its best positive factor. Nothing if the values are too few to tell that from noise.
  std::optional<double> snr_db() const;

 private:
  // Sums over a channel's values.
  struct Channel {
    double reference_squares = 0;
    double actual_squares = 0;
    double products = 0;
  };
  std::vector<Channel> channels_;
  size_t values_ = 0;  // That are not zero.
};

}  // namespace sprat::measure
