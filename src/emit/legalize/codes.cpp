// Arithmetic on codes. Whatever integer form a node came in, it is first spelled out in floats, and then
// fused into the forms that the format's runtime has.
#include <cmath>
#include <map>

#include "emit/integer_forms.h"
#include "emit/legalize/steps.h"
#include "ops/routines.h"
#include "passes/coded_weights.h"

namespace sprat::emit {
namespace {

// Spelling out

Value quantized_like(Value reals, Value node) { return ops::quantize(reals, node.dtype(), node.quant()); }

Value spelled_layer(Value node) {
  const Layer layer = ops::layer_of(node);
  const auto& attrs = node.attrs<ConvAttrs>();
  const Value x = node.input(0);
  if (attrs.rounding != Rounding::half_even || node.dtype() == DType::int32 || !x.quant()) return {};
  const Value scales = lower::along_axis(layer.scales, 0, layer.weights.rank());
  const Value steps = ops::binary(Binary::multiply, layer.scales, x.quant().scale);
  const Layer reals = {ops::dequantize_axis(layer.weights, scales, {}),
                       ops::binary(Binary::multiply, ops::cast(layer.bias, DType::float32), steps)};
  const Value y = node.is(ops::conv_op) ? ops::conv(ops::dequantize(x), reals, attrs)
                                        : ops::linear(ops::dequantize(x), reals, attrs.bounds);
  return node.quant() ? quantized_like(y, node) : y;
}

// Importers make tables of the conversions and clamps of codes, to get their runtime's rounding.
Value spelled_table(Value node) {
  const Value x = node.input(0);
  if (!x.quant() || !node.quant()) return {};
  const std::vector<double> entries = passes::elements_of(node.input(1));
  const auto [lowest, highest] = std::ranges::minmax(entries);
  const auto convert = [&, least = lowest, most = highest](Value codes) {
    return ops::quantize(ops::dequantize(codes), node.dtype(), node.quant(),
                         {static_cast<int64_t>(least), static_cast<int64_t>(most)});
  };
  const auto is_near = [](double a, double b) { return std::abs(a - b) <= 1; };
  return std::ranges::equal(entries, passes::elements_of(convert(ops::every_code(x))), is_near) ? convert(x)
                                                                                                : Value();
}

// The same for the fixed-point conversion between widths.
Value spelled_rescale(Value node) {
  const Value x = node.input(0);
  if (!x.quant() || !node.quant() || !node.input(1).is_constant() || node.input(1).elements() != 3) return {};
  const std::vector<double> terms = passes::elements_of(node.input(1));
  const double factor = std::ldexp(terms[1], static_cast<int>(terms[2]) - 31);
  if (terms[0] != -x.quant().zero_point || std::abs(factor * node.quant().scale / x.quant().scale - 1) > 1e-6)
    return {};
  const CodeRange range = ops::rescaled_range(node);
  return ops::quantize(ops::dequantize(x), node.dtype(), node.quant(), {range.min, range.max});
}

// Fusing

struct Codes {
  DType dtype;
  Quant quant;

  OpenType shaped_as(Value x) const { return {dtype, x.dims(), quant}; }
  // The bounds as whole steps, and none where the codes end first.
  Bounds needed(const Bounds& bounds) const {
    return passes::bounds_of_codes(code_bounds(bounds, {dtype, {}, quant}), {dtype, {}, quant});
  }
};

bool is_native(Value codes) {
  return codes.dtype() == DType::int8 || codes.dtype() == DType::uint8 ||
         (codes.dtype() == DType::int16 && codes.quant().zero_point == 0);
}

// 16-bit codes hold 8-bit ones exactly at this scale.
Codes widened_codes(const Quant& quant) { return {DType::int16, {quant.scale / 128, 0}}; }

// One number, exactly, as `steps` steps.
Value coded_number(Value like, DType dtype, double number, double steps) {
  steps = std::clamp(std::round(steps), 1.0, 127.0);
  const auto scale = static_cast<float>(std::abs(number) / steps);
  const bool is_zero = !std::isnormal(scale);
  return ops::full(like.graph(),
                   {dtype, filled_shape(like.rank(), 1), {is_zero ? like.quant().scale : scale, 0}},
                   is_zero ? 0 : std::copysign(steps, number));
}

// Builds the integer form of one float node. Each method gives none where the runtime would refuse it.
class Fuser {
 public:
  Fuser(const Legalizer& legalizer, std::map<Fingerprint, Value>& weights)
      : legalizer_(legalizer), graph_(legalizer.graph), weights_(weights) {}

  Value fused(Value node, const Codes& result, const Bounds& bounds) {
    if (node.is(ops::dequantize_op))
      return is_native(node.input(0)) ? finished(node.input(0), result, bounds) : Value();
    if (node.is_constant() || !passes::has_one_reader(node)) return {};
    if (passes::only_moves_elements(node) && !node.input(0).is(ops::dequantize_op)) {
      const Value x = fused(node.input(0), result, bounds);
      return x ? passes::rebuild(node, passes::with_first(node, x), result.shaped_as(node)) : x;
    }
    const size_t count = node.is(ops::concat_op) || node.is(ops::binary_op) || node.is(ops::matmul_op)
                             ? node->inputs.size()
                             : std::min<size_t>(node->inputs.size(), 1);
    bool is_wide = result.dtype == DType::int16;
    for (const Value x : std::span(node->inputs).first(count)) {
      if (x.is_constant()) continue;
      if (!x.is(ops::dequantize_op) || !is_native(x.input(0))) return {};
      is_wide |= x.input(0).dtype() == DType::int16;
    }
    dtype_ = is_wide ? DType::int16 : DType::int8;
    if (count == 0 || !has_integer_form(legalizer_.options.format, node, dtype_)) return {};
    graph_.continue_layer(node);
    const Bounds all = passes::then(bounds_of(node), bounds);
    const Value y = integer_form(node, in_working_dtype(result), all);
    return y ? finished(y, result, applied_bounds_ ? Bounds() : all) : y;
  }

 private:
  Codes in_working_dtype(const Codes& codes) const {
    if (codes.dtype == dtype_) return codes;
    if (dtype_ == DType::int16) return widened_codes(codes.quant);
    return {DType::int8, {codes.quant.scale, codes.quant.zero_point - 128}};
  }

  Value as(Value x, const Codes& codes) const { return converted(legalizer_, x, codes.dtype, codes.quant); }

  Value finished(Value x, const Codes& result, const Bounds& bounds) const {
    return coded_clamp(as(x, result), result.needed(bounds));
  }

  // A constant that was not stored as codes is rounded only where no float may stay.
  Value operand(Value node, size_t index) const {
    const Value x = node.input(index);
    if (x.is(ops::dequantize_op) && is_native(x.input(0)))
      return as(x.input(0), in_working_dtype({x.input(0).dtype(), x.input(0).quant()}));
    Value stored = x;
    while (passes::only_moves_elements(stored)) stored = stored.input(0);
    if (stored.is(ops::dequantize_op) && is_native(stored.input(0)))
      return as(ops::quantize(x, stored.input(0).dtype(), stored.input(0).quant()),
                in_working_dtype({stored.input(0).dtype(), stored.input(0).quant()}));
    if (!legalizer_.options.integers_only || x.is_empty()) return {};
    const auto [lowest, highest] = std::ranges::minmax(passes::elements_of(x));
    const auto scale = static_cast<float>(std::max(-lowest, highest) / code_range(dtype_).max);
    return std::isfinite(scale) ? ops::quantize(x, dtype_, {std::isnormal(scale) ? scale : 1, 0}) : Value();
  }

  Value integer_form(Value node, const Codes& result, const Bounds& bounds) {
    applied_bounds_ = passes::is_layer(node) || node.is(ops::binary_op);
    if (node.is(ops::binary_op)) return binary(node, result, bounds);
    if (node.is(ops::concat_op) || node.is(ops::matmul_op)) return of_several(node, result);
    const Value x = operand(node, 0);
    if (!x) return {};
    if (passes::is_layer(node)) return layer(node, x, result, bounds);
    if (node.is(ops::unary_op)) return unary(node, x, result);
    if (node.is(ops::softmax_op))
      return passes::rebuild(node, {x}, {dtype_, node.dims(), *fixed_result(node, dtype_)});
    if (node.is(ops::pad_op)) {
      // The padding may lie outside the operand's range.
      return ops::pad(as(x, result), ops::padding_of(node).before, passes::pad_after(node),
                      passes::pad_value(node));
    }
    if (node.is(ops::max_pool_op) || node.is(ops::avg_pool_op)) {
      PoolAttrs attrs = node.attrs<PoolAttrs>();
      attrs.bounds = {};
      return graph_.add(*node->op, {x}, x.open_type().with_shape(node.dims()), attrs);
    }
    const bool rescales = node.is(ops::reduce_op) && node.attrs<ReduceAttrs>().kind <= Reduce::mean;
    return passes::rebuild(node, passes::with_first(node, x),
                           rescales ? result.shaped_as(node) : x.open_type().with_shape(node.dims()));
  }

  Value of_several(Value node, const Codes& result) const {
    std::vector<Value> operands;
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      const bool is_exact = !node.is(ops::matmul_op) && node.input(i).is_constant();
      const Value x = is_exact ? ops::quantize(node.input(i), result.dtype, result.quant) : operand(node, i);
      if (!x) return {};
      operands.push_back(node.is(ops::matmul_op) ? x : as(x, result));
    }
    return passes::rebuild(node, std::move(operands), result.shaped_as(node));
  }

  Value layer(Value node, Value x, const Codes& result, const Bounds& bounds) const {
    const std::optional<PlainWeights> weights =
        node->inputs.size() == 3 ? plain_weights(node.input(1)) : std::nullopt;
    if (!weights || weights->groups != 1 || !node.input(2).is_constant()) return {};
    const double largest_bias = dtype_ == DType::int16 ? 0x1p62 : INT32_MAX;
    const std::vector<double> reals = passes::elements_of(node.input(2));
    std::vector<int64_t> bias;
    for (size_t i = 0; i < reals.size(); ++i) {
      const float step = weights->scales[i] * x.quant().scale;
      const double steps = std::rint(reals[i] / step);
      // XNNPACK takes no factor of 256.
      if (!std::isnormal(step) || !(std::abs(steps) <= largest_bias) || step / result.quant.scale >= 256)
        return {};
      if (step > result.quant.scale && std::abs(steps * step - reals[i]) > result.quant.scale / 2) return {};
      bias.push_back(static_cast<int64_t>(steps));
    }
    const Shape outputs = {std::ssize(bias)};
    Value& codes = weights_[node.input(1)->fingerprint];
    if (!codes) codes = graph_.constant(node.input(1).shape(), weights->codes);
    ConvAttrs attrs = node.attrs<ConvAttrs>();
    attrs.bounds = result.needed(bounds);
    const Value steps =
        ops::cast(graph_.constant(outputs, bias), dtype_ == DType::int16 ? DType::int64 : DType::int32);
    return graph_.add(*node->op, {x, codes, steps, graph_.constant(outputs, weights->scales)},
                      result.shaped_as(node), attrs);
  }

  // XNNPACK's fixed point reaches only so far. LiteRT then takes its own kernels, which reach further, and
  // abort beyond that.
  Value arithmetic(Binary kind, Value a, Value b, const Codes& result, const Bounds& bounds = {}) const {
    if (!a || !b) return {};
    const auto within = [&](float scale, float least) {
      return scale / result.quant.scale >= least && scale / result.quant.scale < 256;
    };
    const bool fits = kind == Binary::multiply
                          ? within(a.quant().scale * b.quant().scale, 0x1p-16F)
                          : within(a.quant().scale, 0x1p-10F) && within(b.quant().scale, 0x1p-10F);
    const float largest = kind == Binary::multiply ? a.quant().scale * b.quant().scale
                                                   : std::max(a.quant().scale, b.quant().scale);
    if (legalizer_.is_tflite() ? largest / result.quant.scale >= 0x1p14F : !fits) return {};
    return graph_.add(ops::binary_op, {a, b},
                      {result.dtype, broadcast_shapes(a.dims(), b.dims()), result.quant},
                      BinaryAttrs{kind, result.needed(bounds)});
  }

  Value binary(Value node, const Codes& result, const Bounds& bounds) {
    Binary kind = node.attrs<BinaryAttrs>().kind;
    if (kind == Binary::minimum || kind == Binary::maximum || kind == Binary::prelu) {
      applied_bounds_ = false;
      if (!node.attrs<BinaryAttrs>().bounds.unbounded()) return {};
      if (kind != Binary::prelu) return of_several(node, result);
      const Value x = operand(node, 0);
      const Value slopes = operand(node, 1);
      return x && slopes ? passes::rebuild(node, {x, slopes}, result.shaped_as(node)) : Value();
    }
    const size_t side = node.input(0).is_constant() ? 0 : 1;
    const std::optional<double> scalar =
        node.input(side).is_constant() ? passes::scalar_of(node.input(side)) : std::nullopt;
    double number = scalar.value_or(0);
    const Value x = operand(node, 1 - side);
    if (!x || !scalar || !same(x.dims(), node.dims()))
      return kind == Binary::divide ? Value()
                                    : arithmetic(kind, operand(node, 0), operand(node, 1), result, bounds);
    if (kind == Binary::divide) {
      kind = Binary::multiply;
      number = 1 / number;
    }
    if (!std::isfinite(number)) return {};
    const Value other =
        coded_number(x, dtype_, number, kind == Binary::multiply ? 1 : std::abs(number) / result.quant.scale);
    return side == 0 ? arithmetic(kind, other, x, result, bounds)
                     : arithmetic(kind, x, other, result, bounds);
  }

  // A sixth of x has x's codes.
  Value hardsigmoid(Value x, const Codes& result) const {
    const Codes sixths = {dtype_, {x.quant().scale / 6, x.quant().zero_point}};
    const Value sixth = arithmetic(Binary::multiply, x, coded_number(x, dtype_, 1.0 / 6, 1), sixths);
    return arithmetic(Binary::add, sixth, coded_number(x, dtype_, 0.5, 0.5 / result.quant.scale), result,
                      {0, 1});
  }

  Value unary(Value node, Value x, const Codes& result) const {
    const UnaryAttrs& attrs = node.attrs<UnaryAttrs>();
    const auto curve = [&](Unary kind) {
      const Quant quant = *fixed_result(ops::unary(kind, node.input(0)), dtype_);
      return graph_.add(ops::unary_op, {x}, {dtype_, x.dims(), quant}, UnaryAttrs{kind});
    };
    const float ratio = x.quant().scale / result.quant.scale;
    switch (attrs.kind) {
      case Unary::clamp:
        return finished(x, result, {attrs.alpha, attrs.beta});
      case Unary::sigmoid:
      case Unary::tanh:
        if (legalizer_.is_tflite()) return curve(attrs.kind);
        break;
      case Unary::silu:
        return arithmetic(Binary::multiply, x, curve(Unary::sigmoid), result);
      case Unary::hardsigmoid:
        return hardsigmoid(x, result);
      case Unary::square:
        return arithmetic(Binary::multiply, x, x, result);
      case Unary::neg:
        return arithmetic(Binary::multiply, x, coded_number(x, dtype_, -1, 1), result);
      case Unary::hardswish:
        if (dtype_ == DType::int8) break;
        return arithmetic(Binary::multiply, x, hardsigmoid(x, {dtype_, {1.0F / INT16_MAX, 0}}), result);
      case Unary::leaky_relu:
        // XNNPACK's two factors have 8 bits on each side of the point.
        for (const double factor : {double{ratio}, std::abs(ratio * attrs.alpha)}) {
          if (!legalizer_.is_tflite() && (factor < 0x1p-8 || factor >= 127)) return {};
        }
        break;
      default:
        break;
    }
    return passes::rebuild(node, {x}, result.shaped_as(node));
  }

  const Legalizer& legalizer_;
  Graph& graph_;
  std::map<Fingerprint, Value>& weights_;
  DType dtype_ = DType::int8;  // That the node computes in.
  bool applied_bounds_ = false;
};

}  // namespace

Value spelled_out(Value node) {
  if (passes::is_layer(node)) return node->inputs.size() == 4 ? spelled_layer(node) : Value();
  if (node.is(ops::table_op)) return spelled_table(node);
  if (ops::is_rescale(node)) return spelled_rescale(node);
  if (!node.quant() || !node.input(0).quant()) return {};
  if (node.is(ops::quantized_binary_op)) {
    const auto& attrs = node.attrs<QuantizedBinaryAttrs>();
    if (attrs.rounding != Rounding::half_even) return {};
    return quantized_like(
        ops::binary(attrs.kind, ops::dequantize(node.input(0)), ops::dequantize(node.input(1)), attrs.bounds),
        node);
  }
  const bool computes = node.is(ops::avg_pool_op) || node.is(ops::max_pool_op) || node.is(ops::reduce_op) ||
                        node.is(ops::unary_op) || node.is(ops::binary_op) || node.is(ops::matmul_op) ||
                        node.is(ops::softmax_op) ||
                        (node.is(ops::resize_op) && !passes::only_moves_elements(node));
  if (!computes) return {};
  std::vector<Value> operands = node->inputs;
  std::ranges::transform(operands, operands.begin(), ops::dequantize);
  return quantized_like(passes::rebuild(node, std::move(operands), {DType::float32, node.dims()}), node);
}

Value coded_clamp(Value codes, const Bounds& bounds) {
  if (bounds.unbounded()) return codes;
  return codes.graph().add(ops::unary_op, {codes}, codes.open_type(),
                           UnaryAttrs{Unary::clamp, bounds.min, bounds.max});
}

// XNNPACK's own conversion of codes has only 8 fraction bits, so a .pte goes through floats.
Value converted(const Legalizer& legalizer, Value codes, DType dtype, const Quant& quant) {
  if (codes.dtype() == dtype && codes.quant() == quant) return codes;
  if (!legalizer.is_tflite() || codes.is_constant())
    return ops::quantize(ops::dequantize(codes), dtype, quant);
  // LiteRT has no conversion between uint8 and int16.
  if (codes.dtype() == DType::uint8 && dtype == DType::int16)
    codes = converted(legalizer, codes, DType::int8, flipped(codes.open_type()).quant);
  if (codes.dtype() == DType::int16 && dtype == DType::uint8)
    codes = converted(legalizer, codes, DType::int8, {quant.scale, quant.zero_point - 128});
  const CodeRange range = code_range(dtype);
  return codes.graph().add(ops::quantize_op, {codes}, {dtype, codes.dims(), quant},
                           QuantizeAttrs{range.min, range.max});
}

void fuse_codes(Legalizer& legalizer) {
  std::map<Fingerprint, Value> weights;
  passes::rewrite(legalizer.graph, [&](Value node) -> Value {
    // `move_codes` has done this for 8 bits.
    if (passes::only_moves_elements(node) && node.input(0).is(ops::dequantize_op)) {
      const Value codes = node.input(0).input(0);
      if (codes.dtype() == DType::uint4) return {};
      return ops::dequantize(
          passes::rebuild(node, passes::with_first(node, codes), codes.open_type().with_shape(node.dims())));
    }
    if (!node.is(ops::quantize_op) || !is_native(node)) return {};
    const auto is_wide = [](Value x) {
      return x.is(ops::dequantize_op) && x.input(0).dtype() == DType::int16;
    };
    if (!legalizer.is_tflite() && (node.dtype() == DType::int16 || is_wide(node.input(0)))) return {};
    const auto& attrs = node.attrs<QuantizeAttrs>();
    const Bounds bounds = passes::bounds_of_codes(
        {static_cast<int32_t>(attrs.min), static_cast<int32_t>(attrs.max)}, node.open_type());
    return Fuser(legalizer, weights).fused(node.input(0), {node.dtype(), node.quant()}, bounds);
  });
}

}  // namespace sprat::emit
