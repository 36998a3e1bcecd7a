#include "plan/select/layer.h"

#include <algorithm>
#include <cmath>

namespace sprat {

bool LayerFacts::scaled_sums_below(double limit) const {
  const std::vector<float> factors = multipliers();
  // No 32-bit sum is beyond 2^31.
  if (std::ranges::all_of(factors, [&](float factor) { return std::abs(factor) * 0x1p31 < limit; }))
    return true;
  const Bytes bias_bytes = evaluate(bias());
  const double products = real(taps() * group_inputs()) * 128 * 255;
  for (size_t i = 0; i < factors.size(); ++i) {
    const double largest = products + std::abs(real(bias_bytes.as<int32_t>()[i]));
    if (!(largest * std::abs(factors[i]) < limit)) return false;
  }
  return true;
}

std::optional<LayerFacts> LayerFacts::of(Value node) {
  if (!node.is(ops::conv_op) && !node.is(ops::linear_op)) return std::nullopt;
  if (!std::all_of(node->inputs.begin() + 1, node->inputs.end(), [](Value v) { return v.is_constant(); }))
    return std::nullopt;
  const Value x = node.input(0);
  LayerFacts layer = {node, node.attrs<ConvAttrs>(), Image::of(x.type()), Image::of(node.type())};
  if (!fits_kernels(layer.in, layer.attrs.rows, layer.attrs.columns)) return std::nullopt;
  if (x.dtype() == DType::float32) return layer;

  layer.integer = true;
  if (x.dtype() != DType::uint8 || layer.weights().dtype() != DType::int8 ||
      layer.attrs.rounding != Rounding::half_even) {
    return std::nullopt;
  }
  if (node.dtype() == DType::int32) return layer;
  layer.finish = node.dtype() == DType::float32 ? Finish::reals : Finish::codes;
  // At 2^31 the conversion to an integer would overflow.
  if (layer.finish == Finish::codes &&
      (node.dtype() != DType::uint8 || !layer.scaled_sums_below(0.99 * 0x1p31)))
    return std::nullopt;
  return layer;
}

std::vector<uint32_t> LayerFacts::initial_sums(const Bytes& weight_bytes, int32_t code_offset) const {
  const Bytes bias_bytes = evaluate(bias());
  std::vector<uint32_t> sums(out.channels);
  std::memcpy(sums.data(), bias_bytes.data(), sums.size() * sizeof(uint32_t));
  if (!integer || pad_code() == code_offset) return sums;
  const int64_t depth = taps() * group_inputs();
  const int8_t* row = weight_bytes.as<int8_t>().data();
  for (uint32_t& sum : sums) {
    uint32_t total = 0;
    // 256 weights cannot overflow 16 bits, which vectorise twice as well.
    for (int64_t first = 0; first < depth; first += 256) {
      int16_t part = 0;
      for (int64_t k = first; k < std::min(first + 256, depth); ++k)
        part = static_cast<int16_t>(part + row[k]);
      total += static_cast<uint32_t>(int32_t{part});
    }
    sum -= total * static_cast<uint32_t>(pad_code() - code_offset);
    row += depth;
  }
  return sums;
}

std::vector<float> LayerFacts::multipliers() const {
  std::vector<float> factors(out.channels);
  if (finish == Finish::sums) return factors;
  const Bytes bytes = evaluate(node.input(3));
  const std::span<const float> scales = bytes.as<float>();
  const float input_scale = node.input(0).quant().scale;
  const float result_scale = finish == Finish::codes ? node.quant().scale : 1;
  for (size_t i = 0; i < factors.size(); ++i)
    factors[i] = input_scale * scales[scales.size() == 1 ? 0 : i] / result_scale;
  return factors;
}

Fingerprint LayerFacts::packing_key(KernelId kernel, std::initializer_list<int64_t> layout) const {
  Fingerprint key;
  key.mix(kernel);
  key.mix(finish);
  key.mix(attrs.groups);
  key.mix(node.input(0).quant());
  key.mix(node.quant());
  for (size_t i = 1; i < node->inputs.size(); ++i) key.mix(node.input(i)->fingerprint);
  key.mix(layout.begin(), layout.size() * sizeof(int64_t));
  return key;
}

}  // namespace sprat
