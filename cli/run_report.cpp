#include "run_report.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "failure.h"

namespace sprat::cli {
namespace {

constexpr size_t most_values_shown = 16;

// Dequantized values show no more decimals than their step warrants.
std::string format_value(Exact exact, const OutputReport& output) {
  if (!is_float(output.values.dtype())) return data::number_text(exact);
  const double value = exact.nearest;
  if (!output.info.quantization) return fmt::format("{:.6g}", value);
  const double decimals = std::ceil(-std::log10(output.info.quantization->scale));
  return fmt::format("{:.{}f}", value, static_cast<int>(std::clamp(decimals, 2.0, 12.0)));
}

std::string values_text(const OutputReport& output) {
  const Summary summary = summarize(output.values);
  std::string text;
  for (const Exact value : summary.first) text += (text.empty() ? "  " : " ") + format_value(value, output);
  if (std::ssize(summary.first) == output.values.elements()) return text.empty() ? text : text + "\n";
  if (std::cmp_equal(summary.not_finite, output.values.elements()))
    return text + " ...\n  all values are NaN or infinite\n";
  text += fmt::format(" ...\n  min {}, max {} at index {}, mean {:.6g}", format_value(summary.min, output),
                      format_value(summary.max, output), summary.argmax, summary.mean);
  if (summary.not_finite > 0)
    text += fmt::format("; besides, {} values are NaN or infinite", summary.not_finite);
  return text + "\n";
}

}  // namespace

Summary summarize(const Tensor& tensor) {
  const data::ExactValues values(tensor);
  Summary summary;
  const size_t shown = values.size() > most_values_shown ? most_values_shown / 2 : values.size();
  for (size_t i = 0; i < shown; ++i) summary.first.push_back(values[i]);
  size_t finite = 0;
  long double sum = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    const Exact value = values[i];
    if (!std::isfinite(value.nearest)) continue;
    if (finite == 0 || value > summary.max) {
      summary.max = value;
      summary.argmax = i;
    }
    if (finite++ == 0 || value < summary.min) summary.min = value;
    sum += value.nearest;
  }
  summary.not_finite = values.size() - finite;
  if (finite > 0) summary.mean = static_cast<double>(sum / finite);
  if (finite == 0 && summary.not_finite > 0) summary.min.nearest = summary.max.nearest = summary.mean = NAN;
  return summary;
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
  text += output.ranking ? data::to_text(*output.ranking) : values_text(output);
  if (output.check)
    text += fmt::format("  {}: {}\n", output.check->passed() ? "matches" : "DIFFERS", to_text(*output.check));
  return text;
}

}  // namespace sprat::cli
