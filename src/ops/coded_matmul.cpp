#include "ops/coded_matmul.h"

#include "ops/codes.h"
#include "ops/elements.h"
#include "ops/layout.h"

namespace sprat::ops {
namespace {

Status run_coded_matmul(const Call& call) {
  const TensorView& a = call.in[0];
  const TensorView& b = call.in[1];
  const Shape& shape = call.out.shape;
  const bool transposed = call.attrs<MatmulAttrs>().transposed_b != 0;
  const int64_t rows = shape[shape.rank() - 2];
  const int64_t columns = shape.back();
  const int64_t depth = a.shape.back();
  const auto steps = [](const TensorView& x, int64_t at) {
    return (x.dtype == DType::int8 ? int32_t{x.as<int8_t>()[at]} : int32_t{x.as<uint8_t>()[at]}) -
           x.quant.zero_point;
  };
  for (int64_t at = 0; at < call.out.elements(); ++at) {
    const auto first_of_matrix = [&](const Shape& own) {
      int64_t first = 0;
      for (int axis = 0; axis < shape.rank() - 2; ++axis)
        first = first * own[axis] + at / shape.product(axis + 1, shape.rank()) % own[axis];
      return first * own.product(shape.rank() - 2, shape.rank());
    };
    const int64_t row = first_of_matrix(a.shape) + at / columns % rows * depth;
    const int64_t column = first_of_matrix(b.shape) + at % columns * (transposed ? depth : 1);
    int32_t sum = 0;
    for (int64_t k = 0; k < depth; ++k)
      sum += steps(a, row + k) * steps(b, column + k * (transposed ? 1 : columns));
    call.out.as<float>()[at] = static_cast<float>(sum) * (a.quant.scale * b.quant.scale);
  }
  return Status::ok;
}

}  // namespace

constinit const Op coded_matmul_op{.name = "coded_matmul",
                                   .reference = run_coded_matmul,
                                   .macs = [](const Node& node) { return matmul_op.macs(node); }};

Value coded_matmul(Value a, Value b, bool transposed_b) {
  const int last = a.rank() - 1;
  require(holds_codes(a) && holds_codes(b) && last >= 1 && b.rank() == a.rank() &&
              a.dims()[last] == b.dims()[transposed_b ? last : last - 1] &&
              a.dims()[last] <= deepest_coded_matmul,
          "codes of shapes {} and {} cannot be multiplied", a.dims(), b.dims());
  const Dim rows = a.dims()[last - 1];
  const Dim columns = b.dims()[transposed_b ? last - 1 : last];
  const auto product_of = [&](Value x) {
    return with_dim(with_dim(x.dims(), last - 1, rows), last, columns);
  };
  return a.graph().add(coded_matmul_op, {a, b},
                       {DType::float32, broadcast_shapes(product_of(a), product_of(b))},
                       MatmulAttrs{transposed_b ? 1 : 0});
}

}  // namespace sprat::ops
