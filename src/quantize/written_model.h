// A written file, read back, so that what is measured is what the user gets.
#pragma once

#include "quantize/recipe.h"
#include "quantize/workbench.h"

namespace sprat::quantizer {

ModelFile write_model(const Workbench& bench, const Calibration& calibration, const Choice& choice);

class WrittenModel {
 public:
  WrittenModel(const ModelFile& file, const Workbench& bench);

  // Real values in the source's layout, as the file takes them.
  std::vector<Tensor> as_stored(std::vector<Tensor> inputs) const;

  // Takes and gives real values in the source's layout. This object must outlive it.
  Runner on_reals();
  Session& session() const { return *session_; }
  const MethodInfo& method() const { return model_.info().methods[0]; }

 private:
  Model model_;
  std::vector<Shape> input_orders_;
  std::vector<Shape> output_orders_;
  std::vector<Tensor> outputs_;
  std::shared_ptr<Session> session_;
};

}  // namespace sprat::quantizer
