#include "embed/cases.h"

#include <cmath>

namespace sprat::testing {

std::span<const Cases::NamedFamily> Cases::families() {
  static constexpr NamedFamily all[] = {
      {"dense", &Cases::dense},
      {"depthwise", &Cases::depthwise},
      {"linear", &Cases::linear},
      {"pool", &Cases::pool},
      {"reduction", &Cases::reduction},
      {"arithmetic", &Cases::arithmetic},
      {"conversion", &Cases::conversion},
      {"layout", &Cases::layout},
      {"float_function", &Cases::float_function},
      {"network", &Cases::network},
  };
  return all;
}

void Cases::add(Family family, int turn) {
  codes_ = turn % 3 != 2;
  rounding_ = turn % 3 == 1 ? Rounding::q31 : Rounding::half_even;
  graph.outputs.push_back((this->*family)());
}

Buffer Cases::filled_arena(const firmware::Plan& plan) {
  const Buffer arena(plan.arena_bytes);
  std::memset(arena.data(), 0xfe, arena.size());
  for (size_t i = 0; i < inputs.size(); ++i)
    std::memcpy(arena.data() + plan.input_offsets[i], inputs[i].data(), inputs[i].size());
  return arena;
}

Value Cases::input(const TensorType& type, double limit) {
  inputs.push_back(random_.bytes(type, limit));
  return graph.input(type);
}

// Powers of two make ties common.
Quant Cases::quant() {
  Quant quant = random_.quant(DType::int8);
  if (random_.chance(0.4)) quant.scale = random_.pick<float>({0x1p-5F, 0x1p-6F});
  if (random_.chance(0.2)) quant.zero_point = random_.pick<int32_t>({-128, 127});
  return quant;
}

Value Cases::activations(const Shape& shape) {
  return input(codes_ ? TensorType{DType::int8, shape, quant()} : TensorType{DType::float32, shape});
}

Value Cases::image(int64_t channels) {
  return activations({random_.chance(0.15) ? 2 : 1, random_.integer(1, 8), random_.integer(1, 9), channels});
}

Bounds Cases::bounds() { return random_.pick<Bounds>({{}, {}, {.min = 0}, {-0.5, 0.75}}); }

Window Cases::window(int64_t extent, int64_t largest) {
  for (;;) {
    const int64_t size = random_.integer(1, largest);
    const Window window = {size, random_.pick<int64_t>({1, 1, 2, 3}), random_.pick<int64_t>({1, 1, 1, 2}),
                           random_.integer(0, size - 1), random_.integer(0, size)};
    if (window.span() <= extent + window.pad_before + window.pad_after) return window;
  }
}

Q31 Cases::factor(int64_t shift) {
  return {random_.chance(0.4) ? 1 << 30 : random_.integer(1 << 30, INT32_MAX), shift};
}

// With scales that keep most results off the ends of their range.
Layer Cases::layer(const Shape& weights) {
  const int64_t outputs = weights[0];
  const double spread = std::sqrt(static_cast<double>(weights.product(1, weights.rank())));
  if (!codes_) {
    return {random_.constant(graph, {DType::float32, weights}, 2 / spread),
            random_.constant(graph, {DType::float32, {outputs}})};
  }
  Numbers bias;
  Numbers scales;
  const int shift = -std::ilogb(150 * spread);
  for (int64_t i = 0; i < outputs; ++i) {
    bias.push_back(static_cast<double>(random_.integer(-3000, 3000)));
    // Now and then a factor saturates everything, or leaves nothing.
    const Q31 ratio = factor(random_.chance(0.1) ? random_.pick<int64_t>({-40, -31, 0, 3, 25}) : shift);
    const auto multiplier = static_cast<double>(ratio.multiplier);
    if (rounding_ == Rounding::q31) {
      scales.insert(scales.end(), {multiplier, static_cast<double>(ratio.shift)});
    } else {
      scales.push_back(std::ldexp(multiplier, static_cast<int>(ratio.shift) - 31));
    }
  }
  return {random_.constant(graph, {DType::int8, weights}), constant(graph, {DType::int32, {outputs}}, bias),
          constant(graph, {rounding_ == Rounding::q31 ? DType::int32 : DType::float32, {std::ssize(scales)}},
                   scales),
          DType::int8, quant()};
}

Value Cases::conv(Value x, int64_t outputs, int64_t groups, Window rows, Window columns) {
  const Layer weights = layer({outputs, rows.size, columns.size, x.shape()[3] / groups});
  return ops::conv(x, weights, {rows, columns, groups, bounds(), rounding_});
}

Value Cases::dense() {
  const auto groups = random_.pick<int64_t>({1, 1, 1, 2, 3});
  const Value x = image(groups * random_.pick<int64_t>({1, 3, 4, 8, 15, 16, 17, 24}));
  const int64_t outputs = groups * random_.integer(1, 13);
  if (random_.chance(0.3)) return conv(x, outputs, groups, {}, {});
  const Window rows = window(x.shape()[1], 3);
  return conv(x, outputs, groups, rows, window(x.shape()[2], 4));
}

Value Cases::depthwise() {
  const int64_t channels = random_.integer(2, 26);
  const Value x = image(channels);
  const Window rows = window(x.shape()[1], 5);
  const Window columns = window(x.shape()[2], 5);
  return conv(x, channels * (random_.chance(0.1) ? 2 : 1), channels, rows, columns);
}

Value Cases::linear() {
  const Value x = activations({random_.pick<int64_t>({1, 1, 5, 70}), random_.integer(1, 70)});
  Layer weights = layer({random_.integer(1, 19), x.shape()[1]});
  if (rounding_ == Rounding::half_even && random_.chance(0.4)) weights.result_dtype = DType::float32;
  return ops::linear(x, weights, bounds(), rounding_);
}

Value Cases::pool() {
  const Value x = image(random_.integer(1, 20));
  if (random_.chance(0.25)) {
    const ResizeAttrs attrs = {static_cast<Interpolation>(random_.integer(0, 1)),
                               static_cast<Coordinates>(random_.integer(0, 2))};
    const int64_t height = random_.integer(1, 12);
    return ops::resize(x, height, random_.integer(1, 12), attrs);
  }
  const PoolAttrs attrs = {window(x.shape()[1], 3),
                           window(x.shape()[2], 4),
                           random_.integer(0, 1),
                           random_.integer(0, 1),
                           random_.pick<int64_t>({0, 0, 0, 2}),
                           bounds(),
                           rounding_};
  return random_.chance(0.4) ? ops::max_pool(x, attrs) : ops::avg_pool(x, attrs);
}

Value Cases::reduction() {
  const Value x = image(random_.integer(1, 9));
  const int64_t first = random_.integer(0, 3);
  const int64_t last = random_.integer(first + 1, 4);
  if (random_.chance(0.5))
    return ops::reduce(random_.pick<Reduce>({Reduce::min, Reduce::max, Reduce::argmin, Reduce::argmax}), x,
                       first, last);
  if (codes_) return ops::quantized_mean(x, first, last, quant());
  return ops::reduce(random_.pick<Reduce>({Reduce::sum, Reduce::mean}), x, first, last);
}

Value Cases::combine(Value a, Value b) {
  if (random_.chance(0.5)) std::swap(a, b);
  const auto kind = random_.pick<Binary>({Binary::add, Binary::subtract, Binary::multiply});
  if (!codes_) return ops::binary(kind, a, b, bounds());
  const QuantizedBinaryAttrs attrs = {kind,      bounds(),   rounding_,
                                      factor(0), factor(-1), factor(kind == Binary::multiply ? -6 : -19)};
  return ops::quantized_binary(a, b, quant(), attrs);
}

Value Cases::arithmetic() {
  Value a = image(random_.integer(1, 11));
  Shape shape = a.shape();
  for (int64_t& dim : shape) dim = random_.chance(0.3) ? 1 : dim;
  const Value b = activations(shape);
  if (random_.chance(0.2)) a = ops::slice_axis(a, 2, 0, 1);
  if (codes_ || random_.chance(0.4)) return combine(a, b);
  const auto kind =
      random_.pick<Binary>({Binary::divide, Binary::minimum, Binary::maximum, Binary::pow, Binary::prelu});
  return ops::binary(kind, kind == Binary::pow ? ops::binary(Binary::add, a, 2.0) : a, b);
}

Value Cases::conversion() {
  const Value x = image(random_.integer(1, 9));
  if (!codes_) {
    // Halves of a step, and what no code holds.
    const Value odd =
        constant(graph, {DType::float32, {8}}, {0x1p-6, 0x3p-6, -0x1p-6, 0x1p-7, 1e30, -1e30, INFINITY, NAN});
    const Value reals = ops::concat({ops::reshape(x, {x.type().elements()}), odd}, 0);
    const auto dtype = random_.pick<DType>({DType::int8, DType::uint8});
    return ops::quantize(reals, dtype, {quant().scale, random_.quant(dtype).zero_point},
                         {.min = -127, .scaling = static_cast<Scaling>(random_.integer(0, 1))});
  }
  const Value codes = random_.chance(0.4) ? ops::flip_sign(x) : x;
  const int64_t choice = random_.integer(0, 4);
  if (choice == 0) return ops::dequantize(codes);
  if (choice == 1) return ops::cast(codes, DType::float32);
  if (choice == 2) return ops::cast(input({DType::int16, {9}}), DType::float32);
  return ops::table(codes, random_.constant(graph, {choice == 3 ? DType::int8 : DType::float32, {256}}));
}

Value Cases::layout() {
  Value x = random_.chance(0.2) ? input({random_.pick<DType>({DType::int16, DType::int64}), {2, 3, 4, 5}})
                                : image(random_.integer(1, 20));
  for (int round = 0; round < 3; ++round) {
    const int64_t axis = random_.integer(0, 3);
    const int64_t size = x.shape()[axis];
    const int64_t choice = random_.integer(0, 4);
    if (choice == 0) x = ops::transpose(x, random_.order(4));
    if (choice == 1) x = ops::slice_axis(x, axis, size / 2, size - size / 2);
    if (choice == 2) x = ops::slice_axis(x, axis, size - 1, (size + 1) / 2, -2);
    if (choice == 3) x = ops::concat({x, ops::slice_axis(x, axis, 0, 1), x}, axis);
    if (choice == 4) x = ops::pad(x, with_dim({0, 1, 0, 0}, axis, 2), with_dim({0, 0, 0, 0}, axis, 1), 1);
  }
  return x;
}

Value Cases::float_function() {
  const int64_t width = random_.integer(2, 17);
  const Value x = input({DType::float32, {2, 3, width}}, 4);
  const auto vector = [&] { return random_.constant(graph, {DType::float32, {width}}); };
  const int64_t choice = random_.integer(0, 7);
  if (choice == 0) return ops::softmax(x, random_.integer(1, 2), {.log = random_.integer(0, 1)});
  if (choice == 1) {
    const Value scale = vector();
    return ops::layer_norm(x, scale, vector(), {1e-5, random_.integer(0, 1)});
  }
  if (choice == 2) return ops::matmul(x, input({DType::float32, {3, 1, width, width}}), random_.chance(0.5));
  using enum Unary;
  const auto kind = random_.pick<Unary>(
      {clamp, abs,         neg,       square, ceil,      floor,      round, sigmoid,    tanh,
       silu,  hardsigmoid, hardswish, gelu,   gelu_tanh, leaky_relu, elu,   reciprocal, sqrt,
       rsqrt, exp,         log,       log10,  log1p,     sin,        cos});
  return ops::unary(kind, x, 0.3, 1.5);
}

// Layers that can run in strips, with shortcuts that stop them.
Value Cases::network() {
  Value x = ops::transpose(activations({random_.integer(1, 2), 3, random_.integer(9, 24), 7}), {0, 2, 3, 1});
  for (int64_t blocks = random_.integer(1, 4); blocks > 0; --blocks) {
    const int64_t wide = random_.pick<int64_t>({8, 12, 24});
    const Value expanded = conv(x, wide, 1, {}, {});
    const bool shortcut = random_.chance(0.4);
    const Window same = {3, 1, 1, 1, 1};
    const Window rows = shortcut ? same : window(x.shape()[1], 4);
    const Value filtered = random_.chance(0.2)
                               ? ops::avg_pool(expanded, {rows, same})
                               : conv(expanded, wide, random_.chance(0.7) ? wide : 1, rows, same);
    const Value projected = conv(filtered, shortcut ? x.shape()[3] : 5, 1, {}, {});
    x = shortcut ? combine(projected, x) : projected;
  }
  if (random_.chance(0.5)) return x;
  return codes_ ? ops::dequantize(ops::quantized_mean(x, 1, 3, quant())) : ops::reduce(Reduce::mean, x, 1, 3);
}

}  // namespace sprat::testing
