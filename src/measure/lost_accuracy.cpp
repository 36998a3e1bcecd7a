#include "measure/lost_accuracy.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "accuracy/default_budget.h"
#include "measure/findings.h"
#include "measure/graph_facts.h"
#include "measure/text.h"

namespace sprat::measure {
namespace {

// Below this, an agreement counts as lost however few the samples.
constexpr double poor_agreement = 0.90;
// An error of half the scores' size. A sound classifier may have a quarter.
constexpr double poor_scores_db = 6;

struct Loss {
  std::string summary;
  std::string detail;
  double share = 1;
};

// Masks, labels and indices, for which a near miss is as wrong as any. The graph knows the types that a
// TorchScript file does not declare.
std::vector<bool> which_hold_labels(const Contender& model) {
  const std::vector<TensorInfo>& declared = model.subject.method().outputs;
  std::vector<bool> labels;
  for (size_t i = 0; i < model.graph.outputs.size(); ++i) {
    const DType dtype = model.graph.nodes[model.graph.outputs[i]].dtype;
    const bool coded = i < declared.size() && declared[i].quantization;
    labels.push_back(!is_float(dtype) && !coded && (dtype == DType::boolean || bit_width(dtype) >= 32));
  }
  return labels;
}

std::optional<Loss> lost_classes(const Accuracy& accuracy) {
  const double share = accuracy.top1_agreement.value_or(1);
  const auto [low, high] = accuracy.top1_interval;
  if (share >= poor_agreement && high >= default_min_agreement) return {};
  return Loss{
      fmt::format("top-1 agreement is only {:.1f}%", 100 * share),
      fmt::format("On {}, the 95% interval is {:.1f}% to {:.1f}%. A sound int8 model keeps {:.0f}%.",
                  plural(accuracy.samples, "sample"), 100 * low, 100 * high, 100 * default_min_agreement),
      1 - share};
}

std::optional<Loss> lost_values(const Closeness& output, size_t index, double floor_db) {
  const double snr_db = output.snr_db();
  if (snr_db >= floor_db) return {};
  if (!std::isfinite(output.max_difference())) {
    return Loss{fmt::format("output {} has a NaN or an infinity in only one of the models", index),
                "The other has a different value there."};
  }
  const double error = std::pow(10, -snr_db / 20);
  return Loss{std::isfinite(error)
                  ? fmt::format("output {} is off by {:.0f}% of its size", index, 100 * error)
                  : fmt::format("output {} is zero in only one of the models", index),
              fmt::format("Its signal-to-noise is {:.1f} dB. A sound int8 model keeps over {:.0f} dB.",
                          snr_db, floor_db),
              std::min(error, 1.0)};
}

std::optional<Loss> lost_labels(const Closeness& output, size_t index) {
  if (output.equal_share() >= default_min_agreement) return {};
  return Loss{
      fmt::format("only {:.1f}% of the values of output {} are equal", 100 * output.equal_share(), index),
      fmt::format("A sound int8 model keeps {:.0f}%.", 100 * default_min_agreement),
      1 - output.equal_share()};
}

std::optional<Loss> lost_likeness(const Accuracy& accuracy, const Measure& measure) {
  const double figure = (accuracy.likeness.*measure.figure).value_or(1);
  if (figure >= measure.least) return {};
  return Loss{fmt::format("the {} have {} of only {:.3f}", measure.outputs, measure.name, figure),
              fmt::format("A sound int8 model keeps {}.", measure.least), std::min(1 - figure, 1.0)};
}

std::optional<Loss> first_loss(const Accuracy& accuracy, const std::optional<ClassScores>& scores,
                               const LikenessMeter& meter, const std::vector<bool>& labels) {
  if (std::optional<Loss> loss = lost_classes(accuracy)) return loss;
  for (size_t i = 0; i < labels.size(); ++i) {
    const Measure* measure = meter.measure_of(i);
    if (std::optional<Loss> loss = measure != nullptr ? lost_likeness(accuracy, *measure) : std::nullopt)
      return loss;
  }
  // Indices beside scores change order at every near tie.
  const bool only_labels = std::count(labels.begin(), labels.end(), false) == 0;
  for (size_t i = 0; i < std::min(labels.size(), accuracy.outputs.size()); ++i) {
    const bool is_finite = std::isfinite(accuracy.outputs[i].max_difference());
    if (labels[i] ? !only_labels : meter.measure_of(i) != nullptr && is_finite) continue;
    const bool are_scores = scores && scores->certain && scores->output == i;
    // Class scores may be noisy if the classes stay. A few samples can keep theirs by luck.
    if (are_scores && accuracy.top1_interval[0] >= poor_agreement) continue;
    std::optional<Loss> loss =
        only_labels ? lost_labels(accuracy.outputs[i], i)
                    : lost_values(accuracy.outputs[i], i, are_scores ? poor_scores_db : default_min_snr_db);
    if (loss) return loss;
  }
  return {};
}

Fix fix_for_loss(const Contender& reference, const Contender& candidate, bool has_classes) {
  if (!is_quantized(candidate.graph)) {
    return {
        "Neither model is quantized, so check that both come from the same weights, in evaluation mode, and "
        "take "
        "the same inputs. `sprat quantize` and `sprat convert` make a faithful copy."};
  }
  if (is_quantized(reference.graph)) {
    return quantize_again(
        "Both models are quantized, so compare each with the float model to see which is off. "
        "`sprat quantize` makes one that keeps its accuracy:");
  }
  if (origin_of(candidate.subject.model().info()) == Origin::sprat) {
    return quantize_again("Run `sprat quantize` again, with a stricter budget and on samples like these:",
                          has_classes ? "--min-agreement 98" : "--min-snr 26", reference.subject.path());
  }
  return quantize_again("`sprat quantize` finds the layers that int8 harms, and keeps them in float:", {},
                        reference.subject.path());
}

}  // namespace

std::optional<Finding> find_lost_accuracy(const Accuracy& accuracy, const std::optional<ClassScores>& scores,
                                          const LikenessMeter& meter, const Contender& reference,
                                          const Contender& candidate) {
  const std::optional<Loss> loss = first_loss(accuracy, scores, meter, which_hold_labels(reference));
  if (!loss) return {};
  return with_fix({.id = std::string(lost_accuracy_id),
                   .kind = Finding::Kind::accuracy,
                   .side = candidate.label,
                   .title = "Accuracy is lost: " + loss->summary,
                   .detail = loss->detail,
                   .cost = loss->share},
                  fix_for_loss(reference, candidate, lost_classes(accuracy).has_value()));
}

std::optional<std::string> agreement_warning(const Accuracy& accuracy) {
  if (accuracy.lost || accuracy.top1_agreement.value_or(1) >= default_min_agreement) return {};
  return fmt::format(
      "top-1 agreement is below the {:.0f}% that `sprat quantize` aims at, and it takes more samples to "
      "tell whether that is chance",
      100 * default_min_agreement);
}

}  // namespace sprat::measure
