// Arithmetic, comparisons and activations, with PyTorch's broadcasting and type promotion.
#include "import/aten/compose.h"

namespace sprat::aten {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

template <Unary Kind>
Item keep_type(Arguments& args) {
  return ops::unary(Kind, args.tensor(0));
}

// Computes in float32 or float64, and gives integers a float result.
template <class Function>
Value on_reals(Value x, const Function& function) {
  return ops::narrow(function(as_real(x)), at_least_float(x.dtype()));
}

Value real_function(Unary kind, Value x, double alpha = 0, double beta = 0) {
  return on_reals(x, [&](Value real) { return ops::unary(kind, real, alpha, beta); });
}

template <Unary Kind>
Item of_reals(Arguments& args) {
  return real_function(Kind, args.tensor(0));
}

// The four basic operations take a number in float32 even if the result has half precision.
Value combine(Binary kind, const Item& a, const Item& b, DType result, Graph& graph) {
  const DType operands = kind <= Binary::divide ? widened(result) : result;
  const auto operand = [&](const Item& item) {
    const bool is_number = !item.is_tensor() || item.tensor().rank() == 0;
    return ops::cast(item.as_tensor(graph, is_number || is_float(item.dtype()) ? operands : result),
                     operands);
  };
  const Value left = operand(a);
  return ops::narrow(ops::binary(kind, left, operand(b)), result);
}

template <Binary Kind>
Item arithmetic(Arguments& args) {
  return combine(Kind, args[0], args[1], result_type({args[0], args[1]}), args.graph);
}

template <Binary Kind>
Item real_arithmetic(Arguments& args) {
  return combine(Kind, args[0], args[1], at_least_float(result_type({args[0], args[1]})), args.graph);
}

// a + alpha * b, or a - alpha * b.
Value scaled_sum(Binary kind, const Item& a, const Item& b, const Item& alpha, Graph& graph) {
  const DType result = result_type({a, b});
  if (alpha.is_none() || alpha.equals(1)) return combine(kind, a, b, result, graph);
  return combine(kind, a, combine(Binary::multiply, b, alpha, widened(result), graph), result, graph);
}

Item add(Arguments& args) { return scaled_sum(Binary::add, args[0], args[1], args[2], args.graph); }
Item sub(Arguments& args) { return scaled_sum(Binary::subtract, args[0], args[1], args[2], args.graph); }
Item rsub(Arguments& args) { return scaled_sum(Binary::subtract, args[1], args[0], args[2], args.graph); }

Item div(Arguments& args) {
  if (!args.has(2)) return real_arithmetic<Binary::divide>(args);
  const std::string mode = args[2].text();
  require(mode == "floor" || mode == "trunc", "'{}' is no rounding mode", printable(mode));
  return mode == "floor" ? arithmetic<Binary::floor_divide>(args) : arithmetic<Binary::trunc_divide>(args);
}

// PyTorch too has its own kernels for these exponents.
Item pow(Arguments& args) {
  const Item exponent = args[1];
  const DType result = result_type({args[0], exponent});
  const Value x = args[0].as_tensor(args.graph, widened(result));
  if (exponent.equals(2)) return ops::narrow(ops::unary(Unary::square, x), result);
  if (exponent.equals(3)) return ops::narrow(ops::unary(Unary::square, x) * x, result);
  constexpr std::pair<double, Unary> roots[] = {
      {0.5, Unary::sqrt}, {-0.5, Unary::rsqrt}, {-1, Unary::reciprocal}};
  for (const auto& [power, kind] : roots) {
    if (is_float(result) && exponent.equals(power)) return ops::narrow(ops::unary(kind, x), result);
  }
  return combine(Binary::pow, x, exponent, result, args.graph);
}

// A number is first rounded to the tensor's dtype, so half(0.1) == 0.1.
template <Binary Kind>
Item compare(Arguments& args) {
  const DType common = result_type({args[0], args[1]});
  const Value left = args[0].as_tensor(args.graph, common);
  return ops::binary(Kind, left, args[1].as_tensor(args.graph, common));
}

template <Binary Kind>
Item logical(Arguments& args) {
  return combine(Kind, args[0], args[1], DType::boolean, args.graph);
}

// An integer bound beyond the dtype's range bounds nothing, where other operators would wrap it.
Value bound_as(DType dtype, const Item& bound, Graph& graph) {
  if (bound.is_tensor() || is_float(dtype) || bit_width(dtype) > 32 || dtype == DType::uint32)
    return bound.as_tensor(graph, dtype);
  return saturated(bound.as_tensor(graph, DType::int64), dtype);
}

Value clamp_as(DType result, const Item& input, const Item& lowest, const Item& highest, Graph& graph) {
  Value x = input.as_tensor(graph, result);
  const auto is_fixed = [](const Item& bound) { return !bound.is_tensor() && bound.symbol() == nullptr; };
  if (is_float(result) && is_fixed(lowest) && is_fixed(highest)) {
    // In half precision a bound is rounded first, and a tiny one is 0.
    const auto rounded = [&](const Item& bound) {
      if (result == widened(result)) return bound.real();
      return Item(Symbol{ops::cast(bound.as_tensor(graph, result), DType::float64)}).real();
    };
    const Bounds bounds = {lowest.is_none() ? -infinity : rounded(lowest),
                           highest.is_none() ? infinity : rounded(highest)};
    return on_reals(x, [&](Value real) { return ops::clamp(real, bounds); });
  }
  if (!lowest.is_none()) x = ops::binary(Binary::maximum, x, bound_as(result, lowest, graph));
  if (!highest.is_none()) x = ops::binary(Binary::minimum, x, bound_as(result, highest, graph));
  return x;
}

Item clamp(Arguments& args) {
  return clamp_as(result_type({args[0], args[1], args[2]}), args[0], args[1], args[2], args.graph);
}

Item hardtanh(Arguments& args) { return clamp_as(args[0].dtype(), args[0], args[1], args[2], args.graph); }
Item relu(Arguments& args) { return clamp_as(args[0].dtype(), args[0], 0.0, {}, args.graph); }
Item leaky_relu(Arguments& args) {
  return real_function(Unary::leaky_relu, args.tensor(0), args.real(1, 0.01));
}

Item elu(Arguments& args) {
  const double alpha = args.real(1, 1);
  const double scale = args.real(2, 1);
  const double input_scale = args.real(3, 1);
  return on_reals(args.tensor(0),
                  [&](Value x) { return ops::unary(Unary::elu, x, alpha, input_scale) * scale; });
}

Item gelu(Arguments& args) {
  const std::string form = args.has(1) ? args[1].text() : "none";
  require(form == "none" || form == "tanh", "'{}' is no approximation of GELU", printable(form));
  return real_function(form == "tanh" ? Unary::gelu_tanh : Unary::gelu, args.tensor(0));
}

Item glu(Arguments& args) {
  const Value input = args.tensor(0);
  const int64_t axis = wrap_axis(args.integer(1, -1), input.rank());
  const Dim half = input.dims()[axis] / 2;
  require(input.dims()[axis] % 2 == 0, "axis {} of shape {} cannot be halved", axis, input.dims());
  return on_reals(input, [&](Value x) {
    const Value gate = ops::unary(Unary::sigmoid, ops::slice_axis(x, axis, half, half));
    return ops::slice_axis(x, axis, 0, half) * gate;
  });
}

Item logit(Arguments& args) {
  const double epsilon = args.real(1, -1);
  return on_reals(args.tensor(0), [&](Value x) {
    Value inside = epsilon < 0 ? x : ops::clamp(x, {epsilon, 1 - epsilon});
    // Where the bounds cross, PyTorch tests the lower one first.
    if (epsilon > 0.5)
      inside = ops::where(ops::binary(Binary::less, x, epsilon), number_like(x, epsilon), inside);
    return ops::unary(Unary::log, inside / (1 - inside));
  });
}

Item where(Arguments& args) {
  const DType result = result_type({args[1], args[2]});
  const Value condition = ops::cast(args.tensor(0), DType::boolean);
  const Value if_true = args[1].as_tensor(args.graph, result);
  return ops::where(condition, if_true, args[2].as_tensor(args.graph, result));
}

Item masked_fill(Arguments& args) {
  const Value x = args.tensor(0);
  const Value mask = ops::cast(args.tensor(1), DType::boolean);
  return ops::where(mask, args[2].as_tensor(args.graph, x.dtype()), x);
}

Item dropout(Arguments& args) {
  const Value x = args.tensor(0);
  const double dropped = args.real(1);
  if (!args.flag(2, true) || dropped == 0)
    return Item::List{x, ops::full(args.graph, {DType::boolean, x.dims()}, 1)};
  const Value draws = ops::draw(args.graph, Distribution::uniform, DType::float32, x.dims());
  const Value kept = ops::binary(Binary::greater_equal, draws, dropped);
  const double scale = dropped == 1 ? 0 : 1 / (1 - dropped);
  return Item::List{on_reals(x, [&](Value real) { return real * ops::cast(kept, real.dtype()) * scale; }),
                    kept};
}

constexpr std::string_view both = "Tensor_out Scalar_out";

constexpr Operator elementwise_table[] = {
    {"aten::abs", "out", keep_type<Unary::abs>},
    {"aten::acos", "out", of_reals<Unary::acos>},
    {"aten::acosh", "out", of_reals<Unary::acosh>},
    {"aten::add", "out Scalar_out", add},
    {"aten::asin", "out", of_reals<Unary::asin>},
    {"aten::asinh", "out", of_reals<Unary::asinh>},
    {"aten::atan", "out", of_reals<Unary::atan>},
    {"aten::atan2", "out", real_arithmetic<Binary::atan2>},
    {"aten::atanh", "out", of_reals<Unary::atanh>},
    {"aten::bitwise_and", both, arithmetic<Binary::bitwise_and>},
    {"aten::bitwise_left_shift", "Tensor_out Tensor_Scalar_out", arithmetic<Binary::shift_left>},
    {"aten::bitwise_not", "out", keep_type<Unary::bitwise_not>},
    {"aten::bitwise_or", both, arithmetic<Binary::bitwise_or>},
    {"aten::bitwise_right_shift", "Tensor_out Tensor_Scalar_out", arithmetic<Binary::shift_right>},
    {"aten::bitwise_xor", both, arithmetic<Binary::bitwise_xor>},
    {"aten::ceil", "out", keep_type<Unary::ceil>},
    {"aten::clamp", "out Tensor_out", clamp},
    {"aten::cos", "out", of_reals<Unary::cos>},
    {"aten::cosh", "out", of_reals<Unary::cosh>},
    {"aten::div", "out Scalar_out out_mode Scalar_mode_out", div},
    {"aten::elu", "out", elu},
    {"aten::eq", both, compare<Binary::equal>},
    {"aten::erf", "out", of_reals<Unary::erf>},
    {"aten::exp", "out", of_reals<Unary::exp>},
    {"aten::expm1", "out", of_reals<Unary::expm1>},
    {"aten::floor", "out", keep_type<Unary::floor>},
    {"aten::floor_divide", "out", arithmetic<Binary::floor_divide>},
    {"aten::fmod", both, arithmetic<Binary::fmod>},
    {"aten::ge", both, compare<Binary::greater_equal>},
    {"aten::gelu", "out", gelu},
    {"aten::glu", "out", glu},
    {"aten::gt", both, compare<Binary::greater>},
    {"aten::hardtanh", "out", hardtanh},
    {"aten::isinf", "out", keep_type<Unary::is_inf>},
    {"aten::isnan", "out", keep_type<Unary::is_nan>},
    {"aten::le", both, compare<Binary::less_equal>},
    {"aten::leaky_relu", "out", leaky_relu},
    {"aten::log", "out", of_reals<Unary::log>},
    {"aten::log10", "out", of_reals<Unary::log10>},
    {"aten::log1p", "out", of_reals<Unary::log1p>},
    {"aten::log2", "out", of_reals<Unary::log2>},
    {"aten::logical_and", "out", logical<Binary::bitwise_and>},
    {"aten::logical_not", "out", keep_type<Unary::logical_not>},
    {"aten::logical_or", "out", logical<Binary::bitwise_or>},
    {"aten::logical_xor", "out", logical<Binary::bitwise_xor>},
    {"aten::logit", "out", logit},
    {"aten::lt", both, compare<Binary::less>},
    {"aten::masked_fill", "Scalar_out", masked_fill},
    {"aten::maximum", "out", arithmetic<Binary::maximum>},
    {"aten::minimum", "out", arithmetic<Binary::minimum>},
    {"aten::mul", "out Scalar_out", arithmetic<Binary::multiply>},
    {"aten::native_dropout", "out", dropout},
    {"aten::ne", both, compare<Binary::not_equal>},
    {"aten::neg", "out", keep_type<Unary::neg>},
    {"aten::pow", "Tensor_Tensor_out Tensor_Scalar_out Scalar_out", pow},
    {"aten::reciprocal", "out", of_reals<Unary::reciprocal>},
    {"aten::relu", "out", relu},
    {"aten::remainder", both, arithmetic<Binary::remainder>},
    {"aten::round", "out", keep_type<Unary::round>},
    {"aten::rsqrt", "out", of_reals<Unary::rsqrt>},
    {"aten::rsub", "Scalar_out", rsub},
    {"aten::sigmoid", "out", of_reals<Unary::sigmoid>},
    {"aten::sign", "out", keep_type<Unary::sign>},
    {"aten::sin", "out", of_reals<Unary::sin>},
    {"aten::sinh", "out", of_reals<Unary::sinh>},
    {"aten::sqrt", "out", of_reals<Unary::sqrt>},
    {"aten::sub", "out Scalar_out", sub},
    {"aten::tan", "out", of_reals<Unary::tan>},
    {"aten::tanh", "out", of_reals<Unary::tanh>},
    {"aten::trunc", "out", keep_type<Unary::trunc>},
    {"aten::where", "self_out", where},
};

}  // namespace

std::span<const Operator> elementwise_operators() { return elementwise_table; }

}  // namespace sprat::aten
