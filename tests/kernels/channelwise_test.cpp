#include "ops/channelwise.h"

#include "kernels/harness.h"

namespace sprat::test {
namespace {

TEST(Channelwise, NormAndSnake) {
  const auto build = [](Sample& s) {
    const int64_t channels = s.one_of({8, 64, s.number(1, 150)});
    const int64_t images = s.number(1, 3);
    const Shape shape = s.chance(0.5) ? Shape{images, s.number(1, 40), s.number(1, 40), channels}
                                      : Shape{images, s.number(1, 300), channels};
    const Value x = s.input({DType::float32, shape});
    Shape each = filled_shape(shape.rank(), 1);
    each[0] = images;
    each[each.rank() - 1] = channels;
    const Value centre = s.input({DType::float32, each});
    const Value y =
        ops::channel_affine(x, centre, ops::variance(x, centre, 1), s.input({DType::float32, each}));
    return ops::snake(y, s.constant({DType::float32, {channels}}, 3),
                      s.constant({DType::float32, {channels}}));
  };
  EXPECT_EQ(expect_matches_reference(build, 40), (Names{"channel_affine_f32", "snake_f32", "variance_f32"}));
}

}  // namespace
}  // namespace sprat::test
