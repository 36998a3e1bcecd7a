// Functions, norms and reductions from simpler ones.
#include <cmath>
#include <numbers>

#include "emit/legalize/steps.h"

namespace sprat::emit {
namespace {

using namespace lower;

Value of(Unary kind, Value x) { return ops::unary(kind, x); }
Value is_below(Value x, double limit) { return ops::binary(Binary::less, x, limit); }
Value is_above(Value x, double limit) { return ops::binary(Binary::greater, x, limit); }

// Narrower ones are widened first.
bool is_usual_integer(DType dtype) { return dtype == DType::int32 || dtype == DType::int64; }

// Abramowitz and Stegun's formula 7.1.26, which is within 1.5e-7.
Value error_function(Value x) {
  const Value t = of(Unary::reciprocal, of(Unary::abs, x) * 0.3275911 + 1);
  Value sum = t * 1.061405429;
  for (const double term : {-1.453152027, 1.421413741, -0.284496736, 0.254829592}) sum = (sum + term) * t;
  const Value distant = of(Unary::sign, x) * (1 - sum * of(Unary::exp, of(Unary::neg, x * x)));
  // Near zero that bound would be all of the result.
  const Value close = x * (1 - x * x * (1.0 / 3)) * (2 * std::numbers::inv_sqrtpi);
  return ops::where(is_below(of(Unary::abs, x), 0.05), close, distant);
}

Value composed_float_function(const UnaryAttrs& attrs, Value x) {
  const auto root_of_rest = [&] { return of(Unary::sqrt, (1 - x) * (x + 1)); };
  switch (attrs.kind) {
    case Unary::silu:
      return x * of(Unary::sigmoid, x);
    case Unary::hardswish:
      return x * of(Unary::hardsigmoid, x);
    case Unary::hardsigmoid:
      return ops::binary(Binary::add, x, number_like(x, 3), {0, 6}) * (1.0 / 6);
    case Unary::gelu_tanh:
      return x * of(Unary::sigmoid,
                    x * (x * x * 0.044715 + 1) * (2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi));
    case Unary::leaky_relu:
      return ops::where(is_above(x, 0), x, x * double{attrs.alpha});
    case Unary::elu:
      return ops::where(is_above(x, 0), x, of(Unary::expm1, x * double{attrs.beta}) * double{attrs.alpha});
    case Unary::reciprocal:
      return number_like(x, 1) / x;
    case Unary::expm1:
      return of(Unary::tanh, x * 0.5) * (of(Unary::exp, x) + 1);
    case Unary::log1p:
      return ops::where(is_below(of(Unary::abs, x), 0.01), x * (1 - x * (0.5 - x * (1.0 / 3))),
                        of(Unary::log, x + 1));
    case Unary::log2:
      return of(Unary::log, x) * std::numbers::log2e;
    case Unary::log10:
      return of(Unary::log, x) * std::numbers::log10e;
    case Unary::erf:
      return error_function(x);
    case Unary::tan:
      return of(Unary::sin, x) / of(Unary::cos, x);
    case Unary::asin:
      return ops::binary(Binary::atan2, x, root_of_rest());
    case Unary::acos:
      return ops::binary(Binary::atan2, root_of_rest(), x);
    case Unary::atan:
      return ops::binary(Binary::atan2, x, 1);
    case Unary::sinh:
      return of(Unary::tanh, x) * of(Unary::cosh, x);
    case Unary::cosh:
      return of(Unary::exp, x - std::numbers::ln2) + of(Unary::exp, -std::numbers::ln2 - x);
    case Unary::asinh: {
      // The square of a large number would overflow.
      const Value size = of(Unary::abs, x);
      const Value close = of(Unary::log1p, size + x * x / (of(Unary::sqrt, x * x + 1) + 1));
      return of(Unary::sign, x) *
             ops::where(is_above(size, 1e4), of(Unary::log, size) + std::numbers::ln2, close);
    }
    case Unary::acosh:
      return of(Unary::log1p, (x - 1) + of(Unary::sqrt, x - 1) * of(Unary::sqrt, x + 1));
    case Unary::atanh:
      return (of(Unary::log1p, x) - of(Unary::log1p, of(Unary::neg, x))) * 0.5;
    case Unary::trunc:
      return ops::where(is_below(x, 0), of(Unary::ceil, x), of(Unary::floor, x));
    case Unary::is_nan:
      return ops::binary(Binary::not_equal, x, x);
    case Unary::is_inf:
      return ops::binary(Binary::equal, of(Unary::abs, x), HUGE_VAL);
    default:
      return {};
  }
}

// On integers, the clamp's own rule turns each bound into an element.
Value composed_clamp(Value x, const Bounds& bounds) {
  Graph& graph = x.graph();
  for (const auto& [kind, bound] :
       {std::pair(Binary::maximum, bounds.min), std::pair(Binary::minimum, bounds.max)}) {
    if (bound == (kind == Binary::maximum ? Bounds().min : Bounds().max)) continue;
    const Shape ones = filled_shape(x.rank(), 1);
    const Value limit =
        x.quant() ? ops::quantize(ops::full(graph, {DType::float32, ones}, bound), x.dtype(), x.quant())
                  : ops::clamp(ops::full(graph, {x.dtype(), ones}, 0), {bound, bound});
    x = graph.add(ops::binary_op, {x, limit}, x.open_type(), BinaryAttrs{kind});
  }
  return x;
}

Value composed_unary(Value node) {
  const auto& attrs = node.attrs<UnaryAttrs>();
  if (attrs.kind == Unary::clamp)
    return composed_clamp(node.quant() ? node.input(0) : ops::retag(node.input(0), {}),
                          {attrs.alpha, attrs.beta});
  if (node.quant()) return {};
  const Value x = ops::retag(node.input(0), {});
  const bool is_flag = x.dtype() == DType::boolean;
  if (attrs.kind == Unary::logical_not && !is_flag) return ops::binary(Binary::equal, x, 0);
  if (attrs.kind == Unary::bitwise_not) return is_flag ? ~x : -1 - x;
  if (is_float(x.dtype())) return x.dtype() == DType::float32 ? composed_float_function(attrs, x) : Value();
  if (attrs.kind == Unary::is_nan || attrs.kind == Unary::is_inf)
    return ops::full(x.graph(), node.open_type(), 0);
  if (attrs.kind >= Unary::ceil && attrs.kind <= Unary::trunc) return x;
  if (attrs.kind == Unary::square) return x * x;
  if (attrs.kind == Unary::neg) return 0 - x;
  if (attrs.kind == Unary::abs) return ops::where(is_below(x, 0), 0 - x, x);
  return attrs.kind == Unary::sign
             ? ops::cast(is_above(x, 0), x.dtype()) - ops::cast(is_below(x, 0), x.dtype())
             : Value();
}

Value composed_binary(Value node) {
  if (node.quant()) return {};
  const Binary kind = node.attrs<BinaryAttrs>().kind;
  const Value a = node.input(0);
  const Value b = node.input(1);
  if (kind == Binary::prelu) return ops::clamp(a, {.min = 0}) + ops::clamp(a, {.max = 0}) * b;
  if (kind == Binary::trunc_divide) return is_float(a.dtype()) ? of(Unary::trunc, a / b) : a / b;
  if (kind == Binary::remainder && is_usual_integer(a.dtype())) {
    const Value rest = ops::binary(Binary::fmod, a, b);
    const Value differs = ops::binary(Binary::not_equal, is_below(rest, 0), is_below(b, 0));
    return ops::where(differs & ops::binary(Binary::not_equal, rest, 0), rest + b, rest);
  }
  if (kind == Binary::fmod && (is_float(a.dtype()) || is_usual_integer(a.dtype())))
    return of(Unary::sign, a) * ops::binary(Binary::remainder, of(Unary::abs, a), of(Unary::abs, b));
  if (kind == Binary::bitwise_xor && a.dtype() == DType::boolean) return ops::binary(Binary::not_equal, a, b);
  return {};
}

Value composed_norm(Value node) {
  const auto& attrs = node.attrs<NormAttrs>();
  const auto mean = [](Value x) { return ops::reduce(Reduce::mean, x, x.rank() - 1, x.rank()); };
  const Value x = attrs.rms != 0 ? node.input(0) : node.input(0) - mean(node.input(0));
  Value y = x * of(Unary::rsqrt, mean(of(Unary::square, x)) + double{attrs.epsilon});
  if (passes::scalar_of(node.input(1)) != 1.0) y = y * node.input(1);
  return passes::scalar_of(node.input(2)) == 0.0 ? y : y + node.input(2);
}

// A row of nothing but minus infinity is raised to zeros, and its result multiplied by zero.
Value composed_softmax(Value node) {
  SoftmaxAttrs attrs = node.attrs<SoftmaxAttrs>();
  if (std::exchange(attrs.zero_masked_rows, 0) == 0) return {};
  const Value x = node.input(0);
  const int last = x.rank() - 1;
  if (x.quant()) return passes::with_attrs(node, attrs);
  const Value sees = ops::binary(Binary::not_equal, ops::reduce(Reduce::max, x, last, last + 1), -HUGE_VAL);
  const Value floors = ops::where(sees, number_like(x, -HUGE_VAL), number_like(x, 0));
  return ops::softmax(ops::binary(Binary::maximum, x, floors), last, attrs) * ops::cast(sees, x.dtype());
}

// As [outer, 1, count, inner], which is an image with one row.
Value composed_reduce(Value node) {
  const auto& attrs = node.attrs<ReduceAttrs>();
  const Value x = node.input(0);
  if (x.rank() == 4 && attrs.last == 3 && attrs.first == (attrs.kind == Reduce::mean ? 1 : 2)) return {};
  const Dims& dims = x.dims();
  const Dims image = {dims.product(0, attrs.first), 1, dims.product(attrs.first, attrs.last),
                      dims.product(attrs.last, x.rank())};
  const Value y = x.graph().add(ops::reduce_op, {ops::reshape(x, image)},
                                node.open_type().with_shape(with_dim(image, 2, 1)),
                                ReduceAttrs{attrs.kind, attrs.kind == Reduce::mean ? 1 : 2, 3});
  return ops::reshape(y, node.dims());
}

Value composed_matmul(Value node) {
  const Value a = node.input(0);
  const Value b = node.input(1);
  const int rank = node.rank();
  if (node.quant()) return {};
  const bool is_transposed = node.attrs<MatmulAttrs>().transposed_b != 0;
  if (!is_float(node.dtype())) {
    const Value rows = is_transposed ? b : ops::move_axis(b, rank - 1, rank - 2);
    const Value products = with_new_axis(a, rank - 1) * with_new_axis(rows, rank - 2);
    return ops::reshape(ops::reduce(Reduce::sum, products, rank, rank + 1), node.dims());
  }
  if (rank == 3) return {};
  const Dims batch = part_of(node.dims(), 0, rank - 2);
  const auto stacked = [&](Value x) {
    const Dims matrix = part_of(x.dims(), rank - 2, rank);
    return ops::reshape(ops::broadcast_to(x, joined(batch, matrix)), joined({batch.elements()}, matrix));
  };
  return ops::reshape(ops::matmul(stacked(a), stacked(b), is_transposed), node.dims());
}

// Its weights or its bias come from the inputs.
Value composed_linear(Value node) {
  if (node->inputs.size() != 3 || node.dtype() != DType::float32) return {};
  const Value x = node.input(0);
  const Value rows = ops::reshape(x, {1, x.dims().product(0, x.rank() - 1), x.dims().back()});
  return ops::reshape(ops::matmul(rows, node.input(1), true), node.dims()) + node.input(2);
}

// Only a descending order is common, and negating a float turns the other into that.
Value composed_argsort(Value node) {
  const Value x = node.input(0);
  if (node.attrs<ArgsortAttrs>().descending != 0) return {};
  return ops::argsort(is_float(x.dtype()) ? of(Unary::neg, x) : -1 - x, x.rank() - 1, node.dims().back(),
                      true);
}

}  // namespace

Value composed_arithmetic(Value node) {
  if (node.is(ops::unary_op)) return composed_unary(node);
  if (node.is(ops::binary_op)) return composed_binary(node);
  if (node.is(ops::layer_norm_op)) return composed_norm(node);
  if (node.is(ops::softmax_op)) return composed_softmax(node);
  if (node.is(ops::reduce_op)) return composed_reduce(node);
  if (node.is(ops::matmul_op)) return composed_matmul(node);
  if (node.is(ops::linear_op)) return composed_linear(node);
  return node.is(ops::argsort_op) ? composed_argsort(node) : Value();
}

}  // namespace sprat::emit
