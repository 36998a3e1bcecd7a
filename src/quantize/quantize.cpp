// Calibrates, chooses the int8 layers within the budget, writes the file, and measures what it wrote.
#include "sprat/quantize.h"

#include <algorithm>

#include "base/failure.h"
#include "quantize/calibrate.h"
#include "quantize/made_up_samples.h"
#include "quantize/selection.h"
#include "quantize/written_model.h"
#include "timing/interleaving.h"

namespace sprat {
namespace quantizer {
namespace {

constexpr size_t most_calibration_samples = 128;
constexpr size_t enough_samples = 32;

class Quantizer {
 public:
  Quantizer(const Model& model, const MethodInfo& method, const QuantizeOptions& options)
      : options_(options),
        bench_(model, method, options),
        graph_(bench_.trace()),
        network_(*graph_),
        judge_(bench_, *graph_),
        made_up_(made_up_samples(bench_, network_)) {}

  QuantizedModel run() {
    split_samples();
    Reasons reasons;
    Choice all = every_useful_layer(network_, options_, reasons);
    if (bench_.has_post_processing) {
      all.int8_outputs.clear();
      warnings_.emplace_back(
          "the post-processing stays float, and accuracy is measured on the tensors that it reads");
    }
    const Calibration calibration = options_.dynamic
                                        ? round_without_samples(network_, all)
                                        : calibrate(bench_, judge_, calibrating_, all, warnings_);
    for (const size_t layer : network_.layers) {
      if (!all.layers.contains(layer)) reasons.emplace(layer, "no calibration sample reaches it");
    }
    Selection selection(bench_, judge_, network_, calibration, options_.dynamic ? judged_ : calibrating_,
                        judged_, all);
    const Choice choice = selection.choose(reasons, warnings_);

    bench_.report("writing", 0, 1);
    QuantizedModel result = {.file = write_model(bench_, calibration, choice),
                             .int8_layers = choice.layers.size(),
                             .equalized_layers = calibration.equalization.size(),
                             .calibration_samples = calibrating_.size(),
                             .held_out_samples = held_out_.size()};
    for (const auto& [layer, reason] : reasons)
      result.float_layers.push_back({graph_->layer_name(network_.sites[layer]), reason});
    result.file.warnings.insert(result.file.warnings.begin(), warnings_.begin(), warnings_.end());

    WrittenModel written(result.file, bench_);
    for (const auto& [ports, read] : {std::pair(&result.file.inputs, &written.method().inputs),
                                      std::pair(&result.file.outputs, &written.method().outputs)}) {
      for (size_t i = 0; i < ports->size(); ++i) (*ports)[i].quantization = (*read)[i].quantization;
    }
    const auto as_chosen = [&](Graph& graph) { apply_recipe(graph, calibration, choice, false); };
    measure_accuracy(bench_.has_post_processing ? bench_.variant(as_chosen) : written.on_reals(), selection,
                     result);
    measure_speed(written, result);
    return result;
  }

 private:
  void split_samples() {
    const size_t count = options_.calibration.count;
    const bool validated = options_.validation.count > 0;
    size_t wanted = std::min(validated || count < 2 ? count : count - std::max<size_t>(count / 4, 1),
                             most_calibration_samples);
    if (options_.dynamic) wanted = 0;
    calibrating_.source = &options_.calibration;
    held_out_.source = validated ? &options_.validation : &options_.calibration;
    // Spread evenly, since a folder may be sorted by class.
    for (size_t i = 0; i < count; ++i) {
      const bool calibrates = (i + 1) * wanted / count > i * wanted / count;
      if (calibrates || !validated) (calibrates ? calibrating_ : held_out_).indices.push_back(i);
    }
    for (size_t i = 0; i < options_.validation.count; ++i) held_out_.indices.push_back(i);

    if (!options_.dynamic && wanted < enough_samples)
      warnings_.push_back(fmt::format(
          "too few samples: {} calibrate, and other inputs may fall outside their ranges. Give 64 or more",
          wanted));
    if (held_out_.size() == 0 && (options_.min_agreement || options_.min_snr_db))
      fail(Code::invalid_option,
           "a budget needs samples to hold out, and there are none. Give more with --calibration");
    // The default budget still catches a model that int8 ruins on any input.
    judged_ = held_out_.size() > 0 ? held_out_ : calibrating_;
    if (judged_.size() > 0) return;
    judged_ = {&made_up_};
    for (size_t i = 0; i < made_up_.count; ++i) judged_.indices.push_back(i);
  }

  void measure_accuracy(const Runner& written, const Selection& selection, QuantizedModel& result) {
    if (selection.budget) {
      result.min_agreement = selection.budget->min_agreement;
      result.min_snr_db = selection.budget->min_snr_db;
    }
    if (held_out_.size() == 0) return;
    const Accuracy accuracy = judge_.measure(written, held_out_, "measuring accuracy");
    if (selection.budget && !selection.budget->is_met(accuracy))
      selection.miss_budget(accuracy, "in the written file");
    if (accuracy.snr) result.snr_db = accuracy.snr->db;
    if (!accuracy.agreement) return;
    result.top1_agreement = accuracy.agreement->share();
    result.top1_agreement_interval = accuracy.agreement->interval();
    result.expected_agreement = accuracy.forecast.likely;
  }

  void measure_speed(const WrittenModel& written, QuantizedModel& result) {
    const std::vector<Tensor> inputs = bench_.read(judged_, 0);
    const std::vector<Tensor> stored = written.as_stored(inputs);
    const std::shared_ptr<Session> whole =
        bench_.has_post_processing ? bench_.session_for(bench_.model) : judge_.original;
    constexpr double seconds = 0.5;
    const timing::Speedup found = timing::compare_speed(
        {timing::runnable(*whole, inputs, bench_.method.name), timing::runnable(written.session(), stored)},
        seconds);
    result.float_ms = timing::median(found.samples_ms[0]);
    result.int8_ms = timing::median(found.samples_ms[1]);
    if (!found.ratio.bounded()) return;
    result.speedup = found.ratio.estimate;
    result.speedup_interval = {found.ratio.low, found.ratio.high};
  }

  const QuantizeOptions& options_;
  Workbench bench_;
  std::unique_ptr<Graph> graph_;
  Network network_;
  Judge judge_;
  SampleSource made_up_;
  SampleSet calibrating_;
  SampleSet held_out_;
  SampleSet judged_;  // Against the budget: the held-out ones, if there are any.
  std::vector<std::string> warnings_;
};

void check_options(const QuantizeOptions& options) {
  constexpr Code code = Code::invalid_option;
  if (!options.dynamic && options.calibration.count == 0)
    fail(code, "quantizing needs samples to calibrate on, unless it is dynamic");
  if (options.dynamic && options.int8_io)
    fail(code, "dynamic quantization has no fixed scales for int8 inputs and outputs");
  if (options.no_budget && (options.min_agreement || options.min_snr_db))
    fail(code, "a budget is both given and waived");
  if (options.min_agreement && !(*options.min_agreement >= 0 && *options.min_agreement <= 1))
    fail(code, "an agreement lies between 0 and 1");
}

}  // namespace
}  // namespace quantizer

Result<QuantizedModel> quantize_model(const Model& model, const QuantizeOptions& options) {
  const Result<const MethodInfo*> method = model.method(options.method);
  if (!method) return method.error();
  return guarded(model.info().source, [&] {
    quantizer::check_options(options);
    if ((*method)->blocker) throw Failure(*(*method)->blocker);
    return quantizer::Quantizer(model, **method, options).run();
  });
}

}  // namespace sprat
