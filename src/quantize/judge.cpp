#include "quantize/judge.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "api/describe.h"
#include "base/failure.h"
#include "ops/ops.h"
#include "quantize/states.h"
#include "sprat/closeness.h"

namespace sprat::quantizer {
namespace {

constexpr size_t most_remembered_bytes = 16 << 20;
constexpr size_t most_parts = 8;
constexpr double exact_db = 200;

// Narrow integers are pixels or sound.
bool holds_amounts(DType dtype) {
  return is_float(dtype) || (dtype != DType::boolean && bit_width(dtype) < 32);
}

Tensor comparable(const Tensor& tensor) {
  return unwrap(tensor.to(holds_amounts(tensor.dtype()) ? DType::float32 : DType::int64));
}

bool are_probabilities(const Tensor& scores) {
  return std::ranges::all_of(scores.values<const float>(), [](float each) { return each >= 0 && each <= 1; });
}

// Noise is alike for all logits, but shrinks with a probability.
Tensor logarithms(const Tensor& probabilities, float least) {
  const Tensor logs = unwrap(probabilities.clone());
  for (float& value : logs.values<float>()) value = std::log(std::max(value, least));
  return logs;
}

constexpr float least_probability = 1e-30F;
constexpr float least_coded_probability = 1.0F / 256;

// A loop may end in another turn. What is missing then counts as zeros, and what is extra not at all.
Tensor fitted(const Tensor& found, const Tensor& expected) {
  if (found.shape() == expected.shape()) return found;
  Tensor like = unwrap(Tensor::zeros(found.dtype(), expected.shape()));
  std::copy_n(static_cast<const std::byte*>(found.data()), std::min(found.bytes(), like.bytes()),
              static_cast<std::byte*>(like.data()));
  return like;
}

double relative_error(const Tensor& expected, const Tensor& found) {
  Closeness closeness;
  if (const Result<void> added = closeness.add(expected, found); !added) throw Failure(added.error());
  return std::min(std::pow(10, -closeness.snr_db() / 20), 2.0);
}

// `errors` are the samples' relative ones. The more they differ, the less they say of other inputs.
Snr snr_of(const Closeness& total, const std::vector<double>& errors) {
  double sum = 0;
  double squares = 0;
  for (const double error : errors) {
    sum += error * error;
    squares += error * error * error * error;
  }
  const double variance =
      sum > 0 ? std::max(squares / (sum * sum) - 1 / static_cast<double>(errors.size()), 0.0) : 0;
  const double db = std::clamp(total.snr_db(), -exact_db, exact_db);
  return {db, db - 10 * std::log10(1 + caution * std::sqrt(variance))};
}

Snr worse_of(const Snr& a, const Snr& b) {
  return {std::min(a.db, b.db), std::min(a.cautious_db, b.cautious_db)};
}

double share_of_equals(const Tensor& expected, const Tensor& found) {
  const std::span<const int64_t> values = found.values<const int64_t>();
  double equal = 0;
  for (size_t i = 0; const int64_t wanted : expected.values<const int64_t>())
    equal += wanted == values[i++] ? 1 : 0;
  return values.empty() ? 1 : equal / static_cast<double>(values.size());
}

std::optional<ClassScores> class_scores_of(const Workbench& bench, const GraphInfo& graph) {
  const QuantizeOptions& options = bench.options;
  // Made-up inputs belong to no class.
  if (bench.has_post_processing || options.calibration.count + options.validation.count == 0) return {};
  std::optional<ClassScores> scores = find_class_scores(bench.method, graph);
  const Labels& labels = bench.samples.held_out.source->labels;
  // Whoever asks for agreement or gives labels says that there are classes.
  if (!options.min_agreement && (labels.classes.empty() || labels.folders != 0))
    return scores && !scores->certain && options.min_likeness.cosine ? std::nullopt : scores;
  if (scores) return ClassScores{scores->output, scores->axis, true};
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    const NodeInfo& output = graph.nodes[graph.outputs[i]];
    const std::optional<int> axis = usual_class_axis(output.shape);
    if (axis && is_float(output.dtype)) return ClassScores{i, *axis, true};
  }
  return {};
}

}  // namespace

double Accuracy::mean_error() const {
  return std::accumulate(errors.begin(), errors.end(), 0.0) / static_cast<double>(errors.size());
}

std::optional<Snr> Accuracy::worst_snr(const std::set<size_t>& but_for) const {
  std::optional<Snr> worst;
  for (const auto& [output, snr] : snrs) {
    if (!but_for.contains(output)) worst = worse_of(worst.value_or(snr), snr);
  }
  return worst;
}

Judge::Judge(const Workbench& bench, const Network& network)
    : bench_(bench), reference_(bench.reference()), outputs_(network.graph.outputs.size()) {
  const GraphInfo described = describe_graph(network.graph);
  scores_ = class_scores_of(bench, described);
  meter_ = bench.has_post_processing
               ? LikenessMeter::after_selection()
               : LikenessMeter(bench.method, described, scores_, bench.options.min_likeness);
  for (const StatePorts& state : find_states(bench.method, network)) {
    if (state.is_named || outputs_ > 1) meter_.leave_out(state.output);
  }
  for (size_t i = 0; i < outputs_; ++i) {
    const Value output = network.graph.outputs[i];
    if (holds_amounts(output.dtype()) && output.type().elements() > 0) add_parts(i, output);
  }
}

void Judge::add_parts(size_t output, Value value) {
  const Value joined = value.is(ops::transpose_op) ? value.input(0) : value;
  if (!joined.is(ops::concat_op) || joined->inputs.size() > most_parts ||
      (scores_ && scores_->output == output))
    return parts_.push_back({output});
  const int64_t own_axis = joined.attrs<ConcatAttrs>().axis;
  if (joined.dims()[own_axis].is_open()) return parts_.push_back({output});
  const auto axis = static_cast<int>(
      joined == value ? own_axis : inverse_order(value.attrs<TransposeAttrs>().order)[own_axis]);
  for (int64_t first = 0; const Value part : joined->inputs) {
    parts_.push_back({output, axis, first, part.dims()[own_axis].hint()});
    first += parts_.back().length;
  }
}

Tensor Judge::values_of(const Part& part, const Tensor& output) {
  const Shape& shape = output.shape();
  if (!part.axis || *part.axis >= shape.rank() || part.first + part.length > shape[*part.axis]) return output;
  const int64_t runs = shape.product(0, *part.axis);
  const int64_t inner = shape.product(*part.axis + 1, shape.rank());
  const Tensor values = unwrap(Tensor::zeros(DType::float32, {runs, part.length * inner}));
  for (int64_t run = 0; run < runs; ++run) {
    std::copy_n(output.values<const float>().begin() + (run * shape[*part.axis] + part.first) * inner,
                part.length * inner, values.values<float>().begin() + run * part.length * inner);
  }
  return values;
}

void Judge::remember(const SampleSet& set, size_t position, std::span<const Tensor> outputs) {
  size_t bytes = 256;
  for (const Tensor& output : outputs) bytes += output.bytes();
  const bool has_room = remembered_bytes_ + bytes <= most_remembered_bytes;
  if (!has_room && (!scores_ || margins_.is_full())) return;
  const auto [place, added] = remembered_.try_emplace({set.source, set.indices[position]});
  if (!added) return;
  if (has_room) {
    remembered_bytes_ += bytes;
    for (const Tensor& output : outputs) place->second.push_back(comparable(output));
  }
  if (!scores_) return;
  Tensor scores = comparable(outputs[scores_->output]);
  if (are_probabilities(scores)) scores = logarithms(scores, least_probability);
  margins_.add(ScoreRows(scores, scores_->axis));
}

std::vector<Tensor> Judge::expected(const SampleSet& set, size_t position,
                                    const std::vector<Tensor>& inputs) {
  const auto found = remembered_.find({set.source, set.indices[position]});
  if (found != remembered_.end() && !found->second.empty()) return found->second;
  const std::span<const Tensor> outputs = reference_(inputs);
  remember(set, position, outputs);
  std::vector<Tensor> copies;
  for (const Tensor& output : outputs) copies.push_back(comparable(output));
  return copies;
}

// Leaves probabilities as their logarithms.
void Judge::compare_scores(Tensor& exact, Tensor& rounded, Accuracy& accuracy,
                           std::vector<double>& noises) const {
  if (!accuracy.agreement) accuracy.agreement.emplace();
  accuracy.agreement->add(exact, rounded, scores_->axis);
  float least_rival = -HUGE_VALF;
  if (are_probabilities(exact)) {
    const float least = bench_.options.int8_io ? least_coded_probability : least_probability;
    least_rival = std::log(8 * least);
    exact = logarithms(exact, least);
    rounded = logarithms(rounded, least);
  }
  add_noises(ScoreRows(exact, scores_->axis), ScoreRows(rounded, scores_->axis), least_rival, noises);
}

Accuracy Judge::measure(const Runner& variant, const SampleSet& set, std::string_view activity) {
  Accuracy accuracy = {.meter = meter_, .errors = std::vector<double>(set.size())};
  accuracy.labels.emplace(set.source->labels, set.source->count, scores_);
  std::vector<Closeness> totals(parts_.size());
  std::vector<std::vector<double>> errors(parts_.size());
  std::vector<double> noises;
  const auto count = static_cast<double>(set.size());
  const size_t first_result = bench_.has_post_processing ? outputs_ : 0;
  for (size_t position = 0; position < set.size(); ++position) {
    bench_.samples.report(activity, position, set.size());
    const std::vector<Tensor> inputs = bench_.samples.read(set, position);
    std::vector<Tensor> wanted = expected(set, position, inputs);
    std::vector<Tensor> found;
    for (const Tensor& output : variant(inputs)) {
      const Tensor own = comparable(output);
      found.push_back(found.size() < outputs_ ? fitted(own, wanted[found.size()]) : own);
    }
    const std::span<const Tensor> results[] = {std::span(wanted).subspan(first_result),
                                               std::span(found).subspan(first_result)};
    accuracy.meter.add(results[0], results[1]);
    accuracy.labels->add(set.indices[position], results[0], results[1]);
    for (size_t i = 0; i < parts_.size(); ++i) {
      const size_t output = parts_[i].output;
      const Result<void> added =
          totals[i].add(values_of(parts_[i], wanted[output]), values_of(parts_[i], found[output]));
      if (!added) throw Failure(added.error());
    }
    if (scores_) compare_scores(wanted[scores_->output], found[scores_->output], accuracy, noises);
    for (size_t i = 0; const Part& part : parts_) {
      const double error =
          relative_error(values_of(part, wanted[part.output]), values_of(part, found[part.output]));
      errors[i++].push_back(error);
      accuracy.errors[position] += error;
    }
    for (size_t i = 0; parts_.empty() && i < outputs_; ++i) {
      const double equal = share_of_equals(wanted[i], found[i]);
      accuracy.equal_share = accuracy.equal_share.value_or(0) + equal / count / static_cast<double>(outputs_);
      accuracy.errors[position] += 1 - equal;
    }
  }
  accuracy.forecast = margins_.forecast(noises, set.size());
  for (size_t i = 0; i < parts_.size(); ++i) {
    if (totals[i].max_magnitude() == 0) continue;
    const Snr own = snr_of(totals[i], errors[i]);
    Snr& worst = accuracy.snrs.emplace(parts_[i].output, own).first->second;
    worst = worse_of(worst, own);
  }
  return accuracy;
}

}  // namespace sprat::quantizer
