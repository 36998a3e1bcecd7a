// Data that no model should see: indices out of range, NaN and infinities.
#include <cmath>

#include "base/failure.h"
#include "kernels/harness.h"
#include "ops/attention.h"

namespace sprat::test {
namespace {

// Three indices into an axis of `extent`, one of which is out of range. Some are in range if cut to 32 bits.
Value bad_indices(Sample& s, int64_t extent, int64_t wrap_negative) {
  const int64_t below = wrap_negative != 0 ? -extent - 1 : -1;
  const bool wide = s.chance(0.5);
  std::vector<int64_t> indices = {0, extent - 1, 0};
  indices[s.number(0, 2)] = wide ? s.one_of({extent, below, INT64_MAX, INT64_MIN, int64_t{1} << 32})
                                 : s.one_of({extent, below, INT32_MAX, INT32_MIN});
  const Value all = ops::cast(s.graph.constant({3}, indices), wide ? DType::int64 : DType::int32);
  return s.input(all.type(), evaluate(all));
}

TEST(Indices, OfAGatherOrAnEmbedding) {
  expect_out_of_range(
      [](Sample& s) {
        const Value table = s.constant({s.chance(0.5) ? DType::float32 : DType::int8, {5, 7, 40}});
        const IndexAttrs attrs = {s.number(0, 2), s.number(0, 1)};
        return ops::gather(table, bad_indices(s, table.shape()[attrs.axis], attrs.wrap_negative), attrs);
      },
      40);
}

TEST(Indices, OfElements) {
  expect_out_of_range(
      [](Sample& s) {
        const Value x = s.input({DType::float32, {6}});
        const IndexAttrs attrs = {0, s.number(0, 1)};
        const Value indices = bad_indices(s, 6, attrs.wrap_negative);
        return s.chance(0.5) ? ops::gather_elements(x, indices, attrs)
                             : ops::scatter_elements(x, indices, x, attrs);
      },
      30);
}

TEST(Indices, OfAWriteToACache) {
  const Build build = [](Sample& s) {
    const TensorType type = {DType::float32, {2, 9, 4}};
    const Value cache = s.graph.state("cache", type, s.data(type));
    const IndexAttrs attrs = {1, s.number(0, 1)};
    const Value places = bad_indices(s, 9, attrs.wrap_negative);
    return s.graph.states[0].after = ops::scatter(cache, places, s.input({DType::float32, {2, 3, 4}}), attrs);
  };
  expect_out_of_range(build, 30);
  EXPECT_EQ(execute_sample(build, 0, tuned_targets()[0]).plan.step_infos[0].kernel, "write_slices");
}

TEST(Indices, OfAttentionAndItsQuantizedCache) {
  expect_out_of_range(
      [](Sample& s) {
        const Value codes = s.input({DType::int8, {1, 9, 1, 4}});
        const Value scales = s.input({DType::float32, {1, 9, 1, 1}});
        const Value zero_points = s.input({DType::int8, scales.shape()});
        const Value rows = s.input({DType::float32, {1, 3, 1, 4}});
        const bool bad_count = s.chance(0.5);
        const int64_t count = bad_count ? s.one_of({0, 10, INT64_MAX, INT64_MIN, (int64_t{1} << 32) + 1}) : 9;
        const Value counts = s.graph.constant<int64_t>({3}, {1, count, 9});
        const CodedCache cache = {codes, scales, zero_points, bad_count ? Value() : bad_indices(s, 9, 0),
                                  rows};
        return ops::attention(rows, cache, cache, counts, {});
      },
      40);
}

// The rule is QuantizeAttrs': NaN gives the lowest code, and what is beyond the range the nearest end.
TEST(NotFinite, QuantizesToTheSameCodesEverywhere) {
  const std::vector<float> specials = {NAN, -NAN, infinity, -infinity, 3e38F, -3e38F, 3e9F, -3e9F, -0.0F};
  const int codes[] = {-127, -127, 126, -127, 126, -127, 126, -127, 5};
  std::vector<Target> targets = tuned_targets();
  targets.push_back({.isa = Isa::reference});
  for (const Target& target : targets) {
    for (const Scaling scaling : {Scaling::reciprocal, Scaling::divide}) {
      for (const int shift : {0, 128}) {
        const Build build = [&](Sample& s) {
          const Value all = ops::broadcast_to(s.graph.constant({9}, specials), {15, 9});
          return ops::quantize(s.input(all.type(), evaluate(all)), shift == 0 ? DType::int8 : DType::uint8,
                               {0.5F, 5 + shift}, {-127 + shift, 126 + shift, scaling});
        };
        const Bytes result = execute_sample(build, 0, target).output();
        for (size_t i = 0; i < result.size(); ++i)
          ASSERT_EQ(result.as<uint8_t>()[i], (codes[i % 9] + shift) & 255)
              << name_of(target.isa) << ", element " << i;
      }
    }
  }
}

// There a NaN takes no part in its row's range, and gets the lowest code.
TEST(NotFinite, NanInADynamicLayer) {
  const Build build = [](Sample& s) {
    const TensorType type = {DType::float32, {s.number(1, 5), 64}};
    const Bytes plain = s.data(type);
    std::vector<float> values(plain.as<float>().begin(), plain.as<float>().end());
    for (int i = 0; i < 9; ++i) values[s.number(0, type.elements() - 1)] = NAN;
    const Value x = s.input(type, Bytes::copy_of(values.data(), plain.size()));
    const Value weights = s.constant({s.chance(0.5) ? DType::int8 : DType::uint4, {20, 64}});
    return ops::dynamic_linear(x, weights, s.constant({DType::float32, {20, 1}}, 0.01F), {});
  };
  EXPECT_EQ(expect_matches_reference(build, 20), (Names{"dynamic_linear", "nibble_linear"}));
}

// The ratio of the scales overflows, and a sum of zero then gives NaN.
TEST(NotFinite, FactorsOfAMeanOfCodes) {
  const Build build = [](Sample& s) {
    const Value x = s.input({DType::uint8, {1, 1, 2, 90}, {1e30F, static_cast<int32_t>(s.one_of({128, 3}))}});
    return ops::quantized_mean(x, 1, 3, {s.chance(0.5) ? 1e-30F : 1.0F, 7});
  };
  expect_matches_reference(build, 12);
}

TEST(Limits, ManyComputedConstantsCountTogether) {
  Graph graph({.max_bytes = 1 << 20});
  Value x = graph.input({DType::float32, {1 << 16}});
  for (int i = 0; i < 5; ++i) x = ops::binary(Binary::add, x, ops::iota(graph, DType::float32, 1 << 16, i));
  graph.outputs = {x};
  WeightCache weights;
  EXPECT_THROW(make_plan(graph, {}, weights), Failure);
}

}  // namespace
}  // namespace sprat::test
