#include "kernels/sample.h"

#include <algorithm>
#include <cmath>

namespace sprat::test {

int64_t Sample::number(int64_t low, int64_t high) {
  return low + static_cast<int64_t>(random_() % (high - low + 1));
}
int64_t Sample::one_of(std::initializer_list<int64_t> choices) {
  return choices.begin()[random_() % choices.size()];
}
bool Sample::chance(double probability) { return real(0, 1) < probability; }
float Sample::real(float low, float high) {
  return low + (high - low) * static_cast<float>(random_() >> 8) * 0x1p-24F;
}
Quant Sample::quant() {
  return {real(0.01F, 0.04F), static_cast<int32_t>(one_of({0, 255, 128, number(0, 255)}))};
}

Bytes Sample::data(const TensorType& type, float magnitude) {
  const Buffer buffer(type.bytes());
  // A cheap generator, since this file is compiled without optimisation.
  uint64_t state = random_();
  const auto next = [&] {
    return static_cast<uint32_t>((state = state * 6364136223846793005U + 1442695040888963407U) >> 32);
  };
  if (type.dtype == DType::float32 || type.dtype == DType::int32) {
    auto* floats = buffer.as<float>();
    auto* integers = buffer.as<int32_t>();
    for (int64_t i = type.elements(); i-- > 0;) {
      const float value = static_cast<float>(static_cast<int32_t>(next())) * 0x1p-31F * magnitude;
      if (type.dtype == DType::float32) {
        floats[i] = value;
      } else {
        integers[i] = static_cast<int32_t>(value);
      }
    }
    return buffer;
  }
  auto* bytes = buffer.as<uint8_t>();
  const uint32_t lowest = type.dtype == DType::int8 ? 0x80 : 0;
  for (size_t i = buffer.size(); i-- > 0;) {
    const uint32_t bits = next();
    bytes[i] = static_cast<uint8_t>(bits >> 30 == 0 ? lowest - (bits >> 29) : bits >> 16);
  }
  return buffer;
}

Value Sample::input(const TensorType& type, Bytes bytes) {
  inputs.push_back(std::move(bytes));
  return graph.input(type);
}

Value Sample::activations(const Shape& shape, bool codes) {
  return input(codes ? TensorType{DType::uint8, shape, quant()} : TensorType{DType::float32, shape});
}

Layer Sample::layer(Value x, const Shape& weights) {
  const int64_t outputs = weights[0];
  const float spread = std::sqrt(static_cast<float>(weights.product(1, weights.rank())));
  if (x.dtype() == DType::float32) {
    return {constant({DType::float32, weights}, 2 / spread), constant({DType::float32, {outputs}})};
  }
  std::vector<float> scales(chance(0.3) ? 1 : outputs);
  for (float& scale : scales) scale = real(0.5F, 1.5F) / (150 * spread);
  // Most quantizers never write -128, and most trained weights are small. Some kernels make use of either.
  const Bytes bytes = data({DType::int8, weights});
  std::vector<int8_t> codes(bytes.as<int8_t>().begin(), bytes.as<int8_t>().end());
  if (chance(0.5)) std::ranges::replace(codes, int8_t{-128}, int8_t{-127});
  if (chance(0.4)) {
    for (size_t i = 0; i < codes.size(); ++i)
      codes[i] = static_cast<int8_t>(i % 257 == 0 ? codes[i] : codes[i] / 2);
  }
  return {graph.constant(weights, codes), constant({DType::int32, {outputs}}, 3000),
          graph.constant({static_cast<int64_t>(scales.size())}, scales), DType::uint8, quant()};
}

}  // namespace sprat::test
