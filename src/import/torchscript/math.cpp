// Arithmetic, activations and reductions.
#include <cmath>

#include "import/torchscript/operators.h"

namespace sprat::torchscript {
namespace {

using namespace aten;

// Activations

template <Unary Kind>
Item activation(Arguments& args) {
  return ops::unary(Kind, args.tensor(0));
}

Item hardtanh(Arguments& args) {
  return call(args.graph, "aten::hardtanh.out",
              {args[0], args.has(1) ? args[1] : whole(-1), args.has(2) ? args[2] : whole(1)});
}
Item relu6(Arguments& args) { return call(args.graph, "aten::hardtanh.out", {args[0], 0.0, 6.0}); }
Item clamp_max(Arguments& args) { return call(args.graph, "aten::clamp.out", {args[0], {}, args[1]}); }
Item add_relu(Arguments& args) { return compose(args.graph, "relu", {delegate("aten::add.out", args)}); }

constexpr double selu_alpha = 1.6732632423543772;
constexpr double selu_scale = 1.0507009873554805;

Item selu(Arguments& args) { return call(args.graph, "aten::elu.out", {args[0], selu_alpha, selu_scale}); }

Item celu(Arguments& args) {
  return ops::unary(Unary::elu, args.tensor(0), args.real(1, 1), 1 / args.real(1, 1));
}

Item prelu(Arguments& args) {
  const Value x = args.tensor(0);
  const Value slopes = args.tensor(1);
  return ops::binary(Binary::prelu, x,
                     x.rank() < 2 ? ops::reshape(slopes, {}) : along_axis(slopes, 1, x.rank()));
}

// log(1 + exp(x)), in a form that does not overflow.
Value softplus_of(Value x) {
  const Value small = ops::unary(Unary::exp, ops::unary(Unary::neg, ops::unary(Unary::abs, x)));
  return ops::clamp(x, {.min = 0}) + ops::unary(Unary::log1p, small);
}

// (x, beta, threshold)
Item softplus(Arguments& args) {
  const Value x = args.tensor(0);
  const Value scaled = x * args.real(1, 1);
  return ops::where(ops::binary(Binary::greater, scaled, args.real(2, 20)), x,
                    softplus_of(scaled) / args.real(1, 1));
}

Item mish(Arguments& args) { return args.tensor(0) * ops::unary(Unary::tanh, softplus_of(args.tensor(0))); }
Item log_sigmoid(Arguments& args) { return 0 - softplus_of(0 - args.tensor(0)); }

Item threshold(Arguments& args) {
  const Value x = args.tensor(0);
  const Value low =
      ops::binary(Binary::less_equal, widen(x), args[1].as_tensor(args.graph, widened(x.dtype())));
  return ops::where(low, args[2].as_tensor(args.graph, x.dtype()), x);
}

// (x, probability, training). `Whole` drops channels, and `Alpha` keeps the mean and variance of SELU's
// output.
template <bool Whole, bool Alpha>
Item dropout(Arguments& args) {
  const Value x = args.tensor(0);
  const double dropped = args.real(1);
  if (!args.flag(2) || dropped == 0) return x;
  if (dropped == 1) return x * 0;
  Shape shape = x.shape();
  for (int axis = 2; Whole && axis < x.rank(); ++axis) shape[axis] = 1;
  const Value draws = ops::draw(args.graph, Distribution::uniform, DType::float32, shape);
  const Value kept = ops::cast(ops::binary(Binary::greater_equal, draws, dropped), x.dtype());
  if (!Alpha) return x * (kept / (1 - dropped));
  constexpr double limit = selu_alpha * selu_scale;  // A dropped element is as SELU of minus infinity.
  const double scale = 1 / std::sqrt((limit * limit * dropped + 1) * (1 - dropped));
  return (x * kept + (kept - (1 - dropped)) * limit) * scale;
}

// Arithmetic

Item floor_divide(Arguments& args) {
  return compose(args.graph, "div", {args[0], args[1], std::string("floor")});
}

// (x, a, b, value)
template <Binary Kind>
Item add_combined(Arguments& args) {
  const DType result = result_type({args[0], args[1], args[2]});
  const auto operand = [&](size_t i) { return widen(args[i].as_tensor(args.graph, result)); };
  const Value scaled = args.has(3) ? operand(1) * args[3].as_tensor(args.graph, widened(result)) : operand(1);
  return ops::narrow(operand(0) + ops::binary(Kind, scaled, operand(2)), result);
}

// From the nearer end, so that a weight of 1 gives that end exactly.
Item lerp(Arguments& args) {
  const DType result = result_type({args[0], args[1], args[2]});
  const auto operand = [&](size_t i) { return args[i].as_tensor(args.graph, widened(result)); };
  const Value weight = operand(2);
  const Value near_start = ops::binary(Binary::less, ops::unary(Unary::abs, weight), 0.5);
  const Value end = args[2].is_tensor() ? ops::where(near_start, operand(0), operand(1))
                                        : operand(std::abs(args.real(2)) < 0.5 ? 0 : 1);
  return ops::narrow(end + (operand(1) - operand(0)) * ops::where(near_start, weight, weight - 1), result);
}

Item square(Arguments& args) { return compose(args.graph, "pow", {args[0], whole(2)}); }

// The sign of NaN is 0 in PyTorch, and NaN in ExecuTorch.
Item sign(Arguments& args) {
  const Value x = args.tensor(0);
  const Value signs = ops::unary(Unary::sign, x);
  return is_float(x.dtype()) ? ops::where(ops::unary(Unary::is_nan, x), number_like(x, 0), signs) : signs;
}

Item is_finite(Arguments& args) {
  return ~(ops::unary(Unary::is_nan, args.tensor(0)) | ops::unary(Unary::is_inf, args.tensor(0)));
}

// (x, for NaN, for infinity, for minus infinity)
Item nan_to_num(Arguments& args) {
  Value x = args.tensor(0);
  if (!is_float(x.dtype())) return x;
  constexpr double largest[] = {std::numeric_limits<float>::max(), 65504, 0x1.fep127,
                                std::numeric_limits<double>::max()};
  const double most = largest[static_cast<size_t>(x.dtype())];
  const Value given = x;
  x = ops::where(ops::unary(Unary::is_nan, given), number_like(x, args.real(1, 0)), x);
  x = ops::where(ops::binary(Binary::equal, given, HUGE_VAL), number_like(x, args.real(2, most)), x);
  return ops::where(ops::binary(Binary::equal, given, -HUGE_VAL), number_like(x, args.real(3, -most)), x);
}

// Reductions

// Of a whole tensor, of two tensors, or along an axis with the positions.
template <bool Largest>
Item extreme(Arguments& args) {
  if (args[1].is_tensor()) return delegate(Largest ? "aten::maximum.out" : "aten::minimum.out", args);
  if (args.has(1)) return delegate(Largest ? "aten::max.dim_max" : "aten::min.dim_min", args);
  return delegate(Largest ? "aten::amax.out" : "aten::amin.out", args);
}

Item all(Arguments& args) {
  const Value fails = compose(args.graph, "any", {~args.tensor(0), args[1], args[2]}).tensor();
  return ops::cast(~fails, args[0].dtype() == DType::uint8 ? DType::uint8 : DType::boolean);
}

// (x, axes, correction, keepdim), or (x, unbiased).
Item variance_and_mean(Arguments& args) {
  if (!args[1].is_number()) return delegate("aten::var_mean.correction_out", args);
  return call(args.graph, "aten::var_mean.correction_out", {args[0], {}, args[1]});
}

Item variance(Arguments& args) { return variance_and_mean(args).list()[0]; }

// The variance may be too large for half precision where its root is not.
Item deviation(Arguments& args) {
  const Value x = args.tensor(0);
  const Value squared = compose(args.graph, "var", {as_real(x), args[1], args[2], args[3]}).tensor();
  return ops::narrow(ops::unary(Unary::sqrt, squared), at_least_float(x.dtype()));
}

// (x, order, axes, keepdim)
Value norm_of(const Arguments& args, Value x) {
  const double order = args.real(1, 2);
  const auto over_axes = [&](std::string_view name, Value terms) {
    return compose(args.graph, name, {terms, args[2], args[3]}).tensor();
  };
  if (order == 2) return ops::unary(Unary::sqrt, over_axes("sum", ops::unary(Unary::square, x)));
  if (order == 0) return over_axes("sum", ops::cast(ops::cast(x, DType::boolean), x.dtype()));
  const Value sizes = ops::unary(Unary::abs, x);
  if (std::isinf(order)) return over_axes(order > 0 ? "amax" : "amin", sizes);
  return ops::binary(Binary::pow, over_axes("sum", ops::binary(Binary::pow, sizes, order)), 1 / order);
}

Item norm(Arguments& args) {
  const DType dtype = args.result_dtype.value_or(args[0].dtype());
  return ops::narrow(norm_of(args, widen(ops::cast(args.tensor(0), dtype))), dtype);
}

Item frobenius_norm(Arguments& args) { return compose(args.graph, "norm", {args[0], 2.0, args[1], args[2]}); }

// (x, axes, keepdim)
Item logsumexp(Arguments& args) {
  const Value x = as_real(args.tensor(0));
  // The maximum of no elements is undefined, and their sum is 0.
  const Value largest =
      compose(args.graph, x.type().elements() == 0 ? "sum" : "amax", {x, args[1], true}).tensor();
  const Value shift = ops::where(ops::unary(Unary::is_inf, largest), number_like(x, 0), largest);
  const Value sums =
      compose(args.graph, "sum", {ops::unary(Unary::exp, x - shift), args[1], args[2]}).tensor();
  return ops::narrow(ops::unary(Unary::log, sums) + ops::reshape(shift, sums.dims()),
                     at_least_float(args[0].dtype()));
}

// (x, axis, descending). It is always stable.
Item sort(Arguments& args) {
  const Value x = args.tensor(0);
  const int64_t axis = wrap_axis(args.integer(1, -1), x.rank());
  return call(args.graph, "aten::topk.values", {x, x.rank() == 0 ? 1 : x.dims()[axis], axis, args.flag(2)});
}

Item argsort(Arguments& args) { return sort(args).list()[1]; }

constexpr Yields fresh = Yields::fresh;

constexpr Entry math_table[] = {
    {"abs prim::abs", same_as<"aten::abs.out">},
    {"acos", same_as<"aten::acos.out">},
    {"acosh", same_as<"aten::acosh.out">},
    {"amax", same_as<"aten::amax.out">},
    {"amin", same_as<"aten::amin.out">},
    {"any", same_as<"aten::any.out">},
    {"argmax", same_as<"aten::argmax.out">},
    {"argmin", same_as<"aten::argmin.out">},
    {"asin", same_as<"aten::asin.out">},
    {"asinh", same_as<"aten::asinh.out">},
    {"atan", same_as<"aten::atan.out">},
    {"atan2", same_as<"aten::atan2.out">},
    {"atanh", same_as<"aten::atanh.out">},
    {"bitwise_and __and__", same_as<"aten::bitwise_and.Tensor_out">},
    {"bitwise_left_shift __lshift__", same_as<"aten::bitwise_left_shift.Tensor_out">},
    {"bitwise_right_shift __rshift__", same_as<"aten::bitwise_right_shift.Tensor_out">},
    {"bitwise_not", same_as<"aten::bitwise_not.out">},
    {"bitwise_or __or__", same_as<"aten::bitwise_or.Tensor_out">},
    {"bitwise_xor __xor__", same_as<"aten::bitwise_xor.Tensor_out">},
    {"ceil", same_as<"aten::ceil.out">},
    {"clamp clip", same_as<"aten::clamp.out">},
    {"cos", same_as<"aten::cos.out">},
    {"cosh", same_as<"aten::cosh.out">},
    {"cumsum", same_as<"aten::cumsum.out">},
    {"elu", same_as<"aten::elu.out">},
    {"eq", same_as<"aten::eq.Tensor_out">},
    {"erf", same_as<"aten::erf.out">},
    {"exp", same_as<"aten::exp.out">},
    {"expm1", same_as<"aten::expm1.out">},
    {"floor", same_as<"aten::floor.out">},
    {"fmod", same_as<"aten::fmod.Tensor_out">},
    {"ge", same_as<"aten::ge.Tensor_out">},
    {"glu", same_as<"aten::glu.out">},
    {"gt", same_as<"aten::gt.Tensor_out">},
    {"isinf", same_as<"aten::isinf.out">},
    {"isnan", same_as<"aten::isnan.out">},
    {"le", same_as<"aten::le.Tensor_out">},
    {"leaky_relu", same_as<"aten::leaky_relu.out">},
    {"log", same_as<"aten::log.out">},
    {"log10", same_as<"aten::log10.out">},
    {"log1p", same_as<"aten::log1p.out">},
    {"log2", same_as<"aten::log2.out">},
    {"logical_and", same_as<"aten::logical_and.out">},
    {"logical_not", same_as<"aten::logical_not.out">},
    {"logical_or", same_as<"aten::logical_or.out">},
    {"logical_xor", same_as<"aten::logical_xor.out">},
    {"logit", same_as<"aten::logit.out">},
    {"lt", same_as<"aten::lt.Tensor_out">},
    {"maximum", same_as<"aten::maximum.out">},
    {"mean", same_as<"aten::mean.out">},
    {"minimum", same_as<"aten::minimum.out">},
    {"mul", same_as<"aten::mul.out">},
    {"ne", same_as<"aten::ne.Tensor_out">},
    {"neg", same_as<"aten::neg.out">},
    {"reciprocal", same_as<"aten::reciprocal.out">},
    {"relu", same_as<"aten::relu.out">},
    {"remainder", same_as<"aten::remainder.Tensor_out">},
    {"round", same_as<"aten::round.out">},
    {"rsqrt", same_as<"aten::rsqrt.out">},
    {"sigmoid", same_as<"aten::sigmoid.out">},
    {"sign", sign},
    {"sin", same_as<"aten::sin.out">},
    {"sinh", same_as<"aten::sinh.out">},
    {"sqrt", same_as<"aten::sqrt.out">},
    {"tan", same_as<"aten::tan.out">},
    {"tanh", same_as<"aten::tanh.out">},
    {"trunc", same_as<"aten::trunc.out">},
    {"add", same_as<"aten::add.out">, fresh, "_ _ alpha"},
    {"sub", same_as<"aten::sub.out">, fresh, "_ _ alpha"},
    {"rsub", same_as<"aten::rsub.Scalar_out">, fresh, "_ _ alpha"},
    {"div true_divide", same_as<"aten::div.out">, fresh, "_ _ rounding_mode"},
    {"gelu", same_as<"aten::gelu.out">, fresh, "_ approximate"},
    {"pow", same_as<"aten::pow.Scalar_out">},
    {"masked_fill", same_as<"aten::masked_fill.Scalar_out">},
    {"clamp_min", same_as<"aten::clamp.out">},
    {"sum", same_as<"aten::sum.IntList_out">},
    {"prod", same_as<"aten::prod.int_out">},
    {"topk", same_as<"aten::topk.values">},
    {"silu", activation<Unary::silu>},
    {"hardswish", activation<Unary::hardswish>},
    {"hardsigmoid", activation<Unary::hardsigmoid>},
    {"square", square},
    {"hardtanh", hardtanh},
    {"relu6 quantized::relu6", relu6},
    {"clamp_max", clamp_max},
    {"_add_relu", add_relu, fresh, "_ _ alpha"},
    {"selu", selu},
    {"celu", celu},
    {"prelu", prelu},
    {"softplus", softplus},
    {"mish", mish},
    {"log_sigmoid", log_sigmoid},
    {"threshold", threshold},
    {"dropout", dropout<false, false>, Yields::converted},
    {"feature_dropout", dropout<true, false>, Yields::converted},
    {"alpha_dropout", dropout<false, true>, Yields::converted},
    {"feature_alpha_dropout", dropout<true, true>, Yields::converted},
    {"floor_divide", floor_divide},
    {"addcmul", add_combined<Binary::multiply>, fresh, "_ _ _ value"},
    {"addcdiv", add_combined<Binary::divide>, fresh, "_ _ _ value"},
    {"lerp", lerp},
    {"isfinite", is_finite},
    {"nan_to_num", nan_to_num},
    {"max", extreme<true>},
    {"min", extreme<false>},
    {"all", all},
    {"var_mean", variance_and_mean, fresh, "_ _ correction keepdim"},
    {"var", variance, fresh, "_ _ correction keepdim"},
    {"std", deviation, fresh, "_ _ correction keepdim"},
    {"norm linalg_vector_norm", norm},
    {"frobenius_norm", frobenius_norm},
    {"logsumexp", logsumexp},
    {"sort", sort, fresh, "_ dim descending stable"},
    {"argsort", argsort, fresh, "_ dim descending stable"},
};

}  // namespace

std::span<const Entry> math_entries() { return math_table; }

}  // namespace sprat::torchscript
