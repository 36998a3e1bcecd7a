// A written file, read back, so that what is measured is what the user gets.
#pragma once

#include "quantize/workbench.h"

namespace sprat::quantizer {

class WrittenModel {
 public:
  WrittenModel(const OnnxFile& file, const Workbench& bench);

  // Real values, as codes where the file takes those.
  std::vector<Tensor> as_stored(std::vector<Tensor> inputs) const;

  // Takes and gives real values. This object must outlive it.
  Runner on_reals();
  const Runner& on_stored() const { return run_; }
  const MethodInfo& method() const { return method_; }

 private:
  Model model_;
  const MethodInfo& method_;
  std::vector<Tensor> outputs_;
  Runner run_;
};

}  // namespace sprat::quantizer
