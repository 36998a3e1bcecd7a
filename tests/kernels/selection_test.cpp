#include <limits>

#include "kernels/harness.h"
#include "ops/nonzero.h"
#include "ops/roi_align.h"
#include "ops/suppress.h"

namespace sprat::test {
namespace {

constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

// Multiples of a quarter, so that many are equal, and a few that are special.
Value coarse(Sample& s, const Shape& shape, int64_t low, int64_t high,
             std::initializer_list<float> special = {}) {
  std::vector<float> values(static_cast<size_t>(shape.elements()));
  for (float& value : values) value = static_cast<float>(s.number(4 * low, 4 * high)) / 4;
  for (const float value : special) {
    if (s.chance(0.5)) values[s.number(0, shape.elements() - 1)] = value;
  }
  return s.input({DType::float32, shape}, Bytes::copy_of(values.data(), values.size() * sizeof(float)));
}

Value integers(Sample& s, int64_t count, int64_t low, int64_t high) {
  std::vector<int64_t> values(static_cast<size_t>(count));
  for (int64_t& value : values) value = s.number(low, high);
  return s.input({DType::int64, {count}}, Bytes::copy_of(values.data(), values.size() * sizeof(int64_t)));
}

TEST(Selection, TopK) {
  const auto build = [](Sample& s) {
    const int64_t length = s.one_of({s.number(1, 40), s.number(41, 2000)});
    const int64_t range = s.one_of({1, 1000});
    const Value x = coarse(s, {s.number(1, 4), length}, -range, range,
                           {not_a_number, -not_a_number, infinity, -infinity, -0.0F});
    return ops::argsort(x, 1, std::min(length, s.one_of({1, s.number(1, 20), s.number(1, 200), length})),
                        s.chance(0.5));
  };
  EXPECT_EQ(expect_matches_reference(build, 150), Names{"top_k_f32"});
}

TEST(Selection, Suppression) {
  const auto build = [](Sample& s) {
    const Shape shape = {s.number(1, 2), s.number(1, 3), s.one_of({s.number(1, 20), s.number(21, 200)})};
    const Value boxes = coarse(s, {shape[0], shape[2], 4}, 0, s.one_of({2, 50}), {not_a_number, infinity});
    const Value scores = coarse(s, shape, -5, 5, {not_a_number, infinity, -infinity, -0.0F});
    const Value overlap = coarse(s, {}, 0, 1);
    const Value least =
        s.chance(0.7) ? coarse(s, {}, -5, 5, {s.one_of({0, 1}) == 0 ? 0 : not_a_number}) : Value();
    const int64_t most = s.one_of({s.number(0, 40), shape[2]});
    return ops::suppress(boxes, scores, most, s.one_of({s.number(1, 50), shape.elements()}), overlap, least);
  };
  EXPECT_EQ(expect_matches_reference(build, 150), Names{"suppress_f32"});
}

TEST(Selection, Nonzero) {
  const auto build = [](Sample& s) {
    const Value mask = ops::binary(Binary::greater, coarse(s, {s.number(1, 3), s.number(1, 200)}, 0, 20),
                                   s.one_of({-1, 10, 19, 20}));
    return s.chance(0.5) ? ops::count_nonzero(mask) : ops::nonzero(mask, s.number(1, 300));
  };
  EXPECT_EQ(expect_matches_reference(build, 100), (Names{"combine_f32", "nonzero"}));
}

TEST(Selection, Logic) {
  const auto build = [](Sample& s) {
    const Shape shape = {s.number(1, 2), s.number(1, 9), s.number(1, 9), s.number(1, 70)};
    const Value a = ops::binary(Binary::greater, coarse(s, shape, -1, 1), 0);
    const Value b = ops::unary(Unary::logical_not, ops::binary(Binary::greater, coarse(s, shape, -1, 1), 0));
    constexpr Binary kinds[] = {Binary::bitwise_and, Binary::bitwise_or, Binary::bitwise_xor};
    const Value mask = ops::binary(kinds[s.number(0, 2)], a, b);
    return s.chance(0.5) ? mask : ops::cast(mask, DType::float32);
  };
  EXPECT_EQ(expect_matches_reference(build, 60), (Names{"combine_f32", "logic"}));
}

Value aligned_regions(Sample& s, int64_t first_image, int64_t last_image) {
  const Value x = s.input({DType::float32, {2, s.number(1, 9), s.number(1, 9), s.number(1, 40)}});
  const int64_t count = s.number(1, 9);
  const Value boxes = coarse(s, {count, 4}, -4, 20, {not_a_number});
  return ops::roi_align(
      x, boxes, integers(s, count, first_image, last_image),
      {s.number(1, 5), s.number(1, 5), s.chance(0.5) ? 1 : 0.3, s.number(0, 3), s.number(0, 1)});
}

TEST(Selection, RoiAlign) {
  EXPECT_EQ(expect_matches_reference([](Sample& s) { return aligned_regions(s, 0, 1); }, 100),
            Names{"roi_align_f32"});
  expect_out_of_range([](Sample& s) { return aligned_regions(s, 2, 3); }, 3);
}

TEST(Selection, Scatter) {
  const auto scatter = [](Sample& s, int64_t beyond) {
    const TensorType type = {s.chance(0.5) ? DType::float32 : DType::int16,
                             {s.number(1, 3), s.number(1, 300), s.number(1, 40)}};
    const int64_t count = s.number(1, 50);
    const Value x = s.input(type);
    const Value indices = integers(s, count, beyond - type.shape[1], beyond + type.shape[1] - 1);
    const Value updates = s.input(type.with_shape(with_dim(type.shape, 1, count)));
    return ops::scatter(x, indices, updates, {1, 1, type.dtype == DType::float32 ? s.number(0, 1) : 0});
  };
  EXPECT_EQ(expect_matches_reference([&](Sample& s) { return scatter(s, 0); }, 60), Names{"scatter_slices"});
  expect_out_of_range([&](Sample& s) { return scatter(s, 1000); }, 3);
}

}  // namespace
}  // namespace sprat::test
