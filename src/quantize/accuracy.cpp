#include "quantize/accuracy.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "base/failure.h"

namespace sprat::quantizer {
namespace {

constexpr size_t most_remembered_bytes = 16 << 20;
constexpr size_t most_margins = 2048;
constexpr size_t most_per_sample = 16;
constexpr size_t rivals = 5;
constexpr double exact_db = 200;

// The class scores in a first output: along axis 1 of an image, and otherwise along the last.
class Scores {
 public:
  explicit Scores(const Tensor& tensor) : values_(tensor.values<const float>()) {
    const Shape& shape = tensor.shape();
    if (shape.rank() == 0 || values_.empty()) return;
    const int axis = shape.rank() == 4 && shape[1] > 1 ? 1 : shape.rank() - 1;
    classes_ = static_cast<size_t>(shape[axis]);
    stride_ = static_cast<size_t>(shape.product(axis + 1, shape.rank()));
  }

  size_t rows() const { return classes_ < 2 ? 0 : values_.size() / classes_; }
  // Every so manyth row is looked at closely.
  size_t spacing() const { return rows() / most_per_sample + 1; }
  float at(size_t row, size_t label) const {
    return values_[(row / stride_ * classes_ + label) * stride_ + row % stride_];
  }

  // Of equal scores the first wins, and NaN loses.
  std::vector<size_t> best(size_t row, size_t count) const {
    std::vector<size_t> labels(classes_);
    std::iota(labels.begin(), labels.end(), size_t{0});
    count = std::min(count, classes_);
    std::ranges::partial_sort(labels, labels.begin() + static_cast<ptrdiff_t>(count), {}, [&](size_t label) {
      return std::pair(std::isnan(at(row, label)) ? HUGE_VALF : -at(row, label), label);
    });
    labels.resize(count);
    return labels;
  }

 private:
  std::span<const float> values_;
  size_t classes_ = 0;
  size_t stride_ = 1;
};

// How far a variant moves the best class's lead over its nearest rivals.
double noise_in_lead(const Scores& expected, const Scores& found, size_t row) {
  const std::vector<size_t> labels = expected.best(row, rivals + 1);
  const auto error = [&](size_t label) { return double{found.at(row, label)} - expected.at(row, label); };
  double squares = 0;
  for (const size_t label : labels) squares += std::pow(error(label) - error(labels[0]), 2);
  return std::sqrt(squares / static_cast<double>(labels.size() - 1));
}

double expected_agreement(const std::vector<float>& margins, const std::vector<double>& noises) {
  double flips = 0;
  for (const float margin : margins) {
    for (const double noise : noises)
      flips += noise > 0 ? std::erfc(margin / noise / std::numbers::sqrt2) / 2 : 0;
  }
  return flips == 0 ? 1 : 1 - flips / static_cast<double>(margins.size() * noises.size());
}

struct Energies {
  double signal = 0;
  double noise = 0;
};

Energies energies_of(const Tensor& expected, const Tensor& found) {
  Energies energies;
  const std::span<const float> values = found.values<const float>();
  for (size_t i = 0; const float wanted : expected.values<const float>()) {
    const double error = double{values[i++]} - wanted;
    if (!std::isfinite(wanted)) continue;
    energies.signal += double{wanted} * wanted;
    energies.noise += std::isnan(error) ? HUGE_VAL : error * error;
  }
  return energies;
}

Tensor as_floats(const Tensor& tensor) {
  return unwrap(tensor.to(is_float(tensor.dtype()) ? DType::float32 : tensor.dtype()));
}

}  // namespace

Judge::Judge(const Workbench& bench)
    : original(runner_for(bench.model, bench.options.session, bench.method.name)), bench_(bench) {}

void Judge::remember(const SampleSet& set, size_t position, std::span<const Tensor> outputs) {
  size_t bytes = 256;
  for (const Tensor& output : outputs) bytes += output.bytes();
  const bool has_room = remembered_bytes_ + bytes <= most_remembered_bytes;
  if (!has_room && margins_.size() >= most_margins) return;
  const auto [place, added] = remembered_.try_emplace({set.source, set.indices[position]});
  if (!added || outputs.empty()) return;
  if (has_room) {
    remembered_bytes_ += bytes;
    for (const Tensor& output : outputs) place->second.push_back(as_floats(output));
  }
  const Tensor first = as_floats(outputs[0]);
  const Scores scores(first);
  for (size_t row = 0; row < scores.rows() && margins_.size() < most_margins; row += scores.spacing()) {
    const std::vector<size_t> labels = scores.best(row, 2);
    margins_.push_back(scores.at(row, labels[0]) - scores.at(row, labels[1]));
  }
}

std::vector<Tensor> Judge::expected(const SampleSet& set, size_t position,
                                    const std::vector<Tensor>& inputs) {
  const auto found = remembered_.find({set.source, set.indices[position]});
  if (found != remembered_.end() && !found->second.empty()) return found->second;
  const std::span<const Tensor> outputs = original(inputs);
  remember(set, position, outputs);
  std::vector<Tensor> copies;
  for (const Tensor& output : outputs) copies.push_back(as_floats(output));
  return copies;
}

Accuracy Judge::measure(const Runner& variant, const SampleSet& set, std::string_view activity) {
  Accuracy accuracy;
  std::vector<Energies> totals(bench_.method.outputs.size());
  std::vector<double> noises;
  size_t rows = 0;
  size_t agreeing = 0;
  for (size_t position = 0; position < set.size(); ++position) {
    bench_.report(activity, position, set.size());
    const std::vector<Tensor> inputs = bench_.read(set, position);
    const std::vector<Tensor> wanted = expected(set, position, inputs);
    const std::span<const Tensor> outputs = variant(inputs);
    for (size_t i = 0; i < totals.size(); ++i) {
      const Tensor output = as_floats(outputs[i]);
      const auto [signal, noise] = energies_of(wanted[i], output);
      totals[i] = {totals[i].signal + signal, totals[i].noise + noise};
      if (signal > 0)
        accuracy.relative_error += std::sqrt(std::min(noise / signal, 4.0)) / static_cast<double>(set.size());
      if (i > 0) continue;
      const Scores expected_scores(wanted[0]);
      const Scores scores(output);
      for (size_t row = 0; row < scores.rows(); ++row, ++rows) {
        agreeing += scores.best(row, 1) == expected_scores.best(row, 1) ? 1 : 0;
        if (row % scores.spacing() == 0 && noises.size() < most_margins)
          noises.push_back(noise_in_lead(expected_scores, scores, row));
      }
    }
  }
  if (rows > 0) accuracy.agreement = static_cast<double>(agreeing) / static_cast<double>(rows);
  accuracy.expected_agreement = expected_agreement(margins_, noises);
  for (const auto& [signal, noise] : totals) {
    if (signal == 0) continue;
    accuracy.snr_db =
        std::min(accuracy.snr_db.value_or(exact_db), std::max(10 * std::log10(signal / noise), -exact_db));
  }
  return accuracy;
}

}  // namespace sprat::quantizer
