// Compares two models layer by layer, to find where accuracy goes.
#pragma once

#include "measure/clipping.h"
#include "measure/contender.h"
#include "measure/rescaling.h"

namespace sprat::measure {

class LayerWatch {
 public:
  // All three must outlive this.
  LayerWatch(const Contender& reference, const Contender& candidate, std::vector<LayerPair>& layers);

  // Skips a sample for which either model has another graph than the described one, and a layer whose
  // size differs between the two.
  void add(std::span<const Tensor> reference_inputs, std::span<const Tensor> candidate_inputs);
  // Fills in the layers' signal-to-noise. Returns the first where the signal is lost, if the output's is.
  const LayerPair* rate_layers(double output_db);
  // Call after `rate_layers`.
  std::optional<Finding> clipping() const;

 private:
  // Two nodes that should hold the same values.
  struct Nodes {
    int reference = 0;
    int candidate = 0;
  };
  struct Probe {
    Nodes raw;  // The layer itself.
    Nodes activated;
    LayerPair* layer = nullptr;  // Null for the conversion of an input.
    Closeness closeness;
    Rescaling rescaling;
    Clipping raw_clipping;
    Clipping activated_clipping;
    bool watched = false;
  };

  std::vector<Tensor> observe(const Contender& model, std::span<const Tensor> inputs,
                              int Nodes::* node) const;
  bool input_range_fits() const;

  const Contender& reference_;
  const Contender& candidate_;
  std::vector<Probe> probes_;
  float lowest_input_ = 0;
  float highest_input_ = 0;
};

}  // namespace sprat::measure
