#include "quantize/written_model.h"

#include "base/failure.h"
#include "emit/formats.h"

namespace sprat::quantizer {

OnnxFile write_model(const Workbench& bench, const Calibration& calibration, const Choice& choice) {
  OnnxFile file =
      emit::write_model(bench.model, bench.method, bench.input_sizes(), {.keep_open = bench.keeps_open()},
                        [&](Graph& graph) { apply_recipe(graph, calibration, choice, true); });
  std::erase(file.warnings, emit::one_range_warning);
  return file;
}

WrittenModel::WrittenModel(const OnnxFile& file, const Workbench& bench)
    : model_(
          unwrap(Model::load_from_memory(std::as_bytes(std::span(file.bytes)), {.limits = bench.limits()}))),
      method_(*unwrap(model_.method())),
      session_(bench.session_for(model_)) {}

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
    const std::span<const Tensor> stored = unwrap(session_->run(as_stored(inputs)));
    outputs_.assign(stored.begin(), stored.end());
    for (size_t i = 0; i < outputs_.size(); ++i) {
      if (const auto& codes = method_.outputs[i].quantization)
        outputs_[i] = unwrap(dequantize(stored[i], *codes));
    }
    return std::span<const Tensor>(outputs_);
  };
}

}  // namespace sprat::quantizer
