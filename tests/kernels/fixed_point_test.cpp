// The kernels that round as CMSIS-NN and TFLite Micro do.
#include "kernels/harness.h"
#include "ops/routines.h"

namespace sprat::test {
namespace {

// A power of 2 makes many ties.
Q31 factor_near(Sample& s, int64_t shift) {
  if (s.chance(0.1)) return {s.one_of({0, INT32_MAX}), s.one_of({-31, 0, 31})};
  return {s.chance(0.4) ? 1 << 30 : s.number(1 << 30, INT32_MAX), shift + s.number(-1, 1)};
}

Shape image_of_any_depth(Sample& s) {
  return {s.number(1, 2), s.number(2, 7), s.number(2, 9), s.one_of({1, 8, s.number(1, 150)})};
}

TEST(Kernels, RescaledSums) {
  const Build build = [](Sample& s) {
    const Shape shape = image_of_any_depth(s);
    const int64_t bits = s.one_of({8, 10, 16, 31});
    const int64_t largest = (int64_t{1} << bits) - 1;
    std::vector<int32_t> sums(static_cast<size_t>(shape.elements()));
    for (int32_t& sum : sums) sum = static_cast<int32_t>(s.number(-largest, largest));
    std::vector<int32_t> terms(static_cast<size_t>(3 * shape[3]));
    for (int64_t i = 0; i < shape[3]; ++i) {
      const Q31 factor = factor_near(s, 7 - bits);
      terms[i] = static_cast<int32_t>(s.number(-largest, largest));
      terms[shape[3] + i] = static_cast<int32_t>(factor.multiplier);
      terms[2 * shape[3] + i] = static_cast<int32_t>(factor.shift);
    }
    const Value x = s.input({DType::int32, shape}, Bytes::copy_of(sums.data(), 4 * sums.size()));
    return ops::rescale(x, s.graph.constant({3, shape[3]}, terms), DType::uint8, s.quant(),
                        s.chance(0.5) ? Bounds{} : Bounds{0, 1});
  };
  EXPECT_EQ(expect_matches_reference(build, 100), Names{"rescale_u8"});
}

TEST(Kernels, FixedPointDepthwise) {
  const Build build = [](Sample& s) {
    const int64_t channels = s.one_of({1, 8, s.number(1, 70)});
    const auto window = [&] {
      return Window{s.number(1, 4), s.number(1, 3), s.number(1, 2), s.number(0, 3), s.number(0, 3)};
    };
    const ConvAttrs attrs = {.rows = window(),
                             .columns = window(),
                             .groups = channels,
                             .bounds = s.chance(0.5) ? Bounds{} : Bounds{0, 1},
                             .rounding = Rounding::q31};
    const Shape shape = {channels, attrs.rows.size, attrs.columns.size, 1};
    std::vector<int8_t> weights(static_cast<size_t>(shape.elements()));
    for (int8_t& weight : weights) weight = static_cast<int8_t>(s.number(-128, 127));
    std::vector<int32_t> bias;
    std::vector<int32_t> factors;
    for (int64_t i = 0; i < channels; ++i) {
      const Q31 factor = factor_near(s, -8);
      bias.push_back(static_cast<int32_t>(s.number(-9999, 9999)));
      factors.insert(factors.end(),
                     {static_cast<int32_t>(factor.multiplier), static_cast<int32_t>(factor.shift)});
    }
    const Value x = s.activations({s.number(1, 2), s.number(7, 10), s.number(7, 24), channels}, true);
    return ops::conv(x,
                     {.weights = s.graph.constant(shape, weights),
                      .bias = s.graph.constant({channels}, bias),
                      .scales = s.graph.constant({channels, 2}, factors),
                      .result_dtype = DType::uint8,
                      .result_quant = s.quant()},
                     attrs);
  };
  EXPECT_EQ(expect_matches_reference(build, 100), Names{"depthwise_q31_u8"});
}

TEST(Kernels, FixedPointArithmetic) {
  const Build build = [](Sample& s) {
    const Shape shape = image_of_any_depth(s);
    Shape other = shape;
    for (int64_t& size : other) size = s.chance(0.3) ? 1 : size;
    const bool reversed = s.chance(0.5);
    const Value a = s.activations(reversed ? other : shape, true);
    const Value b = s.activations(reversed ? shape : other, true);
    const auto kind = static_cast<Binary>(s.number(0, 2));
    const Quant result = s.quant();
    return ops::quantized_binary(
        a, b, result,
        {kind, s.chance(0.5) ? Bounds{} : Bounds{0, 1}, Rounding::q31, factor_near(s, -1), factor_near(s, -1),
         factor_near(s, kind == Binary::multiply ? -6 : -19)});
  };
  EXPECT_EQ(expect_matches_reference(build, 100), Names{"combine_q31_u8"});
}

TEST(Kernels, HalvesAwayFromZero) {
  const Build pool = [](Sample& s) {
    const auto window = [&] { return Window{2, s.number(1, 2), 1, s.number(0, 1), s.number(0, 1)}; };
    return ops::avg_pool(s.activations(image_of_any_depth(s), true),
                         {.rows = window(), .columns = window(), .rounding = Rounding::q31});
  };
  EXPECT_EQ(expect_matches_reference(pool, 30), Names{"avg_pool_q31_u8"});
  const Build quantize = [](Sample& s) {
    const std::vector<float> x = {0.5F, -0.5F,     2.5F, -2.5F, 0x1.fffffep-2F, -0x1.fffffep-2F,
                                  1e9F, -infinity, NAN};
    const Value reals = s.input({DType::float32, {std::ssize(x)}}, Bytes::copy_of(x.data(), 4 * x.size()));
    return ops::quantize(reals, DType::int8, {1, 3}, {.scaling = Scaling::divide_away});
  };
  EXPECT_EQ(expect_matches_reference(quantize, 1), Names{"quantize"});
}

}  // namespace
}  // namespace sprat::test
