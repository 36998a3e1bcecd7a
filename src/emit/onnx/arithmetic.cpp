// The primitives that work element by element or along an axis.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/failure.h"
#include "emit/onnx/writer.h"
#include "import/onnx/schema.h"
#include "passes/passes.h"

namespace sprat::emit {
namespace {

// Other runtimes have few kernels for booleans and narrow integers. Casting the result back wraps it.
DType working_type(DType dtype) { return is_float(dtype) || bit_width(dtype) >= 32 ? dtype : DType::int32; }

// Spells formulas on tensors of one dtype.
class Formula {
 public:
  Formula(Writer& writer, DType dtype) : writer_(writer), dtype_(dtype) {}

  Name operator()(const char* type, std::vector<Name> inputs, std::vector<Attribute> attributes = {}) const {
    return writer_.message.add(type, std::move(inputs), std::move(attributes));
  }
  Name operator()(double number) const { return writer_.number(dtype_, number); }
  bool on_floats() const { return is_float(dtype_); }
  bool is_unsigned() const { return dtype_ == DType::uint32 || dtype_ == DType::uint64; }
  int bits() const { return bit_width(dtype_); }

  // These two are for unsigned numbers, for which runtimes lack Equal and Where.
  Name as_int64(const Name& x) const { return writer_.message.cast(x, DType::int64); }
  Name masked(const Name& x, const Name& mask) const {
    return (*this)("Mul", {x, writer_.message.cast(mask, dtype_)});
  }

  Name truncated(const Name& x) const {
    return (*this)("Mul", {(*this)("Sign", {x}), (*this)("Floor", {(*this)("Abs", {x})})});
  }

  // With the sign of the dividend. Runtimes take that of integers in doubles.
  Name fmod(const Name& a, const Name& b) const {
    const Formula& f = *this;
    return on_floats() ? f("Mod", {a, b}, {{"fmod", int64_t{1}}})
                       : f("Sub", {a, f("Mul", {f("Div", {a, b}), b})});
  }

  // With the sign of the divisor.
  Name remainder(const Name& a, const Name& b) const {
    const Formula& f = *this;
    if (!on_floats()) return f("Mod", {a, b});
    const Name rest = fmod(a, b);
    return f("Where", {f("Less", {f("Mul", {f("Sign", {rest}), b}), f(0)}), f("Add", {rest, b}), rest});
  }

 private:
  Writer& writer_;
  DType dtype_;
};

Name widened(Writer& writer, Value x, const Shape& order) {
  const Name tensor = writer.stored(x, order);
  return working_type(x.dtype()) == x.dtype() ? tensor : writer.message.cast(tensor, working_type(x.dtype()));
}

Name narrowed(Writer& writer, const Name& tensor, DType dtype) {
  return working_type(dtype) == dtype ? tensor : writer.message.cast(tensor, dtype);
}

template <class Kind, size_t Count>
const char* look_up(const std::pair<Kind, const char*> (&types)[Count], Kind kind) {
  const auto* found = std::ranges::find(types, kind, &std::pair<Kind, const char*>::first);
  return found == std::end(types) ? nullptr : found->second;
}

Name apply(const Formula& f, const UnaryAttrs& attrs, const Name& x) {
  using enum Unary;
  constexpr std::pair<Unary, const char*> types[] = {{abs, "Abs"},
                                                     {neg, "Neg"},
                                                     {sign, "Sign"},
                                                     {ceil, "Ceil"},
                                                     {floor, "Floor"},
                                                     {round, "Round"},
                                                     {tanh, "Tanh"},
                                                     {gelu, "Gelu"},
                                                     {sigmoid, "Sigmoid"},
                                                     {hardswish, "HardSwish"},
                                                     {sqrt, "Sqrt"},
                                                     {exp, "Exp"},
                                                     {log, "Log"},
                                                     {erf, "Erf"},
                                                     {reciprocal, "Reciprocal"},
                                                     {sin, "Sin"},
                                                     {cos, "Cos"},
                                                     {tan, "Tan"},
                                                     {asin, "Asin"},
                                                     {acos, "Acos"},
                                                     {atan, "Atan"},
                                                     {sinh, "Sinh"},
                                                     {cosh, "Cosh"},
                                                     {asinh, "Asinh"},
                                                     {acosh, "Acosh"},
                                                     {atanh, "Atanh"},
                                                     {bitwise_not, "BitwiseNot"}};
  if (!f.on_floats() && attrs.kind >= ceil && attrs.kind <= trunc) return x;
  if (const char* type = look_up(types, attrs.kind)) return f(type, {x});
  // An attribute holds only a float32.
  if (attrs.kind == leaky_relu && f.bits() == 64)
    return f("Where", {f("Greater", {x, f(0)}), x, f("Mul", {x, f(attrs.alpha)})});
  switch (attrs.kind) {
      // clang-format off
    case square: return f("Mul", {x, x});
    case trunc: return f.truncated(x);
    case silu: return f("Mul", {x, f("Sigmoid", {x})});
    case hardsigmoid: return f("HardSigmoid", {x}, {{"alpha", 1.0F / 6}, {"beta", 0.5F}});
    case gelu_tanh: return f("Gelu", {x}, {{"approximate", std::string("tanh")}});
    case leaky_relu: return f("LeakyRelu", {x}, {{"alpha", attrs.alpha.f32()}});
    case rsqrt: return f("Reciprocal", {f("Sqrt", {x})});
    case log2: return f("Mul", {f("Log", {x}), f(std::numbers::log2e)});
    case log10: return f("Mul", {f("Log", {x}), f(std::numbers::log10e)});
    // clang-format on
    // The plain formulas for these two would round a small x away.
    case expm1:
      return f("Mul", {f("Tanh", {f("Mul", {x, f(0.5)})}), f("Add", {f("Exp", {x}), f(1)})});
    case log1p: {
      const Name sum = f("Add", {x, f(1)});
      const Name kept = f("Sub", {sum, f(1)});
      const Name plain = f("Log", {sum});
      const Name small = f("Where", {f("Equal", {kept, f(0)}), x, f("Mul", {plain, f("Div", {x, kept})})});
      return f("Where", {f("Less", {x, f(1)}), small, plain});
    }
    case elu: {
      const Name curve =
          f("Elu", {attrs.beta == 1 ? x : f("Mul", {x, f(attrs.beta)})}, {{"alpha", attrs.alpha.f32()}});
      return attrs.beta == 1 ? curve : f("Where", {f("Greater", {x, f(0)}), x, curve});
    }
    default:
      fail(Code::unsupported, "{} cannot be written as ONNX", name_of(attrs.kind));
  }
}

Written write_unary(Writer& writer, Value node) {
  const auto& attrs = node.attrs<UnaryAttrs>();
  const Value operand = node.input(0);
  const Shape order = writer.order_for(node, 1);
  const DType dtype = operand.dtype();
  const Formula f(writer, working_type(dtype));
  const Name x = writer.stored(operand, order);
  const auto as = [&](DType other) { return other == dtype ? x : writer.message.cast(x, other); };
  if (attrs.kind == Unary::logical_not || (attrs.kind == Unary::bitwise_not && dtype == DType::boolean))
    return {f("Not", {as(DType::boolean)}), order};
  if (attrs.kind == Unary::is_nan || attrs.kind == Unary::is_inf)
    return {
        f(attrs.kind == Unary::is_nan ? "IsNaN" : "IsInf", {as(is_float(dtype) ? dtype : DType::float32)}),
        order};
  const Name wide = as(working_type(dtype));
  const Name y = attrs.kind == Unary::clamp
                     ? writer.clamped(wide, working_type(dtype), {attrs.alpha, attrs.beta})
                     : apply(f, attrs, wide);
  return {narrowed(writer, y, dtype), order};
}

Name apply(const Formula& f, Binary kind, const Name& a, const Name& b) {
  using enum Binary;
  constexpr std::pair<Binary, const char*> types[] = {{add, "Add"},
                                                      {subtract, "Sub"},
                                                      {multiply, "Mul"},
                                                      {divide, "Div"},
                                                      {minimum, "Min"},
                                                      {maximum, "Max"},
                                                      {pow, "Pow"},
                                                      {prelu, "PRelu"},
                                                      {equal, "Equal"},
                                                      {less, "Less"},
                                                      {less_equal, "LessOrEqual"},
                                                      {greater, "Greater"},
                                                      {greater_equal, "GreaterOrEqual"},
                                                      {bitwise_and, "BitwiseAnd"},
                                                      {bitwise_or, "BitwiseOr"},
                                                      {bitwise_xor, "BitwiseXor"}};
  if (const char* type = look_up(types, kind)) return f(type, {a, b});
  const auto floor_quotient = [&](const Name& divisor) {
    if (f.on_floats()) return f("Div", {f("Sub", {a, f.remainder(a, divisor)}), divisor});
    // Subtracting the remainder first could overflow.
    const Name excess = f("Div", {f("Sub", {f.remainder(a, divisor), f.fmod(a, divisor)}), divisor});
    return f("Sub", {f("Div", {a, divisor}), excess});
  };
  switch (kind) {
      // clang-format off
    case not_equal: return f("Not", {f("Equal", {a, b})});
    case fmod: return f.fmod(a, b);
    case remainder: return f.remainder(a, b);
    case trunc_divide: return f.on_floats() ? f.truncated(f("Div", {a, b})) : f("Div", {a, b});
    case floor_divide: return f.on_floats() ? f("Round", {floor_quotient(b)}) : floor_quotient(b);
    // clang-format on
    // ONNX shifts only unsigned numbers.
    case shift_left:
    case shift_right: {
      if (f.is_unsigned()) {
        const Name count = f("Min", {b, f(f.bits() - 1)});
        const Name moved =
            f("BitShift", {a, count}, {{"direction", std::string(kind == shift_left ? "LEFT" : "RIGHT")}});
        return f.masked(moved, f("Equal", {f.as_int64(b), f.as_int64(count)}));
      }
      const Name largest = f(f.bits() - 2);
      const Name count = f("Clip", {b, f(0), largest});
      const Name power = f("Pow", {f(2), count});
      const Name is_further = f("Not", {f("Equal", {b, count})});
      if (kind == shift_right)
        return f("Where", {is_further, f("Min", {f("Sign", {a}), f(0)}), floor_quotient(power)});
      const Name last = f("Where", {f("Equal", {b, f(f.bits() - 1)}), f(2), f(0)});
      return f("Mul", {f("Mul", {a, power}), f("Where", {is_further, last, f(1)})});
    }
    default: {
      const Name half_turn = f("Where", {f("Less", {a, f(0)}), f(-std::numbers::pi), f(std::numbers::pi)});
      const Name angle = f("Where", {f("Equal", {a, f(0)}), f(0), f("Atan", {f("Div", {a, b})})});
      return f("Where", {f("Less", {b, f(0)}), f("Add", {angle, half_turn}), angle});
    }
  }
}

Written write_binary(Writer& writer, Value node) {
  const auto& [kind, bounds] = node.attrs<BinaryAttrs>();
  const Shape order = writer.order_for(node, 2);
  const DType dtype = node.input(0).dtype();
  const Formula f(writer, working_type(dtype));
  constexpr std::pair<Binary, const char*> logical[] = {
      {Binary::bitwise_and, "And"}, {Binary::bitwise_or, "Or"}, {Binary::bitwise_xor, "Xor"}};
  if (const char* type = dtype == DType::boolean ? look_up(logical, kind) : nullptr)
    return {f(type, {writer.stored(node.input(0), order), writer.stored(node.input(1), order)}), order};
  const Name a = widened(writer, node.input(0), order);
  Name b = widened(writer, node.input(1), order);
  // ONNX Runtime fails on a divisor of zero even if there is nothing to divide.
  if (!f.on_floats() && kind >= Binary::divide && kind <= Binary::remainder && node.dims().is_open() &&
      node.input(1)->from_sizes)
    b = f("Where", {f("Equal", {b, f(0)}), f(1), b});
  const Name y = apply(f, kind, a, b);
  return {kind >= Binary::equal ? y : narrowed(writer, writer.clamped(y, working_type(dtype), bounds), dtype),
          order};
}

Written write_where(Writer& writer, Value node) {
  const Shape order = writer.order_for(node, 3);
  const Name y =
      writer.message.add("Where", {writer.stored(node.input(0), order), widened(writer, node.input(1), order),
                                   widened(writer, node.input(2), order)});
  return {narrowed(writer, y, node.dtype()), order};
}

Written write_cast(Writer& writer, Value node) {
  const Shape order = writer.order_for(node, 1);
  Name x = writer.stored(node.input(0), order);
  // A float that an integer type cannot hold wraps, as in PyTorch.
  if (is_float(node.input(0).dtype()) && node.dtype() != DType::boolean &&
      working_type(node.dtype()) != node.dtype())
    x = writer.message.cast(x, DType::int64);
  return {writer.message.cast(x, node.dtype()), order};
}

// Codes

Written write_quantize(Writer& writer, Value node) {
  const auto& attrs = node.attrs<QuantizeAttrs>();
  const Shape order = writer.order_for(node, 1);
  const Bounds bounds =
      passes::bounds_of_codes({static_cast<int32_t>(attrs.min), static_cast<int32_t>(attrs.max)}, node->type);
  const Name codes = writer.quantized(
      writer.clamped(writer.stored(node.input(0), order), DType::float32, bounds), node->type);
  if (attrs.scaling == Scaling::reciprocal)
    writer.message.add_metadata(onnx::scaling_key, onnx::reciprocal_scaling);
  return {codes, order};
}

Written write_dequantize(Writer& writer, Value node) {
  const Shape order = writer.order_for(node, 1);
  return {writer.real(node.input(0), order), order};
}

// A scale or a zero point as floats that broadcast to the node's shape.
Name spread_parameter(Writer& writer, Value node, size_t index) {
  Value parameter = node.input(index);
  for (int axis = 0; axis < node.rank(); ++axis) {
    const Dim blocks = parameter.dims()[axis];
    if (blocks == 1 || blocks == node.dims()[axis]) continue;
    const Value each =
        ops::broadcast_to(ops::reshape(ops::iota(node.graph(), DType::int64, blocks), {blocks, 1}),
                          {blocks, node.dims()[axis] / blocks});
    parameter = ops::gather(parameter, ops::reshape(each, {node.dims()[axis]}), {.axis = axis});
  }
  return parameter.dtype() == DType::float32 ? writer.stored(parameter)
                                             : writer.message.cast(writer.stored(parameter), DType::float32);
}

Value zero_points_of(Value node) { return node->inputs.size() > 2 ? node.input(2) : Value(); }

Written write_quantize_axis(Writer& writer, Value node) {
  const auto& attrs = node.attrs<QuantizeAttrs>();
  const Formula f(writer, DType::float32);
  const Name x = writer.stored(node.input(0));
  const Name scales = spread_parameter(writer, node, 1);
  Name codes = f("Round", {attrs.scaling == Scaling::divide ? f("Div", {x, scales})
                                                            : f("Mul", {x, f("Reciprocal", {scales})})});
  if (zero_points_of(node)) codes = f("Add", {codes, spread_parameter(writer, node, 2)});
  codes =
      writer.clamped(codes, DType::float32, {static_cast<double>(attrs.min), static_cast<double>(attrs.max)});
  return {writer.message.cast(codes, node.dtype()), identity_order(node.rank())};
}

Written write_dequantize_axis(Writer& writer, Value node) {
  const Formula f(writer, DType::float32);
  const Value codes = node.input(0);
  const bool is_standard = codes.dtype() != DType::int32 || !zero_points_of(node);
  const DType held = codes.dtype() == DType::uint4 && !codes.is_constant() ? DType::uint8 : codes.dtype();
  Name y = is_standard
               ? writer.dequantized(writer.stored(codes), node, held, node.input(1), zero_points_of(node))
               : "";
  if (y.empty()) {
    y = writer.message.cast(writer.stored(codes), DType::float32);
    if (zero_points_of(node)) y = f("Sub", {y, spread_parameter(writer, node, 2)});
    y = f("Mul", {y, spread_parameter(writer, node, 1)});
  }
  return {y, identity_order(node.rank())};
}

Written write_choose_quant(Writer& writer, Value node) {
  constexpr double smallest_scale = 6.1e-5;
  const auto& attrs = node.attrs<ChooseQuantAttrs>();
  const auto [min, max] = std::pair{static_cast<double>(attrs.min), static_cast<double>(attrs.max)};
  const Formula f(writer, DType::float32);
  const std::vector<Name> rows = {writer.stored(node.input(0)), writer.message.integers({-1})};
  const Name lowest = f("Min", {f("ReduceMin", rows), f(0)});
  const Name span = f("Sub", {f("Max", {f("ReduceMax", rows), f(0)}), lowest});
  const Name scale = f("Where", {f("Equal", {span, f(0)}), f(0.1), f("Div", {span, f(max - min)})});
  if (attrs.zero_point == 0) return {f("Max", {scale, f(smallest_scale)}), identity_order(node.rank())};
  const Name zero_point =
      f("Clip", {f("Round", {f("Sub", {f(min), f("Div", {lowest, scale})})}), f(min), f(max)});
  const Name for_zeros = f(std::abs(min) < std::abs(max) ? min : max);
  return {writer.message.cast(f("Where", {f("Equal", {span, f(0)}), for_zeros, zero_point}), DType::int32),
          identity_order(node.rank())};
}

Written write_quantized_binary(Writer& writer, Value node) {
  const auto& attrs = node.attrs<QuantizedBinaryAttrs>();
  const Shape order = writer.order_for(node, 2);
  const Name a = writer.real(node.input(0), order);
  return writer.finish(
      node, apply(Formula(writer, DType::float32), attrs.kind, a, writer.real(node.input(1), order)), order,
      attrs.bounds);
}

// A negative code counts from the end of the table, and so finds the entry of its byte.
Written write_table(Writer& writer, Value node) {
  const Shape order = writer.order_for(node, 1);
  if (const std::optional<Bounds> bounds = passes::clamp_of(node))
    return writer.finish(node, writer.real(node.input(0), order), order, *bounds);
  const Name positions = writer.message.cast(writer.stored(node.input(0), order), DType::int32);
  return {writer.message.add("Gather", {writer.stored(node.input(1)), positions}), order};
}

Written write_flip_sign(Writer& writer, Value node) {
  const Shape order = writer.order_for(node, 1);
  if (node.quant()) return writer.finish(node, writer.real(node.input(0), order), order);
  const Formula f(writer, DType::int32);
  return {narrowed(writer, f("Add", {widened(writer, node.input(0), order), f(128)}), node.dtype()), order};
}

// Along an axis

Written write_position_of_extreme(Writer& writer, Value node) {
  const auto& attrs = node.attrs<ReduceAttrs>();
  const Dims& dims = node.input(0).dims();
  const Name lines = writer.reshaped(widened(writer, node.input(0), identity_order(node.rank())),
                                     Dims{dims.product(0, attrs.first), dims.product(attrs.first, attrs.last),
                                          dims.product(attrs.last, dims.rank())});
  const Name positions =
      writer.message.add(attrs.kind == Reduce::argmin ? "ArgMin" : "ArgMax", {lines}, {{"axis", int64_t{1}}});
  return {writer.reshaped(positions, node), identity_order(node.rank())};
}

Written write_reduce(Writer& writer, Value node) {
  const auto& attrs = node.attrs<ReduceAttrs>();
  if (attrs.kind >= Reduce::argmin) return write_position_of_extreme(writer, node);
  const Shape order = writer.order_for(node, 1);
  const Name x = node.quant() ? writer.real(node.input(0), order) : widened(writer, node.input(0), order);
  Integers axes(order.begin() + attrs.first, order.begin() + attrs.last);
  std::ranges::sort(axes);
  constexpr const char* types[] = {"ReduceSum", "ReduceMean", "ReduceProd", "ReduceMin", "ReduceMax"};
  const bool pools = attrs.kind == Reduce::mean && node.rank() == 4 && axes == Integers{2, 3} &&
                     (node.quant() || node.dtype() == DType::float32);
  // Runtimes do not reduce uint32.
  if (node.dtype() == DType::uint32 && !axes.empty()) {
    const Name wide =
        writer.message.add(types[static_cast<size_t>(attrs.kind)],
                           {writer.message.cast(x, DType::int64), writer.message.integers(axes)});
    return {writer.message.cast(wide, node.dtype()), order};
  }
  Name y = x;
  if (pools) y = writer.message.add("GlobalAveragePool", {x});
  if (!pools && !axes.empty())
    y = writer.message.add(types[static_cast<size_t>(attrs.kind)], {x, writer.message.integers(axes)});
  return node.quant() ? writer.finish(node, y, order) : Written{narrowed(writer, y, node.dtype()), order};
}

Written write_cumsum(Writer& writer, Value node) {
  const Shape order = writer.order_for(node, 1);
  const Name axis = writer.message.scalar(order[node.attrs<AxisAttrs>().axis]);
  return {narrowed(writer, writer.message.add("CumSum", {widened(writer, node.input(0), order), axis}),
                   node.dtype()),
          order};
}

// Whether a tensor is a product, perhaps scaled, and so holds no mask's minus infinity.
bool is_unmasked(Value scores) {
  scores = passes::under_reshape(scores);
  const bool scaled = passes::is_binary(scores, Binary::multiply) && passes::scalar_of(scores.input(1));
  return passes::under_reshape(scaled ? scores.input(0) : scores).is(ops::matmul_op);
}

Written write_softmax(Writer& writer, Value node) {
  const auto& attrs = node.attrs<SoftmaxAttrs>();
  const Shape order = writer.order_for(node, 1);
  const Formula f(writer, node.dtype());
  const Name x = writer.stored(node.input(0), order);
  const Name y = f(attrs.log != 0 ? "LogSoftmax" : "Softmax", {x}, {{"axis", order.back()}});
  if (attrs.zero_masked_rows == 0 || is_unmasked(node.input(0))) return {y, order};
  const Name largest = f("ReduceMax", {x, writer.message.integers({order.back()})});
  return {f("Where", {f("Equal", {largest, f(-HUGE_VAL)}), f(0), y}), order};
}

Written write_layer_norm(Writer& writer, Value node) {
  const auto& attrs = node.attrs<NormAttrs>();
  const Formula f(writer, node.dtype());
  const Name x = writer.stored(node.input(0));
  const Name scale = writer.stored(node.input(1));
  const Name shift = writer.stored(node.input(2));
  if (attrs.rms == 0)
    return {f("LayerNormalization", {x, scale, shift}, {{"epsilon", attrs.epsilon.f32()}}),
            identity_order(node.rank())};
  const Name mean_square = f("ReduceMean", {f("Mul", {x, x}), writer.message.integers({-1})});
  const Name y =
      f("Mul",
        {f("Mul", {x, f("Reciprocal", {f("Sqrt", {f("Add", {mean_square, f(attrs.epsilon)})})})}), scale});
  return {passes::scalar_of(node.input(2)) == 0.0 ? y : f("Add", {y, shift}), identity_order(node.rank())};
}

constexpr Lowering arithmetic_table[] = {
    {&ops::unary_op, write_unary},
    {&ops::binary_op, write_binary},
    {&ops::where_op, write_where},
    {&ops::cast_op, write_cast},
    {&ops::quantize_op, write_quantize},
    {&ops::dequantize_op, write_dequantize},
    {&ops::quantize_axis_op, write_quantize_axis},
    {&ops::dequantize_axis_op, write_dequantize_axis},
    {&ops::choose_quant_op, write_choose_quant},
    {&ops::quantized_binary_op, write_quantized_binary},
    {&ops::table_op, write_table},
    {&ops::flip_sign_op, write_flip_sign},
    {&ops::reduce_op, write_reduce},
    {&ops::cumsum_op, write_cumsum},
    {&ops::softmax_op, write_softmax},
    {&ops::layer_norm_op, write_layer_norm},
};

}  // namespace

std::span<const Lowering> arithmetic_lowerings() { return arithmetic_table; }

}  // namespace sprat::emit
