#include <cmath>

#include "base/system.h"
#include "kernels/harness.h"
#include "ops/dynamic_conv.h"

namespace sprat::test {
namespace {

Window any_window(Sample& s, int64_t size) {
  return {size, s.one_of({1, 1, 2, 3}), s.one_of({1, 1, 1, 2}), s.number(0, size), s.number(0, size)};
}

Bounds any_bounds(Sample& s) { return s.chance(0.5) ? Bounds{} : Bounds{s.real(-1, 0), s.real(0.2F, 2)}; }

// Large enough for the window, whatever its padding.
int64_t any_extent(Sample& s, const Window& window, int64_t more) {
  return std::max<int64_t>(window.span() - window.pad_before - window.pad_after, 1) + s.number(0, more);
}

Value any_conv(Sample& s, bool codes) {
  const ConvAttrs attrs = {any_window(s, s.one_of({1, 1, 2, 3})), any_window(s, s.one_of({1, 1, 3, 5})),
                           s.one_of({1, 1, 1, 2, 3}), any_bounds(s)};
  const int64_t inputs = s.one_of({2, 3, 4, 8, 17, s.number(1, 24)});
  const Value x = s.activations({s.one_of({1, 1, 2}), any_extent(s, attrs.rows, 8),
                                 any_extent(s, attrs.columns, 10), inputs * attrs.groups},
                                codes);
  Layer layer = s.layer(x, {attrs.groups * s.number(2, attrs.groups == 1 ? 140 : 40), attrs.rows.size,
                            attrs.columns.size, inputs});
  if (codes && s.chance(0.25)) {
    layer.result_dtype = s.chance(0.5) ? DType::float32 : DType::int32;
    layer.result_quant = {};
    return ops::conv(x, layer,
                     {attrs.rows, attrs.columns, attrs.groups,
                      layer.result_dtype == DType::int32 ? Bounds{} : attrs.bounds});
  }
  return ops::conv(x, layer, attrs);
}

Value any_linear(Sample& s, bool codes) {
  const Value x = s.activations({s.number(1, 3), s.number(1, 9), s.number(1, 70)}, codes);
  const Layer layer = s.layer(x, {s.number(1, 200), x.shape().back()});
  return ops::linear(x, layer, any_bounds(s));
}

Value any_depthwise(Sample& s, bool codes) {
  const ConvAttrs attrs = {any_window(s, s.one_of({1, 2, 3, 3, 5, 7})),
                           any_window(s, s.one_of({1, 3, 3, 4, 5, 7})),
                           s.one_of({1, 8, 24, 32, 64, 96, s.number(1, 150)}), any_bounds(s)};
  const Value x = s.activations(
      {s.one_of({1, 1, 2}), any_extent(s, attrs.rows, 9), any_extent(s, attrs.columns, 34), attrs.groups},
      codes);
  return ops::conv(x, s.layer(x, {attrs.groups, attrs.rows.size, attrs.columns.size, 1}), attrs);
}

Value dense_3x3(Sample& s, bool codes) {
  const ConvAttrs attrs = {
      {3, 1, 1, s.number(0, 2), s.number(0, 2)}, {3, 1, 1, s.number(0, 2), s.number(0, 2)}, 1, any_bounds(s)};
  const Value x = s.activations({1, s.number(3, 17), s.number(3, 17), s.number(24, 70)}, codes);
  return ops::conv(x, s.layer(x, {s.number(24, 80), 3, 3, x.shape().back()}), attrs);
}

Value along_one_axis(Sample& s, bool codes) {
  const int64_t taps = s.one_of({2, 3, 3, 4, 5, 7, 9, 11, 13, 21});
  const Window rows = {taps, 1, s.one_of({1, 1, 2, 3, 12}), s.number(0, 2 * taps), s.number(0, taps)};
  const int64_t columns = s.one_of({1, 1, 1, 3});
  const Value x = s.activations({s.one_of({1, 1, 2}), any_extent(s, rows, 60) + 240 / columns, columns,
                                 s.one_of({16, 32, s.number(17, 50)})},
                                codes);
  return ops::conv(x, s.layer(x, {s.one_of({16, 32, s.number(17, 80)}), taps, 1, x.shape().back()}),
                   {rows, {}, 1, any_bounds(s)});
}

Value few_outputs(Sample& s, bool codes) {
  const ConvAttrs attrs = {any_window(s, s.one_of({1, 3, 7})), any_window(s, s.one_of({1, 3})), 1,
                           any_bounds(s)};
  const Value x = s.activations(
      {s.one_of({1, 2}), any_extent(s, attrs.rows, 8), any_extent(s, attrs.columns, 6), s.number(30, 140)},
      codes);
  return ops::conv(x, s.layer(x, {s.number(1, 4), attrs.rows.size, attrs.columns.size, x.shape().back()}),
                   attrs);
}

Value narrow_groups(Sample& s, bool codes) {
  const int64_t width = s.one_of({2, 4, 4, 8});
  const int64_t channels = 16 * s.number(1, 9);
  const ConvAttrs attrs = {any_window(s, s.one_of({1, 3, 3})), any_window(s, s.one_of({1, 3, 5})),
                           channels / width, any_bounds(s)};
  const Value x = s.activations(
      {s.one_of({1, 2}), any_extent(s, attrs.rows, 12), any_extent(s, attrs.columns, 12), channels}, codes);
  return ops::conv(x, s.layer(x, {channels, attrs.rows.size, attrs.columns.size, width}), attrs);
}

Value with_run_time_zero_point(Sample& s, bool /*codes*/) {
  const ConvAttrs attrs = {any_window(s, s.one_of({1, 1, 3})), any_window(s, s.one_of({1, 1, 3}))};
  const Value x = ops::retag(s.activations({s.one_of({1, 2}), any_extent(s, attrs.rows, 8),
                                            any_extent(s, attrs.columns, 8), s.number(1, 70)},
                                           true),
                             {});
  const int64_t outputs = s.number(1, 90);
  const DynamicConv layer = {
      x, s.input({DType::uint8, {}}),
      s.layer(x, {outputs, attrs.rows.size, attrs.columns.size, x.shape().back()}).weights,
      s.constant({DType::int32, {outputs}}, 127),
      s.chance(0.5) ? s.input({DType::int32, {outputs}}, 9000) : s.constant({DType::int32, {outputs}}, 9000)};
  const Shape shape = {x.shape()[0], window_positions(attrs.rows, x.shape()[1]),
                       window_positions(attrs.columns, x.shape()[2]), outputs};
  return ops::dynamic_conv(layer, attrs, {s.chance(0.5) ? DType::int32 : DType::float32, shape});
}

Names sweep(Value (*build)(Sample&, bool), bool codes, unsigned count, float tolerance = 1e-5F) {
  return expect_matches_reference([=](Sample& s) { return build(s, codes); }, count, tolerance);
}

TEST(Conv, Floats) { EXPECT_TRUE(sweep(any_conv, false, 150).contains("conv_f32")); }
TEST(Conv, Codes) { EXPECT_TRUE(sweep(any_conv, true, 150).contains("conv_u8")); }
TEST(Linear, Floats) { EXPECT_TRUE(sweep(any_linear, false, 60).contains("conv_f32")); }
TEST(Linear, Codes) { EXPECT_EQ(sweep(any_linear, true, 60), Names{"conv_u8"}); }
TEST(Depthwise, Floats) { EXPECT_EQ(sweep(any_depthwise, false, 150), Names{"depthwise_f32"}); }
TEST(Depthwise, Codes) { EXPECT_EQ(sweep(any_depthwise, true, 150), Names{"depthwise_u8"}); }
TEST(Winograd, Floats) { EXPECT_TRUE(sweep(dense_3x3, false, 40, 3e-5F).contains("winograd_f32")); }
TEST(Winograd, ASmallImageKeepsItsFiltersUntransformed) {
  const auto build = [](Sample& s) {
    const ConvAttrs attrs = {{3, 1, 1, 1, s.number(1, 2)}, {3, 1, 1, s.number(1, 2), 1}, 1, any_bounds(s)};
    const Value x = s.activations({1, 7, s.one_of({7, 11}), s.number(300, 340)}, false);
    return ops::conv(x, s.layer(x, {s.number(200, 230), 3, 3, x.shape().back()}), attrs);
  };
  for (const Target& target : tuned_targets()) {
    if (target.geometry().vector_bytes < WinogradParams::narrowest_for_plain_filters) continue;
    for (unsigned seed = 0; seed < 2; ++seed) {
      const Plan plan = execute_sample(build, seed, target).plan;
      ASSERT_EQ(plan.step_infos[0].kernel, "winograd_f32");
      EXPECT_LT(plan.constants[0].size(), size_t{4} * 256 * 10 * 340);
    }
  }
  expect_matches_reference(build, 2, 3e-5F, 1);
}
TEST(Winograd, AlongOneAxis) {
  EXPECT_TRUE(sweep(along_one_axis, false, 80, 3e-5F).contains("winograd_1d_f32"));
}
TEST(Conv, NarrowGroupsOfFloats) { EXPECT_TRUE(sweep(narrow_groups, false, 60).contains("narrow_groups")); }
TEST(Conv, NarrowGroupsOfCodes) { EXPECT_TRUE(sweep(narrow_groups, true, 60).contains("narrow_groups")); }
TEST(Conv, RunTimeZeroPoint) {
  EXPECT_EQ(sweep(with_run_time_zero_point, true, 100, 0), Names{"dynamic_conv"});
}
TEST(Conv, FewOutputs) { EXPECT_TRUE(sweep(few_outputs, false, 60).contains("thin_conv_f32")); }
TEST(Winograd, Codes) { EXPECT_TRUE(sweep(dense_3x3, true, 40).contains("winograd_u8")); }

TEST(Winograd, InAChainAlongTime) {
  const auto build = [](Sample& s) {
    Value y = s.activations({1, s.number(2000, 4000), 1, 16}, false);
    for (int layer = 0; layer < 3; ++layer) {
      const Window rows = {s.one_of({3, 7, 11}), 1, s.one_of({1, 3, 5}), s.number(0, 25), s.number(0, 25)};
      y = ops::conv(ops::unary(Unary::leaky_relu, y, 0.1), s.layer(y, {32, rows.size, 1, y.shape().back()}),
                    {rows});
    }
    return y;
  };
  EXPECT_TRUE(expect_matches_reference(build, 6, 5e-5F).contains("winograd_1d_f32"));
}

const Target fp16_target = {.isa = Isa::neon, .fp16 = true};

TEST(Conv, Fp16) {
  if (!arm_features().fp16) GTEST_SKIP();
  int in_fp16 = 0;
  for (unsigned seed = 0; seed < 60; ++seed) {
    const auto build = [&](Sample& s) { return seed % 3 == 0 ? any_linear(s, false) : any_conv(s, false); };
    Target target = fp16_target;
    target.threads = static_cast<int>(1 + seed % 4);
    const Execution run = execute_sample(build, seed, target);
    in_fp16 += run.plan.step_infos.back().kernel == "conv_f16" ? 1 : 0;
    const Bytes actual = run.output();
    const Bytes expected = execute_sample(build, seed, {.isa = Isa::reference}).output();
    for (size_t i = 0; i < expected.as<float>().size(); ++i)
      ASSERT_NEAR(actual.as<float>()[i], expected.as<float>()[i], 0.03)
          << "seed " << seed << ", element " << i;
  }
  EXPECT_GT(in_fp16, 30);
}

TEST(Linear, NoClampHidesAnOverflowOfFp16) {
  if (!arm_features().fp16) GTEST_SKIP();
  const auto build = [](Sample& s) {
    const std::vector<float> row = {60'000, 60'000, -60'000, -60'000};
    const Value x = s.input({DType::float32, {1, 4}}, Bytes::copy_of(row.data(), 4 * sizeof(float)));
    return ops::linear(x, {s.graph.constant({8, 4}, std::vector<float>(32, 1))}, {0, 6});
  };
  EXPECT_TRUE(std::isnan(execute_sample(build, 0, fp16_target).output().as<float>()[0]));
}

TEST(Linear, DeeperThanTheCacheHolds) {
  expect_matches_reference(
      [](Sample& s) {
        const int64_t rows = s.one_of({7, 20, s.number(97, 110)});
        const Value x = s.activations({rows, s.number(513, rows > 20 ? 600 : 1700)}, false);
        return ops::linear(x, s.layer(x, {s.number(9, rows > 20 ? 20 : 80), x.shape().back()}),
                           any_bounds(s));
      },
      15);
}

TEST(Linear, OneRowByManyPanels) {
  expect_matches_reference(
      [](Sample& s) {
        const Value x = s.activations({1, s.number(1, 40)}, false);
        return ops::linear(x, s.layer(x, {s.number(250, 700), x.shape().back()}), any_bounds(s));
      },
      15);
}

TEST(Depthwise, AWindowOfOnePixel) {
  expect_matches_reference(
      [](Sample& s) {
        const Value x = s.activations({2, s.number(1, 9), s.number(1, 9), s.number(2, 70)}, false);
        return ops::conv(x, s.layer(x, {x.shape().back(), 1, 1, 1}),
                         {{}, {}, x.shape().back(), any_bounds(s)});
      },
      15);
}

// All weights at one end of their range, under inputs that are mostly 255: the sums that 16-bit arithmetic
// would saturate, on either side of the limit for an exact Winograd (114 channels).
TEST(Conv, ExtremeCodesAreExact) {
  const Names kernels = expect_matches_reference(
      [](Sample& s) {
        const int64_t inputs = s.one_of({114, 115, 160});
        const TensorType type = {
            DType::uint8, {1, 12, 12, inputs}, {1, static_cast<int32_t>(s.one_of({0, 255}))}};
        std::vector<uint8_t> codes(type.elements(), 255);
        for (int i = 0; i < 2000; ++i) codes[s.number(0, type.elements() / 2)] = 0;
        const Value x = s.input(type, Bytes::copy_of(codes.data(), codes.size()));
        std::vector<int8_t> weights(inputs * 9 * 32, -128);
        std::fill_n(weights.begin(), weights.size() / 2, 127);
        const Layer layer = {s.graph.constant({32, 3, 3, inputs}, weights),
                             {},
                             s.graph.constant({1}, std::vector{2.5e-6F}),
                             DType::uint8,
                             {1, 128}};
        return ops::conv(x, layer, {{3, 1, 1, 1, 1}, {3, 1, 1, 1, 1}});
      },
      12);
  EXPECT_TRUE(kernels.contains("winograd_u8"));
}

// Pairs of weights on either side of what 16 bits can hold of 255 times their sum.
TEST(Linear, CodesAtTheEdgeOfSaturation) {
  expect_matches_reference(
      [](Sample& s) {
        constexpr int8_t pairs[][2] = {{64, 64},   {64, 65},   {127, 1},  {127, 2},
                                       {-64, -64}, {-128, -1}, {-128, 0}, {-128, -128}};
        const TensorType type = {DType::uint8, {s.number(1, 12), 200}, {1, 0}};
        const std::vector<uint8_t> codes(type.elements(), 255);
        std::vector<int8_t> weights(size_t{40} * 200, 1);
        for (const auto& pair : pairs) std::copy_n(pair, 2, &weights[2 * s.number(0, 40 * 100 - 1)]);
        const Layer layer = {
            s.graph.constant({40, 200}, weights), {}, s.graph.constant({1}, std::vector{1.0F}), DType::int32};
        return ops::linear(s.input(type, Bytes::copy_of(codes.data(), codes.size())), layer);
      },
      12);
}

// Four weights of one sign on either side of that limit, two in each of two neighbouring words.
TEST(Linear, TwoWordsAtTheEdgeOfSaturation) {
  expect_matches_reference(
      [](Sample& s) {
        const TensorType type = {DType::uint8, {s.number(1, 12), s.number(190, 200)}, {1, 0}};
        const std::vector<uint8_t> codes(type.elements(), 255);
        std::vector<int8_t> weights(70 * type.shape[1], static_cast<int8_t>(s.one_of({32, -32})));
        for (int i = 0; i < 20; ++i)
          weights[s.number(0, std::ssize(weights) - 1)] = static_cast<int8_t>(s.one_of({33, -33, 97, -128}));
        const Layer layer = {s.graph.constant({70, type.shape[1]}, weights),
                             {},
                             s.graph.constant({1}, std::vector{1.0F}),
                             DType::int32};
        return ops::linear(s.input(type, Bytes::copy_of(codes.data(), codes.size())), layer);
      },
      12);
}

// Narrow layers and tails share a vector between stretches of a row. Some columns of weights are far beyond
// what a byte multiply can add.
TEST(Depthwise, CodesOf3x3) {
  expect_matches_reference(
      [](Sample& s) {
        const int64_t stride = s.number(1, 2);
        const ConvAttrs attrs = {{3, stride, 1, s.number(0, 2), s.number(0, 2)},
                                 {3, stride, 1, s.number(0, 3), s.number(0, 3)},
                                 s.one_of({16, 32, 48, 80, 96, s.number(1, 130)}),
                                 any_bounds(s)};
        const Value x = s.activations(
            {1, any_extent(s, attrs.rows, 5), any_extent(s, attrs.columns, 20), attrs.groups}, true);
        Layer layer = s.layer(x, {attrs.groups, 3, 3, 1});
        std::vector<int8_t> weights(9 * attrs.groups);
        for (int8_t& weight : weights)
          weight = static_cast<int8_t>(s.one_of({-128, -128, -1, 127, 127, 3, s.number(-128, 127)}));
        layer.weights = s.graph.constant({attrs.groups, 3, 3, 1}, weights);
        return ops::conv(x, layer, attrs);
      },
      100);
}

TEST(Conv, HugeMultipliersSaturate) {
  expect_matches_reference(
      [](Sample& s) {
        const bool depthwise = s.chance(0.5);
        const Value x = s.activations({1, 5, 5, 80}, true);
        Layer layer = s.layer(x, depthwise ? Shape{80, 3, 3, 1} : Shape{20, 80});
        layer.scales = s.graph.constant({1}, std::vector{static_cast<float>(s.one_of({2, 200, 2'000'000}))});
        return depthwise ? ops::conv(x, layer, {{3, 1, 1, 1, 1}, {3, 1, 1, 1, 1}, 80})
                         : ops::linear(x, layer);
      },
      24);
}

}  // namespace
}  // namespace sprat::test
