// Rounds a layer's weights so that the errors cancel on the inputs that it really gets.
//
// Inputs that vary together let one weight make up for another's rounding. So weights are rounded in turn,
// and each error is passed on to those still to come, by the LDL factors of the inputs' covariance. That is
// kept only within blocks of neighbouring channels. The mean of what is left goes into the bias.
#pragma once

#include "ops/conv.h"

namespace sprat::quantizer {

struct RoundedWeights {
  Buffer codes;  // int8, in the weights' shape.
  std::vector<float> scales;
  std::vector<float> bias;
};

// The means and covariance of the patches of input that a layer's weights meet.
class PatchStatistics {
 public:
  // `layer` is a conv or linear node. Its graph need not outlive this.
  explicit PatchStatistics(Value layer);

  // Takes up to `most` of a sample's patches. `seed` decides which. Within a loop, `input` is that of all
  // turns.
  void add(std::span<const float> input, int64_t most, uint32_t seed);

  // `input_scale` is the least that the input's codes may have, or 0 if the bias stays a float. With no
  // patches, each weight goes to its nearest code.
  RoundedWeights round(std::span<const float> weights, std::span<const float> bias, float input_scale) const;

 private:
  // Some channels of one group, at every tap.
  struct Block {
    int64_t group;
    int64_t first_channel;  // Within the group.
    int64_t channels;
    std::vector<double> sums;
    std::vector<float> products;  // The lower triangle of a square.
  };

  int64_t taps() const { return attrs_.rows.size * attrs_.columns.size; }
  void gather(const float* input, int64_t position, const Block& block, float* patch) const;
  float trust_in(const float* input);
  std::vector<float> carry_factors(const Block& block) const;

  ConvAttrs attrs_;
  Shape input_;  // Both as images.
  Shape result_;
  int64_t depth_;
  bool has_known_images_;  // Their sizes may differ from turn to turn of a loop.
  std::vector<Block> blocks_;
  int64_t patches_ = 0;
  double samples_ = 0;
  double log_sizes_ = 0;  // The sum over the samples.
};

}  // namespace sprat::quantizer
