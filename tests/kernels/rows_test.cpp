#include <algorithm>
#include <limits>

#include "kernels/harness.h"
#include "passes/optimize.h"

namespace sprat::test {
namespace {

Shape any_rows(Sample& s) {
  Shape shape;
  for (int64_t axes = s.number(0, 3); axes > 0; --axes) shape.push_back(s.number(1, 7));
  shape.push_back(s.one_of({1, 4, 32, s.number(1, 100), s.number(1, 100), shape.rank() < 2 ? 9000 : 7}));
  return shape;
}

// The first row is all minus infinity, and other values here and there are not finite.
Value awkward_rows(Sample& s) {
  const TensorType type = {DType::float32, any_rows(s)};
  const Bytes plain = s.data(type, 30);
  std::vector<float> values(plain.as<float>().begin(), plain.as<float>().end());
  if (s.chance(0.5)) std::fill_n(values.begin(), type.shape.back(), -infinity);
  for (const float special : {std::numeric_limits<float>::quiet_NaN(), infinity, -infinity, 30.0F, 30.0F}) {
    if (s.chance(0.5)) values[s.number(0, type.elements() - 1)] = special;
  }
  return s.input(type, Bytes::copy_of(values.data(), plain.size()));
}

TEST(Rows, Softmax) {
  const auto build = [](Sample& s) {
    const Value x = awkward_rows(s);
    return ops::softmax(x, x.rank() - 1, {s.number(0, 1), s.number(0, 1)});
  };
  EXPECT_EQ(expect_matches_reference(build, 200), Names{"softmax_f32"});
}

TEST(Rows, Norms) {
  const auto build = [](Sample& s) {
    const Value x = ops::binary(Binary::add, s.input({DType::float32, any_rows(s)}), 5.0);
    const TensorType channels = {DType::float32, {x.shape().back()}};
    const Value scale = s.constant(channels);
    return ops::layer_norm(x, scale, s.input(channels), {1e-2, s.number(0, 1)});
  };
  EXPECT_EQ(expect_matches_reference(build, 100), (Names{"binary_f32", "layer_norm_f32"}));
}

TEST(Rows, Reductions) {
  for (const Reduce kind :
       {Reduce::sum, Reduce::mean, Reduce::min, Reduce::max, Reduce::argmin, Reduce::argmax}) {
    const auto build = [&](Sample& s) {
      const Value x = awkward_rows(s);
      return ops::reduce(kind, x, s.number(0, x.rank() - 1), x.rank());
    };
    EXPECT_EQ(expect_matches_reference(build, 50, 1e-4F), Names{"reduce_rows_f32"});
  }
}

TEST(Rows, ExtremesOverOuterAxes) {
  for (const Reduce kind : {Reduce::min, Reduce::argmin, Reduce::argmax}) {
    const auto build = [&](Sample& s) {
      Value x = awkward_rows(s);
      while (x.rank() == 1 || x.shape().back() == 1) x = awkward_rows(s);
      const int64_t axis = s.number(0, x.rank() - 2);
      return ops::reduce(kind, x, axis, axis + 1);
    };
    EXPECT_EQ(expect_matches_reference(build, 50), Names{"extreme_columns_f32"});
  }
}

TEST(Rows, MaximumOverOuterAxes) {
  const auto build = [](Sample& s) {
    const Value x =
        s.activations({s.number(1, 3), s.number(1, 9), s.number(1, 9), s.number(2, 150)}, s.chance(0.5));
    return ops::reduce(Reduce::max, x, s.number(0, 1), s.number(2, 3));
  };
  EXPECT_EQ(expect_matches_reference(build, 40, 0), (Names{"max_pool_f32", "max_pool_u8"}));
}

TEST(Products, RunTimeMatrices) {
  const auto build = [](Sample& s) {
    Shape a;
    Shape b;
    for (int64_t axes = s.number(0, 3); axes > 0; --axes) {
      const int64_t size = s.number(1, 3);
      a.push_back(s.chance(0.8) ? size : 1);
      b.push_back(s.chance(0.8) ? size : 1);
    }
    const int64_t depth = s.number(1, 40);
    const int64_t columns = s.one_of({1, 3, 64, s.number(1, 150)});
    const bool transposed = s.chance(0.5);
    a.push_back(s.number(1, 20));
    a.push_back(depth);
    b.push_back(transposed ? columns : depth);
    b.push_back(transposed ? depth : columns);
    const Value left = s.input({DType::float32, a});
    return ops::matmul(left, s.input({DType::float32, b}), transposed);
  };
  EXPECT_EQ(expect_matches_reference(build, 150), Names{"matmul_f32"});
}

// With scales that are powers of two, the float product of the dequantized codes is exact too.
TEST(Products, OfTwoQuantizedActivations) {
  const Build spelled = [](Sample& s) {
    const auto reals = [&](int64_t rows, int64_t columns, float scale) {
      const bool is_signed = s.chance(0.5);
      const Quant quant = {
          scale, static_cast<int32_t>(s.one_of({0, 255, s.number(0, 255)}) - (is_signed ? 128 : 0))};
      const Shape shape = {s.one_of({1, 2, 2}), s.one_of({1, 3, 3}), rows, columns};
      return ops::dequantize(s.input({is_signed ? DType::int8 : DType::uint8, shape, quant}));
    };
    const int64_t depth = s.one_of({64, s.number(1, 70)});
    const int64_t columns = s.one_of({1, 64, s.number(1, 90)});
    const bool transposed = s.chance(0.5);
    const Value a = reals(s.number(1, 20), depth, 0.25F);
    return ops::matmul(a, transposed ? reals(columns, depth, 4) : reals(depth, columns, 0.5F), transposed);
  };
  const Build optimized = [&](Sample& s) {
    s.graph.outputs = {spelled(s)};
    optimize(s.graph, {});
    return std::exchange(s.graph.outputs, {})[0];
  };
  EXPECT_EQ(expect_matches_reference(optimized, 60, 0), Names{"matmul_u8"});
  for (unsigned seed = 0; seed < 10; ++seed) {
    const Bytes wanted = execute_sample(spelled, seed, {.isa = Isa::reference}).output();
    EXPECT_TRUE(std::ranges::equal(
        execute_sample(optimized, seed, tuned_targets().back()).output().as<float>(), wanted.as<float>()));
  }
}

TEST(Products, AttentionAsOneChain) {
  const auto build = [](Sample& s) {
    const int64_t length = s.number(1, 50);
    const Shape heads = s.chance(0.5) ? Shape{2, 3, length, 16} : Shape{3, length, 16};
    const Value query = s.input({DType::float32, heads});
    const Value scores = ops::matmul(query, s.input({DType::float32, heads}), true);
    const Value masked = ops::binary(Binary::add, scores, s.input({DType::float32, {length}}));
    return ops::matmul(ops::softmax(masked, masked.rank() - 1), s.input({DType::float32, heads}));
  };
  EXPECT_EQ(expect_matches_reference(build, 30), (Names{"binary_f32", "matmul_f32", "softmax_f32"}));
}

// Without VNNI, products are added in 16 bits as far as the weights allow. These codes lie on both sides of
// any such reach, with the signs of the weights, so that the sums come to the limit. Two far ones set the
// range.
TEST(Products, DynamicLinearWithCodesNearTheirZeroPoint) {
  const auto build = [](Sample& s) {
    const int64_t depth = s.number(20, 200);
    const Shape weights = {s.number(1, 40), depth};
    const Shape rows = {s.one_of({2, 5, 13}), depth};
    const int64_t size = s.one_of({8, 16, 25, 32, 51, 64, 128});
    const int64_t zero_point = s.one_of({0, 100, 128, 255});
    const int64_t reach = std::min<int64_t>(64, INT16_MAX / (size * s.one_of({8, 16, 32})));
    std::vector<int8_t> codes(weights.elements());
    for (int64_t i = 0; i < weights.elements(); ++i)
      codes[i] = static_cast<int8_t>(i / depth % 3 == 0   ? -size
                                     : i / depth % 3 == 1 ? size - 1
                                                          : s.number(-size, size - 1));
    std::vector<float> x(rows.elements());
    for (int64_t i = 0; i < rows.elements(); ++i) {
      const int64_t steps = s.chance(0.02) ? s.one_of({reach + 1, 255, -255}) : reach;
      x[i] = static_cast<float>(i / depth % 2 == 0 ? steps : -steps);
    }
    const Value layer = ops::dynamic_linear(
        s.input({DType::float32, rows}, Bytes::copy_of(x.data(), 4 * x.size())),
        s.graph.constant(weights, codes), ops::full(s.graph, {DType::float32, {weights[0], 1}}, 1), {});
    std::vector<Value> operands = layer->inputs;
    operands.insert(operands.end(), {s.graph.scalar(1.0F), s.graph.scalar(static_cast<float>(zero_point))});
    return s.graph.add_like(layer, operands, layer.type());
  };
  EXPECT_EQ(expect_matches_reference(build, 150, 0), Names{"dynamic_linear"});
}

TEST(Products, DynamicLinear) {
  const auto build = [](Sample& s) {
    const int64_t groups = s.one_of({1, 1, 3});
    const int64_t depth = groups * s.one_of({32, 8 * s.number(1, 12), s.number(1, 100)});
    const int64_t outputs = s.one_of({1, 64, s.number(1, 150)});
    const Shape shape =
        s.chance(0.5) ? Shape{s.one_of({1, 7, 200}), depth} : Shape{2, 3, s.number(1, 5), depth};
    // Rows of one sign, and of nothing but zeros, have their zero point at an end.
    const Bounds signs[] = {{}, {}, {.min = 0}, {.max = 0}, {0, 0}};
    const Value x =
        ops::unary(Unary::neg, ops::clamp(s.input({DType::float32, shape}, 3), signs[s.number(0, 4)]));
    Value weights = s.constant({s.chance(0.7) ? DType::int8 : DType::uint4, {outputs, depth}});
    if (weights.dtype() == DType::int8 && s.chance(0.6)) {
      // As ONNX files hold them, and as projections are joined.
      const int64_t first = s.number(0, outputs);
      const auto part = [&](int64_t count) {
        return ops::transpose(s.constant({DType::int8, {depth, count}}), {1, 0});
      };
      const Value head = part(first);
      weights = ops::concat({head, part(outputs - first)}, 0);
    }
    const Value scales = s.constant({DType::float32, {outputs, groups}}, 0.01F);
    const Value bias = s.constant({DType::float32, {outputs}});
    const Value layer =
        ops::dynamic_linear(x, weights, scales, bias, s.chance(0.7) ? Bounds{} : Bounds{-0.5, 1});
    if (weights.dtype() != DType::int8 || s.chance(0.6)) return layer;
    std::vector<Value> operands = layer->inputs;
    operands.push_back(x.graph().scalar(0.013F));
    operands.push_back(x.graph().scalar(static_cast<float>(s.one_of({0, 99, 255}))));
    return x.graph().add_like(layer, operands, layer.type());
  };
  EXPECT_EQ(expect_matches_reference(build, 120), (Names{"dynamic_linear", "nibble_linear", "unary_f32"}));
}

}  // namespace
}  // namespace sprat::test
