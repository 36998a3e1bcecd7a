// The means and covariance of the patches of input that a layer's weights meet. The covariance is kept only
// within blocks of neighbouring channels.
#pragma once

#include "ops/conv.h"
#include "sprat/tensor.h"

namespace sprat::quantizer {

class PatchStatistics {
 public:
  // Some channels of one group, at every tap.
  struct Block {
    int64_t group;
    int64_t first_channel;  // Within the group.
    int64_t channels;
    int64_t size;    // Of a patch.
    int64_t stride;  // Between the rows of its square matrices, which have as many rows.
    std::vector<double> sums = {};
    std::vector<float> products = {};  // The upper triangle.

    // Where input i of a patch lies among one output's weights.
    int64_t position(int64_t i, int64_t depth) const {
      return i / channels * depth + first_channel + i % channels;
    }
  };

  // The upper factor of covariance = U^T D U, with the inputs in `order`. With it, errors e in the weights
  // cost the sum over j of D[j] * (e[j] + the sum over i > j of U[j][i] * e[i])^2.
  struct Factors {
    std::vector<int64_t> order;  // By rising variance.
    std::vector<float> upper;    // Its diagonal is left at 0.
  };

  // `layer` is a conv or linear node, whose graph need not outlive this. Time and memory grow in proportion
  // to `block_inputs`.
  PatchStatistics(Value layer, int64_t block_inputs);

  // Takes up to `most` of a sample's patches. `seed` decides which. Within a loop, `input` is a vector of the
  // elements of all turns.
  void add(const Tensor& input, int64_t most, uint32_t seed);

  int64_t count() const { return patches_; }
  int64_t groups() const { return attrs_.groups; }
  int64_t depth() const { return depth_; }
  const std::vector<Block>& blocks() const { return blocks_; }
  // Unless `centred`, of the moments around zero.
  Factors factors_of(const Block& block, bool centred) const;

 private:
  int64_t taps() const { return attrs_.rows.size * attrs_.columns.size; }
  void gather(const float* input, int64_t position, const Block& block, float* patch) const;
  float trust_in(std::span<const float> input);

  ConvAttrs attrs_;
  Shape input_;  // Both as images.
  Shape result_;
  int64_t depth_;
  bool is_conv_;
  bool has_fixed_images_;
  std::vector<Block> blocks_;
  int64_t patches_ = 0;
  double samples_ = 0;
  double log_sizes_ = 0;  // The sum over the samples.
};

}  // namespace sprat::quantizer
