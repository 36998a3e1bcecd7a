// Each test spells a network as an exporter does, and names the operators that must be left of it.
#include <gtest/gtest.h>

#include <algorithm>
#include <numbers>

#include "ops/attention.h"
#include "ops/graph_tools.h"
#include "passes/optimize.h"

namespace sprat::testing {
namespace {

Value operator+(Value a, Value b) { return ops::binary(Binary::add, a, b); }
Value operator-(Value a, Value b) { return ops::binary(Binary::subtract, a, b); }
Value operator*(Value a, Value b) { return ops::binary(Binary::multiply, a, b); }
Value operator/(Value a, Value b) { return ops::binary(Binary::divide, a, b); }
Value operator+(Value a, double b) { return ops::binary(Binary::add, a, b); }
Value operator*(Value a, double b) { return ops::binary(Binary::multiply, a, b); }
Value operator/(Value a, double b) { return ops::binary(Binary::divide, a, b); }

Value relu(Value x) { return ops::clamp(x, {.min = 0}); }
Value channels_last(Value x) { return ops::transpose(x, {0, 2, 3, 1}); }
Value channels_first(Value x) { return ops::transpose(x, {0, 3, 1, 2}); }
Value row_mean(Value x) { return ops::reduce(Reduce::mean, x, x.rank() - 1, x.rank()); }

class Rewrites : public ::testing::Test {
 protected:
  Value input(const Shape& shape) { return graph.input({DType::float32, shape}); }
  Value floats(const Shape& shape) { return random.constant(graph, {DType::float32, shape}, 0.3); }

  // Float weights that are stored as int8, with a scale for each index of `axis`.
  Value coded(const Shape& shape, int axis = 0) {
    const Value steps = ops::iota(graph, DType::float32, shape[axis], 0.001, 0.0002);
    const Value scales = ops::reshape(steps, with_dim(filled_shape(shape.rank(), 1), axis, shape[axis]));
    return ops::dequantize_axis(random.constant(graph, {DType::int8, shape}), scales, {});
  }

  // As PyTorch's quantizer marks a tensor.
  static Value rounded(Value x, Quant quant = {0.03F, -5}) {
    return ops::dequantize(ops::retag(ops::retag(ops::quantize(x, DType::int8, quant), {}), quant));
  }

  // Channels first, with weights [outputs, inputs, height, width].
  Value conv(Value x, Value weights, int64_t pad = 0) {
    graph.begin_layer("conv", true);
    const Window window{.pad_before = pad, .pad_after = pad};
    const Layer layer{channels_last(weights), floats({weights.shape()[0]})};
    const Value y = channels_first(ops::conv(channels_last(x), layer, {window, window}));
    graph.begin_layer("other", true);
    return y;
  }
  Value conv(Value x, int64_t outputs) { return conv(x, floats({outputs, x.shape()[1], 1, 1})); }

  // Also checks that the result stays within `tolerance`.
  std::string optimized(Value output, double tolerance = 1e-5) {
    graph.outputs = {output};
    std::vector<Bytes> inputs;
    for (const Value x : graph.inputs) inputs.push_back(random.bytes(x.type(), 3));
    const Numbers expected = run(graph, inputs)[0];
    optimize(graph, {});
    EXPECT_TRUE(are_close(expected, run(graph, inputs)[0], tolerance));
    return operators_of(graph);
  }

  Unary last_function() { return graph.outputs[0].attrs<UnaryAttrs>().kind; }

  Graph graph;
  Random random{1};
};

TEST_F(Rewrites, ResidualNetworkRunsChannelsLast) {
  const Value stem = relu(conv(input({1, 3, 6, 6}), 4) * floats({4, 1, 1}) + floats({4, 1, 1}));
  const Value branch = conv(ops::pad(stem, {0, 0, 1, 1}, {0, 0, 1, 1}), floats({4, 4, 3, 3}));
  const Value pooled = ops::reshape(ops::reduce(Reduce::mean, relu(branch + stem), 2, 4), {1, 4});
  EXPECT_EQ(optimized(ops::matmul(pooled, floats({4, 5})) + floats({5})),
            "transpose conv conv binary reduce linear");
}

TEST_F(Rewrites, AFusedLayerKeepsItsName) {
  optimized(relu(conv(input({1, 3, 1, 1}), 4) * floats({4, 1, 1})));
  EXPECT_EQ(graph.layer_name(graph.outputs[0].input(0)), "conv_1");
}

TEST_F(Rewrites, SqueezeAndExciteHasNoViewInside) {
  const Value x = conv(input({1, 3, 4, 4}), 8);
  const Value gate = conv(relu(conv(ops::reduce(Reduce::mean, x, 2, 4), 2)), 8);
  const Value y = conv(ops::clamp(gate + 3, {0, 6}) / 6 * x, 2);
  EXPECT_EQ(optimized(y), "transpose conv reduce conv conv unary binary conv transpose");
  EXPECT_TRUE(
      std::ranges::none_of(graph.schedule(), [](Value v) { return v.is(ops::view_op) && !v.is_constant(); }));
}

TEST_F(Rewrites, OneDimensionalLayersStayChannelsLast) {
  Value x = input({2, 3, 9});
  for (int i = 0; i < 2; ++i) {
    x = ops::reshape(ops::pad(x, {0, 0, 2}, {0, 0, 0}), {2, 3, 1, 11});
    x = relu(ops::reshape(conv(x, floats({3, 3, 1, 3})), {2, 3, 9}) * floats({3, 1}));
  }
  EXPECT_EQ(optimized(x), "pad transpose conv conv transpose");
}

TEST_F(Rewrites, SequencesAreColumnsUnlessAPositionHasLittleWork) {
  const Value stem = conv(ops::reshape(input({1, 40}), {1, 1, 40, 1}), floats({16, 1, 5, 1}));
  EXPECT_EQ(optimized(conv(ops::reshape(stem, {1, 16, 1, 36}), floats({1, 16, 1, 3}))), "conv conv");
  const Value last = graph.outputs[0].input(0);
  EXPECT_EQ(last.shape(), (Shape{1, 34, 1, 1}));
  EXPECT_EQ(last.input(0).input(0).shape(), (Shape{1, 1, 36, 16}));
}

TEST_F(Rewrites, ReflectionPaddingStaysChannelsLast) {
  const Value mirror = graph.constant<int64_t>({6}, {1, 0, 1, 2, 3, 2});
  const Value padded = ops::gather(ops::gather(conv(input({1, 3, 4, 4}), 4), mirror, {2}), mirror, {3});
  EXPECT_EQ(optimized(conv(padded, 1)), "transpose conv gather gather conv");
}

TEST_F(Rewrites, AttentionReadsKeysAsRowsAndKeepsMaskedRowsZero) {
  const Value keys = ops::reshape(ops::transpose(input({1, 2, 5, 4}), {0, 1, 3, 2}), {2, 4, 5});
  const double masked = Bounds().min;
  const Value scores =
      ops::matmul(input({2, 3, 4}), keys) + constant(graph, {DType::float32, {3, 1}}, {0, masked, 0});
  const Value open = ops::unary(Unary::logical_not, ops::binary(Binary::equal, scores, masked));
  const Value closed = ops::unary(Unary::logical_not, ops::reduce(Reduce::max, open, 2, 3));
  EXPECT_EQ(optimized(ops::where(closed, ops::full(graph, scores.type(), 0), ops::softmax(scores, 2))),
            "matmul binary softmax");
}

TEST_F(Rewrites, AnEncodersAttentionNeedsNoTranspose) {
  const auto heads = [&] { return ops::transpose(input({2, 5, 3, 4}), {0, 2, 1, 3}); };
  const Value queries = heads();
  const Value scores = ops::matmul(queries, heads(), true) * 0.5;
  const Value weights = ops::softmax(scores + input({2, 1, 1, 5}), 3);
  EXPECT_EQ(optimized(ops::transpose(ops::matmul(weights, heads()), {0, 2, 1, 3})), "attention");
}

TEST_F(Rewrites, AMaskIsNotSpelledOutForEveryRow) {
  const Value everything = ops::binary(Binary::greater_equal, ops::iota(graph, DType::int64, 6), 0.0);
  const Value kept = ops::binary(Binary::greater, input({1, 6}), 0.0);
  const Value mask = ops::binary(Binary::bitwise_and, ops::reshape(everything, {6, 1}), kept);
  const Value terms = ops::where(mask, graph.scalar(0.0F), graph.scalar(-9.0F));
  EXPECT_EQ(optimized(input({6, 6}) + terms), "binary where binary");
  EXPECT_EQ(graph.outputs[0].input(1).shape(), (Shape{1, 6}));
}

TEST_F(Rewrites, WeightsFromTheInputMakeAMatrixProduct) {
  const Value x = input({2, 3, 4});
  EXPECT_EQ(optimized(relu(ops::linear(x, {input({5, 4}), floats({5})}))), "matmul binary");
}

TEST_F(Rewrites, CodesPassPoolsAndPadsThatFollowAFunction) {
  const Value gated = ops::unary(Unary::sigmoid, rounded(input({1, 6, 6, 4})));
  const Value pooled = rounded(ops::max_pool(gated, {{2}, {2}}), {0.004F, -128});
  const Value padded = rounded(ops::pad(pooled, {0, 1, 1, 0}, {0, 0, 0, 0}), {0.005F, -100});
  EXPECT_EQ(optimized(rounded(ops::conv(padded, {coded({3, 2, 2, 4})}, {})), 0.031),
            "quantize table max_pool table conv dequantize");
}

TEST_F(Rewrites, AChannelShuffleIsOneTranspose) {
  const Value x = conv(input({1, 3, 4, 5}), 6);
  const Value shuffled =
      ops::reshape(ops::transpose(ops::reshape(x, {1, 2, 3, 4, 5}), {0, 2, 1, 3, 4}), x.shape());
  const Value joined =
      ops::concat({ops::slice_axis(shuffled, 1, 0, 3), conv(ops::slice_axis(shuffled, 1, 3, 3), 3)}, 1);
  EXPECT_EQ(optimized(conv(joined, 1)), "transpose conv transpose slice slice conv concat conv");
}

TEST_F(Rewrites, QuantizedPatternsBecomeIntegerOperators) {
  const Value x = rounded(relu(conv(rounded(input({1, 3, 5, 5})), coded({4, 3, 3, 3}), 1)));
  const Value y = rounded(ops::clamp(rounded(conv(x, coded({4, 4, 1, 1}))), {0, 1}));
  const Value pooled =
      ops::reshape(rounded(ops::reduce(Reduce::mean, rounded(x + y, {0.05F, 3}), 2, 4)), {1, 4});
  const Value logits = ops::matmul(pooled, ops::transpose(coded({5, 4}), {1, 0})) + floats({5});
  EXPECT_EQ(optimized(rounded(logits), 0.031),
            "quantize transpose conv conv quantized_binary reduce linear dequantize");
  for (const Value node : graph.schedule()) EXPECT_TRUE(node.is_constant() || node.dtype() != DType::int8);
}

TEST_F(Rewrites, QuantizedTransposedConvolutionsAreInteger) {
  Value x = rounded(input({1, 3, 3, 4}));
  for (const int64_t size : {2, 3}) {
    const Layer layer{ops::transpose(coded({4, 4, size, size}, 1), {1, 2, 3, 0}), floats({4})};
    x = rounded(relu(ops::conv_transpose(x, layer, {{.stride = 2}, {.stride = 2}})));
  }
  EXPECT_EQ(optimized(x, 0.031),
            "quantize conv transpose conv conv conv conv concat transpose slice dequantize");
}

TEST_F(Rewrites, WeightsScaledAlongTheInputsStayFloat) {
  EXPECT_EQ(optimized(rounded(ops::linear(rounded(input({2, 4})), {coded({4, 4}, 1)})), 0),
            "quantize dequantize linear quantize dequantize");
  ASSERT_EQ(graph.declined.size(), 1U);
  EXPECT_EQ(graph.declined[0].reason, "its weights are not 8-bit codes with one scale for each output");
}

TEST_F(Rewrites, WeightsMayHaveAZeroPoint) {
  const Value weights = ops::dequantize(random.constant(graph, {DType::uint8, {3, 4}, {0.01F, 100}}));
  EXPECT_EQ(optimized(ops::linear(rounded(input({2, 4})), {weights, floats({3})})),
            "quantize concat linear binary");
}

TEST_F(Rewrites, AHugeBiasIsAddedInFloat) {
  const Value y = rounded(ops::linear(rounded(input({2, 4})), {coded({3, 4}), floats({3}) * 1e7}), {1e5F, 0});
  EXPECT_EQ(optimized(y, 0), "quantize linear binary quantize dequantize");
}

// As in MLPerf Tiny's wake words, whose dead channels have tiny scales.
TEST_F(Rewrites, ABiasOfTwoToTheThirtyStaysAnInteger) {
  const Value codes = graph.constant<int8_t>({2, 4}, {1, -2, 3, 4, 127, -127, 0, 9});
  const Layer layer = {ops::dequantize(ops::retag(codes, {0x1p-26F, 0})),
                       graph.constant<float>({2}, {1.001F, -1.5F})};
  const Value y = rounded(ops::linear(rounded(input({2, 4}), {0x1p-4F, 0}), layer), {0.02F, 0});
  EXPECT_EQ(optimized(y, 0), "quantize linear dequantize");
}

TEST_F(Rewrites, AFunctionOfCodesIsOneTable) {
  const Quant quant{0.05F, 7};
  const Value codes = ops::retag(graph.input({DType::int8, {2000}}), quant);
  const Value gate =
      ops::quantize(ops::unary(Unary::sigmoid, ops::dequantize(codes)), DType::int8, {0.004F, -128});
  const Value silu = ops::dequantize(ops::quantized_binary(codes, gate, quant, {Binary::multiply}));
  EXPECT_EQ(optimized(ops::quantize(silu * ops::clamp(silu + 3, {0, 6}) / 6, DType::int8, quant), 0),
            "table");
}

TEST_F(Rewrites, LibmStaysOutOfTables) {
  EXPECT_EQ(optimized(ops::unary(Unary::sin, rounded(input({9}))), 0), "quantize dequantize unary");
  EXPECT_EQ(graph.declined.size(), 1U);
}

TEST_F(Rewrites, DynamicQuantization) {
  const Value x = input({1, 3, 8});
  const auto [scales, zeros] = ops::choose_quant(x, -128, 127);
  const Value stored = ops::cast(ops::cast(scales, DType::float64), DType::float32);
  const Value reals = ops::dequantize_axis(ops::quantize_axis(x, stored, zeros, DType::int8), stored, zeros);
  const Value y =
      ops::matmul(ops::reshape(reals, {3, 8}), ops::transpose(coded({5, 8}), {1, 0})) + floats({5});
  EXPECT_EQ(optimized(relu(y), 1e-4), "dynamic_linear");
}

TEST_F(Rewrites, Hardswish) {
  const Value x = input({50});
  ASSERT_EQ(optimized(x * ops::clamp(relu(x + 3), {.max = 6}) / 6), "unary");
  EXPECT_EQ(last_function(), Unary::hardswish);
}

TEST_F(Rewrites, Silu) {
  const Value x = input({50});
  ASSERT_EQ(optimized(ops::unary(Unary::sigmoid, x) * x), "unary");
  EXPECT_EQ(last_function(), Unary::silu);
}

TEST_F(Rewrites, Gelu) {
  const Value x = input({50});
  ASSERT_EQ(optimized(x * (ops::unary(Unary::erf, x / std::numbers::sqrt2) + 1) * 0.5), "unary");
  EXPECT_EQ(last_function(), Unary::gelu);
}

TEST_F(Rewrites, GeluByTanh) {
  const Value x = input({50});
  const Value inner = (x + ops::binary(Binary::pow, x, 3.0) * 0.044715) * 0.7978845608;
  ASSERT_EQ(optimized(x * 0.5 * (ops::unary(Unary::tanh, inner) + 1)), "unary");
  EXPECT_EQ(last_function(), Unary::gelu_tanh);
}

TEST_F(Rewrites, ANearMissIsLeftAlone) {
  const Value x = input({50});
  EXPECT_EQ(optimized(x * ops::clamp(x + 3, {0, 6}) / 6.01), "binary binary binary");
}

TEST_F(Rewrites, NormsAndSoftmax) {
  Value x = input({3, 8});
  x = x * ops::unary(Unary::rsqrt, row_mean(x * x) + 1e-5) * floats({8});
  const Value centred = x - row_mean(x);
  x = centred / ops::unary(Unary::sqrt, row_mean(ops::binary(Binary::pow, centred, 2.0)) + 1e-5);
  x = x * floats({8}) + floats({8});
  const Value powers = ops::unary(Unary::exp, x - ops::reduce(Reduce::max, x, 1, 2));
  EXPECT_EQ(optimized(powers / ops::reduce(Reduce::sum, powers, 1, 2)), "layer_norm layer_norm softmax");
}

TEST_F(Rewrites, WeightsOfFloatLayersStayCodes) {
  Value x = ops::linear(input({2, 8}), {coded({12, 8})});
  x = ops::matmul(x, coded({12, 8}, 1));
  x = ops::linear(x, {ops::cast(random.constant(graph, {DType::int8, {4, 8}}), DType::float32)}) *
      floats({4});
  EXPECT_EQ(optimized(x), "linear linear linear");
  for (Value layer = graph.outputs[0]; !layer.is(input_op); layer = layer.input(0)) {
    ASSERT_TRUE(layer.input(1).is(ops::dequantize_axis_op));
    EXPECT_EQ(layer.input(1).input(1).shape(), (Shape{layer.shape().back(), 1}));
  }
}

TEST_F(Rewrites, ProjectionsWithInt8WeightsAreJoined) {
  const Value x = input({1, 2, 1, 8});
  const auto projection = [&] {
    return ops::dynamic_linear(x, random.constant(graph, {DType::int8, {4, 8}}), floats({4, 1}) * 0.01,
                               floats({4}));
  };
  const Value result =
      ops::attention(projection(), projection(), projection(), graph.constant<int64_t>({2}, {1, 2}), {});
  EXPECT_EQ(optimized(result), "dynamic_linear slice slice slice attention");
}

TEST_F(Rewrites, HalvesAreComputedInFloat32) {
  Value x = graph.input({DType::float16, {2, 4}});
  for (int i = 0; i < 2; ++i) x = relu(ops::linear(x, {ops::cast(floats({4, 4}), DType::float16)}));
  EXPECT_EQ(optimized(x, 2e-3), "cast linear linear cast");
}

TEST_F(Rewrites, ACastThatTheModelAsksForStillRounds) {
  EXPECT_EQ(optimized(ops::cast(ops::cast(input({9}), DType::float16), DType::float32), 0), "cast cast");
}

TEST_F(Rewrites, ADeepNetworkSettles) {
  Value x = input({1, 2, 2, 2});
  for (int i = 0; i < 3000; ++i) x = relu(conv(x, 2) + x);
  graph.outputs = {x};
  optimize(graph, {});
  EXPECT_EQ(std::ranges::count_if(graph.schedule(), [](Value v) { return v.is(ops::transpose_op); }), 2);
}

}  // namespace
}  // namespace sprat::testing
