#include "quantize/selection.h"

#include <algorithm>
#include <cmath>

#include "base/failure.h"
#include "timing/ratio.h"

namespace sprat::quantizer {
namespace {

// Layers with fewer multiply-adds for each element that they read or write save less than converting costs.
constexpr int64_t least_work_per_element = 16;
// What one comparison of many variants may cost, in multiply-adds.
constexpr double work_for_trials = 2e12;
// More samples than these only confirm a choice.
constexpr size_t most_samples_to_search = 64;

}  // namespace

Choice every_useful_layer(const Network& network, const QuantizeOptions& options, Reasons& reasons) {
  Choice choice = {.dynamic = options.dynamic, .int8_inputs = options.int8_io};
  for (size_t i = 0; options.int8_io && i < network.graph.outputs.size(); ++i) {
    if (network.site_of(network.graph.outputs[i]) != Network::no_site) choice.int8_outputs.insert(i);
  }
  for (const size_t layer : network.layers) {
    const Value weights = network.sites[layer].input(1);
    if (options.dynamic && !network.sites[layer].is(ops::linear_op)) {
      reasons[layer] = "dynamic quantization is for linear layers";
    } else if (weights.shape().product(1, weights.rank()) > INT32_MAX / (255 * 128)) {
      reasons[layer] = "its sums could overflow 32 bits";
    } else {
      choice.layers.insert(layer);
    }
  }
  if (choice.layers.empty()) {
    fail(Code::unsupported,
         "it has no float {} with fixed weights to quantize. If it is quantized already, `sprat convert` "
         "writes it as ONNX",
         options.dynamic ? "linear layer" : "convolution or linear layer");
  }
  const SiteUses uses = uses_of(network, choice);
  std::set<size_t> slower;
  for (const size_t layer : choice.layers) {
    const Value node = network.sites[layer];
    const int64_t converted = node.input(0).type().elements() + node.type().elements();
    const bool between_floats = uses[network.site_of(node.input(0))].is_quantized &&
                                (!uses[layer].coded || uses[layer].is_dequantized);
    if (between_floats && node->op->macs(*node) < least_work_per_element * converted) slower.insert(layer);
  }
  // Whoever asks for int8 gets some, and the report shows what it bought.
  if (slower == choice.layers) return choice;
  for (const size_t layer : slower) {
    choice.layers.erase(layer);
    reasons[layer] = "int8 would be slower: it does little work, between float operators";
  }
  return choice;
}

Selection::Selection(Workbench& bench, Judge& judge, const Network& network, const Calibration& calibration,
                     const SampleSet& fitted, const SampleSet& judged, const Choice& all)
    : bench_(bench),
      judge_(judge),
      network_(network),
      calibration_(calibration),
      fitted_(fitted),
      judged_(judged),
      all_(all),
      costs_(bench, network, calibration, all) {}

Choice Selection::choose(Reasons& reasons, std::vector<std::string>& warnings) {
  Tradeoff chosen = fastest_choice(network_, costs_, all_);
  for (const size_t layer : chosen.slower) reasons[layer] = "int8 would be slower, with its conversions";
  chosen.choice.clipping_weight = best_clipping(chosen.choice);
  if (bench_.options.no_budget) return chosen.choice;
  const Accuracy first = check(chosen.choice, judged_);
  budget.emplace(bench_.options, judge_, first);
  note_wild_sample(first, judged_);
  return settle(chosen.choice, first) ? chosen.choice : meet_budget(chosen, first, reasons, warnings);
}

// Where only a near tie among the samples stands in the way, other ranges cost less than more float layers.
bool Selection::settle(Choice& choice, const Accuracy& accuracy) {
  if (budget->is_met(accuracy)) return true;
  if (choice.dynamic || !budget->is_promised(accuracy)) return false;
  for (size_t weight = 0; weight < clipping_weights.size(); ++weight) {
    Choice other = choice;
    other.clipping_weight = weight;
    if (weight == choice.clipping_weight || !budget->is_met(check(other, judged_))) continue;
    choice = other;
    return true;
  }
  return false;
}

void Selection::miss_budget(const Accuracy& accuracy, std::string_view state) const {
  fail(Code::limit_exceeded,
       "the budget cannot be met: {}, {} (on {} sample{}). More samples, prepared as the model expects, may "
       "help. "
       "Or ask for less with --min-agreement, --min-snr or --no-budget",
       state, budget->shortfall(accuracy), judged_.size(), judged_.size() == 1 ? "" : "s");
}

Accuracy Selection::try_out(const Choice& choice, const SampleSet& samples, std::string_view activity) {
  return judge_.measure(
      bench_.variant([&](Graph& graph) { apply_recipe(graph, calibration_, choice, false); }), samples,
      activity);
}

// A dynamic layer in the file has one range for its input, where the graph's has one for each row.
Accuracy Selection::check(const Choice& choice, const SampleSet& samples) {
  const std::string activity = fmt::format("checking the budget, with {} int8 layers", choice.layers.size());
  if (!choice.dynamic) return try_out(choice, samples, activity);
  return judge_.measure(
      bench_.written_variant([&](Graph& graph) { apply_recipe(graph, calibration_, choice, false); }),
      samples, activity);
}

void Selection::note_wild_sample(const Accuracy& accuracy, const SampleSet& samples) {
  const auto worst = std::ranges::max_element(accuracy.errors);
  const double usual = timing::median(accuracy.errors);
  if (usual == 0 || *worst <= wildness_ * usual) return;
  wildness_ = *worst / usual;
  wild_ = {samples.source, {samples.indices[worst - accuracy.errors.begin()]}};
}

double Selection::affordable_runs() const {
  double work = 1;
  for (const size_t layer : network_.layers)
    work += static_cast<double>(network_.sites[layer]->op->macs(*network_.sites[layer]));
  return work_for_trials / work;
}

size_t Selection::best_clipping(Choice choice) {
  if (choice.dynamic) return 0;
  const SampleSet samples = bench_.in_memory(
      fitted_.some(static_cast<size_t>(std::clamp(affordable_runs() / clipping_weights.size(), 2.0, 24.0))));
  std::vector<double> errors;
  for (choice.clipping_weight = 0; choice.clipping_weight < clipping_weights.size(); ++choice.clipping_weight)
    errors.push_back(try_out(choice, samples, "comparing ranges").mean_error());
  return static_cast<size_t>(std::ranges::min_element(errors) - errors.begin());
}

Choice Selection::meet_budget(const Tradeoff& fastest, const Accuracy& first, Reasons& reasons,
                              std::vector<std::string>& warnings) {
  constexpr size_t most_trials = 80;
  Sensitivities sensitivities = measure_sensitivities(
      bench_, judge_, network_, calibration_, fastest.choice,
      bench_.in_memory(
          fitted_.some(static_cast<size_t>(std::clamp(affordable_runs() / most_trials, 2.0, 6.0)))),
      most_trials);
  std::vector<Tradeoff> path = tradeoffs_from(fastest, network_, costs_, sensitivities);
  std::optional<Tradeoff> found = search(path, first);
  // A rare input that overflows one tensor's range would otherwise take every layer before that one to float.
  if (wild_.size() > 0) {
    sensitivities.add(measure_sensitivities(bench_, judge_, network_, calibration_, fastest.choice,
                                            bench_.in_memory(wild_), most_trials / 2),
                      1 / static_cast<double>(judged_.size()));
    path = tradeoffs_from(fastest, network_, costs_, sensitivities);
    const std::optional<Tradeoff> second = search(path, first);
    if (second && (!found || second->cost.mean() < found->cost.mean())) found = second;
  }
  if (!found && budget->doubt_classes()) {
    found = search(path, first);
    warnings.emplace_back(
        "the largest outputs lie too close together for any int8 layer to keep their order, so they are not "
        "taken "
        "for class scores, and only the SNR is kept. If they are classes, add --min-agreement");
  }
  if (!found) {
    const size_t left = path.back().choice.layers.size();
    miss_budget(check(path.back().choice, judged_),
                left == 1 ? "with only one layer in int8"
                          : fmt::format("with the fewest int8 layers that gain any speed, {}", left));
  }
  for (const size_t layer : fastest.choice.layers) {
    if (found->choice.layers.contains(layer)) continue;
    const double error = std::sqrt(sensitivities.of_weights[layer] + sensitivities.of_tensor[layer] +
                                   sensitivities.of_tensor[network_.site_of(network_.sites[layer].input(0))]);
    reasons[layer] = found->slower.contains(layer)
                         ? "int8 would be slower, beside the layers that the budget keeps float"
                         : fmt::format("the budget: in int8 it changes the outputs by about {:.2g}%",
                                       100 * std::min(error, 0.99));
  }
  return found->choice;
}

std::optional<Tradeoff> Selection::search(const std::vector<Tradeoff>& path, const Accuracy& first) {
  const SampleSet some = bench_.in_memory(judged_.some(most_samples_to_search));
  const auto choice_at = [&](size_t step, size_t clipping_weight) {
    Choice choice = path[step].choice;
    choice.clipping_weight = clipping_weight;
    return choice;
  };
  size_t weight = path[0].choice.clipping_weight;
  std::map<std::pair<size_t, size_t>, Accuracy> known = {{{0, weight}, first}};
  const auto accuracy_at = [&](size_t step, size_t clipping_weight) -> const Accuracy& {
    const auto [place, added] = known.try_emplace({step, clipping_weight});
    if (added) place->second = check(choice_at(step, clipping_weight), some);
    if (added && !budget->is_promised(place->second)) note_wild_sample(place->second, some);
    return place->second;
  };
  const auto first_promised = [&](size_t high, size_t clipping_weight) {
    for (size_t low = 0; low < high;) {
      const size_t middle = low + (high - low) / 3;  // Most models need few float layers.
      if (budget->is_promised(accuracy_at(middle, clipping_weight))) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    return high;
  };
  size_t step = first_promised(path.size() - 1, weight);
  // The layers that are float by now had the most say in the ranges.
  const size_t other = step == 0 ? weight : best_clipping(path[step].choice);
  if (other != weight && budget->is_promised(accuracy_at(step - 1, other))) {
    weight = other;
    step = first_promised(step - 1, weight);
  }
  for (size_t misses = 0;; ++misses) {
    Tradeoff trial = path[step];
    trial.choice.clipping_weight = weight;
    if (settle(trial.choice,
               some.size() == judged_.size() ? accuracy_at(step, weight) : check(trial.choice, judged_)))
      return trial;
    if (step + 1 == path.size()) return {};
    step = std::min(step + 1 + misses / 2, path.size() - 1);
  }
}

}  // namespace sprat::quantizer
