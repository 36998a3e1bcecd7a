#include "quantize/written_model.h"

#include "base/failure.h"

namespace sprat::quantizer {

WrittenModel::WrittenModel(const OnnxFile& file, const Workbench& bench)
    : model_(
          unwrap(Model::load_from_memory(std::as_bytes(std::span(file.bytes)), {.limits = bench.limits()}))),
      method_(*unwrap(model_.method())),
      run_(runner_for(model_, bench.options.session)) {}

std::vector<Tensor> WrittenModel::as_stored(std::vector<Tensor> inputs) const {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorInfo& info = method_.inputs[i];
    if (info.dtype != inputs[i].dtype())
      inputs[i] = unwrap(quantize(inputs[i], info.dtype, info.quantization.value()));
  }
  return inputs;
}

Runner WrittenModel::on_reals() {
  return [this](const std::vector<Tensor>& inputs) {
    const std::span<const Tensor> stored = run_(as_stored(inputs));
    outputs_.assign(stored.begin(), stored.end());
    for (size_t i = 0; i < outputs_.size(); ++i) {
      if (const auto& codes = method_.outputs[i].quantization)
        outputs_[i] = unwrap(dequantize(stored[i], *codes));
    }
    return std::span<const Tensor>(outputs_);
  };
}

}  // namespace sprat::quantizer
