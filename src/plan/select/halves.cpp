#include "plan/select/halves.h"

#include <algorithm>
#include <bit>

#include "ops/ops.h"
#include "plan/select/weight_reader.h"
#include "plan/weight_cache.h"

namespace sprat {
namespace {

// Magnitudes as bits.
constexpr int32_t least_normal_half = 113 << 23;
constexpr int32_t largest_half = std::bit_cast<int32_t>(65504.0F);

int32_t bits_at(const std::byte* floats, int64_t index) {
  int32_t bits = 0;
  std::memcpy(&bits, floats + 4 * index, sizeof bits);
  return bits;
}

// The sum's last bit is worth as much as that of a subnormal float16.
float plus_half(int32_t magnitude) { return std::bit_cast<float>(magnitude) + 0.5F; }

DType narrowest_of(const Bytes& floats) {
  constexpr int64_t piece = 1024;
  const auto count = static_cast<int64_t>(floats.size() / 4);
  const std::byte* data = floats.data();
  int32_t any_bits = 0;
  for (int64_t first = 0; first < count && (any_bits & 0xffff) == 0; first += piece) {
    for (int64_t i = first; i < std::min(first + piece, count); ++i) any_bits |= bits_at(data, i);
  }
  if ((any_bits & 0xffff) == 0) return DType::bfloat16;
  int32_t misfit = 0;
  for (int64_t first = 0; first < count && misfit == 0; first += piece) {
    for (int64_t i = first; i < std::min(first + piece, count); ++i) {
      const int32_t size = bits_at(data, i) & INT32_MAX;
      const int32_t rounded_off = std::bit_cast<int32_t>(plus_half(size) - 0.5F) ^ size;
      misfit |=
          (size & 0x1fff) | (rounded_off & -int32_t{size < least_normal_half}) | int32_t{size > largest_half};
    }
  }
  return misfit == 0 ? DType::float16 : DType::float32;
}

}  // namespace

DType narrowest_float(Value constant, const Request& request) {
  const Value stored = under_layout(constant);
  if (stored.is(ops::cast_op) && is_float(stored.input(0).dtype()) &&
      bit_width(stored.input(0).dtype()) == 16)
    return stored.input(0).dtype();
  if (stored.is(ops::concat_op) &&
      std::ranges::none_of(stored->inputs, [](Value x) { return under_layout(x).is(ops::concat_op); })) {
    const DType first = narrowest_float(stored.input(0), request);
    const auto is_alike = [&](Value part) { return narrowest_float(part, request) == first; };
    return std::ranges::all_of(stored->inputs, is_alike) ? first : DType::float32;
  }
  if (!stored.is(constant_op) || request.weights == nullptr) return DType::float32;
  return request.weights->stored_type(stored, narrowest_of);
}

void narrow_exactly(std::byte* to, const std::byte* floats, int64_t count, DType dtype) {
  const auto convert = [=](auto half_of) {
    for (int64_t i = 0; i < count; ++i) {
      const auto half = static_cast<uint16_t>(half_of(bits_at(floats, i)));
      std::memcpy(to + 2 * i, &half, sizeof half);
    }
  };
  if (dtype == DType::bfloat16) return convert([](int32_t bits) { return bits >> 16; });
  convert([](int32_t bits) {
    const int32_t size = bits & INT32_MAX;
    const int32_t subnormal = std::bit_cast<int32_t>(plus_half(size)) - std::bit_cast<int32_t>(0.5F);
    // Infinity and NaN have the highest exponent in both types.
    const int32_t normal = (size >> 13) - (112 << 10) - (-int32_t{size > largest_half} & 112 << 10);
    const int32_t is_subnormal = -int32_t{size < least_normal_half};
    return (bits >> 16 & 0x8000) | (subnormal & is_subnormal) | (normal & ~is_subnormal);
  });
}

}  // namespace sprat
