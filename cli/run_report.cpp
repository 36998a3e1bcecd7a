#include "run_report.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "failure.h"

namespace sprat::cli {
namespace {

constexpr size_t most_values_shown = 16;

std::vector<double> as_doubles(const Tensor& tensor) {
  const Tensor wide = take(tensor.to(DType::float64));
  return {wide.values<double>().begin(), wide.values<double>().end()};
}

std::vector<double> probabilities_of(std::vector<double> scores) {
  const auto [lowest, highest] = std::minmax_element(scores.begin(), scores.end());
  const double largest = *highest;
  // Quantized probabilities sum to 1 only roughly.
  if (*lowest >= 0 && largest <= 1 &&
      std::abs(std::accumulate(scores.begin(), scores.end(), 0.0) - 1) < 0.1) {
    return scores;
  }
  double sum = 0;
  for (double& score : scores) sum += score = std::exp(score - largest);
  for (double& score : scores) score /= sum;
  return scores;
}

// Dequantized values show no more decimals than their step warrants.
std::string format_value(double value, const OutputReport& output) {
  if (!is_float(output.values.dtype())) return fmt::format("{:.0f}", value);
  if (!output.info.quantization) return fmt::format("{:.6g}", value);
  const double decimals = std::ceil(-std::log10(output.info.quantization->scale));
  return fmt::format("{:.{}f}", value, static_cast<int>(std::clamp(decimals, 2.0, 12.0)));
}

std::string values_text(const OutputReport& output) {
  const Summary summary = summarize(output.values);
  std::string text;
  for (const double value : summary.first) text += (text.empty() ? "  " : " ") + format_value(value, output);
  if (std::ssize(summary.first) == output.values.elements()) return text.empty() ? text : text + "\n";
  text += fmt::format(" ...\n  min {}, max {} at index {}, mean {:.6g}", format_value(summary.min, output),
                      format_value(summary.max, output), summary.argmax, summary.mean);
  if (summary.not_finite > 0) text += fmt::format("; {} values are NaN or infinite", summary.not_finite);
  return text + "\n";
}

}  // namespace

Summary summarize(const Tensor& tensor) {
  const std::vector<double> values = as_doubles(tensor);
  Summary summary;
  summary.first = values;
  if (values.size() > most_values_shown) summary.first.resize(most_values_shown / 2);
  size_t finite = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    if (!std::isfinite(values[i])) continue;
    if (finite == 0 || values[i] > summary.max) {
      summary.max = values[i];
      summary.argmax = i;
    }
    summary.min = finite == 0 ? values[i] : std::min(summary.min, values[i]);
    summary.mean += (values[i] - summary.mean) / static_cast<double>(++finite);
  }
  summary.not_finite = values.size() - finite;
  return summary;
}

std::vector<RankedClass> top_classes(const Tensor& scores, const std::vector<std::string>& labels,
                                     size_t count) {
  const std::vector<double> values = as_doubles(scores);
  if (std::any_of(values.begin(), values.end(), [](double value) { return std::isnan(value); })) {
    stop(Code::invalid_input, "the scores hold NaN, so the classes cannot be ranked");
  }
  const std::vector<double> probabilities = probabilities_of(values);
  std::vector<RankedClass> classes;
  for (size_t i = 0; i < values.size(); ++i) classes.push_back({i, labels[i], values[i], probabilities[i]});
  std::stable_sort(classes.begin(), classes.end(),
                   [](const auto& a, const auto& b) { return a.score > b.score; });
  classes.resize(std::min(count, classes.size()));
  return classes;
}

std::string to_text(const OutputCheck& check) {
  constexpr const char* units[] = {" in quantization steps", " of the largest expected magnitude", ""};
  return fmt::format("the largest difference is {:.3g}{}, and the tolerance {:.3g}", check.error,
                     units[static_cast<size_t>(check.unit)], check.tolerance);
}

std::string to_text(const OutputReport& output) {
  const TensorInfo& info = output.info;
  std::string text =
      fmt::format("{}: {} {}", info.name, name_of(info.dtype), to_string(output.values.shape()));
  if (info.quantization) {
    text += fmt::format(", as {} (scale {:.6g}, zero point {})",
                        is_float(output.values.dtype()) ? "real values" : "stored codes",
                        info.quantization->scale, info.quantization->zero_point);
  }
  text += "\n";
  for (const RankedClass& ranked : output.top) {
    text += fmt::format("  {:5.1f}%  {} ({})\n", 100 * ranked.probability, ranked.label, ranked.index);
  }
  if (output.top.empty()) text += values_text(output);
  if (output.check)
    text += fmt::format("  {}: {}\n", output.check->passed() ? "matches" : "DIFFERS", to_text(*output.check));
  return text;
}

}  // namespace sprat::cli
