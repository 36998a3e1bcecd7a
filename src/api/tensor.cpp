#include "sprat/tensor.h"

#include "base/checked.h"
#include "ops/elementwise.h"
#include "ops/layout.h"
#include "ops/quantize.h"

namespace sprat {
namespace {

Tensor new_tensor(DType dtype, const Shape& shape) {
  const Buffer buffer(byte_size(dtype, checked_elements(shape)));
  return Tensor::borrow(dtype, shape, buffer.data(), buffer.owner());
}

// Applies operators to a tensor, so that conversions here round exactly as they do inside a model.
template <class Build>
Result<Tensor> compute(const Tensor& tensor, Build build) {
  Result<Tensor> result = guarded({}, [&] {
    Graph graph;
    const Value value = build(
        graph.constant({tensor.dtype(), tensor.shape()}, Bytes(tensor.data(), tensor.bytes(), nullptr)));
    Tensor copy = new_tensor(value.dtype(), value.shape());
    if (copy.bytes() != 0) std::memcpy(copy.data(), evaluate(value).data(), copy.bytes());
    return copy;
  });
  if (!result && result.error().code == Code::invalid_model)
    return Error{Code::invalid_input, result.error().message};
  return result;
}

}  // namespace

Result<Tensor> Tensor::zeros(DType dtype, const Shape& shape) {
  for (const int64_t dim : shape) {
    if (dim < 0)
      return Error{Code::invalid_input, "shape " + to_string(shape) + " has an open or negative dimension"};
  }
  return guarded({}, [&] { return new_tensor(dtype, shape); });
}

Tensor Tensor::borrow(DType dtype, const Shape& shape, void* data, std::shared_ptr<void> owner) {
  Tensor tensor;
  tensor.dtype_ = dtype;
  tensor.shape_ = shape;
  tensor.data_ = data;
  tensor.owner_ = std::move(owner);
  return tensor;
}

Result<Tensor> Tensor::to(DType dtype) const {
  return compute(*this, [&](Value x) { return ops::cast(x, dtype); });
}

Result<Tensor> quantize(const Tensor& reals, DType dtype, const Quantization& quantization) {
  return compute(reals, [&](Value x) {
    return ops::quantize(ops::cast(x, DType::float32), dtype, {quantization.scale, quantization.zero_point},
                         {.min = quantization.quant_min, .max = quantization.quant_max});
  });
}

Result<Tensor> dequantize(const Tensor& codes, const Quantization& quantization) {
  return compute(codes, [&](Value x) {
    return ops::dequantize(ops::retag(x, {quantization.scale, quantization.zero_point}));
  });
}

}  // namespace sprat
