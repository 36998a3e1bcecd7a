#include "measure/accuracy.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "accuracy/agreement.h"
#include "accuracy/label_count.h"
#include "base/failure.h"
#include "measure/layer_watch.h"
#include "measure/layouts.h"
#include "measure/lost_accuracy.h"

namespace sprat::measure {
namespace {

// Watching every layer is slow, and a few samples already hold millions of values.
constexpr size_t samples_for_layers = 8;

std::vector<Tensor> real_outputs(const Contender& model, std::span<const Tensor> inputs) {
  model.subject.session().reset_state();
  const std::span<const Tensor> outputs = unwrap(model.subject.run(inputs));
  std::vector<Tensor> reals;
  for (size_t i = 0; i < outputs.size(); ++i) {
    reals.push_back(unwrap(real_values(outputs[i], model.subject.method().outputs[i].quantization)));
  }
  return reals;
}

// Counts top-1 agreement, if the reference is a classifier.
struct Classes {
  std::optional<ClassScores> scores;
  Agreement agreement;
  size_t count = 0;
  std::set<size_t> winners;
  static constexpr size_t many_winners = 8;

  void add(std::span<const Tensor> wanted, std::span<const Tensor> got) {
    if (!scores || scores->axis >= wanted[scores->output].shape().rank()) return;
    const Tensor reference = unwrap(wanted[scores->output].to(DType::float32));
    agreement.add(reference, got[scores->output], scores->axis);
    const ScoreRows rows(reference, scores->axis);
    count = rows.classes();
    for (size_t row = 0; row < rows.rows() && winners.size() < many_winners; ++row)
      winners.insert(rows.best(row, 1)[0]);
  }

  // In a regression, the largest number stays in one of a few places. Where the samples are too few to show
  // that, very many numbers are likelier to be classes.
  std::optional<ClassScores> as_observed() const {
    constexpr size_t many_classes = 100;
    std::optional<ClassScores> observed = scores;
    if (winners.size() >= many_winners || (count >= many_classes && 2 * winners.size() > agreement.rows()))
      observed->certain = true;
    return observed;
  }
};

void judge_accuracy(const Contender& reference, const Contender& candidate, const Classes& classes,
                    const LikenessMeter& meter, LayerWatch& watch, Comparison& comparison) {
  Accuracy& accuracy = comparison.accuracy;
  accuracy.assessed = true;
  accuracy.likeness = meter.likeness();
  if (classes.agreement.rows() > 0) {
    accuracy.top1_agreement = classes.agreement.share();
    accuracy.top1_interval = classes.agreement.interval();
  }
  double output_db = HUGE_VAL;
  for (const Closeness& output : accuracy.outputs) output_db = std::min(output_db, output.snr_db());
  const LayerPair* collapse = watch.rate_layers(output_db);

  std::optional<Finding> loss =
      find_lost_accuracy(accuracy, classes.as_observed(), meter, reference, candidate);
  accuracy.lost = loss.has_value();
  if (auto warning = agreement_warning(accuracy)) comparison.warnings.push_back(std::move(*warning));
  // What happens inside matters only if the outputs show it.
  if (!loss) return;
  if (collapse != nullptr) {
    accuracy.collapse_layer = static_cast<size_t>(collapse - comparison.layers.data());
    loss->layers = {(collapse->*candidate.side)->name};
  }
  comparison.findings.push_back(std::move(*loss));
  if (std::optional<Finding> clipping = watch.clipping()) {
    clipping->side = candidate.label;
    comparison.findings.push_back(std::move(*clipping));
  }
}

}  // namespace

void assess_accuracy(const Contender& reference, const Contender& candidate, const Samples& samples,
                     const Progress& progress, Comparison& comparison) {
  Accuracy& accuracy = comparison.accuracy;
  LayerWatch watch(reference, candidate, comparison.layers);
  Classes classes = {find_class_scores(reference.subject.method(), reference.graph)};
  LikenessMeter meter(reference.subject.method(), reference.graph, classes.scores);
  LabelCount labels(samples.labels, samples.count, classes.scores);
  size_t unequal = 0;
  for (size_t index = 0; index < std::max<size_t>(samples.count, 1); ++index) {
    const auto read = [&](const Contender& model) {
      return index == 0 ? std::vector(model.first_inputs.begin(), model.first_inputs.end())
                        : unwrap(samples.read(index, model.subject));
    };
    const std::vector<Tensor> first = read(reference);
    std::vector<Tensor> second = read(candidate);
    // Seeded inputs are alike only in the order of their elements.
    if (samples.count == 0)
      second = turned_inputs(first, reference.subject.method(), candidate.subject.method()).value_or(second);
    const std::vector<Tensor> wanted = real_outputs(reference, first);
    std::vector<Tensor> got = real_outputs(candidate, second);
    for (size_t i = 0; i < std::min(wanted.size(), got.size()); ++i)
      got[i] = turned_to(got[i], wanted[i].shape());
    meter.add(wanted, got);
    if (index < std::min(samples.count, samples_for_layers)) watch.add(first, second);
    if (!std::equal(wanted.begin(), wanted.end(), got.begin(), got.end(),
                    [](const Tensor& a, const Tensor& b) { return a.elements() == b.elements(); })) {
      ++unequal;
      continue;
    }
    accuracy.outputs.resize(wanted.size());
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (const auto added = accuracy.outputs[i].add(wanted[i], got[i]); !added) throw Failure(added.error());
    }
    if (samples.count == 0) return;

    ++accuracy.samples;
    classes.add(wanted, got);
    labels.add(index, wanted, got);
    const double done = static_cast<double>(index + 1) / static_cast<double>(samples.count);
    if (progress && !progress("comparing outputs", done)) break;
  }
  accuracy.top1_accuracy = labels.accuracy();
  if (!labels.warning().empty()) comparison.warnings.push_back(labels.warning());
  // Boxes can be matched however many there are.
  if (samples.count > 0 && meter.likeness().matched_boxes) accuracy.samples += std::exchange(unequal, 0);
  if (accuracy.samples == 0) {
    // The layers before a size that comes from data still show where the two models part.
    watch.rate_layers(-HUGE_VAL);
    comparison.warnings.emplace_back("the outputs differ in number or size, so they were not compared");
    return;
  }
  if (unequal > 0) {
    comparison.warnings.push_back(
        fmt::format("on {} of {} samples the two models' outputs differ in size. The accuracy figures leave "
                    "those out, and so "
                    "flatter",
                    unequal, unequal + accuracy.samples));
  }
  judge_accuracy(reference, candidate, classes, meter, watch, comparison);
}

}  // namespace sprat::measure
