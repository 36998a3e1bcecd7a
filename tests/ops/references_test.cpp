// Expected values come from PyTorch's documented results, IEEE 754, or a definition spelled out here.
#include <gtest/gtest.h>

#include <cmath>

#include "base/failure.h"
#include "ops/graph_tools.h"
#include "ops/portable_math.h"

namespace sprat::testing {
namespace {

constexpr double inf = std::numeric_limits<double>::infinity();
constexpr double nan = std::numeric_limits<double>::quiet_NaN();

class References : public ::testing::Test {
 protected:
  Value tensor(DType dtype, const Shape& shape, const Numbers& numbers, Quant quant = {}) {
    return constant(graph, {dtype, shape, quant}, numbers);
  }
  Value row(DType dtype, const Numbers& numbers, Quant quant = {}) {
    return tensor(dtype, {std::ssize(numbers)}, numbers, quant);
  }
  Value floats(const Numbers& numbers) { return row(DType::float32, numbers); }
  Value integers(const Numbers& numbers) { return row(DType::int64, numbers); }
  Value counting(const Shape& shape) {
    return ops::reshape(ops::iota(graph, DType::float32, shape.elements()), shape);
  }

  static ::testing::AssertionResult gives(Value value, const Numbers& expected, double tolerance = 0) {
    if (are_close(expected, numbers_of(value), tolerance)) return ::testing::AssertionSuccess();
    return ::testing::AssertionFailure() << "got " << ::testing::PrintToString(numbers_of(value));
  }

  Graph graph;
};

TEST(PortableMath, AgreesWithLibm) {
  Random random(1);
  for (int i = 0; i < 20000; ++i) {
    const double x = random.real(-1, 1) * std::exp2(random.real(-30, 9));
    const auto near = [&](double ours, double theirs) {
      ASSERT_NEAR(ours, theirs, 1e-14 * std::fabs(theirs)) << x;
    };
    near(portable::exp(x), std::exp(x));
    near(portable::expm1(x), std::expm1(x));
    near(portable::tanh(x), std::tanh(x));
    near(portable::erf(x), std::erf(x));
    near(portable::log(std::fabs(x)), std::log(std::fabs(x)));
    if (x > -1) near(portable::log1p(x), std::log1p(x));
  }
}

TEST_F(References, FunctionsKeepTheirLimits) {
  const Value ends = floats({-inf, 0, inf, nan});
  EXPECT_TRUE(gives(ops::unary(Unary::exp, ends), {0, 1, inf, nan}));
  EXPECT_TRUE(gives(ops::unary(Unary::sigmoid, ends), {0, 0.5, 1, nan}));
  EXPECT_TRUE(gives(ops::unary(Unary::tanh, ends), {-1, 0, 1, nan}));
  EXPECT_TRUE(gives(ops::unary(Unary::erf, ends), {-1, 0, 1, nan}));
  EXPECT_TRUE(gives(ops::unary(Unary::log, ends), {nan, -inf, inf, nan}));
  EXPECT_TRUE(gives(ops::unary(Unary::log1p, floats({-1, -2, inf})), {-inf, nan, inf}));
  EXPECT_TRUE(gives(ops::clamp(ends, {-1, 6}), {-1, 0, 6, nan}));
}

TEST_F(References, EveryHalfSurvivesFloat32) {
  for (const DType half : {DType::float16, DType::bfloat16}) {
    const Value all = ops::view(ops::iota(graph, DType::uint16, 65536), {half, {65536}});
    EXPECT_TRUE(are_close(numbers_of(all), numbers_of(ops::cast(ops::cast(all, DType::float32), half)), 0));
  }
}

TEST_F(References, CastsRoundAndWrap) {
  EXPECT_TRUE(gives(ops::cast(floats({2049, 2051, 65519, 65520, 0x1p-25, 0x3p-25}), DType::float16),
                    {2048, 2052, 65504, inf, 0, 0x1p-23}));
  EXPECT_TRUE(gives(ops::cast(floats({257, 259}), DType::bfloat16), {256, 260}));
  EXPECT_TRUE(gives(ops::cast(floats({-1.9, 1.9, 300, nan}), DType::int8), {-1, 1, 44, 0}));
  EXPECT_TRUE(gives(ops::cast(floats({0, 0.1, nan}), DType::boolean), {0, 1, 1}));
  EXPECT_TRUE(gives(ops::cast(ops::cast(integers({1, 15, 8}), DType::uint4), DType::int8), {1, 15, 8}));
}

TEST_F(References, DivisionsFollowPyTorch) {
  for (const DType dtype : {DType::int32, DType::float32}) {
    const Value a = row(dtype, {7, -7, 7, -7});
    const Value b = row(dtype, {2, 2, -2, -2});
    EXPECT_TRUE(gives(ops::binary(Binary::trunc_divide, a, b), {3, -3, -3, 3}));
    EXPECT_TRUE(gives(ops::binary(Binary::floor_divide, a, b), {3, -4, -4, 3}));
    EXPECT_TRUE(gives(ops::binary(Binary::fmod, a, b), {1, -1, 1, -1}));
    EXPECT_TRUE(gives(ops::binary(Binary::remainder, a, b), {1, 1, -1, -1}));
  }
  EXPECT_TRUE(gives(ops::binary(Binary::divide, integers({-0x1p63}), -1.0), {-0x1p63}));
  EXPECT_THROW(evaluate(ops::binary(Binary::remainder, integers({1}), 0.0)), Failure);
}

TEST_F(References, BinaryBroadcastsBothWays) {
  EXPECT_TRUE(gives(ops::binary(Binary::subtract, counting({2, 1}), counting({3})), {0, -1, -2, 1, 0, -1}));
  EXPECT_TRUE(
      gives(ops::where(tensor(DType::boolean, {2, 1}, {1, 0}), floats({1, 2}), floats({9})), {1, 2, 9, 9}));
  EXPECT_THROW(ops::binary(Binary::add, counting({2}), counting({3})), Failure);
}

TEST_F(References, QuantizeRoundsHalvesToEven) {
  EXPECT_TRUE(gives(ops::quantize(floats({0.25, 0.75, -0.25, inf, -inf, nan}), DType::int8, {0.5F, 1}),
                    {1, 3, 1, 127, -128, -128}));
}

TEST_F(References, ScalesServeBlocks) {
  const Value ones = ops::full(graph, {DType::int8, {4, 4}}, 1);
  const auto scaled = [&](const Shape& blocks) { return ops::dequantize_axis(ones, counting(blocks), {}); };
  EXPECT_TRUE(gives(scaled({2, 2}), {0, 0, 1, 1, 0, 0, 1, 1, 2, 2, 3, 3, 2, 2, 3, 3}));
  EXPECT_TRUE(gives(scaled({1, 4}), {0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3}));
  EXPECT_TRUE(gives(scaled({4, 1}), {0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3}));
  EXPECT_THROW(scaled({3, 1}), Failure);
}

TEST_F(References, SumsOfCodesAreWithinAStepOfTheRealSum) {
  Random random(2);
  for (const Binary kind : {Binary::add, Binary::subtract, Binary::multiply}) {
    const Value a = random.constant(graph, {DType::int8, {64, 1}, random.quant(DType::int8)});
    const Value b = random.constant(graph, {DType::int8, {64}, random.quant(DType::int8)});
    const Quant result = random.quant(DType::int8);
    const Value real =
        ops::quantize(ops::binary(kind, ops::dequantize(a), ops::dequantize(b)), DType::int8, result);
    EXPECT_TRUE(gives(ops::quantized_binary(a, b, result, {kind}), numbers_of(real), 1.0 / 127));
  }
  // XNNPACK's fixed point rounds a half up, where floats round it to even.
  const Value halves = row(DType::int8, {1, 3, -1, -3}, {0.5F, 0});
  EXPECT_TRUE(
      gives(ops::quantized_binary(halves, row(DType::int8, {0}, {0.5F, 0}), {1, 0}, {}), {1, 2, 0, -1}));
}

TEST_F(References, PoolsFollowPyTorchInCeilMode) {
  const Value x = ops::reshape(floats({1, 2, 3, 4, 5, 6}), {1, 1, 6, 1});
  PoolAttrs attrs{.columns = {3, 2, 1, 1, 1}, .ceil_mode = 1};
  EXPECT_TRUE(gives(ops::max_pool(x, attrs), {2, 4, 6, 6}));
  EXPECT_TRUE(gives(ops::max_pool_indices(x, attrs), {1, 3, 5, 5}));
  EXPECT_TRUE(gives(ops::avg_pool(x, attrs), {1.5, 3, 5, 6}));
  attrs.count_padding = 1;
  EXPECT_TRUE(gives(ops::avg_pool(x, attrs), {1, 3, 5, 3}));
}

TEST_F(References, ResizeFollowsEachRule) {
  const Value x = ops::reshape(floats({1, 2}), {1, 1, 2, 1});
  const auto resized = [&](Interpolation how, Coordinates where) {
    return ops::resize(x, 1, 4, {how, where});
  };
  EXPECT_TRUE(gives(resized(Interpolation::nearest, Coordinates::asymmetric), {1, 1, 2, 2}));
  EXPECT_TRUE(gives(resized(Interpolation::bilinear, Coordinates::half_pixel), {1, 1.25, 1.75, 2}));
  EXPECT_TRUE(
      gives(resized(Interpolation::bilinear, Coordinates::align_corners), {1, 4.0 / 3, 5.0 / 3, 2}, 1e-6));
}

TEST_F(References, ReductionsAndSorting) {
  EXPECT_TRUE(gives(ops::reduce_axes(Reduce::sum, counting({2, 2, 2}), {2, 0}, false), {10, 18}));
  EXPECT_TRUE(gives(ops::reduce(Reduce::argmin, floats({2, nan, 1, nan}), 0, 1), {1}));
  EXPECT_TRUE(gives(ops::reduce(Reduce::argmax, floats({3, 1, 3}), 0, 1), {0}));
  EXPECT_TRUE(gives(ops::reduce(Reduce::mean, floats({}), 0, 1), {nan}));
  EXPECT_THROW(ops::reduce(Reduce::max, floats({}), 0, 1), Failure);
  EXPECT_TRUE(gives(ops::cumsum(counting({2, 2}), 0), {0, 1, 2, 4}));
  EXPECT_TRUE(gives(ops::argsort(floats({1, 5, nan, 5, 0}), 0, 3, true), {2, 1, 3}));
  EXPECT_TRUE(gives(ops::argsort(floats({1, 5, nan, 5, 0}), 0, 5, false), {4, 0, 1, 3, 2}));
}

TEST_F(References, SoftmaxAndNorms) {
  EXPECT_TRUE(gives(ops::softmax(floats({1000, 1000 + std::log(3.0), -inf}), 0), {0.25, 0.75, 0}, 1e-4));
  EXPECT_TRUE(gives(ops::softmax(floats({-inf, -inf}), 0), {nan, nan}));
  EXPECT_TRUE(gives(ops::softmax(floats({-inf, -inf}), 0, {.zero_masked_rows = 1}), {0, 0}));
  EXPECT_TRUE(gives(ops::layer_norm(floats({1, 5}), floats({2, 3}), floats({10, 20}), {}), {8, 23}));
  EXPECT_TRUE(gives(ops::layer_norm(floats({1, 7}), {}, {}, {.rms = 1}), {0.2, 1.4}, 1e-6));
}

TEST_F(References, LayoutOperators) {
  const Value x = counting({2, 3});
  EXPECT_TRUE(gives(ops::transpose(x, {1, 0}), {0, 3, 1, 4, 2, 5}));
  EXPECT_TRUE(gives(ops::slice_axis(x, 1, 2, 2, -2), {2, 0, 5, 3}));
  EXPECT_TRUE(gives(ops::pad(x, {0, -2}, {1, 1}, 9), {2, 9, 5, 9, 9, 9}));
  EXPECT_TRUE(gives(ops::pad(floats({1, 2}), {-3}, {3}, 9), {9, 9}));
  EXPECT_TRUE(gives(ops::concat(std::vector<Value>(40, floats({7})), 0), Numbers(40, 7)));
  EXPECT_THROW(ops::strided(x, {2, 2}, {4, 1}, 1), Failure);
  EXPECT_THROW(ops::slice(x, {1, INT64_MAX}, {1, 1}), Failure);
  EXPECT_THROW(ops::transpose(x, {1, 1}), Failure);
}

TEST_F(References, IndicesAreChecked) {
  const Value x = counting({2, 3});
  EXPECT_TRUE(gives(ops::gather(x, integers({-1, 0}), {1, 1}), {2, 0, 5, 3}));
  EXPECT_TRUE(
      gives(ops::scatter(floats({1, 1}), integers({1, 1}), floats({2, 3}), {.accumulate = 1}), {1, 6}));
  EXPECT_TRUE(gives(ops::gather_elements(x, tensor(DType::int32, {1, 2}, {1, 0}), {0}), {3, 1}));
  EXPECT_THROW(evaluate(ops::gather(x, integers({-1}), {1})), Failure);
  EXPECT_THROW(evaluate(ops::gather(x, integers({-4}), {1, 1})), Failure);
  EXPECT_THROW(evaluate(ops::scatter_elements(floats({1}), integers({1}), floats({1}), {})), Failure);
}

TEST_F(References, MatmulBroadcastsBatches) {
  EXPECT_TRUE(gives(ops::matmul(counting({2, 1, 2}), counting({2, 2})), {2, 3, 6, 11}));
  EXPECT_TRUE(gives(ops::matmul(counting({1, 2}), counting({2, 2, 2}), true), {1, 3, 5, 7}));
}

TEST_F(References, DynamicLinearIsALinearLayerOnRoundedRows) {
  Random random(3);
  const Value x = random.constant(graph, {DType::float32, {3, 300}});
  const Value scales = random.constant(graph, {DType::float32, {130, 2}}, 0.01);
  const Value bias = random.constant(graph, {DType::float32, {130}});
  for (const DType dtype : {DType::int8, DType::uint4}) {
    const Value codes = random.constant(graph, {dtype, {130, 300}});
    const Value zeros = ops::full(graph, {DType::int32, scales.shape()}, dtype == DType::uint4 ? 8 : 0);
    const Value expected =
        ops::linear(ops::dynamic_round(x), {ops::dequantize_axis(codes, scales, zeros), bias});
    EXPECT_TRUE(gives(ops::dynamic_linear(x, codes, scales, bias), numbers_of(expected), 1e-6));
  }
  EXPECT_TRUE(gives(ops::dynamic_round(floats({-55, 0.4, 100.6, 200})), {-55, 0, 101, 200}));
}

// Each input adds its products to the outputs that its window covers.
Numbers transposed_by_definition(Value x, Value weights, const ConvAttrs& attrs, const Shape& result) {
  const Numbers inputs = numbers_of(x);
  const Numbers taps = numbers_of(weights);
  const Shape& size = weights.shape();
  Numbers sums(result.elements());
  for (int64_t pixel = 0; pixel < x.shape().product(0, 3); ++pixel) {
    for (int64_t tap = 0; tap < size.elements(); ++tap) {
      const int64_t output = tap / size.product(1, 4);
      const int64_t row = attrs.rows.start(pixel / x.shape()[2] % x.shape()[1]) +
                          tap / size.product(2, 4) % size[1] * attrs.rows.dilation;
      const int64_t column =
          attrs.columns.start(pixel % x.shape()[2]) + tap / size[3] % size[2] * attrs.columns.dilation;
      if (row < 0 || row >= result[1] || column < 0 || column >= result[2]) continue;
      const int64_t channel = output / (size[0] / attrs.groups) * size[3] + tap % size[3];
      const int64_t image = pixel / x.shape().product(1, 3);
      sums[((image * result[1] + row) * result[2] + column) * result[3] + output] +=
          (inputs[pixel * x.shape()[3] + channel] - x.quant().zero_point) * taps[tap];
    }
  }
  return sums;
}

TEST_F(References, TransposedConvolutionHasTheExactSums) {
  Random random(4);
  for (int round = 0; round < 400; ++round) {
    const auto window = [&] {
      return Window{random.integer(1, 4), random.integer(1, 4), random.integer(1, 3), random.integer(0, 2),
                    random.integer(0, 2)};
    };
    const ConvAttrs attrs{window(), window(), random.integer(1, 2)};
    const Value x = random.constant(graph, {DType::int8, {2, 5, 6, 2 * attrs.groups}, {1, 3}});
    const Value weights = random.constant(graph, {DType::int8, {4, attrs.rows.size, attrs.columns.size, 2}});
    const int64_t extra = random.integer(0, attrs.rows.stride - 1);
    const Value y = ops::conv_transpose(x, {weights, {}, graph.scalar(1.0F), DType::int32}, attrs, extra);
    ASSERT_EQ(y.shape()[1], 4 * attrs.rows.stride + attrs.rows.span() + extra - attrs.rows.pad_before -
                                attrs.rows.pad_after);
    ASSERT_TRUE(gives(y, transposed_by_definition(x, weights, attrs, y.shape()))) << round;
  }
}

TEST_F(References, MalformedLayersAreRefused) {
  const Value x = counting({1, 4, 4, 2});
  const Layer layer{counting({2, 3, 3, 2})};
  EXPECT_THROW(ops::conv(x, layer, {.groups = 0}), Failure);
  EXPECT_THROW(ops::conv(x, layer, {.rows = {.stride = 0}}), Failure);
  EXPECT_THROW(ops::conv(x, layer, {.rows = {.dilation = INT64_MAX}}), Failure);
  EXPECT_THROW(ops::conv(x, layer, {.bounds = {nan, 1}}), Failure);
  EXPECT_THROW(ops::conv(x, {layer.weights, floats({1})}, {}), Failure);
  EXPECT_THROW(ops::conv_transpose(x, layer, {.rows = {.stride = INT32_MAX}}), Failure);
  EXPECT_THROW(ops::max_pool(x, {.rows = {5}}), Failure);
}

TEST_F(References, RandomNumbersHaveTheirMoments) {
  const auto moments = [&](Distribution distribution) {
    const Value x = ops::random(integers({7}), DType::float32, {20000}, {distribution});
    return ops::concat(
        {ops::reduce(Reduce::mean, x, 0, 1), ops::reduce(Reduce::mean, ops::unary(Unary::square, x), 0, 1)},
        0);
  };
  EXPECT_TRUE(gives(moments(Distribution::uniform), {0.5, 1.0 / 3}, 0.01));
  EXPECT_TRUE(gives(moments(Distribution::normal), {0, 1}, 0.03));
}

}  // namespace
}  // namespace sprat::testing
