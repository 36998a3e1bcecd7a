#include "kernels/harness.h"

namespace sprat::test {
namespace {

// One or two long axes, so that tiles have edges, among short ones.
Value any_tensor(Sample& s) {
  Shape shape;
  for (int64_t axes = s.number(1, 5); axes > 0; --axes) shape.push_back(s.number(1, 4));
  for (int i = 0; i < 2; ++i) shape[s.number(0, shape.rank() - 1)] = s.one_of({3, 16, s.number(1, 70)});
  const DType dtypes[] = {DType::uint8,   DType::uint8, DType::float32,
                          DType::float32, DType::int16, DType::int64};
  return s.input({dtypes[s.number(0, 5)], shape});
}

bool ran(const Names& names, const char* kernel) {
  for (const std::string& name : names) {
    if (name.starts_with("reference")) return false;
  }
  return names.contains(kernel);
}

TEST(Movement, Transposes) {
  const auto build = [](Sample& s) {
    const Value x = any_tensor(s);
    Shape order = identity_order(x.rank());
    for (int axis = 1; axis < x.rank(); ++axis) std::swap(order[axis], order[s.number(0, axis)]);
    return ops::transpose(x, order);
  };
  EXPECT_TRUE(ran(expect_matches_reference(build, 150, 0), "rearrange"));
}

TEST(Movement, ImagesOfFewChannelsIntoAConvolution) {
  const auto build = [](Sample& s) {
    const Value x =
        s.activations({s.number(1, 2), s.number(2, 5), s.number(3, 40), s.number(3, 40)}, s.chance(0.5));
    const Value pixels = ops::transpose(x, {0, 2, 3, 1});
    return ops::conv(pixels, s.layer(pixels, {8, 3, 3, x.shape()[1]}), {{.stride = 2, .pad_before = 1}, {}});
  };
  EXPECT_TRUE(ran(expect_matches_reference(build, 40), "rearrange"));
}

TEST(Movement, SlicesFlipsAndBroadcasts) {
  const auto build = [](Sample& s) {
    const Value x = any_tensor(s);
    const int64_t axis = s.number(0, x.rank() - 1);
    const int64_t size = x.shape()[axis];
    if (size == 1) return ops::broadcast_to(x, with_dim(x.shape(), axis, s.number(2, 9)));
    const int64_t step = s.one_of({1, 1, 2, -1});
    return ops::slice_axis(x, axis, step < 0 ? size - 1 : 1, size / 2, step);
  };
  EXPECT_TRUE(ran(expect_matches_reference(build, 200, 0), "rearrange"));
}

TEST(Movement, Pads) {
  const auto build = [](Sample& s) {
    const Value x = any_tensor(s);
    Shape before = x.shape();
    Shape after = x.shape();
    for (int64_t& amount : before) amount = s.one_of({0, 0, 1, 2});
    for (int64_t& amount : after) amount = s.one_of({0, 0, 1});
    return ops::pad(x, before, after, -3);
  };
  EXPECT_TRUE(ran(expect_matches_reference(build, 150, 0), "rearrange"));
}

TEST(Movement, Concatenation) {
  const auto build = [](Sample& s) {
    std::vector<Value> parts = {any_tensor(s)};
    const TensorType type = parts[0].type();
    const int64_t axis = s.number(0, type.shape.rank() - 1);
    for (int64_t more = s.one_of({1, 2, 17}); more > 0; --more) {
      parts.push_back(s.input(type.with_shape(with_dim(type.shape, axis, s.number(1, 3)))));
    }
    return ops::concat(parts, axis);
  };
  EXPECT_TRUE(ran(expect_matches_reference(build, 100, 0), "concat"));
}

TEST(Movement, Gathers) {
  const auto build = [](Sample& s) {
    const Value x = any_tensor(s);
    const int64_t axis = s.number(0, x.rank() - 1);
    std::vector<int64_t> indices(6);
    for (int64_t& index : indices) index = s.number(-x.shape()[axis], x.shape()[axis] - 1);
    const DType dtype = s.chance(0.5) ? DType::int32 : DType::int64;
    return ops::gather(x, ops::cast(s.graph.constant<int64_t>({2, 3}, indices), dtype), {axis, 1});
  };
  EXPECT_TRUE(ran(expect_matches_reference(build, 100, 0), "gather"));
}

TEST(Resample, Resize) {
  const auto build = [](Sample& s) {
    const bool nearest = s.chance(0.5);
    const Shape shape = {s.number(1, 2), s.number(1, 9), s.number(1, 9),
                         s.one_of({1, 3, 16, s.number(1, 80)})};
    const Value x = s.activations(shape, nearest && s.chance(0.5));
    return ops::resize(x, s.number(1, 20), s.number(1, 20),
                       {nearest ? Interpolation::nearest : Interpolation::bilinear,
                        static_cast<Coordinates>(s.number(0, 2))});
  };
  const Names names = expect_matches_reference(build, 150);
  EXPECT_TRUE(ran(names, "resize_nearest") && ran(names, "resize_bilinear_f32"));
}

TEST(Resample, AveragePool) {
  const auto build = [](Sample& s) {
    const auto window = [&] {
      return Window{s.number(2, 4), s.number(1, 3), 1, s.number(0, 1), s.number(0, 1)};
    };
    const Value x =
        s.activations({s.number(1, 2), s.number(4, 12), s.number(4, 12), s.number(1, 150)}, s.chance(0.5));
    return ops::avg_pool(x, {window(), window(), s.number(0, 1), s.number(0, 1), s.one_of({0, 0, 0, 6}),
                             s.chance(0.7) ? Bounds{} : Bounds{-0.1, 0.2}});
  };
  EXPECT_EQ(expect_matches_reference(build, 150), (Names{"avg_pool_f32", "avg_pool_u8"}));
}

}  // namespace
}  // namespace sprat::test
