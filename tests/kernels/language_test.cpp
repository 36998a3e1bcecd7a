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
    if (s.chance(0.4)) return ops::nibble_linear(x, weights, scales, {}, bias, true);
    return ops::dynamic_linear(x, weights, scales, bias, s.chance(0.7) ? Bounds{} : Bounds{-0.5, 1});
  };
  EXPECT_EQ(expect_matches_reference(build, 100), Names{"nibble_linear"});
}

// With one range for the row, every other code would be 0.
TEST(Kernels, AnOutlierCoarsensOnlyItsOwnGroup) {
  for (const float outlier : {1e6F, infinity, NAN}) {
    const Build build = [&](Sample& s) {
      std::vector<float> row(64, 0.5F);
      row[0] = outlier;
      std::vector<uint8_t> codes(32, 0x99);
      std::fill_n(codes.begin(), 16, 0x88);
      return ops::nibble_linear(
          s.input({DType::float32, {1, 64}}, Bytes::copy_of(row.data(), 4 * row.size())),
          ops::view(s.graph.constant({32}, codes), {DType::uint4, {1, 64}}),
          s.graph.constant<float>({1, 2}, {1, 1}), {}, {}, true);
    };
    for (const Target& target : tuned_targets()) {
      const float sum = execute_sample(build, 0, target).output().as<float>()[0];
      EXPECT_TRUE(std::isfinite(outlier) ? std::abs(sum - 16) < 1e-4 : std::isnan(sum)) << sum;
    }
  }
}

TEST(Kernels, FourBitWeightsWithZeroPointsStayCodes) {
  const auto layer = [](Sample& s) {
    const Shape groups = {s.number(1, 300), s.number(1, 3)};
    const int64_t depth = groups[1] * s.one_of({8, 16, 32});
    const Value x = s.input({DType::float32, {s.one_of({1, 2, 9}), depth}});
    const Value codes = s.constant({DType::uint4, {groups[0], depth}});
    const Value scales = s.constant({DType::float32, groups}, 0.01F);
    const Value zero_points =
        s.chance(0.5) ? Value() : ops::cast(s.constant({DType::uint4, groups}), DType::int32);
    return ops::nibble_linear(x, codes, scales, zero_points, s.constant({DType::float32, {groups[0]}}),
                              false);
  };
  const Build optimized = [&](Sample& s) {
    s.graph.outputs = {layer(s)};
    optimize(s.graph, {});
    return std::exchange(s.graph.outputs, {})[0];
  };
  EXPECT_TRUE(expect_matches_reference(optimized, 30).contains("coded_linear"));
  for (unsigned seed = 0; seed < 10; ++seed) {
    const Bytes wanted = execute_sample(layer, seed, {.isa = Isa::reference}).output();
    const Bytes got = execute_sample(optimized, seed, tuned_targets().back()).output();
    for (size_t i = 0; i < wanted.size() / 4; ++i)
      ASSERT_NEAR(got.as<float>()[i], wanted.as<float>()[i], 1e-5);
  }
}

// The identity matrix gives each weight back.
TEST(Kernels, WeightsAreKeptInSixteenBitsOnlyIfThatChangesNone) {
  constexpr int64_t depth = 8;
  constexpr int64_t outputs = 8192;
  struct Case {
    DType dtype;
    float misfit;
  };
  for (const Case c : {Case{DType::float16, 0}, Case{DType::bfloat16, 0}, Case{DType::float16, 0x1p-25F},
                       Case{DType::float16, 0x1.8p-24F}, Case{DType::float16, 65536},
                       Case{DType::float16, 1 + 0x1p-11F}, Case{DType::bfloat16, 1 + 0x1p-8F}}) {
    std::vector<float> weights;
    const Build build = [&](Sample& s) {
      std::vector<uint16_t> patterns(depth * outputs);
      for (size_t i = 0; i < patterns.size(); ++i) patterns[i] = static_cast<uint16_t>(i);
      const Value halves =
          s.graph.constant({c.dtype, {depth, outputs}}, Bytes::copy_of(patterns.data(), 2 * patterns.size()));
      const Bytes floats = evaluate(ops::cast(halves, DType::float32));
      weights.assign(floats.as<float>().begin(), floats.as<float>().end());
      std::ranges::replace_if(weights, [](float x) { return !std::isnormal(x); }, 0);
      weights.back() = c.misfit;
      std::vector<float> identity(depth * depth);
      for (int64_t i = 0; i < depth; ++i) identity[i * (depth + 1)] = 1;
      return ops::linear(
          s.input({DType::float32, {depth, depth}}, Bytes::copy_of(identity.data(), 4 * identity.size())),
          {ops::transpose(s.graph.constant({depth, outputs}, weights), {1, 0})});
    };
    for (const Target& target : tuned_targets()) {
      const Execution run = execute_sample(build, 0, target);
      EXPECT_EQ(run.plan.step_infos[0].kernel, c.misfit == 0 ? "coded_linear" : "conv_f32");
      EXPECT_TRUE(std::ranges::equal(run.output().as<float>(), weights)) << c.misfit;
    }
  }
}

TEST(Kernels, LinearLayersWithSixteenBitWeights) {
  const Build build = [](Sample& s) {
    const int64_t depth = 2 * s.number(100, 130);
    const Value x = s.input({DType::float32, {s.one_of({1, 2, 5}), depth}});
    const Value weights = s.constant({DType::float32, {s.number(330, 400), depth}});
    return ops::linear(
        x, {ops::cast(ops::cast(weights, s.chance(0.5) ? DType::float16 : DType::bfloat16), DType::float32)});
  };
  EXPECT_EQ(expect_matches_reference(build, 8), Names{"coded_linear"});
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

// Any of them, or a mask that differs by sequence or head, or hides the first positions.
Value any_visibility(Sample& s, const Shape& queries, int64_t positions) {
  if (s.chance(0.15)) return {};
  if (s.chance(0.5)) return visible_positions(s, queries[1], positions);
  const Shape shape = {s.one_of({1, queries[0]}), s.one_of({1, queries[2]}), s.one_of({1, queries[1]}),
                       positions};
  std::vector<float> mask;
  while (std::ssize(mask) < shape.elements()) {
    const int64_t first = s.number(0, positions);
    const int64_t end = s.number(first, positions);
    const float hidden = s.chance(0.5) ? -INFINITY : -3e38F;
    for (int64_t at = 0; at < positions; ++at)
      mask.push_back(at < first || at >= end ? hidden : s.chance(0.5) ? 0 : s.real(-1, 1));
  }
  return s.graph.constant(shape, mask);
}

TEST(Kernels, Attention) {
  const Build build = [](Sample& s) {
    const int64_t key_heads = s.number(1, 3);
    const int64_t rows = s.one_of({1, 1, 2, 5, 19, 70});
    const int64_t size = rows > 20 ? 4 : s.one_of({3, 8, 20, 64, 130});
    const Shape shape = {s.number(1, 2), rows, key_heads * s.number(1, 3), size};
    const int64_t positions = s.number(1, size * rows > 200 ? 20 + 400 / size : 220);
    const int64_t heads_first = s.number(0, 1);
    const Shape cache = heads_first != 0 ? Shape{shape[0], key_heads, positions, size}
                                         : Shape{shape[0], positions, key_heads, size};
    const DType dtype = s.chance(0.8) ? DType::float32 : DType::float16;
    const auto stored = [&](int64_t last) {
      const Value reals = ops::cast(s.constant({DType::float32, with_dim(cache, 3, last)}), dtype);
      return s.input(reals.type(), evaluate(reals));
    };
    const Value queries = s.input({DType::float32, shape}, 3);
    const Value keys = stored(size);
    const Value values = stored(s.chance(0.7) ? size : s.number(1, 40));
    return ops::attention(queries, keys, values, any_visibility(s, shape, positions),
                          {0.4, heads_first, s.number(0, 1)});
  };
  EXPECT_EQ(expect_matches_reference(build, 120), Names{"attention_f32"});
}

TEST(Kernels, AttentionToAKeyThatIsNotANumber) {
  const Build build = [](Sample& s) {
    const Shape cache = {1, 100, 2, 8};
    std::vector<float> keys(cache.elements(), 0.5F);
    keys[s.number(0, cache.elements() - 1)] = NAN;
    const Value queries = s.input({DType::float32, {1, s.one_of({1, 9}), 2, 8}});
    return ops::attention(queries, s.graph.constant(cache, keys), s.input({DType::float32, cache}), {},
                          {.zero_nan_rows = s.number(0, 1)});
  };
  EXPECT_EQ(expect_matches_reference(build, 12), Names{"attention_f32"});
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
  const Shape shape = {s.number(1, 2), s.number(1, 110), s.number(1, 3), s.one_of({3, 8, 20, 64})};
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

TEST(Kernels, AttentionOverAQuantizedCache) {
  const auto spelled = [](Sample& s) { return attention_over_quantized_cache(s, false); };
  const auto optimized = [](Sample& s) { return attention_over_quantized_cache(s, true); };
  EXPECT_EQ(expect_matches_reference(optimized, 60), Names{"attention_f32"});
  for (unsigned seed = 0; seed < 20; ++seed) {
    const Target reference = {.isa = Isa::reference};
    EXPECT_EQ(execute_sample(spelled, seed, reference).output().text(),
              execute_sample(optimized, seed, reference).output().text());
  }
}

TEST(Kernels, AQuantizedCacheIsReadOnlyAsFarAsItIsSeen) {
  const Build build = [](Sample& s) {
    const Value scales = s.graph.constant<float>({1, 5, 1, 1}, {1, 1, 1, NAN, NAN});
    const CodedCache cache = {s.input({DType::int8, {1, 5, 1, 4}}), scales,
                              s.input({DType::int8, scales.shape()})};
    return ops::attention(s.input({DType::float32, {1, 2, 1, 4}}), cache, cache,
                          s.graph.constant<int64_t>({2}, {3, 2}), {});
  };
  for (const Target& target : tuned_targets()) {
    const Bytes reals = execute_sample(build, 0, target).output();
    EXPECT_TRUE(std::ranges::all_of(reals.as<float>(), [](float x) { return std::isfinite(x); }));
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
