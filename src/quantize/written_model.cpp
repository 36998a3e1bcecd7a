#include "quantize/written_model.h"

#include "base/failure.h"

namespace sprat::quantizer {

ModelFile write_model(const Workbench& bench, const Calibration& calibration, const Choice& choice) {
  const auto change = [&](Graph& graph) {
    try {
      bench.prepare(graph);
      apply_recipe(graph, calibration, choice, true);
    } catch (const emit::VariesWithSize&) {
      // The writer would go on to fix more sizes.
      if (bench.has_open_sizes()) throw NeedsFixedSizes();
      throw;
    }
  };
  ModelFile file =
      emit::write_model(bench.model, bench.method, bench.file_sizes(), bench.write_options(), change);
  std::erase(file.warnings, emit::one_range_warning);
  return file;
}

WrittenModel::WrittenModel(const ModelFile& file, const Workbench& bench)
    : model_(
          unwrap(Model::load_from_memory(std::as_bytes(std::span(file.bytes)), {.limits = bench.limits()}))),
      input_orders_(file.input_orders),
      output_orders_(file.output_orders),
      session_(bench.session_for(model_)) {}

std::vector<Tensor> WrittenModel::as_stored(std::vector<Tensor> inputs) const {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorInfo& info = method().inputs[i];
    if (i < input_orders_.size()) inputs[i] = emit::in_file_order(inputs[i], input_orders_[i]);
    if (info.dtype == inputs[i].dtype()) continue;
    inputs[i] = unwrap(info.quantization ? quantize(inputs[i], info.dtype, *info.quantization)
                                         : inputs[i].to(info.dtype));
  }
  return inputs;
}

Runner WrittenModel::on_reals() {
  return [this](const std::vector<Tensor>& inputs) {
    const std::span<const Tensor> stored = unwrap(session_->run(as_stored(inputs), method().name));
    outputs_.assign(stored.begin(), stored.end());
    for (size_t i = 0; i < outputs_.size(); ++i) {
      if (const auto& codes = method().outputs[i].quantization; codes && !is_float(stored[i].dtype()))
        outputs_[i] = unwrap(dequantize(stored[i], *codes));
      if (i < output_orders_.size()) outputs_[i] = emit::in_source_order(outputs_[i], output_orders_[i]);
    }
    return std::span<const Tensor>(outputs_);
  };
}

}  // namespace sprat::quantizer
