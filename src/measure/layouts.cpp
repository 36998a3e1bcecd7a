#include "measure/layouts.h"

#include "base/failure.h"
#include "emit/formats.h"
#include "ops/layout.h"
#include "sprat/measure/closeness.h"

namespace sprat::measure {

Tensor turned_to(const Tensor& tensor, const Shape& shape) {
  const auto fits = [&](const Shape& own) {
    return std::ranges::equal(own, shape,
                              [](int64_t size, int64_t wanted) { return wanted < 0 || size == wanted; });
  };
  if (tensor.shape().rank() != 4 || fits(tensor.shape())) return tensor;
  for (const Shape& order : {Shape{0, 2, 3, 1}, Shape{0, 3, 1, 2}}) {
    if (fits(permuted(tensor.shape(), order))) return emit::in_file_order(tensor, order);
  }
  return tensor;
}

std::optional<std::vector<Tensor>> turned_inputs(std::span<const Tensor> inputs, const MethodInfo& from,
                                                 const MethodInfo& to) {
  if (inputs.size() != to.inputs.size()) return {};
  std::vector<Tensor> turned;
  bool has_turned = false;
  for (const TensorInfo& info : to.inputs) {
    const size_t i = turned.size();
    const Tensor reals = turned_to(unwrap(real_values(inputs[i], from.inputs[i].quantization)), info.shape);
    has_turned |= reals.shape() != inputs[i].shape();
    const bool takes_codes = info.quantization && !is_float(info.dtype) && is_float(reals.dtype());
    turned.push_back(
        unwrap(takes_codes ? quantize(reals, info.dtype, *info.quantization) : reals.to(info.dtype)));
  }
  return has_turned ? std::optional(turned) : std::nullopt;
}

}  // namespace sprat::measure
