#include "import/lower/attention.h"

#include <cmath>

#include "import/lower/compose.h"

namespace sprat::lower {
namespace {

// Each head of b serves a group of a's heads, whose rows are stacked.
Value grouped_product(Value a, Value b, bool transposed_b) {
  const Dims& shape = a.dims();
  const Dim groups = b.dims()[1];
  require(groups > 0 && shape[1] % groups == 0, "{} heads do not divide into {} groups", shape[1], groups);
  const Value y = ops::matmul(ops::reshape(a, {shape[0], groups, shape[1] / groups * shape[2], shape[3]}), b,
                              transposed_b);
  return ops::reshape(y, with_dim(shape, 3, y.dims()[3]));
}

}  // namespace

Attended attention(Value queries, Value keys, Value values, const AttentionOptions& options) {
  const auto multiply = options.grouped ? grouped_product : ops::matmul;
  const double cap = options.softcap;
  const Value products = multiply(queries, keys, true) * options.scale;
  const Value capped = cap > 0 ? ops::unary(Unary::tanh, products / cap) * cap : products;
  Value scores = capped;
  if (const Value mask = options.mask) {
    const DType dtype = capped.dtype();
    scores = capped + (mask.dtype() == DType::boolean ? mask_as_bias(mask, dtype) : ops::cast(mask, dtype));
  }
  const Value weights =
      ops::softmax(scores, scores.rank() - 1, {.zero_masked_rows = options.zero_masked_rows ? 1 : 0});
  return {products, capped, scores, weights, multiply(weights, values, false)};
}

double usual_scale(Value queries) {
  return 1 / std::sqrt(static_cast<double>(queries.dims().back().pinned()));
}

Value mask_as_bias(Value allowed, DType dtype) {
  const auto number = [&](double value) { return ops::full(allowed.graph(), {dtype, {}}, value); };
  return ops::where(allowed, number(0), number(-HUGE_VAL));
}

}  // namespace sprat::lower
