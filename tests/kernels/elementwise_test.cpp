#include <limits>

#include "kernels/harness.h"

namespace sprat::test {
namespace {

Shape any_shape(Sample& s) {
  Shape shape;
  for (int64_t axes = s.number(0, 4); axes > 0; --axes) shape.push_back(s.number(1, 5));
  shape.push_back(s.one_of({1, 3, 64, s.number(1, 200)}));
  return shape;
}

Shape broadcasting_to(Sample& s, Shape shape) {
  if (s.chance(0.3)) return shape;
  for (int64_t& dim : shape) dim = s.chance(0.5) ? 1 : dim;
  return shape;
}

// Floats with NaN, infinities and ties of a scale of 0.5 among them.
Value awkward_floats(Sample& s, const Shape& shape) {
  const Bytes plain = s.data({DType::float32, shape}, 100);
  std::vector<float> values(plain.as<float>().begin(), plain.as<float>().end());
  for (const float special :
       {std::numeric_limits<float>::quiet_NaN(), infinity, -infinity, 3e38F, -3e38F, 0.25F, 0.75F, -1.25F}) {
    values[s.number(0, shape.elements() - 1)] = special;
  }
  return s.input({DType::float32, shape}, Bytes::copy_of(values.data(), plain.size()));
}

TEST(Unary, EveryActivationAtEveryMagnitude) {
  for (const Unary kind : {Unary::clamp, Unary::sigmoid, Unary::silu, Unary::tanh, Unary::hardswish,
                           Unary::hardsigmoid, Unary::gelu, Unary::gelu_tanh, Unary::leaky_relu, Unary::abs,
                           Unary::neg, Unary::square, Unary::exp}) {
    SCOPED_TRACE(name_of(kind));
    for (const float magnitude : {1e-4F, 0.3F, 5.0F, 200.0F}) {
      const auto build = [&](Sample& s) {
        return ops::unary(kind, s.input({DType::float32, {3, s.number(100, 170)}}, magnitude), -0.1, 0.2);
      };
      EXPECT_EQ(expect_matches_reference(build, 3), Names{"unary_f32"});
    }
  }
}

TEST(Unary, KeepsNanAndInfinity) {
  for (const Unary kind :
       {Unary::clamp, Unary::sigmoid, Unary::tanh, Unary::hardsigmoid, Unary::leaky_relu, Unary::exp}) {
    SCOPED_TRACE(name_of(kind));
    expect_matches_reference([&](Sample& s) { return ops::unary(kind, awkward_floats(s, {90}), 0.1, 6); }, 3);
  }
}

Value any_binary(Sample& s, bool codes, std::initializer_list<Binary> kinds) {
  const Shape shape = any_shape(s);
  Value a = s.activations(shape, codes);
  Value b = s.activations(broadcasting_to(s, shape), codes);
  if (s.chance(0.5)) std::swap(a, b);
  const Binary kind = kinds.begin()[s.number(0, static_cast<int64_t>(kinds.size()) - 1)];
  const Bounds bounds = s.chance(0.5) ? Bounds{} : Bounds{-0.5, 0.7};
  return codes ? ops::quantized_binary(a, b, s.quant(), {kind, bounds}) : ops::binary(kind, a, b, bounds);
}

TEST(Binary, Floats) {
  const auto build = [](Sample& s) {
    return any_binary(s, false, {Binary::add, Binary::subtract, Binary::multiply, Binary::divide});
  };
  EXPECT_EQ(expect_matches_reference(build, 200, 0), Names{"binary_f32"});
}

TEST(Binary, Codes) {
  const auto build = [](Sample& s) {
    return any_binary(s, true, {Binary::add, Binary::subtract, Binary::multiply});
  };
  EXPECT_EQ(expect_matches_reference(build, 200), (Names{"add_u8", "multiply_u8"}));
}

DType any_8_bit(Sample& s) { return s.chance(0.5) ? DType::int8 : DType::uint8; }

TEST(Quantize, TiesNanAndInfinity) {
  const auto build = [](Sample& s) {
    const DType dtype = any_8_bit(s);
    const CodeRange range = code_range(dtype);
    const Value x = awkward_floats(s, any_shape(s));
    const Quant quant = {s.chance(0.5) ? 0.5F : s.real(0.3F, 1),
                         static_cast<int32_t>(s.number(range.min, range.max))};
    return ops::quantize(x, dtype, quant,
                         {range.min + s.number(0, 2), range.max - s.number(0, 2),
                          s.chance(0.5) ? Scaling::divide : Scaling::reciprocal});
  };
  EXPECT_EQ(expect_matches_reference(build, 60), Names{"quantize"});
}

TEST(Convert, DequantizeFlipAndTables) {
  const auto build = [](Sample& s) {
    const DType dtype = any_8_bit(s);
    const Value x = s.input({dtype, any_shape(s), {0.07F, static_cast<int32_t>(s.number(0, 127))}});
    switch (s.number(0, 3)) {
      case 0:
        return ops::dequantize(x);
      case 1:
        return ops::flip_sign(x);
      case 2:
        return ops::table(x, s.constant({DType::float32, {256}}));
      default:
        return ops::table(x, s.constant({any_8_bit(s), {256}}));
    }
  };
  EXPECT_EQ(expect_matches_reference(build, 80, 0),
            (Names{"dequantize", "flip_sign", "lookup", "lookup_f32"}));
}

TEST(Pool, Max) {
  const auto build = [](Sample& s) {
    const auto window = [&] {
      return Window{s.number(2, 3), s.number(1, 3), s.one_of({1, 1, 2}), s.number(0, 1), s.number(0, 1)};
    };
    const Shape shape = {s.number(1, 2), s.number(5, 12), s.number(5, 12), s.number(1, 140)};
    const Value x = s.chance(0.5) ? s.activations(shape, true) : awkward_floats(s, shape);
    return ops::max_pool(x, {.rows = window(),
                             .columns = window(),
                             .ceil_mode = s.number(0, 1),
                             .bounds = s.chance(0.5) ? Bounds{} : Bounds{0, 2}});
  };
  EXPECT_EQ(expect_matches_reference(build, 80, 0), (Names{"max_pool_f32", "max_pool_u8"}));
}

TEST(Pool, Mean) {
  const auto build = [](Sample& s) {
    const bool codes = s.chance(0.5);
    const Value x =
        s.activations({s.number(1, 2), s.one_of({1, 7, 40}), s.number(1, 30), s.number(4, 140)}, codes);
    return codes ? ops::quantized_mean(x, 1, 3, s.quant())
                 : ops::reduce(s.chance(0.5) ? Reduce::mean : Reduce::sum, x, s.number(1, 2), 3);
  };
  EXPECT_EQ(expect_matches_reference(build, 60), (Names{"mean_f32", "mean_u8"}));
}

}  // namespace
}  // namespace sprat::test
