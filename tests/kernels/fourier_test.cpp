#include "import/lower/fourier.h"

#include <complex>
#include <numbers>

#include "kernels/harness.h"
#include "ops/fourier.h"

namespace sprat::test {
namespace {

using lower::FourierDivisor;

TEST(Fourier, EveryFormAndFactor) {
  const auto build = [](Sample& s) {
    const int64_t length = s.chance(0.8) ? s.number(1, 100) : s.one_of({256, 400, 509, 961, 1001});
    const FourierAttrs attrs = {s.number(0, 1), s.number(0, 1)};
    const bool from_half = attrs.inverse != 0 && attrs.one_sided != 0;
    const int64_t parts = attrs.one_sided != 0 ? 1 + attrs.inverse : s.number(1, 2);
    const int64_t rows = length > 100 ? s.number(1, 3) : s.one_of({1, 2, 7, 19, 70});
    const Value x = s.input({DType::float32, {rows, from_half ? length / 2 + 1 : length, parts}});
    if (s.chance(0.8)) return ops::fourier(x, length, attrs);
    return ops::cast(ops::fourier(ops::cast(x, DType::float64), length, attrs), DType::float32);
  };
  EXPECT_TRUE(expect_matches_reference(build, 200).contains("fourier"));
}

TEST(Fourier, ReferenceIsTheDefinition) {
  for (const int64_t length : {1, 2, 7, 12, 45, 64}) {
    Sample s(1);
    const Value x = s.constant({DType::float32, {length, 2}});
    const Bytes in = evaluate(x);
    const Bytes out = evaluate(ops::fourier(x, length, {}));
    for (int64_t k = 0; k < length; ++k) {
      std::complex<double> sum;
      for (int64_t j = 0; j < length; ++j) {
        sum += std::complex<double>(in.as<float>()[2 * j], in.as<float>()[2 * j + 1]) *
               std::polar(1.0, -2 * std::numbers::pi * real(j * k) / real(length));
      }
      EXPECT_NEAR(out.as<float>()[2 * k], sum.real(), 1e-5);
      EXPECT_NEAR(out.as<float>()[2 * k + 1], sum.imag(), 1e-5);
    }
  }
}

TEST(Fourier, AsAProduct) {
  for (const FourierAttrs attrs : {FourierAttrs{0, 0}, {0, 1}, {1, 0}, {1, 1}}) {
    Sample s(2);
    const bool from_half = attrs.inverse != 0 && attrs.one_sided != 0;
    const Value node =
        ops::fourier(s.constant({DType::float32, {3, from_half ? 6 : 10, 1 + attrs.inverse}}), 10, attrs);
    const Bytes errors = evaluate(ops::binary(Binary::subtract, lower::fourier_as_product(node), node));
    for (const float error : errors.as<float>()) EXPECT_NEAR(error, 0, 1e-5);
  }
}

void expect_restores(const Build& build) {
  const Execution run = execute_sample(
      [&](Sample& s) {
        const Value y = build(s);
        const Value x = ops::slice(s.graph.inputs[0], filled_shape(y.rank(), 0), y.dims());
        return ops::binary(Binary::subtract, y, x);
      },
      1, tuned_targets().back());
  const Bytes errors = run.output();
  EXPECT_TRUE(std::ranges::all_of(errors.as<float>(), [](float error) { return std::abs(error) < 1e-5F; }));
}

TEST(Fourier, InversesRestoreLongSignals) {
  for (const int64_t length : {1 << 16, 44100, 65537}) {
    expect_restores([&](Sample& s) {
      const lower::Transform transform = {0, length, FourierDivisor::root_of_length};
      return lower::inverse_real_dft(lower::real_dft(s.input({DType::float32, {length, 2}}), transform),
                                     transform);
    });
  }
}

TEST(Fourier, InverseStftRestoresTheSignal) {
  for (const int64_t hop : {1, 5, 7, 20}) {
    for (const int64_t parts : {1, 2}) {
      expect_restores([&](Sample& s) {
        lower::Framing framing = {20, hop, ops::iota(s.graph, DType::float32, 20, 1, 0.05), parts == 1};
        const Value spectrum = lower::stft(s.input({DType::float32, {2, 90, parts}}), framing);
        framing.divisor = FourierDivisor::length;
        return lower::inverse_stft(spectrum, framing);
      });
    }
  }
}

}  // namespace
}  // namespace sprat::test
