#include "measure/rescaling.h"

#include <algorithm>
#include <cmath>

namespace sprat::measure {

void Rescaling::add(std::span<const float> reference, std::span<const float> actual, size_t channels) {
  if (channels == 0 || reference.size() != actual.size()) return;
  // A last axis that varies in size holds no channels, and only its first size is counted.
  if (channels_.empty()) channels_.resize(channels);
  if (channels_.size() != channels) return;
  for (size_t at = 0; at + channels <= actual.size();) {
    for (Channel& channel : channels_) {
      const double x = reference[at], y = actual[at++];
      channel.reference_squares += x * x;
      channel.actual_squares += y * y;
      channel.products += x * y;
      values_ += y != 0 ? 1 : 0;
    }
  }
}

std::optional<double> Rescaling::snr_db() const {
  double signal = 0, noise = 0;
  size_t factors = 0;
  for (const auto& [reference_squares, actual_squares, products] : channels_) {
    const double explained = products > 0 ? products * products / actual_squares : 0;
    signal += reference_squares;
    noise += std::max(reference_squares - explained, 0.0);
    factors += actual_squares > 0 ? 1 : 0;
  }
  if (values_ < 2 * factors || factors == 0 || !std::isfinite(signal + noise)) return {};
  // Each factor takes up the noise of one value.
  return 10 *
         std::log10(signal / noise * static_cast<double>(values_ - factors) / static_cast<double>(values_));
}

}  // namespace sprat::measure
