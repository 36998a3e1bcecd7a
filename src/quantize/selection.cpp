#include "quantize/selection.h"

#include <algorithm>
#include <cmath>

#include "base/failure.h"
#include "quantize/bias_correction.h"
#include "quantize/written_model.h"
#include "timing/ratio.h"

namespace sprat::quantizer {
namespace {

// What one comparison of many variants may cost, in multiply-adds.
constexpr double work_for_trials = 2e12;
// More samples than these only confirm a choice.
constexpr size_t most_samples_to_search = 64;
constexpr size_t most_trials = 80;

// The weights that are stored as int8 in any case leave nothing to choose.
Rounded suspects_in(const Network& network, const Choice& choice) {
  const SiteUses uses = uses_of(network, choice);
  Rounded suspects;
  for (size_t site = 0; site < uses.size(); ++site) {
    if (uses[site].is_rounded()) suspects.tensors.insert(site);
    if (uses[site].is_int8_layer && (choice.scheme == Scheme::int4 || !choice.stored.contains(site)))
      suspects.weights.insert(site);
  }
  return suspects;
}

Choice without_layers(Choice choice) {
  choice.layers.clear();
  return choice;
}

std::string change_by(double squared_error, Scheme scheme) {
  return fmt::format("the budget: in {} it changes the outputs by about {:.2g}%",
                     scheme == Scheme::int4 ? "4 bits" : "int8",
                     100 * std::min(std::sqrt(squared_error), 0.99));
}

}  // namespace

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
  return corrected(uncorrected_choice(reasons, warnings));
}

Choice Selection::corrected(Choice choice) {
  if (choice.scheme != Scheme::fixed) return choice;
  std::shared_ptr<const BiasErrors>& errors =
      bias_errors_[{choice.layers, choice.stored, choice.clipping_weight}];
  if (!errors) {
    // A pass costs two runs for each sample, and a search takes several.
    const SampleSet samples =
        fitted_.some(static_cast<size_t>(std::clamp(affordable_runs() / 256, 12.0, 24.0)));
    errors =
        std::make_shared<BiasErrors>(measure_bias_errors(bench_, network_, calibration_, choice, samples));
  }
  choice.bias_errors = errors;
  return choice;
}

Choice Selection::uncorrected_choice(Reasons& reasons, std::vector<std::string>& warnings) {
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
  if (choice.scheme != Scheme::fixed || !budget->is_promised(accuracy)) return false;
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
       "help. Or ask for less with --min-agreement, --min-snr and their like, or with --no-budget",
       state, budget->shortfall(accuracy), judged_.size(), judged_.size() == 1 ? "" : "s");
}

Accuracy Selection::try_out(const Choice& choice, const SampleSet& samples, std::string_view activity) {
  const Choice exact = corrected(choice);
  return judge_.measure(
      bench_.variant([&](Graph& graph) { apply_recipe(graph, calibration_, exact, false); }), samples,
      activity);
}

// In a file where its arithmetic differs from the graph's: ONNX has one range for the input of a dynamic
// layer, and the other formats round within some functions.
Accuracy Selection::check(const Choice& choice, const SampleSet& samples) {
  const std::string activity = fmt::format("checking the budget, with {} layers", choice.layers.size());
  if (choice.format != Format::onnx && bench_.can_judge_file()) {
    WrittenModel written(write_model(bench_, calibration_, corrected(choice)), bench_);
    return judge_.measure(written.on_reals(), samples, activity);
  }
  if (choice.scheme != Scheme::dynamic) return try_out(choice, samples, activity);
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
  if (choice.scheme != Scheme::fixed) return 0;
  const SampleSet samples = bench_.samples.in_memory(
      fitted_.some(static_cast<size_t>(std::clamp(affordable_runs() / clipping_weights.size(), 2.0, 24.0))));
  std::vector<double> errors;
  for (choice.clipping_weight = 0; choice.clipping_weight < clipping_weights.size(); ++choice.clipping_weight)
    errors.push_back(try_out(choice, samples, "comparing ranges").mean_error());
  return static_cast<size_t>(std::ranges::min_element(errors) - errors.begin());
}

Sensitivities Selection::sensitivities_of(const Choice& choice, const Rounded& suspects,
                                          const SampleSet& samples, size_t trials) {
  return measure_sensitivities(bench_, judge_, network_, calibration_, choice, suspects,
                               bench_.samples.in_memory(samples), trials);
}

SampleSet Selection::samples_for_trials() const {
  return fitted_.some(static_cast<size_t>(std::clamp(affordable_runs() / most_trials, 2.0, 6.0)));
}

// Until the weights alone keep within the budget. Returns whether any had to go back to floats.
bool Selection::store_fewer_weights(Choice& choice, Reasons& reasons) {
  const SampleSet some = judged_.some(most_samples_to_search);
  const auto is_sound = [&] {
    return choice.stored.empty() || choice.integers_only ||
           budget->is_promised(check(without_layers(choice), some));
  };
  if (is_sound()) return false;
  const std::vector<double> errors = sensitivities_of(without_layers(choice), {.weights = choice.stored},
                                                      samples_for_trials(), most_trials / 2)
                                         .of_weights;
  std::vector<size_t> worst_last(choice.stored.begin(), choice.stored.end());
  std::ranges::stable_sort(worst_last, {}, [&](size_t site) { return errors[site]; });
  do {
    double left = 0;
    for (const size_t site : worst_last) left += errors[site];
    for (const double half = left / 2; !worst_last.empty() && left >= half; worst_last.pop_back()) {
      const size_t site = worst_last.back();
      left -= errors[site];
      choice.stored.erase(site);
      if (!choice.layers.contains(site)) reasons[site] = change_by(errors[site], Scheme::fixed);
    }
  } while (!is_sound());
  return true;
}

// A model whose weights are int8 is worth having for its size, though no layer is faster.
std::vector<Tradeoff> Selection::path_from(const Tradeoff& fastest,
                                           const Sensitivities& sensitivities) const {
  std::vector<Tradeoff> path = tradeoffs_from(fastest, network_, costs_, sensitivities);
  if (stores_most_weights(network_, fastest.choice)) {
    const Choice last = without_layers(fastest.choice);
    path.push_back({last, fastest.slower, costs_.of(uses_of(network_, last))});
  }
  return path;
}

Choice Selection::meet_budget(Tradeoff fastest, Accuracy first, Reasons& reasons,
                              std::vector<std::string>& warnings) {
  const Tradeoff whole = fastest;
  Reasons unstored;
  if (store_fewer_weights(fastest.choice, unstored)) first = check(fastest.choice, judged_);
  const Rounded suspects = suspects_in(network_, fastest.choice);
  Sensitivities sensitivities = sensitivities_of(fastest.choice, suspects, samples_for_trials(), most_trials);
  std::vector<Tradeoff> path = path_from(fastest, sensitivities);
  std::optional<Tradeoff> found = search(path, first);
  // A rare input that overflows one tensor's range would otherwise take every layer before that one to float.
  if (wild_.size() > 0) {
    sensitivities.add(sensitivities_of(fastest.choice, suspects, wild_, most_trials / 2),
                      1 / static_cast<double>(judged_.size()));
    path = path_from(fastest, sensitivities);
    const std::optional<Tradeoff> second = search(path, first);
    if (second && (!found || second->cost.mean() < found->cost.mean())) found = second;
  }
  while (!found) {
    const std::string doubt = budget->doubt_kinds();
    const size_t left = path.back().choice.layers.size();
    if (doubt.empty()) {
      miss_budget(check(path.back().choice, judged_),
                  left == 0   ? "with only the weights in int8"
                  : left == 1 ? "with only one layer in int8"
                              : fmt::format("with the fewest int8 layers that gain any speed, {}", left));
    }
    warnings.push_back(doubt);
    if (fastest.choice.stored != whole.choice.stored)
      return meet_budget(whole, check(whole.choice, judged_), reasons, warnings);
    found = search(path, first);
  }
  for (const auto& [site, reason] : unstored) reasons[site] = reason;
  for (const size_t layer : fastest.choice.layers) {
    if (found->choice.layers.contains(layer)) continue;
    reasons[layer] =
        found->slower.contains(layer)
            ? "int8 would be slower, beside the layers that the budget keeps float"
            : change_by(sensitivities.of_weights[layer] + sensitivities.of_tensor[layer] +
                            sensitivities.of_tensor[network_.site_of(network_.sites[layer].input(0))],
                        fastest.choice.scheme);
  }
  return found->choice;
}

std::optional<Tradeoff> Selection::search(const std::vector<Tradeoff>& path, const Accuracy& first) {
  const SampleSet some = bench_.samples.in_memory(judged_.some(most_samples_to_search));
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
