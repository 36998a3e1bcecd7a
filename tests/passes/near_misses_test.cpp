// Graphs that look like a pass's pattern and mean something else. Expected values follow from IEEE 754 and
// the operators' definitions.
#include <gtest/gtest.h>

#include <cmath>

#include "ops/graph_tools.h"
#include "passes/optimize.h"

namespace sprat::testing {
namespace {

class NearMisses : public ::testing::Test {
 protected:
  Value given(const TensorType& type, const Numbers& numbers) {
    inputs.push_back(evaluate(constant(graph, type, numbers)));
    return graph.input(type);
  }
  Value given(const Numbers& numbers) { return given({DType::float32, {std::ssize(numbers)}}, numbers); }

  Numbers optimized(Value output) {
    graph.outputs = {output};
    optimize(graph, {});
    return run(graph, inputs)[0];
  }

  Graph graph;
  std::vector<Bytes> inputs;
};

TEST_F(NearMisses, ThePositionAmongOneElementIsZero) {
  EXPECT_EQ(optimized(ops::reduce(Reduce::argmin, given({DType::int64, {2, 1}}, {5, -3}), 1, 2)),
            (Numbers{0, 0}));
}

TEST_F(NearMisses, AddingZeroDropsTheSignOfZero) {
  const Value sum = ops::binary(Binary::add, given({-0.0}), 0);
  EXPECT_EQ(optimized(ops::unary(Unary::reciprocal, sum)), Numbers{HUGE_VAL});
}

TEST_F(NearMisses, APowerOfAHalfIsNotQuiteARoot) {
  const Value x = given({-HUGE_VAL, -0.0, 4});
  EXPECT_EQ(optimized(ops::concat({ops::binary(Binary::pow, x, 0.5), ops::binary(Binary::pow, x, -0.5)}, 0)),
            (Numbers{HUGE_VAL, 0, 2, 0, HUGE_VAL, 0.5}));
}

TEST_F(NearMisses, AnAverageThatIsComparedKeepsItsDivision) {
  const Value count = ops::linear(given(Numbers(41, 1)), {ops::full(graph, {DType::float32, {1, 41}}, 1)});
  EXPECT_EQ(optimized(ops::binary(Binary::equal, ops::binary(Binary::divide, count, 41), 1)), Numbers{1});
}

// In float16, 0.1 is a little less, and ten times that rounds to 1.
TEST_F(NearMisses, FloorSeesARoundedHalf) {
  const Value product = ops::binary(Binary::multiply, given({DType::float16, {1}}, {0.1}), 10);
  EXPECT_EQ(optimized(ops::unary(Unary::floor, product)), Numbers{1});
}

TEST_F(NearMisses, ABiasFinerThanTheProductsIsKept) {
  const Value x = ops::dequantize(ops::quantize(given({1}), DType::int8, {1, 0}));
  const Value weights = ops::dequantize(constant(graph, {DType::int8, {1, 1}, {1, 0}}, {1}));
  const Value y = ops::linear(x, {weights, constant(graph, {DType::float32, {1}}, {0.25})});
  EXPECT_EQ(optimized(ops::dequantize(ops::quantize(y, DType::int8, {1.0F / 64, 0}))), Numbers{1.25});
}

// The tensor's range is 255, so its step is 1, and the second row rounds to zeros.
TEST_F(NearMisses, OneRangeForATensorIsNotOneForEachRow) {
  const Value x = given({DType::float32, {2, 2}}, {0, 255, 0.25, 0.25});
  const ChosenQuant chosen = ops::choose_quant(ops::reshape(x, {1, 4}), INT8_MIN, INT8_MAX);
  const Value codes = ops::quantize_axis(x, chosen.scales, chosen.zero_points, DType::int8);
  const Value weights = ops::dequantize(constant(graph, {DType::int8, {1, 2}, {1, 0}}, {1, 1}));
  EXPECT_EQ(optimized(ops::linear(ops::dequantize_axis(codes, chosen.scales, chosen.zero_points), {weights})),
            (Numbers{255, 0}));
  EXPECT_TRUE(operators_of(graph).ends_with("dynamic_linear"));
}

TEST_F(NearMisses, AnInfinityDoesNotReachTheGapsOfATransposedConvolution) {
  const Layer layer = {constant(graph, {DType::float32, {1, 1, 1, 1}}, {2}),
                       constant(graph, {DType::float32, {1}}, {7})};
  const Value x = given({DType::float32, {1, 1, 2, 1}}, {HUGE_VAL, 1});
  EXPECT_EQ(optimized(ops::conv_transpose(x, layer, {.columns = {.stride = 2}})), (Numbers{HUGE_VAL, 7, 9}));
}

TEST(Builders, KeepAllTheBitsOfAnInteger) {
  constexpr int64_t odd = (int64_t{1} << 60) + 1;
  Graph graph;
  const Value range = ops::pad(ops::iota(graph, DType::int64, 2, odd, 2), {1}, {0}, -odd);
  const Bytes sums = evaluate(ops::binary(Binary::add, range, odd));
  EXPECT_TRUE(std::ranges::equal(sums.as<int64_t>(), std::vector<int64_t>{0, 2 * odd, 2 * odd + 2}));
}

}  // namespace
}  // namespace sprat::testing
