// Convolutions, matrix products and pools.
#include <algorithm>
#include <cmath>

#include "base/failure.h"
#include "emit/onnx/integer_pools.h"
#include "emit/open_dimensions.h"
#include "import/onnx/nibbles.h"
#include "import/onnx/schema.h"
#include "passes/coded_weights.h"

namespace sprat::emit {
namespace {

std::vector<Attribute> window_attributes(const Window& rows, const Window& columns) {
  std::vector<Attribute> attributes = {
      {"kernel_shape", Integers{rows.size, columns.size}},
      {"strides", Integers{rows.stride, columns.stride}},
      {"pads", Integers{rows.pad_before, columns.pad_before, rows.pad_after, columns.pad_after}}};
  if (rows.dilation != 1 || columns.dilation != 1)
    attributes.push_back({"dilations", Integers{rows.dilation, columns.dilation}});
  return attributes;
}

// Weights

// Codes that were stored with zero points have been widened to hold the difference. They fit bytes again
// once each output's lowest is taken as the code 0.
Value zero_points_for(const passes::CodedWeights& weights) {
  if (weights.codes.dtype() != DType::int16) return {};
  const Shape& blocks = weights.scales.shape();
  const Value lowest = ops::reduce(
      Reduce::min,
      ops::reshape(weights.codes, {blocks.elements(), weights.codes.type().elements() / blocks.elements()}),
      1, 2);
  return ops::reshape(ops::unary(Unary::neg, ops::clamp(lowest, {.max = 0})), blocks);
}

// The real weights, in the order of axes that `order` transposes to the graph's. The scales are [outputs or
// 1, groups], and there are several groups only in a matrix.
Name dequantized_weights(Writer& writer, const passes::CodedWeights& weights, const Shape& order) {
  Value codes = weights.codes;
  const Value zero_points = zero_points_for(weights);
  if (zero_points) {
    const int64_t blocks = zero_points.type().elements();
    const Value shifted =
        ops::binary(Binary::add, ops::reshape(codes, {blocks, codes.type().elements() / blocks}),
                    ops::reshape(zero_points, {blocks, 1}));
    codes = ops::cast(ops::reshape(shifted, codes.shape()), DType::uint8);
  }
  const auto arranged = [&](Value x) { return ops::transpose(x, inverse_order(order)); };
  const auto per_block = [&](Value x) {
    return x ? arranged(ops::reshape(
                   x, with_dim(with_dim(filled_shape(codes.rank(), 1), 0, x.shape()[0]), 1, x.shape()[1])))
             : x;
  };
  return writer.dequantized(writer.stored(arranged(codes)), arranged(codes), codes.dtype(),
                            per_block(weights.scales), per_block(zero_points));
}

Name layer_weights(Writer& writer, Value node, const Shape& order) {
  const Layer layer = ops::layer_of(node);
  if (!layer.weights.is_constant() || (layer.scales && !layer.scales.is_constant())) {
    if (layer.scales) fail(Code::unsupported, "its weights are codes that are not constant");
    return writer.stored(layer.weights, order);
  }
  std::optional<passes::CodedWeights> coded = passes::coded_weights(layer.weights);
  if (layer.scales) coded = {layer.weights, ops::reshape(layer.scales, {layer.scales.shape()[0], 1})};
  if (coded && (coded->scales.shape()[1] == 1 || layer.weights.rank() == 2))
    return dequantized_weights(writer, *coded, order);
  return writer.stored(layer.weights, order);
}

// Nothing for a bias of zeros. An integer layer's counts in the products' steps.
Name layer_bias(Writer& writer, Value node) {
  const Layer layer = ops::layer_of(node);
  if (layer.bias.is_constant() &&
      std::ranges::count(passes::elements_of(layer.bias), 0.0) == layer.bias.shape()[0])
    return {};
  if (!layer.scales) return writer.stored(layer.bias);
  const Value steps = ops::binary(Binary::multiply, layer.scales, node.input(0).quant().scale);
  return writer.dequantized(writer.stored(layer.bias), layer.bias, DType::int32, steps, {});
}

Written finish_layer(Writer& writer, Value node, const Name& result, const Shape& order) {
  if (node.dtype() == DType::int32)
    fail(Code::unsupported, "a layer that gives its integer sums cannot be written as ONNX");
  return writer.finish(node, result, order, node.attrs<ConvAttrs>().bounds);
}

// Layers

Written write_conv(Writer& writer, Value node) {
  const auto& attrs = node.attrs<ConvAttrs>();
  std::vector<Attribute> attributes = window_attributes(attrs.rows, attrs.columns);
  attributes.push_back({"group", attrs.groups});
  std::vector<Name> inputs = {writer.real(node.input(0), channels_first()),
                              layer_weights(writer, node, channels_first())};
  if (const Name bias = layer_bias(writer, node); !bias.empty()) inputs.push_back(bias);
  return finish_layer(writer, node, writer.message.add("Conv", inputs, attributes), channels_first());
}

Dims as_rows(Value x) { return {x.dims().product(0, x.rank() - 1), x.dims().back()}; }

// Within a body, ONNX Runtime fails on a MatMul of floats and dequantized constants of the main graph.
Name matmul_weights(Writer& writer, Value node) {
  Message& message = writer.message;
  const bool reads_codes = node.input(0).quant() || node.input(0).is(ops::dequantize_op);
  const std::optional<passes::CodedWeights> coded =
      message.current == Subgraph::main || reads_codes ? std::nullopt : passes::coded_weights(node.input(1));
  if (!coded || coded->codes.dtype() != DType::int8 || coded->scales.shape()[1] != 1)
    return layer_weights(writer, node, {1, 0});
  const Name codes = message.cast(writer.stored(coded->codes), DType::float32);
  return message.add("Transpose", {message.add_helper("Mul", {codes, writer.stored(coded->scales)})});
}

// Runtimes add an integer bias only in Gemm, which takes matrices.
Written write_linear(Writer& writer, Value node) {
  Message& message = writer.message;
  const Value x = node.input(0);
  const Name bias = layer_bias(writer, node);
  const Shape order = identity_order(node.rank());
  if (x.rank() != 2 && (!node.quant() || bias.empty())) {
    const Name product = message.add("MatMul", {writer.real(x), matmul_weights(writer, node)});
    return finish_layer(writer, node, bias.empty() ? product : message.add("Add", {product, bias}), order);
  }
  const Name rows = x.rank() == 2
                        ? writer.real(x)
                        : writer.dequantized(writer.reshaped(writer.stored(x), as_rows(x)), x->type);
  std::vector<Name> inputs = {rows, layer_weights(writer, node, {0, 1})};
  if (!bias.empty()) inputs.push_back(bias);
  const Written result =
      finish_layer(writer, node, message.add("Gemm", inputs, {{"transB", int64_t{1}}}), order);
  return x.rank() == 2 ? result : Written{writer.reshaped(result.tensor, node), order};
}

Written write_matmul(Writer& writer, Value node) {
  const Shape order = identity_order(node.rank());
  Shape right = order;
  if (node.attrs<MatmulAttrs>().transposed_b != 0) std::swap(right[node.rank() - 2], right[node.rank() - 1]);
  std::vector<Name> inputs = {writer.stored(node.input(0)), writer.stored(node.input(1), right)};
  if (bit_width(node.dtype()) >= 32) return {writer.message.add("MatMul", inputs), order};
  for (Name& input : inputs) input = writer.message.cast(input, DType::int32);
  return {writer.message.cast(writer.message.add("MatMul", inputs), node.dtype()), order};
}

// Codes, their scale and their zero point.
using DynamicCodes = std::array<Name, 3>;

DynamicCodes chosen_codes(Writer& writer, Value x) {
  if (!same(as_rows(x)[0], 1)) writer.warn(one_range_warning);
  const Name codes = writer.dynamically_quantized(writer.stored(x));
  return {codes, codes + ".1", codes + ".2"};
}

DynamicCodes given_codes(Writer& writer, Value layer) {
  const Name step = writer.stored(layer.input(4));
  const Name zero_point = writer.message.cast(writer.stored(layer.input(5)), DType::uint8);
  return {writer.message.add("QuantizeLinear", {writer.stored(layer.input(0)), step, zero_point}), step,
          zero_point};
}

Written write_dynamic_round(Writer& writer, Value node) {
  const DynamicCodes codes = chosen_codes(writer, node.input(0));
  return {writer.message.add("DequantizeLinear", {codes.begin(), codes.end()}), identity_order(node.rank())};
}

// As [inputs, outputs] in blocks of inputs, which ONNX Runtime fuses with a MatMul into its 4-bit layer.
Name dequantized_nibbles(Writer& writer, Value layer) {
  Message& message = writer.message;
  const int64_t outputs = layer.input(1).shape()[0];
  const int64_t inputs = layer.input(1).shape()[1];
  const int64_t groups = layer.input(3).shape()[1];
  const Bytes stored = evaluate(layer.input(1));
  const Buffer zero_points(byte_size(DType::uint4, groups * outputs));
  std::fill_n(zero_points.as<uint8_t>(), zero_points.size(), uint8_t{0x88});
  const Value scales = ops::stored_scales(layer);
  const auto widened = [&](const Name& tensor) {
    return scales.dtype() == DType::float32 ? tensor : message.cast(tensor, DType::float32);
  };
  std::vector<Name> operands;
  if (message.current == Subgraph::main) {
    const Buffer codes(stored.size());
    onnx::transpose_nibbles(stored.as<uint8_t>().data(), outputs, inputs, codes.as<uint8_t>());
    operands = {message.constant(DType::uint4, {inputs, outputs}, codes),
                widened(writer.stored(scales, {1, 0})),
                message.constant(DType::uint4, {groups, outputs}, zero_points)};
  } else {
    // In a body it fails on the main graph's constants. It folds these transposes into the body's own.
    operands = {message.constant(DType::uint4, {outputs, inputs}, stored), widened(writer.stored(scales)),
                message.constant(DType::uint4, {outputs, groups}, zero_points)};
    for (Name& operand : operands) operand = message.add("Transpose", {operand});
  }
  message.needs_next_opset = true;
  return message.add("DequantizeLinear", operands, {{"axis", int64_t{0}}, {"block_size", inputs / groups}});
}

// In the form that ONNX Runtime's own quantizer writes, unless the scales are for groups.
Written write_dynamic_linear(Writer& writer, Value node) {
  Message& message = writer.message;
  const Value x = node.input(0);
  const Value scales = node.input(3);
  Value codes = node.input(1);
  if (codes.dtype() == DType::uint4) codes = ops::binary(Binary::subtract, ops::cast(codes, DType::int8), 8);
  const auto& attrs = node.attrs<DynamicLinearAttrs>();
  const auto coded = [&] {
    return node->inputs.size() == 4 ? chosen_codes(writer, x) : given_codes(writer, node);
  };
  Name product;
  if (attrs.by_groups != 0) {
    // The source only allows that rounding, and one range for more than a group would be far coarser.
    const bool is_int4 = node.input(1).dtype() == DType::uint4 && codes.is_constant() && scales.is_constant();
    product = message.add("MatMul",
                          {writer.real(x), is_int4 ? dequantized_nibbles(writer, node)
                                                   : dequantized_weights(writer, {codes, scales}, {1, 0})});
    if (is_int4) message.add_metadata(onnx::input_codes_key, onnx::int8_blocks);
  } else if (scales.shape()[1] == 1) {
    const auto [input, step, zero_point] = coded();
    // With signed weights, ONNX Runtime's sums saturate on CPUs that lack VNNI.
    const Name weights = writer.stored(ops::flip_sign(codes), {1, 0});
    const Name sums =
        message.add("MatMulInteger", {input, weights, zero_point, message.scalar<uint8_t>(128)});
    const Name steps = message.add("Mul", {step, writer.stored(ops::reshape(scales, {scales.shape()[0]}))});
    product = message.add("Mul", {message.cast(sums, DType::float32), steps});
  } else {
    const auto [input, step, zero_point] = coded();
    product = message.add("MatMul", {message.add("DequantizeLinear", {input, step, zero_point}),
                                     dequantized_weights(writer, {codes, scales}, {1, 0})});
  }
  if (passes::scalar_of(node.input(2)) != 0.0)
    product = message.add("Add", {product, writer.stored(node.input(2))});
  return writer.finish(node, product, identity_order(node.rank()), attrs.bounds);
}

// Pools

// ONNX's pools take floats. A maximum of integers, or their mean rounded towards zero, is found in those.
Name pool_input(Writer& writer, Value x) {
  if (is_wide_integer(x)) fail(Code::unsupported, "ONNX has no such pool of {}", x.dtype());
  const Name tensor = writer.real(x, channels_first());
  return x.quant() || is_float(x.dtype()) ? tensor : writer.message.cast(tensor, DType::float32);
}

Written finish_pool(Writer& writer, Value node, Name result) {
  if (!node.quant() && !is_float(node.dtype())) result = writer.message.cast(result, node.dtype());
  return writer.finish(node, result, channels_first(), node.attrs<PoolAttrs>().bounds);
}

Written write_integer_pool(Writer& writer, Value node, const Shape& overhang) {
  return finish_pool(writer, node,
                     integer_pool(writer, node, writer.stored(node.input(0), channels_first()), overhang));
}

Written write_max_pool(Writer& writer, Value node) {
  if (is_wide_integer(node)) return write_integer_pool(writer, node, {0, 0});
  PoolAttrs attrs = node.attrs<PoolAttrs>();
  Name x = pool_input(writer, node.input(0));
  // ONNX Runtime takes no padding as large as the window.
  if (std::max(attrs.rows.pad_before, attrs.rows.pad_after) >= attrs.rows.size ||
      std::max(attrs.columns.pad_before, attrs.columns.pad_after) >= attrs.columns.size) {
    const Integers amounts = {
        0, 0, std::exchange(attrs.rows.pad_before, 0), std::exchange(attrs.columns.pad_before, 0),
        0, 0, std::exchange(attrs.rows.pad_after, 0),  std::exchange(attrs.columns.pad_after, 0)};
    x = writer.message.add(
        "Pad", {x, writer.message.integers(amounts),
                writer.number(is_float(node.dtype()) ? node.dtype() : DType::float32, -HUGE_VAL)});
  }
  return finish_pool(writer, node,
                     writer.message.add("MaxPool", {x}, window_attributes(attrs.rows, attrs.columns)));
}

// ONNX counts positions through the whole tensor, and PyTorch through one plane.
Written write_max_pool_indices(Writer& writer, Value node) {
  const auto& attrs = node.attrs<PoolAttrs>();
  const Name maxima = writer.message.add("MaxPool", {pool_input(writer, node.input(0))},
                                         window_attributes(attrs.rows, attrs.columns), 2);
  const Name plane = writer.size(node.input(0).dims().product(1, 3));
  return {writer.message.add("Mod", {maxima + ".1", plane}), channels_first()};
}

// How far the last window reaches past the padding, along the rows and the columns.
Shape overhang_of(Value pool) {
  const auto along = [&](const Window& window, int axis) {
    const Dim end = (pool.dims()[axis] - 1) * window.stride - window.pad_before + window.span();
    return std::max<Dim>(end - pool.input(0).dims()[axis] - window.pad_after, 0).pinned();
  };
  return {along(pool.attrs<PoolAttrs>().rows, 1), along(pool.attrs<PoolAttrs>().columns, 2)};
}

Written write_avg_pool(Writer& writer, Value node) {
  PoolAttrs attrs = node.attrs<PoolAttrs>();
  const Shape overhang = attrs.ceil_mode != 0 ? overhang_of(node) : Shape{0, 0};
  if (is_wide_integer(node)) return write_integer_pool(writer, node, overhang);
  Name x = pool_input(writer, node.input(0));
  // Runtimes disagree on ceil mode. The padding, which counts, becomes zeros, and the overhang padding that
  // does not.
  if (attrs.ceil_mode != 0) {
    const Integers amounts = {0,
                              0,
                              std::exchange(attrs.rows.pad_before, 0),
                              std::exchange(attrs.columns.pad_before, 0),
                              0,
                              0,
                              std::exchange(attrs.rows.pad_after, overhang[0]),
                              std::exchange(attrs.columns.pad_after, overhang[1])};
    x = writer.message.add("Pad", {x, writer.message.integers(amounts)});
    attrs.count_padding = 0;
  }
  std::vector<Attribute> attributes = window_attributes(attrs.rows, attrs.columns);
  attributes.push_back({"count_include_pad", int64_t{attrs.count_padding != 0 || attrs.divisor != 0}});
  Name means = writer.message.add("AveragePool", {x}, attributes);
  if (attrs.divisor != 0) {
    const double factor =
        static_cast<double>(attrs.rows.size * attrs.columns.size) / static_cast<double>(attrs.divisor);
    means = writer.message.add(
        "Mul", {means, writer.number(is_float(node.dtype()) ? node.dtype() : DType::float32, factor)});
  }
  return finish_pool(writer, node, means);
}

constexpr Lowering layer_table[] = {
    {&ops::conv_op, write_conv},
    {&ops::linear_op, write_linear},
    {&ops::matmul_op, write_matmul},
    {&ops::dynamic_linear_op, write_dynamic_linear},
    {&ops::dynamic_round_op, write_dynamic_round},
    {&ops::max_pool_op, write_max_pool},
    {&ops::max_pool_indices_op, write_max_pool_indices},
    {&ops::avg_pool_op, write_avg_pool},
};

}  // namespace

std::span<const Lowering> layer_lowerings() { return layer_table; }

}  // namespace sprat::emit
