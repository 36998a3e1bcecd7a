#include <algorithm>
#include <cmath>
#include <utility>

#include "kernels/harness.h"
#include "ops/attention.h"
#include "passes/optimize.h"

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

TEST(Kernels, LinearLayersWhoseWeightsStayCodes) {
  const Build build = [](Sample& s) {
    const int64_t groups = s.number(1, 3);
    const int64_t depth = 4 * groups * s.number(1, 12);
    const int64_t outputs = s.one_of({1, 64, s.number(1, 400)});
    const Shape shape =
        s.chance(0.7) ? Shape{s.one_of({1, 1, 2, 3, 29}), depth} : Shape{2, 2, s.number(1, 4), depth};
    const Value x = s.input({DType::float32, shape});
    const Value codes = s.constant({DType::int8, {outputs, depth}});
    const Value weights =
        ops::dequantize_axis(codes, s.constant({DType::float32, {outputs, groups}}, 0.01F), {});
    return ops::linear(x, {weights, s.constant({DType::float32, {outputs}})},
                       s.chance(0.7) ? Bounds{} : Bounds{-0.5, 1});
  };
  EXPECT_EQ(expect_matches_reference(build, 80), Names{"coded_linear"});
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

// As exporters spell it: all of the cache is dequantized, and the new rows may then be written over it.
Value quantized_cache(Sample& s, const Shape& shape, Value places) {
  const Shape heads = with_dim(shape, 3, 1);
  const Value codes = s.input({DType::int8, shape});
  const Value scales = s.input({DType::float32, heads}, 0.01F);
  const Value reals =
      ops::dequantize_axis(codes, scales, ops::cast(s.input({DType::int8, heads}), DType::int64));
  if (!places) return reals;
  return ops::scatter(reals, places, s.input({DType::float32, with_dim(shape, 1, places.shape()[0])}),
                      {1, 1});
}

Value attention_over_quantized_cache(Sample& s, bool optimized) {
  const Shape shape = {s.number(1, 2), s.number(1, 90), s.number(1, 3), s.one_of({3, 8, 20, 64})};
  const int64_t rows = s.one_of({1, 1, 5, 19});
  const Value places =
      s.chance(0.5) ? Value() : s.graph.constant<int64_t>({2}, {-1, s.number(0, shape[1] - 1)});
  const Value queries = s.input({DType::float32, {shape[0], rows, 2 * shape[2], shape[3]}});
  const Value keys = quantized_cache(s, shape, places);
  const Value values = quantized_cache(s, shape, places);
  const Value result =
      ops::attention(queries, keys, values, visible_positions(s, rows, shape[1]), {0.4, 0, 1});
  s.graph.outputs = {result};
  if (optimized) optimize(s.graph, {});
  return std::exchange(s.graph.outputs, {})[0];
}

// The harness fills working memory with NaN, so reading past what `read_cache` wrote would show.
TEST(Kernels, AttentionOverAQuantizedCache) {
  const auto spelled = [](Sample& s) { return attention_over_quantized_cache(s, false); };
  const auto optimized = [](Sample& s) { return attention_over_quantized_cache(s, true); };
  EXPECT_EQ(expect_matches_reference(optimized, 60), (Names{"attention_f32", "read_cache"}));
  for (unsigned seed = 0; seed < 20; ++seed) {
    const Target reference = {.isa = Isa::reference};
    EXPECT_EQ(execute_sample(spelled, seed, reference).output().text(),
              execute_sample(optimized, seed, reference).output().text());
  }
}

TEST(Kernels, AQuantizedCacheIsReadOnlyAsFarAsItIsSeen) {
  const Build build = [](Sample& s) {
    const Value codes = s.input({DType::int8, {1, 9, 1, 4}});
    const Value scales = s.input({DType::float32, {1, 9, 1, 1}});
    return ops::read_cache(codes, scales, s.input({DType::int8, scales.shape()}),
                           s.graph.constant<int64_t>({2}, {3, 2}));
  };
  for (const Target& target : tuned_targets()) {
    const Bytes reals = execute_sample(build, 0, target).output();
    EXPECT_EQ(std::ranges::count_if(reals.as<float>(), [](float x) { return std::isnan(x); }), 6 * 4);
  }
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
