#include <cmath>

#include "kernels/harness.h"
#include "ops/attention.h"

namespace sprat::test {
namespace {

TEST(Kernels, LinearLayersWithFourBitWeights) {
  const Build build = [](Sample& s) {
    const int64_t groups = s.number(1, 3);
    const int64_t depth = groups * s.one_of({32, 32, 64, 96});
    const int64_t rows = s.one_of({1, 1, 2, 7, 15, 135});
    const int64_t outputs = rows == 1 ? s.number(1, 300) : s.number(1, 40);
    Value x = s.input({DType::float32, {rows, depth}});
    Value weights = s.constant({DType::uint4, {outputs, depth}});
    if (s.chance(0.3)) {
      // The highest code times the lowest or the highest weight, everywhere.
      x = s.input(x.type(), evaluate(ops::full(s.graph, x.type(), 3)));
      weights = ops::view(ops::full(s.graph, {DType::uint8, {outputs, depth / 2}}, s.chance(0.5) ? 0 : 255),
                          weights.type());
    }
    Value scales = s.constant({DType::float32, {outputs, groups}}, 0.01F);
    if (s.chance(0.5)) scales = ops::cast(ops::cast(scales, DType::bfloat16), DType::float32);
    const Value bias = s.constant({DType::float32, {outputs}});
    return ops::dynamic_linear(x, weights, scales, bias, s.chance(0.7) ? Bounds{} : Bounds{-0.5, 1});
  };
  EXPECT_EQ(expect_matches_reference(build, 60), Names{"nibble_linear"});
}

// Counts, or a mask that hides the same positions and may hide a whole row.
Value visible_positions(Sample& s, int64_t rows, int64_t positions) {
  std::vector<int64_t> counts;
  std::vector<float> mask;
  const float hidden = s.chance(0.5) ? -INFINITY : -3e38F;
  for (int64_t row = 0; row < rows; ++row) {
    counts.push_back(s.number(1, positions));
    const bool empty = std::isinf(hidden) && s.chance(0.1);
    for (int64_t at = 0; at < positions; ++at)
      mask.push_back(empty || at >= counts.back() || (at > 0 && s.chance(0.1)) ? hidden : s.real(-1, 1));
  }
  return s.chance(0.5) ? s.graph.constant({rows}, counts) : s.graph.constant({rows, positions}, mask);
}

TEST(Kernels, Attention) {
  const Build build = [](Sample& s) {
    const int64_t batch = s.number(1, 2);
    const int64_t rows = s.one_of({1, 1, 2, 5, 19});
    const int64_t key_heads = s.number(1, 3);
    const int64_t size = s.one_of({3, 8, 20, 64, 130});
    const int64_t positions = s.number(1, size > 20 ? 20 : 140);
    const int64_t heads_first = s.number(0, 1);
    const TensorType cache = {DType::float32, heads_first != 0 ? Shape{batch, key_heads, positions, size}
                                                               : Shape{batch, positions, key_heads, size}};
    const Value queries = s.input({DType::float32, {batch, rows, key_heads * s.number(1, 3), size}}, 3);
    const Value keys = s.input(cache);
    const Value values = s.input(cache);
    return ops::attention(queries, keys, values, visible_positions(s, rows, positions),
                          {0.4, heads_first, 1});
  };
  EXPECT_EQ(expect_matches_reference(build, 80), Names{"attention_f32"});
}

TEST(Kernels, RotaryEmbeddings) {
  const Build build = [](Sample& s) {
    const Shape shape = {s.number(1, 2), s.number(1, 9), s.number(1, 3), 2 * s.number(1, 35)};
    const Value x = s.input({DType::float32, shape});
    const Value cosines = s.input({DType::float32, {shape[1], shape[3]}});
    const Value sines = s.input(cosines.type());
    return ops::rotary(x, cosines, sines, {s.number(0, 1)});
  };
  EXPECT_EQ(expect_matches_reference(build, 40), Names{"rotary_f32"});
}

}  // namespace
}  // namespace sprat::test
