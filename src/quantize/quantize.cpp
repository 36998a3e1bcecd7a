// Calibrates, chooses the int8 layers within the budget, writes the file, and measures what it wrote.
#include "sprat/quantize.h"

#include <algorithm>

#include "base/failure.h"
#include "quantize/calibrate.h"
#include "quantize/gates.h"
#include "quantize/made_up_samples.h"
#include "quantize/selection.h"
#include "quantize/written_model.h"
#include "timing/interleaving.h"

namespace sprat {
namespace quantizer {
namespace {

constexpr size_t fewest_samples = 32;

bool has_budget(const QuantizeOptions& options) {
  return options.min_agreement || options.min_snr_db ||
         std::ranges::any_of(
             measures, [&](const Measure& each) { return (options.min_likeness.*each.figure).has_value(); });
}

// The graph that all the work is on, and that all sites are counted in.
std::unique_ptr<Graph> prepared_graph(Workbench& bench) {
  if (bench.options.dynamic || bench.options.weight_bits == 4) return bench.trace();
  bench.prepare = fold_hard_sigmoids;
  std::unique_ptr<Graph> graph = bench.trace();
  const Network network(*graph);
  Reasons reasons;
  const std::set<size_t> gates = gates_to_split(bench, network, every_useful_layer(bench, network, reasons));
  if (gates.empty()) return graph;
  bench.prepare = [gates](Graph& each) {
    fold_hard_sigmoids(each);
    split_gates(each, gates);
  };
  return bench.trace();
}

class Quantizer {
 public:
  Quantizer(const Model& model, const MethodInfo& method, const QuantizeOptions& options, bool may_open)
      : options_(options),
        bench_(model, method, options, may_open),
        graph_(prepared_graph(bench_)),
        network_(*graph_),
        judge_(bench_, network_),
        made_up_(made_up_samples(bench_, network_)),
        calibrating_(bench_.samples.calibrating),
        held_out_(bench_.samples.held_out) {}

  QuantizedModel run() {
    choose_judged_samples();
    Reasons reasons;
    Choice all = every_useful_layer(bench_, network_, reasons);
    if (bench_.has_post_processing)
      warnings_.emplace_back(
          "the post-processing stays float, and the SNR is that of the tensors that it reads");
    const Calibration calibration = calibrate(bench_, judge_, all, warnings_);
    for (const size_t layer : network_.layers) {
      if (!all.layers.contains(layer)) reasons.emplace(layer, "no calibration sample reaches it");
    }
    Selection selection(bench_, judge_, network_, calibration,
                        calibrating_.size() > 0 ? calibrating_ : judged_, judged_, all);
    const Choice choice = selection.choose(reasons, warnings_);

    bench_.samples.report("writing", 0, 1);
    QuantizedModel result = {.file = write_model(bench_, calibration, choice),
                             .calibration_samples = calibrating_.size(),
                             .held_out_samples = held_out_.size()};
    for (const ScaledGroup& each : calibration.equalization)
      result.equalized_layers += each.sites.sources.size();
    describe_layers(choice, reasons, result);

    WrittenModel written(result.file, bench_);
    for (const auto& [ports, read] : {std::pair(&result.file.inputs, &written.method().inputs),
                                      std::pair(&result.file.outputs, &written.method().outputs)}) {
      for (size_t i = 0; i < ports->size(); ++i) (*ports)[i].quantization = (*read)[i].quantization;
    }
    const auto as_chosen = [&](Graph& graph) { apply_recipe(graph, calibration, choice, false); };
    bench_.forget_weights();
    measure_accuracy(bench_.can_judge_file() ? written.on_reals() : bench_.variant(as_chosen), selection,
                     result);
    measure_speed(written, result);
    result.file.warnings.insert(result.file.warnings.begin(), warnings_.begin(), warnings_.end());
    return result;
  }

 private:
  void choose_judged_samples() {
    if (options_.weight_bits == 4 && calibrating_.size() == 0) {
      warnings_.emplace_back(
          "with no samples, each weight goes to its nearest code. With --calibration their errors cancel, "
          "and "
          "far less is lost");
    } else if (options_.weight_bits != 4 && !options_.dynamic && calibrating_.size() < fewest_samples) {
      warnings_.push_back(fmt::format(
          "too few samples: {} calibrate, and other inputs may fall outside their ranges. Give 64 or more",
          calibrating_.size()));
    }
    if (held_out_.size() == 0 && has_budget(options_))
      fail(Code::invalid_option,
           "a budget needs samples to hold out, and there are none. Give more with --calibration");
    // The default budget still catches a model that int8 ruins on any input.
    judged_ = held_out_.size() > 0 ? held_out_ : calibrating_;
    if (judged_.size() > 0) return;
    judged_ = {&made_up_};
    for (size_t i = 0; i < made_up_.count; ++i) judged_.indices.push_back(i);
  }

  void describe_layers(const Choice& choice, const Reasons& reasons, QuantizedModel& result) const {
    for (const size_t site : network_.with_weights()) {
      const Value node = network_.sites[site];
      const bool is_stored = choice.stored.contains(site);
      if (shutting_level(network_, node)) continue;  // It is no layer of the user's.
      if (choice.layers.contains(site)) {
        ++(choice.scheme == Scheme::int4 ? result.int4_layers : result.int8_layers);
      } else if (is_stored && !network_.is_layer(node)) {
        ++(node.is(ops::gather_op) ? result.int8_tables : result.int8_recurrent_layers);
      } else if (reasons.contains(site)) {
        (choice.integers_only ? result.int16_layers
         : is_stored          ? result.int8_weight_layers
                              : result.float_layers)
            .push_back({graph_->layer_name(node), reasons.at(site)});
      }
    }
  }

  void measure_accuracy(const Runner& written, const Selection& selection, QuantizedModel& result) {
    if (selection.budget) {
      result.min_agreement = selection.budget->min_agreement;
      result.min_snr_db = selection.budget->min_snr_db;
      result.min_likeness = selection.budget->min_likeness;
    }
    if (held_out_.size() == 0) return;
    const Accuracy accuracy = judge_.measure(written, held_out_, "measuring accuracy");
    if (selection.budget && !selection.budget->is_met(accuracy))
      selection.miss_budget(accuracy, "in the written file");
    if (const std::optional<Snr> snr = accuracy.worst_snr()) result.snr_db = snr->db;
    result.likeness = accuracy.meter.likeness();
    result.top1_accuracy = accuracy.labels->accuracy();
    if (!accuracy.labels->warning().empty()) warnings_.push_back(accuracy.labels->warning());
    if (!accuracy.agreement) return;
    result.top1_agreement = accuracy.agreement->share();
    result.top1_agreement_interval = accuracy.agreement->interval();
    result.expected_agreement = accuracy.forecast.likely;
  }

  void measure_speed(const WrittenModel& written, QuantizedModel& result) {
    const bool takes_samples = !bench_.samples.vary() || bench_.can_judge_file();
    const std::vector<Tensor> inputs =
        bench_.samples.read(takes_samples ? judged_ : SampleSet{&made_up_, {0}}, 0);
    const std::vector<Tensor> stored = written.as_stored(inputs);
    const std::shared_ptr<Session> original = bench_.session_for(bench_.model);
    constexpr double seconds = 0.5;
    const timing::Speedup found =
        timing::compare_speed({timing::runnable(*original, inputs, bench_.method.name),
                               timing::runnable(written.session(), stored, written.method().name)},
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
  const SampleSet& calibrating_;
  const SampleSet& held_out_;
  SampleSet judged_;  // Against the budget: the held-out ones, if there are any.
  std::vector<std::string> warnings_;
};

void check_options(const QuantizeOptions& options) {
  constexpr Code code = Code::invalid_option;
  const bool is_int4 = options.weight_bits == 4;
  if (!is_int4 && options.weight_bits != 8)
    fail(code, "weights have 8 bits or 4, not {}", options.weight_bits);
  if (options.group_size < 32 || options.group_size > 256 ||
      (options.group_size & (options.group_size - 1)) != 0)
    fail(code, "a group has 32, 64, 128 or 256 weights, not {}", options.group_size);
  if (options.weights_only && (is_int4 || options.int8_io))
    fail(code, "int8 weights alone go neither with 4 bits nor with int8 inputs and outputs");
  if (!options.dynamic && !is_int4 && options.calibration.count == 0)
    fail(code, "quantizing needs samples to calibrate on, unless it is dynamic");
  if ((options.dynamic || is_int4) && options.int8_io)
    fail(code, "dynamic quantization and 4-bit weights have no fixed scales for int8 inputs and outputs");
  if (options.no_budget && has_budget(options)) fail(code, "a budget is both given and waived");
  for (const Measure& measure : measures) {
    const double least = (options.min_likeness.*measure.figure).value_or(0);
    if (!(least >= 0 && least <= 1)) fail(code, "{} lies between 0 and 1", measure.flag);
  }
  if (options.min_agreement && !(*options.min_agreement >= 0 && *options.min_agreement <= 1))
    fail(code, "an agreement lies between 0 and 1");
}

}  // namespace
}  // namespace quantizer

Result<QuantizedModel> quantize_model(const Model& model, const QuantizeOptions& options) {
  // Weights alone are dynamic quantization with every layer spared.
  QuantizeOptions own = options;
  own.dynamic |= own.weights_only;
  const Result<const MethodInfo*> method = model.method(options.method);
  if (!method) return method.error();
  return guarded(model.info().source, [&] {
    quantizer::check_options(own);
    if ((*method)->blocker) throw Failure(*(*method)->blocker);
    for (const bool may_open : {true, false}) {
      try {
        return quantizer::Quantizer(model, **method, own, may_open).run();
      } catch (const quantizer::NeedsFixedSizes&) {
        continue;
      }
    }
    fail(Code::unsupported, "the model's layers change with its inputs' sizes. Give samples of one size");
  });
}

}  // namespace sprat
