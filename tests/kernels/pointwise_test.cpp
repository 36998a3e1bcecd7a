#include <limits>

#include "kernels/harness.h"
#include "ops/fake_quantize.h"

namespace sprat::test {
namespace {

// Floats with special values, halves and repeats among them.
Value awkward(Sample& s, const Shape& shape, float magnitude) {
  using Limits = std::numeric_limits<float>;
  const Bytes plain = s.data({DType::float32, shape}, magnitude);
  std::vector<float> values(plain.as<float>().begin(), plain.as<float>().end());
  for (const float special : {Limits::quiet_NaN(), Limits::infinity(), -Limits::infinity(), 0.0F}) {
    values[s.number(0, shape.elements() - 1)] = special;
  }
  for (const float share : {0.5F, -0.5F, 1.0F, -1.0F})
    values[s.number(0, shape.elements() - 1)] = share * magnitude;
  return s.input({DType::float32, shape}, Bytes::copy_of(values.data(), plain.size()));
}

TEST(Pointwise, FunctionsAtEveryMagnitude) {
  for (const Unary kind : {Unary::reciprocal, Unary::sqrt, Unary::rsqrt, Unary::log, Unary::log1p, Unary::erf,
                           Unary::elu, Unary::floor, Unary::ceil, Unary::round}) {
    SCOPED_TRACE(name_of(kind));
    for (const float magnitude : {1e-39F, 1e-4F, 1.0F, 5.0F, 1e7F, 3e38F}) {
      if (kind != Unary::log && (magnitude < 1e-30F || magnitude > 1e30F)) continue;
      const auto build = [&](Sample& s) {
        return ops::unary(kind, awkward(s, {2, 99}, magnitude), 1.5, 0.7);
      };
      EXPECT_EQ(expect_matches_reference(build, 2), Names{"function_f32"}) << magnitude;
    }
  }
}

TEST(Pointwise, CodesOf16Bits) {
  const auto build = [](Sample& s) {
    const DType dtype = s.chance(0.5) ? DType::int16 : DType::uint16;
    const CodeRange range = code_range(dtype);
    // With a scale of 2, the special values are halves.
    const bool ties = s.chance(0.5);
    const Quant quant = {ties ? 2 : s.real(1e-5F, 1e-3F),
                         static_cast<int32_t>(s.number(range.min, range.max))};
    const Value codes = ops::quantize(
        awkward(s, {s.number(1, 9), s.number(1, 99)}, ties ? 10 : 1), dtype, quant,
        {.min = range.min + s.one_of({0, 30000}), .scaling = static_cast<Scaling>(s.number(0, 2))});
    return s.chance(0.3) ? codes : s.chance(0.5) ? ops::dequantize(codes) : ops::fake_quantize(codes);
  };
  EXPECT_EQ(expect_matches_reference(build, 100, 0), Names{"convert_16"});
}

TEST(Pointwise, AnyBroadcasting) {
  const auto build = [](Sample& s) {
    const Shape whole = {s.number(1, 3), s.number(1, 3), s.number(1, 4), s.number(1, 70)};
    const auto part = [&] {
      Shape shape = whole;
      for (int64_t& dim : shape) dim = s.chance(0.3) ? 1 : dim;
      return shape;
    };
    const Value a = awkward(s, part(), 1);
    const Value b = awkward(s, part(), 1);
    if (s.chance(0.2)) {
      const TensorType type = {DType::boolean, part()};
      std::vector<uint8_t> flags(type.bytes());
      for (uint8_t& flag : flags) flag = static_cast<uint8_t>(s.one_of({0, 0, 1, 200}));
      return ops::where(s.input(type, Bytes::copy_of(flags.data(), flags.size())), a, b);
    }
    const Binary kinds[] = {Binary::add,     Binary::subtract,   Binary::multiply, Binary::divide,
                            Binary::minimum, Binary::maximum,    Binary::equal,    Binary::not_equal,
                            Binary::less,    Binary::less_equal, Binary::greater,  Binary::greater_equal};
    return ops::binary(kinds[s.number(0, std::ssize(kinds) - 1)], a, b);
  };
  EXPECT_EQ(expect_matches_reference(build, 300, 0), (Names{"binary_f32", "combine_f32"}));
}

}  // namespace
}  // namespace sprat::test
