#include "sprat/measure/closeness.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/failure.h"
#include "measure/graph_facts.h"

namespace sprat::measure {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

double distance(double a, double b) {
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  return std::isfinite(a) && std::isfinite(b) ? std::abs(a - b) : infinity;
}

std::optional<float> dequantized_step(const GraphInfo& graph, size_t output) {
  if (output >= graph.outputs.size()) return {};
  const NodeInfo* node = &graph.nodes[graph.outputs[output]];
  while (moves_values(*node)) node = &graph.nodes[node->inputs[0]];
  if (node->op != "dequantize") return {};
  const std::optional<Quantization>& codes = graph.nodes[node->inputs[0]].quantization;
  return codes ? std::optional(codes->scale) : std::nullopt;
}

}  // namespace

Result<void> Closeness::add(const Tensor& reference, const Tensor& actual) {
  return guarded({}, [&] {
    if (reference.elements() != actual.elements()) {
      fail(Code::invalid_input, "shapes {} and {} cannot be compared", reference.shape(), actual.shape());
    }
    const auto add_all = [this](auto wanted, auto got) {
      Closeness sums = *this;  // Which the compiler can keep in registers.
      for (size_t i = 0; i < wanted.size(); ++i) {
        const double value = wanted[i], difference = distance(value, got[i]);
        sums.max_difference_ = std::max(sums.max_difference_, difference);
        sums.noise_ += difference * difference;
        if (!std::isfinite(value)) continue;
        sums.max_magnitude_ = std::max(sums.max_magnitude_, std::abs(value));
        sums.signal_ += value * value;
      }
      *this = sums;
    };
    if (reference.dtype() == DType::float32 && actual.dtype() == DType::float32)
      return add_all(reference.values<float>(), actual.values<float>());
    add_all(unwrap(reference.to(DType::float64)).values<double>(),
            unwrap(actual.to(DType::float64)).values<double>());
  });
}

double Closeness::relative_error() const {
  return max_difference_ == 0 ? 0 : max_difference_ / max_magnitude_;
}

double Closeness::snr_db() const { return noise_ == 0 ? infinity : 10 * std::log10(signal_ / noise_); }

Result<Tensor> real_values(const Tensor& tensor, const std::optional<Quantization>& quantization) {
  return quantization && !is_float(tensor.dtype()) ? dequantize(tensor, *quantization) : tensor;
}

std::optional<float> output_step(const MethodInfo& method, const PlanInfo& plan, size_t output) {
  if (const auto& quantization = method.outputs[output].quantization) return quantization->scale;
  const std::optional<float> step = dequantized_step(plan.imported, output);
  return step ? step : dequantized_step(plan.optimized, output);
}

}  // namespace sprat::measure
