#include "api/check_inputs.h"

#include "base/failure.h"

namespace sprat {
namespace {

bool takes_shape(const TensorInfo& info, const Shape& shape) {
  if (!info.dynamic) return shape == info.shape;
  if (info.undeclared()) return true;
  if (shape.rank() != info.shape.rank()) return false;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] < 0 || (info.shape[axis] >= 0 && shape[axis] > info.shape[axis])) return false;
  }
  return true;
}

const char* shape_hint(const TensorInfo& info, const Shape& given) {
  if (given.rank() == 4 && takes_shape(info, {given[0], given[3], given[1], given[2]})) {
    return ". That looks channels-last (NHWC), and the model takes channels first (NCHW): transpose it by "
           "(0, 3, 1, 2)";
  }
  if (given.rank() == 4 && takes_shape(info, {given[0], given[2], given[3], given[1]})) {
    return ". That looks channels-first (NCHW), and the model takes channels last (NHWC): transpose it by "
           "(0, 2, 3, 1)";
  }
  if (given.rank() + 1 == info.shape.rank()) {
    Shape batched = {1};
    for (const int64_t dim : given) batched.push_back(dim);
    if (takes_shape(info, batched)) return ". It lacks the batch dimension";
  }
  if (info.dynamic && given.rank() == info.shape.rank())
    return ". Export the model with a larger bound to take it";
  return "";
}

void check_input(const TensorInfo& info, const Tensor& tensor) {
  if (tensor.dtype() != info.dtype && !info.undeclared()) {
    const bool needs_codes = info.quantization && is_float(tensor.dtype());
    fail(Code::invalid_input, "input '{}' must be {}, but is {}{}", printable(info.name), info.dtype,
         tensor.dtype(),
         needs_codes ? ". It is quantized: convert real values with its scale and zero point first" : "");
  }
  check_input_shape(info, tensor.shape());
  if (tensor.elements() == 0) return;
  if (tensor.data() == nullptr) fail(Code::invalid_input, "input '{}' has no data", printable(info.name));
  if (reinterpret_cast<uintptr_t>(tensor.data()) % byte_size(tensor.dtype()) != 0) {
    fail(Code::invalid_input, "the data of input '{}' is not aligned to its element size",
         printable(info.name));
  }
}

}  // namespace

void check_input_shape(const TensorInfo& info, const Shape& shape) {
  if (takes_shape(info, shape)) return;
  fail(Code::invalid_input, "input '{}' must have shape {}{}, but has shape {}{}", printable(info.name),
       info.shape, info.dynamic ? " at most" : "", shape, shape_hint(info, shape));
}

void check_inputs(const MethodInfo& method, std::span<const Tensor> inputs) {
  if (inputs.size() != method.inputs.size()) {
    fail(Code::invalid_input, "method '{}' takes {} input{}, but got {}", printable(method.name),
         method.inputs.size(), method.inputs.size() == 1 ? "" : "s", inputs.size());
  }
  for (size_t i = 0; i < inputs.size(); ++i) check_input(method.inputs[i], inputs[i]);
}

}  // namespace sprat
