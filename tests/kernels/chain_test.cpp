// Whole networks, so that stages share steps, strips and slices in every way that the planner finds.
#include <algorithm>

#include "kernels/harness.h"

namespace sprat::test {
namespace {

Value add_conv(Sample& s, Value x, int64_t outputs, int64_t size, int64_t groups, int64_t stride) {
  // Now and then the padding is wider than the window, so that some strips read no input at all.
  const int64_t pad = s.chance(0.1) ? size + 1 : size / 2;
  const Window window = {size, stride, 1, pad, pad};
  return ops::conv(x, s.layer(x, {outputs, size, size, x.shape().back() / groups}),
                   {window, window, groups, {-1.5, 3}});
}

Value combine(Sample& s, Binary kind, Value a, Value b) {
  return a.quant() ? ops::quantized_binary(a, b, s.quant(), {kind}) : ops::binary(kind, a, b);
}

Value add_layer(Sample& s, Value x, const std::vector<Value>& earlier) {
  const int64_t channels = x.shape().back();
  const int64_t stride = s.one_of({1, 1, 1, 2});
  switch (s.number(0, 7)) {
    case 0:
    case 1:
      return add_conv(s, x, s.one_of({8, 24, 128, 144}), 1, 1, s.one_of({1, 1, 1, 1, 2}));
    case 2:
    case 3:
      return add_conv(s, x, channels, s.one_of({3, 3, 5}), channels, stride);
    case 4:
      return channels > 24 ? ops::max_pool(x, {{3, stride, 1, 1, 1}, {3, stride, 1, 1, 1}})
                           : add_conv(s, x, 32, 3, 1, stride);
    case 5:
      return x.quant() ? ops::table(x, s.constant({DType::uint8, {256}, s.quant()}))
                       : ops::unary(Unary::hardswish, x);
    case 6:
      return combine(
          s, Binary::multiply, x,
          x.quant() ? ops::quantized_mean(x, 1, 3, s.quant()) : ops::reduce(Reduce::mean, x, 1, 3));
    default:
      return combine(s, Binary::add, *std::ranges::find(earlier, x.shape(), &Value::shape), x);
  }
}

Value any_network(Sample& s, bool codes) {
  std::vector<Value> values = {
      s.activations({s.one_of({1, 1, 2}), s.number(6, 26), s.number(4, 14), s.one_of({3, 16})}, codes)};
  for (int64_t layers = s.number(2, 8); layers > 0; --layers)
    values.push_back(add_layer(s, values.back(), values));
  return values.back();
}

TEST(Chains, Floats) {
  expect_matches_reference([](Sample& s) { return any_network(s, false); }, 100, 5e-5F);
}
TEST(Chains, Codes) {
  expect_matches_reference([](Sample& s) { return any_network(s, true); }, 100);
}

TEST(Chains, TheWideTensorOfAnInvertedBottleneckIsNeverWhole) {
  const auto build = [](Sample& s) {
    const Value x = s.activations({1, 128, 128, 16}, true);
    const Value wide = ops::conv(x, s.layer(x, {96, 1, 1, 16}), {});
    const Window window = {3, 1, 1, 1, 1};
    const Value filtered = ops::conv(wide, s.layer(wide, {96, 3, 3, 1}), {window, window, 96});
    return ops::conv(filtered, s.layer(filtered, {16, 1, 1, 96}), {});
  };
  const Plan plan = execute_sample(build, 0, tuned_targets().back()).plan;
  ASSERT_EQ(plan.step_infos.size(), 1);
  EXPECT_EQ(plan.step_infos[0].kernel, "conv_u8 + depthwise_u8 + conv_u8");
  EXPECT_LT(plan.arena_bytes + plan.scratch_bytes, 128 * 128 * 96 / 4);
}

}  // namespace
}  // namespace sprat::test
