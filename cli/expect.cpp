#include "expect.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "failure.h"

namespace sprat::cli {
namespace {

Shape squeezed(const Shape& shape) {
  Shape rest;
  for (const int64_t dim : shape) {
    if (dim != 1) rest.push_back(dim);
  }
  return rest;
}

// A tensor's elements, or if they are codes, what they stand for.
class Reals {
 public:
  Reals(const Tensor& tensor, const std::optional<Quantization>& codes)
      : stored_(tensor), codes_(codes && !is_float(tensor.dtype()) ? *codes : Quantization()) {}

  size_t size() const { return stored_.size(); }
  Exact operator[](size_t index) const {
    if (codes_.zero_point == 0 && codes_.scale == 1) return stored_[index];
    return {(stored_[index].nearest - codes_.zero_point) * codes_.scale};
  }

 private:
  data::ExactValues stored_;
  Quantization codes_;
};

double distance(Exact a, Exact b) {
  if (a == b || (std::isnan(a.nearest) && std::isnan(b.nearest))) return 0;
  return std::isfinite(a - b) ? std::abs(a - b) : std::numeric_limits<double>::infinity();
}

// What an error in an ordinary element is measured against: the largest magnitude, unless that belongs to a
// mask's -1e9 or an outlier, and would hide every error in the rest. A mask may fill most of a tensor, so
// equal magnitudes count once. Sixteen times the lower quartile is about the largest of a normal sample.
double usual_magnitude(const Reals& expected) {
  std::vector<double> magnitudes;
  for (size_t i = 0; i < expected.size(); ++i) {
    if (const double value = expected[i].nearest; std::isfinite(value)) magnitudes.push_back(std::abs(value));
  }
  if (magnitudes.empty()) return 0;
  std::ranges::sort(magnitudes);
  magnitudes.erase(std::unique(magnitudes.begin(), magnitudes.end()), magnitudes.end());
  return std::min(magnitudes.back(), std::max(1.0, 16 * magnitudes[(magnitudes.size() - 1) / 4]));
}

// Half precision cannot hold 1e-4.
double usual_tolerance(DType dtype) {
  return dtype == DType::float16 ? 2e-3 : dtype == DType::bfloat16 ? 2e-2 : 1e-4;
}

}  // namespace

OutputCheck check_output(const Tensor& output, const Tensor& expected, const TensorInfo& info,
                         std::optional<float> step, std::optional<double> tolerance) {
  using enum OutputCheck::Unit;
  if (squeezed(output.shape()) != squeezed(expected.shape())) {
    fail(Code::invalid_input, "output '{}' has shape {}, and the expected array has shape {}", info.name,
         to_string(output.shape()), to_string(expected.shape()));
  }
  const Reals found(output, info.quantization), wanted(expected, info.quantization);
  OutputCheck check = {.unit = step ? steps : is_float(output.dtype()) ? relative : absolute};
  const bool is_relative = check.unit == relative;
  check.tolerance = tolerance.value_or(is_relative ? usual_tolerance(output.dtype()) : step ? 1 : 0);
  const double unit = is_relative ? usual_magnitude(wanted) : step.value_or(1);
  for (size_t i = 0; i < wanted.size(); ++i) {
    double error = distance(found[i], wanted[i]);
    if (error != 0 && std::isfinite(error))
      error /= is_relative ? std::max(unit, std::abs(wanted[i].nearest)) : unit;
    if (error > check.error) check = {check.unit, error, check.tolerance, i, found[i], wanted[i]};
  }
  // Two dequantized values that are one step apart differ by a little more or less than the step.
  if (step) check.error = std::round(100 * check.error) / 100;
  return check;
}

std::string to_text(const OutputCheck& check) {
  constexpr const char* units[] = {" in quantization steps", " of the expected magnitude", ""};
  std::string text = fmt::format("the largest difference is {:.3g}{}, and the tolerance {:.3g}", check.error,
                                 units[static_cast<size_t>(check.unit)], check.tolerance);
  if (check.passed()) return text;
  const auto shown = [&](Exact value) {
    return check.unit == OutputCheck::Unit::absolute ? data::number_text(value)
                                                     : fmt::format("{:.7g}", value.nearest);
  };
  return fmt::format("{}; element {} is {}, not {}", text, check.index, shown(check.found),
                     shown(check.expected));
}

}  // namespace sprat::cli
