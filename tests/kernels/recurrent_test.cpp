#include "ops/recurrent.h"

#include "kernels/harness.h"

namespace sprat::test {
namespace {

TEST(Kernels, RecurrentLayers) {
  const Build build = [](Sample& s) {
    RecurrentAttrs attrs = recurrent_attrs(static_cast<Cell>(s.number(0, 2)));
    const bool is_lstm = attrs.cell == Cell::lstm;
    const bool projects = is_lstm && s.chance(0.3);
    const int64_t steps = s.number(1, 5);
    const int64_t batch = s.one_of({1, 1, 2, 3, 4, 7, 11});
    const int64_t size = s.one_of({1, 8, 16, s.number(1, 70)});
    const int64_t width = projects ? s.number(1, 70) : size;
    const int64_t sums = gates_of(attrs.cell) * size;
    attrs.backwards = s.number(0, 1);
    attrs.linear_before_reset = s.number(0, 1);
    attrs.input_forget = s.number(0, 1);
    if (s.chance(0.3)) attrs.clip = 0.7;
    if (s.chance(0.3)) attrs.memory_clip = 0.4;
    for (GateActivation& activation : attrs.activations) {
      // With a threshold of zero nothing jumps, so the last bits of a sum decide nothing.
      const auto kind =
          static_cast<ActivationKind>(s.number(0, static_cast<int64_t>(ActivationKind::softplus)));
      if (s.chance(0.3)) activation = {kind, kind == ActivationKind::thresholded_relu ? 0 : 0.3, 0.4};
    }
    const bool known = s.chance(0.8);
    const auto parameter = [&](const Shape& shape, float magnitude) {
      return known ? s.constant({DType::float32, shape}, magnitude)
                   : s.input({DType::float32, shape}, magnitude);
    };
    RecurrentOperands<Value> in = {s.input({DType::float32, {steps, batch, sums}}),
                                   parameter({sums, width}, 0.1F)};
    if (s.chance(0.7)) in.bias = parameter({sums}, 0.5F);
    if (s.chance(0.7)) in.output = s.input({DType::float32, {batch, width}});
    if (is_lstm && s.chance(0.7)) in.memory = s.input({DType::float32, {batch, size}});
    if (is_lstm && s.chance(0.3)) in.peepholes = parameter({3 * size}, 0.2F);
    if (projects) in.projection = parameter({width, size}, 0.2F);
    if (!projects && s.chance(0.4)) {
      std::vector<int32_t> lengths(static_cast<size_t>(batch));
      for (int32_t& length : lengths) length = static_cast<int32_t>(s.number(0, steps));
      in.lengths = s.graph.constant({batch}, lengths);
    }
    // After one step, rounding to codes could tell the kernel's last bits from the reference's.
    attrs.quantizes_state = is_lstm && steps == 1 ? 1 : 0;
    if (attrs.quantizes_state != 0 && s.chance(0.7)) {
      const Value codes = ops::cast(s.constant({DType::uint8, {sums, width}}), DType::int16);
      in.weights = ops::dequantize_axis(ops::binary(Binary::subtract, codes, s.number(0, 255)),
                                        s.constant({DType::float32, {sums, 1}}, 0.001F), {});
    }
    return ops::recurrent(in, attrs);
  };
  EXPECT_EQ(expect_matches_reference(build, 300, 2e-5F, 1), Names{"recurrent_f32"});
}

}  // namespace
}  // namespace sprat::test
