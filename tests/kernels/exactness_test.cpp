// What fast float kernels must not blur: exact zeros, whole numbers, the reach of an outlier, and the tails
// of exponentials. Each element is held to its own size, not to the output's largest.
#include <cmath>

#include "kernels/harness.h"

namespace sprat::test {
namespace {

// Every element is within `relative` of the references' value plus `absolute`. Returns the kernels that ran.
Names expect_each_close(const Build& build, unsigned count, float relative, float absolute) {
  Names kernels;
  for (unsigned seed = 0; seed < count; ++seed) {
    const Bytes expected = execute_sample(build, seed, {.isa = Isa::reference}).output();
    for (Target target : tuned_targets()) {
      target.threads = static_cast<int>(1 + seed % 3);
      const Execution run = execute_sample(build, seed, target);
      for (const StepInfo& step : run.plan.step_infos) {
        for (const StageInfo& stage : step.stages) kernels.insert(stage.kernel);
      }
      const Bytes actual = run.output();
      for (size_t i = 0; i < expected.as<float>().size(); ++i) {
        const float got = actual.as<float>()[i];
        const float wanted = expected.as<float>()[i];
        const float allowed = wanted == 0 || std::isinf(wanted) ? 0 : relative * std::abs(wanted) + absolute;
        if (got == wanted || (std::isnan(got) && std::isnan(wanted)) || std::abs(got - wanted) <= allowed)
          continue;
        ADD_FAILURE() << "seed " << seed << ", " << name_of(target.isa) << ": element " << i << " is " << got
                      << ", not " << wanted;
        return kernels;
      }
    }
  }
  return kernels;
}

Value input_of(Sample& s, const Shape& shape, const std::vector<float>& values) {
  return s.input({DType::float32, shape}, Bytes::copy_of(values.data(), values.size() * sizeof(float)));
}

Shape any_image(Sample& s) { return {1, s.number(9, 20), s.number(9, 20), s.number(24, 40)}; }

std::vector<float> positive_numbers(Sample& s, int64_t count) {
  std::vector<float> values(count);
  for (float& value : values) value = s.real(0.1F, 1);
  return values;
}

// Positive weights, so that nothing cancels, and with some zeros.
Value unbiased_3x3(Sample& s, Value x) {
  const Shape shape = {s.number(24, 50), 3, 3, x.shape()[3]};
  std::vector<float> weights = positive_numbers(s, shape.elements());
  for (int64_t i = 0; i < shape[0]; ++i) weights[(9 * i + 4) * shape[3]] = 0;
  const auto window = [&] { return Window{3, 1, 1, s.number(0, 3), s.number(0, 2)}; };
  Value filters = s.graph.constant(shape, weights);
  if (s.chance(0.5)) filters = ops::transpose(ops::transpose(filters, {0, 3, 1, 2}), {0, 2, 3, 1});
  return ops::conv(x, {filters}, {window(), window()});
}

// Ones in a few rectangles, and zeros elsewhere.
Value mask_image(Sample& s) {
  const Shape shape = any_image(s);
  std::vector<float> values(shape.elements());
  for (int i = 0; i < 5; ++i) {
    const int64_t top = s.number(0, shape[1] - 4);
    const int64_t left = s.number(0, shape[2] - 4);
    for (int64_t y = top + s.number(0, 3); y < top + 4; ++y)
      std::fill_n(&values[(y * shape[2] + left) * shape[3]], 4 * shape[3], 1.0F);
  }
  return input_of(s, shape, values);
}

TEST(Winograd, AWindowOfZerosGivesZero) {
  const auto build = [](Sample& s) { return unbiased_3x3(s, mask_image(s)); };
  EXPECT_TRUE(expect_each_close(build, 12, 1e-4F, 0).contains("winograd_f32"));
}

TEST(Winograd, AnOutlierReachesOnlyItsWindows) {
  const auto build = [](Sample& s) {
    const Shape shape = any_image(s);
    std::vector<float> values = positive_numbers(s, shape.elements());
    for (const float outlier : {9999.0F, 1e30F, infinity, -infinity, std::nanf("")})
      values[s.number(0, shape.product(0, 3) - 1) * shape[3] + s.number(0, 1)] = outlier;
    return unbiased_3x3(s, input_of(s, shape, values));
  };
  EXPECT_TRUE(expect_each_close(build, 12, 1e-4F, 0).contains("winograd_f32"));
}

TEST(Winograd, CountsThatAreComparedStayWhole) {
  const auto build = [](Sample& s) {
    Value y = mask_image(s);
    const int64_t channels = y.shape()[3];
    const Window window = {3, 1, 1, 1, 1};
    for (int64_t layers = s.number(1, 2); layers > 0; --layers)
      y = ops::conv(y, {ops::full(s.graph, {DType::float32, {channels, 3, 3, channels}}, 1)},
                    {window, window});
    return ops::unary(Unary::floor, y);
  };
  EXPECT_FALSE(expect_each_close(build, 6, 0, 0).contains("winograd_f32"));
}

TEST(Winograd, StillServesAClassifierThatEndsInArgmax) {
  const auto build = [](Sample& s) {
    const Value y = ops::reduce(Reduce::mean, unbiased_3x3(s, s.activations(any_image(s), false)), 1, 3);
    const Value scores = ops::linear(y, s.layer(y, {10, y.shape()[3]}));
    return ops::cast(ops::reduce(Reduce::argmax, scores, 3, 4), DType::float32);
  };
  EXPECT_TRUE(expect_each_close(build, 3, 0, 0).contains("winograd_f32"));
}

TEST(Winograd, AlongOneAxisSilenceAndOutliersStayInTheirWindows) {
  const auto build = [](Sample& s) {
    const Shape shape = {1, 700, 1, s.number(24, 40)};
    std::vector<float> values = positive_numbers(s, shape.elements());
    for (const int64_t length : {3, 12, 40})
      std::fill_n(&values[s.number(0, 650) * shape[3]], length * shape[3], 0.0F);
    for (const float outlier : {9999.0F, 1e30F, infinity, -infinity, std::nanf("")})
      values[s.number(0, 699) * shape[3] + s.number(0, 1)] = outlier;
    const Shape sizes = {s.number(24, 50), s.one_of({2, 3, 5, 7, 11}), 1, shape[3]};
    std::vector<float> weights = positive_numbers(s, sizes.elements());
    for (int64_t i = 0; i < sizes[0]; ++i) weights[(sizes[1] * i + 1) * shape[3]] = 0;
    Value filters = s.graph.constant(sizes, weights);
    if (s.chance(0.5)) filters = ops::transpose(ops::transpose(filters, {0, 3, 1, 2}), {0, 2, 3, 1});
    return ops::conv(input_of(s, shape, values), {filters},
                     {{sizes[1], 1, s.one_of({1, 3}), s.number(0, 12), s.number(0, 12)}});
  };
  EXPECT_TRUE(expect_each_close(build, 20, 1e-4F, 0).contains("winograd_1d_f32"));
}

TEST(Winograd, AlongOneAxisCountsThatAreComparedStayWhole) {
  const auto build = [](Sample& s) {
    Value y = ops::unary(Unary::ceil, s.activations({1, 500, 1, 32}, false));
    for (int64_t layers = s.number(1, 2); layers > 0; --layers)
      y = ops::conv(y, {ops::full(s.graph, {DType::float32, {32, 5, 1, 32}}, 1)}, {});
    return ops::unary(Unary::floor, y);
  };
  EXPECT_FALSE(expect_each_close(build, 6, 0, 0).contains("winograd_1d_f32"));
}

TEST(Waves, AreCloseAtAnyAngleAndExactAtTheirPeaks) {
  for (const Unary kind : {Unary::sin, Unary::cos}) {
    for (const float size : {1e-20F, 1.0F, 7.0F, 500.0F, 32000.0F, 1e6F, 1e30F}) {
      const auto build = [&](Sample& s) {
        std::vector<float> values(999);
        for (float& value : values) value = s.real(-size, size);
        for (const float special : {0.0F, 3.14159265F, -1.57079633F, infinity, std::nanf("")})
          values[s.number(0, 998)] = special;
        return ops::unary(kind, input_of(s, {999}, values));
      };
      EXPECT_EQ(expect_each_close(build, 2, 4e-7F, size < 10 ? 1e-15F : 1e-12F), Names{"function_f32"})
          << size;
    }
    const auto peaks = [&](Sample& s) {
      const Value x = input_of(s, {3}, {0, 3.14159265F, -6.28318531F});
      return ops::unary(kind, kind == Unary::cos ? x : ops::binary(Binary::add, x, 1.57079633));
    };
    expect_each_close(peaks, 1, 0, 0);
  }
}

TEST(Power, IsExactWhereAFloatCanBe) {
  const auto build = [](Sample& s) {
    const float bases[] = {0,         -0.0F,         1,        -1, 2, -2, 3, -3, 10, 0.5F, 4, 16, infinity,
                           -infinity, std::nanf(""), 0x1p-140F};
    const float exponents[] = {0,    1,     2,   3,    4,     7,        -1,           -2,
                               0.5F, -0.5F, 300, -301, 1e10F, infinity, std::nanf("")};
    const Value x = input_of(s, {std::ssize(bases), 1}, {std::begin(bases), std::end(bases)});
    const Value y = input_of(s, {std::ssize(exponents)}, {std::begin(exponents), std::end(exponents)});
    // Without the last ones, no vector is left to the C library.
    return ops::binary(Binary::pow, x, s.chance(0.5) ? y : ops::slice_axis(y, 0, 0, 12));
  };
  EXPECT_TRUE(expect_each_close(build, 6, 0, 0).contains("combine_f32"));
}

TEST(Power, IsWithinALastBit) {
  const auto build = [](Sample& s) {
    const Value x =
        ops::unary(Unary::abs, s.input({DType::float32, {999}}, static_cast<float>(s.one_of({2, 1000000}))));
    return ops::binary(Binary::pow, x,
                       s.input({DType::float32, {999}}, static_cast<float>(s.one_of({3, 200}))));
  };
  expect_each_close(build, 12, 0x1p-23F, 0x1p-149F);
}

TEST(Softmax, TinySharesAreSubnormalAndNotZero) {
  const auto build = [](Sample& s) {
    const Shape shape = {s.number(1, 9), s.one_of({2, 5, 70})};
    std::vector<float> values(shape.elements());
    for (int64_t i = 0; i < shape.elements(); ++i) values[i] = i % shape[1] == 0 ? 0 : s.real(-100, -80);
    values.back() = -200;
    return ops::softmax(input_of(s, shape, values), 1);
  };
  expect_each_close(build, 12, 1e-4F, 0x1p-149F);
}

// Below that, PyTorch's exponential overflows too.
TEST(Sigmoid, ItsTailLastsAsLongAsAFloatsExponential) {
  const auto build = [](Sample& s) {
    std::vector<float> values(99);
    for (float& value : values) value = s.real(-88.7F, -87);
    return ops::unary(Unary::sigmoid, input_of(s, {99}, values));
  };
  expect_each_close(build, 2, 1e-4F, 0);
}

TEST(Mean, OfOnesIsOne) {
  const auto build = [](Sample& s) {
    const Shape shape = {1, s.one_of({41, 47, 55, 61, 97}), 1, 8};
    return ops::reduce(Reduce::mean, input_of(s, shape, std::vector<float>(shape.elements(), 1)), 1, 3);
  };
  expect_each_close(build, 8, 0, 0);
}

}  // namespace
}  // namespace sprat::test
