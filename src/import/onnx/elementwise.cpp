// Arithmetic, comparisons, activations and casts.
#include <bit>
#include <cmath>

#include "import/onnx/interpreter.h"
#include "import/onnx/operators.h"

namespace sprat::onnx {
namespace {

template <Unary Kind>
Results unary(const NodeView& node) {
  return ops::unary(Kind, node[0]);
}

template <Binary Kind>
Results binary(const NodeView& node) {
  return ops::binary(Kind, node[0], node[1]);
}

template <Binary Kind>
Results fold(const NodeView& node) {
  Value result;
  for (const Value operand : node.tensors()) result = result ? ops::binary(Kind, result, operand) : operand;
  return result;
}

Results mean(const NodeView& node) { return fold<Binary::add>(node).first() / node.inputs.size(); }

const ScaledProduct* integer_product(const NodeView& node, Value value) {
  const auto found = node.interpreter.products.find(value->id);
  return found == node.interpreter.products.end() ? nullptr : &found->second;
}

// Dynamic quantization is spelled Cast(MatMulInteger) * (input's scale * weights' scale).
Value scaled_product(const NodeView& node, Value sums, Value scales) {
  const ScaledProduct* product = integer_product(node, sums);
  if (product == nullptr || sums.dtype() != DType::float32 || scales.dtype() != DType::float32 ||
      !scales.is(ops::binary_op) || scales.attrs<BinaryAttrs>().kind != Binary::multiply ||
      scales.rank() > sums.rank()) {
    return {};
  }
  const size_t of_input = scales.input(0).is_constant() ? 1 : 0;
  return (*product)(scales.input(of_input), scales.input(1 - of_input));
}

Results multiply(const NodeView& node) {
  if (const Value product = scaled_product(node, node[0], node[1])) return product;
  if (const Value product = scaled_product(node, node[1], node[0])) return product;
  return node[0] * node[1];
}

Results cast(const NodeView& node) {
  const Value x = node[0];
  const DType dtype = checked_element_type(node.integer("to"));
  if (dtype == x.dtype() && !is_int4(x)) return node.codes(0);
  const ScaledProduct* product = integer_product(node, x);
  if (product == nullptr || dtype != DType::float32) return ops::cast(x, dtype);
  const Value reals = (*product)({}, {});
  node.interpreter.products.emplace(reals->id, *product);
  return reals;
}

Results cast_like(const NodeView& node) { return ops::cast(node[0], node[1].dtype()); }

Results bit_cast(const NodeView& node) {
  return ops::view(node[0], {checked_element_type(node.integer("to")), node[0].dims()});
}

Results pow(const NodeView& node) {
  const Value base = node[0];
  const Value exponent = node[1];
  const bool as_base = is_float(base.dtype()) || base.dtype() == exponent.dtype();
  const DType computed = as_base ? base.dtype() : is_float(exponent.dtype()) ? DType::float64 : DType::int64;
  return ops::cast(ops::binary(Binary::pow, ops::cast(base, computed), ops::cast(exponent, computed)),
                   base.dtype());
}

Results mod(const NodeView& node) {
  return ops::binary(node.flag("fmod") ? Binary::fmod : Binary::remainder, node[0], node[1]);
}

Results bit_shift(const NodeView& node) {
  const bool left = node.choice("direction", {"LEFT", "RIGHT"}) == 0;
  return ops::binary(left ? Binary::shift_left : Binary::shift_right, node[0], node[1]);
}

Results is_inf(const NodeView& node) {
  const Value x = node[0];
  const Value never = ops::full(node.graph, {DType::boolean, x.dims()}, 0);
  const auto is = [&](Name wanted, double value) {
    return node.flag(wanted, true) ? ops::binary(Binary::equal, x, value) : never;
  };
  return is("detect_negative", -infinity) | is("detect_positive", infinity);
}

Results where(const NodeView& node) { return ops::where(node[0], node[1], node[2]); }

double largest_finite(DType dtype) {
  if (dtype == DType::float16) return 0x1.ffcp15;
  if (dtype == DType::bfloat16) return 0x1.fep127;
  return dtype == DType::float32 ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
}

// A bound that is left out is the largest finite number, so an infinity is clipped too.
Results clip(const NodeView& node) {
  Value x = node[0];
  const bool real = is_float(x.dtype());
  const double largest = largest_finite(x.dtype());
  const auto is_fixed = [&](size_t index) { return !node.has(index) || node[index].is_constant(); };
  if (real && is_fixed(1) && is_fixed(2)) {
    return ops::clamp(x, {node.has(1) ? node.read_real(1) : node.real("min", -largest),
                          node.has(2) ? node.read_real(2) : node.real("max", largest)});
  }
  const auto bound = [&](Binary kind, size_t index, double absent) {
    if (node.has(index)) return ops::binary(kind, x, ops::reshape(node[index], {}));
    return real ? ops::binary(kind, x, absent) : x;
  };
  x = bound(Binary::maximum, 1, -largest);
  return bound(Binary::minimum, 2, largest);
}

Results relu(const NodeView& node) { return ops::clamp(node[0], {.min = 0}); }
Results leaky_relu(const NodeView& node) {
  return ops::unary(Unary::leaky_relu, node[0], node.real("alpha", 0.01F));
}
Results elu(const NodeView& node) { return ops::unary(Unary::elu, node[0], node.real("alpha", 1), 1); }

Results selu(const NodeView& node) {
  return ops::unary(Unary::elu, node[0], node.real("alpha", 1.67326319217681884765625), 1) *
         node.real("gamma", 1.05070102214813232421875);
}

Results celu(const NodeView& node) {
  const double alpha = node.real("alpha", 1);
  return ops::unary(Unary::elu, node[0], alpha, 1 / alpha);
}

Results hard_sigmoid(const NodeView& node) {
  const double alpha = node.real("alpha", 0.2F);
  const double beta = node.real("beta", 0.5);
  if (std::fabs(6 * alpha - 1) < 1e-6 && beta == 0.5) return ops::unary(Unary::hardsigmoid, node[0]);
  return ops::clamp(node[0] * alpha + beta, {0, 1});
}

// In a form that cannot overflow.
Results softplus(const NodeView& node) {
  const Value small = ops::unary(Unary::exp, ops::unary(Unary::neg, ops::unary(Unary::abs, node[0])));
  return ops::clamp(node[0], {.min = 0}) + ops::unary(Unary::log1p, small);
}

Results softsign(const NodeView& node) { return node[0] / (ops::unary(Unary::abs, node[0]) + 1); }
Results mish(const NodeView& node) { return node[0] * ops::unary(Unary::tanh, softplus(node).first()); }

Results thresholded_relu(const NodeView& node) {
  const Value x = node[0];
  return ops::where(ops::binary(Binary::greater, x, node.real("alpha", 1)), x, number_like(x, 0));
}

Results shrink(const NodeView& node) {
  const double bias = node.real("bias", 0);
  const double threshold = node.real("lambd", 0.5);
  const Value real = as_real(node[0]);
  const Value x = !is_float(node[0].dtype()) && bias == std::trunc(bias) ? node[0] : real;
  const Value above = ops::where(ops::binary(Binary::greater, real, threshold), x - bias, number_like(x, 0));
  return ops::narrow(ops::where(ops::binary(Binary::less, real, -threshold), x + bias, above),
                     node[0].dtype());
}

Results gelu(const NodeView& node) {
  return ops::unary(node.choice("approximate", {"none", "tanh"}) == 0 ? Unary::gelu : Unary::gelu_tanh,
                    node[0]);
}

Results swish(const NodeView& node) {
  return node[0] * ops::unary(Unary::sigmoid, node[0] * node.real("alpha", 1));
}

template <Lowering Gate>
Results gated(const NodeView& node) {
  return Gate(node).first() * node[1];
}

Results dropout(const NodeView& node) {
  if (node.has(2) && node.read_integer(2) != 0 && (!node.has(1) || node.read_real(1) != 0))
    fail(Code::unsupported, "dropout in training mode is not supported. Call model.eval() before exporting");
  const DType mask = node.opset < 10 ? node[0].dtype() : DType::boolean;
  return {node.codes(0), ops::full(node.graph, {mask, node[0].dims()}, 1)};
}

// ONNX fixes no generator: with a `seed` every session draws the same numbers, but not ONNX Runtime's.
template <Distribution Kind>
Results random(const NodeView& node) {
  const Dims shape = node.has(0) ? node[0].dims() : shape_from(node.attribute("shape").integers);
  const DType dtype = node.dtype("dtype", node.has(0) ? node[0].dtype() : DType::float32);
  std::optional<RandomSeed> seed;
  if (node.has_attribute("seed"))
    seed = {std::bit_cast<int64_t>(node.real("seed")), std::string(node.first_output)};
  const Value draws = ops::draw(node.graph, Kind, dtype, shape, seed);
  if (Kind == Distribution::normal) return draws * node.real("scale", 1) + node.real("mean", 0);
  return draws * (node.real("high", 1) - node.real("low", 0)) + node.real("low", 0);
}

constexpr Operator elementwise_table[] = {
    {"Abs", unary<Unary::abs>},
    {"Acos", unary<Unary::acos>},
    {"Acosh", unary<Unary::acosh>},
    {"Add", binary<Binary::add>, 2},
    {"And", binary<Binary::bitwise_and>, 2},
    {"Asin", unary<Unary::asin>},
    {"Asinh", unary<Unary::asinh>},
    {"Atan", unary<Unary::atan>},
    {"Atanh", unary<Unary::atanh>},
    {"BitCast", bit_cast, 1, "to"},
    {"BitShift", bit_shift, 2, "direction"},
    {"BitwiseAnd", binary<Binary::bitwise_and>, 2},
    {"BitwiseNot", unary<Unary::bitwise_not>},
    {"BitwiseOr", binary<Binary::bitwise_or>, 2},
    {"BitwiseXor", binary<Binary::bitwise_xor>, 2},
    {"Cast", cast, 1, "round_mode saturate to"},
    {"CastLike", cast_like, 2, "round_mode saturate"},
    {"Ceil", unary<Unary::ceil>},
    {"Celu", celu, 1, "alpha"},
    {"Clip", clip, 3, "max min"},
    {"Cos", unary<Unary::cos>},
    {"Cosh", unary<Unary::cosh>},
    {"Div", binary<Binary::divide>, 2},
    {"Dropout", dropout, 3, "ratio seed"},
    {"Elu", elu, 1, "alpha"},
    {"Equal", binary<Binary::equal>, 2},
    {"Erf", unary<Unary::erf>},
    {"Exp", unary<Unary::exp>},
    {"Expm1", unary<Unary::expm1>},
    {"Floor", unary<Unary::floor>},
    {"GeGLU", wide<gated<gelu>>, 2, "approximate"},
    {"Gelu", gelu, 1, "approximate"},
    {"Greater", binary<Binary::greater>, 2},
    {"GreaterOrEqual", binary<Binary::greater_equal>, 2},
    {"HardSigmoid", wide<hard_sigmoid>, 1, "alpha beta"},
    {"HardSwish", unary<Unary::hardswish>},
    {"IsInf", is_inf, 1, "detect_negative detect_positive"},
    {"IsNaN", unary<Unary::is_nan>},
    {"LeakyRelu", leaky_relu, 1, "alpha"},
    {"Less", binary<Binary::less>, 2},
    {"LessOrEqual", binary<Binary::less_equal>, 2},
    {"Log", unary<Unary::log>},
    {"Log1p", unary<Unary::log1p>},
    {"Max", fold<Binary::maximum>, any_number},
    {"Mean", wide<mean>, any_number},
    {"Min", fold<Binary::minimum>, any_number},
    {"Mish", wide<mish>},
    {"Mod", mod, 2, "fmod"},
    {"Mul", multiply, 2},
    {"Neg", unary<Unary::neg>},
    {"Not", unary<Unary::logical_not>},
    {"Or", binary<Binary::bitwise_or>, 2},
    {"PRelu", binary<Binary::prelu>, 2},
    {"Pow", wide<pow>, 2},
    {"RandomNormal", random<Distribution::normal>, 0, "dtype mean scale seed shape"},
    {"RandomNormalLike", random<Distribution::normal>, 1, "dtype mean scale seed"},
    {"RandomUniform", random<Distribution::uniform>, 0, "dtype high low seed shape"},
    {"RandomUniformLike", random<Distribution::uniform>, 1, "dtype high low seed"},
    {"Reciprocal", unary<Unary::reciprocal>},
    {"Relu", relu},
    {"Round", unary<Unary::round>},
    {"Selu", wide<selu>, 1, "alpha gamma"},
    {"Shrink", shrink, 1, "bias lambd"},
    {"Sigmoid", unary<Unary::sigmoid>},
    {"Sign", unary<Unary::sign>},
    {"Sin", unary<Unary::sin>},
    {"Sinh", unary<Unary::sinh>},
    {"Softplus", wide<softplus>},
    {"Softsign", wide<softsign>},
    {"Sqrt", unary<Unary::sqrt>},
    {"Sub", binary<Binary::subtract>, 2},
    {"Sum", fold<Binary::add>, any_number},
    {"SwiGLU", wide<gated<swish>>, 2, "alpha"},
    {"Swish", wide<swish>, 1, "alpha"},
    {"Tan", unary<Unary::tan>},
    {"Tanh", unary<Unary::tanh>},
    {"ThresholdedRelu", thresholded_relu, 1, "alpha"},
    {"Where", where, 3},
    {"Xor", binary<Binary::bitwise_xor>, 2},
};

}  // namespace

std::span<const Operator> elementwise_operators() { return elementwise_table; }

}  // namespace sprat::onnx
