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
  const int last = scores.rank() - 1;
  const Value rivals =
      options.sinks
          ? ops::concat({scores, ops::broadcast_to(options.sinks, with_dim(scores.dims(), last, 1))}, last)
          : scores;
  Value weights = ops::softmax(rivals, last, {.zero_masked_rows = options.zero_masked_rows ? 1 : 0});
  if (options.sinks) weights = ops::slice_axis(weights, last, 0, scores.dims()[last]);
  return {products, capped, scores, weights, multiply(weights, values, false)};
}

Value in_heads(Value x, int64_t heads) {
  require(x.rank() == 3 && heads > 0 && x.dims()[2] % heads == 0, "shape {} does not divide into {} heads",
          x.dims(), heads);
  return ops::reshape(x, spliced(x.dims(), 2, 3, {heads, x.dims()[2] / heads}));
}

Value split_heads(Value x, int64_t heads) { return ops::move_axis(in_heads(x, heads), 2, 1); }

Value join_heads(Value x) {
  const Dims& shape = x.dims();
  return ops::reshape(ops::move_axis(x, 1, 2), {shape[0], shape[2], shape[1] * shape[3]});
}

// Each spelling is one that a pass knows.
Value rotated(Value x, Value cosines, Value sines, bool interleaved) {
  const int last = x.rank() - 1;
  require(cosines.rank() == x.rank() && cosines.dims() == sines.dims(),
          "tables of shapes {} and {} do not fit the input {}", cosines.dims(), sines.dims(), x.dims());
  const Dim pairs = cosines.dims()[last];
  const Value part = ops::slice_axis(x, last, 0, 2 * pairs);
  Value turned;
  if (interleaved) {
    const Value split = ops::reshape(part, spliced(x.dims(), last, last + 1, {pairs, 2}));
    const Value a = without_axis(ops::slice_axis(split, last + 1, 0, 1), last + 1);
    const Value b = without_axis(ops::slice_axis(split, last + 1, 1, 1), last + 1);
    turned = ops::concat(
        {with_new_axis(a * cosines - b * sines, last + 1), with_new_axis(a * sines + b * cosines, last + 1)},
        last + 1);
  } else {
    const Value negated = ops::unary(Unary::neg, ops::slice_axis(part, last, pairs, pairs));
    turned = part * ops::concat({cosines, cosines}, last) +
             ops::concat({negated, ops::slice_axis(part, last, 0, pairs)}, last) *
                 ops::concat({sines, sines}, last);
  }
  return ops::concat(
      {ops::reshape(turned, part.dims()), ops::slice_axis(x, last, 2 * pairs, x.dims()[last] - 2 * pairs)},
      last);
}

double usual_scale(Value queries) {
  return 1 / std::sqrt(static_cast<double>(queries.dims().back().pinned()));
}

Value mask_as_bias(Value allowed, DType dtype) {
  const auto number = [&](double value) { return ops::full(allowed.graph(), {dtype, {}}, value); };
  return ops::where(allowed, number(0), number(-HUGE_VAL));
}

}  // namespace sprat::lower
