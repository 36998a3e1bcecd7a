// A written file, read back, so that what is measured is what the user gets.
#pragma once

#include "quantize/recipe.h"
#include "quantize/workbench.h"

namespace sprat::quantizer {

OnnxFile write_model(const Workbench& bench, const Calibration& calibration, const Choice& choice);

class WrittenModel {
 public:
  WrittenModel(const OnnxFile& file, const Workbench& bench);

  // Real values, as codes where the file takes those.
  std::vector<Tensor> as_stored(std::vector<Tensor> inputs) const;

  // Takes and gives real values. This object must outlive it.
  Runner on_reals();
  Session& session() const { return *session_; }
  const MethodInfo& method() const { return method_; }

 private:
  Model model_;
  const MethodInfo& method_;
  std::vector<Tensor> outputs_;
  std::shared_ptr<Session> session_;
};

}  // namespace sprat::quantizer
