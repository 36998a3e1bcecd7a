// Calibrates, chooses the int8 layers within the budget, writes the file, and measures what it wrote.
#include "sprat/quantize.h"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "base/failure.h"
#include "emit/onnx/open_dimensions.h"
#include "quantize/calibrate.h"
#include "quantize/written_model.h"

namespace sprat {
namespace quantizer {
namespace {

constexpr size_t most_calibration_samples = 128;
constexpr size_t enough_samples = 32;
// Layers with fewer multiply-adds for each element that they read or write save less than converting costs.
constexpr int64_t least_work_per_element = 16;
// What one comparison of many variants may cost, in multiply-adds.
constexpr double work_for_trials = 2e12;
constexpr size_t most_layers_to_retry = 8;

std::vector<Tensor> made_up_inputs(const Workbench& bench) {
  std::vector<Tensor> inputs;
  for (size_t i = 0; i < bench.shapes.size(); ++i) {
    const Tensor ones = unwrap(Tensor::zeros(DType::float32, bench.shapes[i]));
    // Of integer inputs, a mask wants ones, and any table has a row 0.
    const bool is_mask = bench.method.inputs[i].name.find("mask") != std::string::npos;
    std::ranges::fill(ones.values<float>(), is_float(bench.dtypes[i]) || is_mask ? 1.0F : 0.0F);
    inputs.push_back(unwrap(ones.to(bench.dtypes[i])));
  }
  return inputs;
}

class Quantizer {
 public:
  Quantizer(const Model& model, const MethodInfo& method, const QuantizeOptions& options)
      : options_(options),
        bench_(model, method, options),
        judge_(bench_),
        graph_(bench_.trace()),
        network_(*graph_) {}

  QuantizedModel run() {
    split_samples();
    Choice choice = every_useful_layer();
    calibration_ = options_.dynamic ? round_without_samples(network_, choice)
                                    : calibrate(bench_, judge_, calibrating_, choice, warnings_);
    if (!options_.dynamic) choose_clipping(choice);
    if (options_.min_agreement || options_.min_snr_db) meet_budget(choice);

    QuantizedModel result = {.file = write(choice, options_.input_shapes.empty() || options_.keep_open),
                             .int8_layers = choice.layers.size(),
                             .equalized_layers = calibration_.equalization.size(),
                             .calibration_samples = calibrating_.size(),
                             .held_out_samples = held_out_.size()};
    for (const auto& [layer, reason] : reasons_)
      result.float_layers.push_back({graph_->layer_name(network_.sites[layer]), reason});
    result.file.warnings.insert(result.file.warnings.begin(), warnings_.begin(), warnings_.end());
    measure(result);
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
    const double allowed = 1 - options_.min_agreement.value_or(0);
    if (options_.min_agreement && static_cast<double>(held_out_.size()) * std::max(allowed, 0.01) < 2) {
      warnings_.push_back(fmt::format(
          "too few samples: {} are held out, which cannot show an agreement of {:.4g}% with confidence",
          held_out_.size(), 100 * *options_.min_agreement));
    }
  }

  Choice every_useful_layer() {
    Choice choice = {.dynamic = options_.dynamic, .int8_inputs = options_.int8_io};
    for (size_t i = 0; options_.int8_io && i < graph_->outputs.size(); ++i) {
      if (network_.site_of(graph_->outputs[i]) != Network::no_site) choice.int8_outputs.insert(i);
    }
    for (const size_t layer : network_.layers) {
      const Value weights = network_.sites[layer].input(1);
      if (options_.dynamic && !network_.sites[layer].is(ops::linear_op)) {
        reasons_[layer] = "dynamic quantization is for linear layers";
      } else if (weights.shape().product(1, weights.rank()) > INT32_MAX / (255 * 128)) {
        reasons_[layer] = "its sums could overflow 32 bits";
      } else {
        choice.layers.insert(layer);
      }
    }
    if (choice.layers.empty()) {
      fail(Code::unsupported,
           "it has no float {} with fixed weights to quantize. If it is quantized already, `sprat convert` "
           "writes it as ONNX",
           options_.dynamic ? "linear layer" : "convolution or linear layer");
    }
    const Roles roles = roles_for(network_, choice);
    std::set<size_t> slower;
    for (const size_t layer : choice.layers) {
      const Value node = network_.sites[layer];
      const int64_t converted = node.input(0).type().elements() + node.type().elements();
      const bool between_floats = !roles.from_codes[node.input(0)->id] && !roles.coded[node->id];
      if (between_floats && node->op->macs(*node) < least_work_per_element * converted) slower.insert(layer);
    }
    // Whoever asks for int8 gets some, and the report shows what it bought.
    if (slower == choice.layers) return choice;
    for (const size_t layer : slower)
      keep_float(choice, layer, "int8 would be slower: it does little work, between float operators");
    return choice;
  }

  void keep_float(Choice& choice, size_t layer, std::string reason) {
    choice.layers.erase(layer);
    reasons_[layer] = std::move(reason);
  }

  Accuracy try_out(const Choice& choice, const SampleSet& samples, std::string_view activity) {
    return judge_.measure(
        bench_.variant([&](Graph& graph) { apply_recipe(graph, calibration_, choice, false); }), samples,
        activity);
  }

  // As many as `variants` runs of each can afford.
  SampleSet trial_samples(size_t variants) const {
    double work = 1;
    for (const size_t layer : network_.layers)
      work += static_cast<double>(network_.sites[layer]->op->macs(*network_.sites[layer]));
    const double affordable = work_for_trials / work / static_cast<double>(variants);
    return (options_.dynamic ? held_out_ : calibrating_)
        .some(static_cast<size_t>(std::clamp(affordable, 2.0, variants > 8 ? 8.0 : 32.0)));
  }

  void choose_clipping(Choice& choice) {
    const SampleSet samples = trial_samples(clipping_weights.size());
    double least = HUGE_VAL;
    for (Choice trial = choice; trial.clipping_weight < clipping_weights.size(); ++trial.clipping_weight) {
      const double error = try_out(trial, samples, "comparing ranges").relative_error;
      if (error < least) choice.clipping_weight = trial.clipping_weight;
      least = std::min(least, error);
    }
  }

  // The error that each layer causes alone, the largest first.
  std::vector<std::pair<double, size_t>> sensitivities(const Choice& all) {
    const Roles roles = roles_for(network_, all);
    const SampleSet samples = trial_samples(all.layers.size());
    std::vector<std::pair<double, size_t>> errors;
    for (const size_t layer : all.layers) {
      Choice alone = {{layer}, all.clipping_weight, all.dynamic};
      if (roles.coded[network_.sites[layer]->id]) alone.rounded_results = {layer};
      const std::string activity =
          fmt::format("measuring layer {} of {}", errors.size() + 1, all.layers.size());
      errors.emplace_back(try_out(alone, samples, activity).relative_error, layer);
    }
    std::ranges::sort(errors, std::greater());
    return errors;
  }

  bool is_within_budget(const Accuracy& accuracy) const {
    if (options_.min_agreement && !accuracy.agreement)
      fail(Code::invalid_option,
           "its first output scores no classes, so it has no top-1 agreement. Use --min-snr");
    if (options_.min_snr_db && !accuracy.snr_db)
      fail(Code::invalid_option, "it has no float output that is not zero, so no SNR");
    // Some margin is always nearly a tie, so no noise at all could promise more.
    constexpr double most_expected = 0.99;
    const double wanted = options_.min_agreement.value_or(0);
    return accuracy.agreement.value_or(1) >= wanted - 1e-9 &&
           accuracy.expected_agreement >= std::min(wanted, most_expected) &&
           accuracy.snr_db.value_or(HUGE_VAL) >= options_.min_snr_db.value_or(-HUGE_VAL);
  }

  // A dynamic layer in the file has one range for its input, where the graph's has one for each row.
  Accuracy check(const Choice& choice) {
    const std::string activity = fmt::format("checking {} int8 layers", choice.layers.size());
    if (!options_.dynamic) return try_out(choice, held_out_, activity);
    return judge_.measure(WrittenModel(write(choice, false), bench_).on_reals(), held_out_, activity);
  }

  [[noreturn]] void miss_budget(const Accuracy& accuracy, std::string_view state) const {
    std::string found = accuracy.snr_db ? fmt::format("the SNR is {:.1f} dB", *accuracy.snr_db) : "";
    if (options_.min_agreement) {
      found = fmt::format("agreement is {:.1f}%, and {:.1f}% is to be expected on other samples",
                          100 * *accuracy.agreement, 100 * accuracy.expected_agreement) +
              (options_.min_snr_db ? ", and " + found : "");
    }
    fail(Code::limit_exceeded, "the budget cannot be met: {}, {} ({} held out)", state, found,
         held_out_.size());
  }

  void meet_budget(Choice& choice) {
    Accuracy last = check(choice);
    if (is_within_budget(last)) return;
    const std::vector<std::pair<double, size_t>> ranked = sensitivities(choice);
    const auto without_first = [&](size_t count) {
      Choice trial = choice;
      for (const auto& [error, layer] : std::span(ranked).first(count)) trial.layers.erase(layer);
      return trial;
    };
    // Doubles the number of float layers until it is enough, and then halves the gap.
    size_t too_few = 0;
    size_t enough = ranked.size();
    while (too_few + 1 < enough) {
      const size_t count =
          enough == ranked.size() ? std::min(2 * too_few + 1, enough - 1) : (too_few + enough) / 2;
      last = check(without_first(count));
      (is_within_budget(last) ? enough : too_few) = count;
    }
    if (enough == ranked.size()) miss_budget(last, "with only the least sensitive layer in int8");

    choice = without_first(enough);
    for (size_t i = enough; i-- > 0;) {
      const auto& [error, layer] = ranked[i];
      Choice fewer = choice;
      fewer.layers.insert(layer);
      if (i + 1 < enough && enough <= most_layers_to_retry && is_within_budget(check(fewer))) {
        choice = fewer;
      } else {
        keep_float(choice, layer,
                   fmt::format("the budget: in int8 it alone changes the outputs by {:.2g}%", 100 * error));
      }
    }
  }

  OnnxFile write(const Choice& choice, bool keep_open) const {
    bench_.report("writing", 0, 1);
    OnnxFile file =
        emit::write_onnx(bench_.method, bench_.shapes, keep_open, [&](const std::vector<Shape>& shapes) {
          std::unique_ptr<Graph> graph = bench_.trace(shapes);
          apply_recipe(*graph, calibration_, choice, true);
          return graph;
        });
    std::erase(file.warnings, emit::one_range_warning);
    return file;
  }

  void measure(QuantizedModel& result) {
    WrittenModel written(result.file, bench_);
    for (const auto& [ports, read] : {std::pair(&result.file.inputs, &written.method().inputs),
                                      std::pair(&result.file.outputs, &written.method().outputs)}) {
      for (size_t i = 0; i < ports->size(); ++i) (*ports)[i].quantization = (*read)[i].quantization;
    }
    const Accuracy accuracy = judge_.measure(written.on_reals(), held_out_, "measuring accuracy");
    if (!is_within_budget(accuracy)) miss_budget(accuracy, "in the written file");
    result.top1_agreement = accuracy.agreement;
    result.snr_db = accuracy.snr_db;

    const SampleSet& any = held_out_.size() > 0 ? held_out_ : calibrating_;
    const std::vector<Tensor> inputs = any.size() > 0 ? bench_.read(any, 0) : made_up_inputs(bench_);
    const std::vector<Tensor> stored = written.as_stored(inputs);
    using Clock = std::chrono::steady_clock;
    const auto time = [](const Runner& runner, const std::vector<Tensor>& values) {
      const Clock::time_point start = Clock::now();
      runner(values);
      return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
    };
    std::vector<double> floats;
    std::vector<double> integers;
    const Clock::time_point end = Clock::now() + std::chrono::milliseconds(500);
    while (floats.size() < 5 || (floats.size() < 101 && Clock::now() < end)) {
      floats.push_back(time(judge_.original, inputs));
      integers.push_back(time(written.on_stored(), stored));
    }
    std::ranges::sort(floats);
    std::ranges::sort(integers);
    result.float_ms = floats[floats.size() / 2];
    result.int8_ms = integers[integers.size() / 2];
  }

  const QuantizeOptions& options_;
  Workbench bench_;
  Judge judge_;
  std::unique_ptr<Graph> graph_;
  Network network_;
  SampleSet calibrating_;
  SampleSet held_out_;
  Calibration calibration_;
  std::map<size_t, std::string> reasons_;  // Why layers stay float.
  std::vector<std::string> warnings_;
};

void check_options(const QuantizeOptions& options) {
  constexpr Code code = Code::invalid_option;
  if (!options.dynamic && options.calibration.count == 0)
    fail(code, "quantizing needs samples to calibrate on, unless it is dynamic");
  if (options.dynamic && options.int8_io)
    fail(code, "dynamic quantization has no fixed scales for int8 inputs and outputs");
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
