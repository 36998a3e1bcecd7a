#include "quantize/relevance.h"

#include <algorithm>
#include <cmath>

#include "quantize/gates.h"

namespace sprat::quantizer {
namespace {

// Empty if a reader is not that simple.
std::vector<double> channel_gains(const Network& network, Value x, int steps_left = 4) {
  if (x.rank() == 0 || x.dims().back().is_open() || network.is_output(x) || steps_left == 0) return {};
  std::vector<double> gains(x.dims().back().hint());
  for (const Value reader : network.readers(x)) {
    if (shutting_level(network, reader)) continue;  // The product beside it stands for both.
    if (network.is_layer(reader)) {
      const Bytes bytes = evaluate(reader.input(1));
      const std::span<const float> weights = bytes.as<float>();
      const auto depth = static_cast<size_t>(reader.input(1).shape().back());
      const size_t group_size = weights.size() / reader.attrs<ConvAttrs>().groups;
      for (size_t first = 0; first < weights.size(); first += depth) {
        double* own = &gains[first / group_size * depth];
        for (size_t i = 0; i < depth; ++i) own[i] += double{weights[first + i]} * weights[first + i];
      }
    } else if (!reader.is(ops::reduce_op) || network.readers(x).size() == 1) {  // A mean hides noise.
      const bool keeps_channels = (reader.is(ops::unary_op) || passes::is_binary(reader, Binary::multiply)) &&
                                  !(is_gate(x) && passes::is_layer(x)) &&
                                  reader.dims().hint() == x.dims().hint();
      const std::vector<double> ahead =
          keeps_channels ? channel_gains(network, reader, steps_left - 1) : std::vector<double>();
      if (ahead.empty()) return {};
      std::ranges::transform(gains, ahead, gains.begin(), std::plus());
    }
  }
  return gains;
}

// Where each channel shuts a split gate, if that and its product are all that read it.
std::vector<float> gate_floors(const Network& network, Value site) {
  const std::vector<Value>& readers = network.readers(site);
  const std::optional<float> level = readers.size() == 2 ? shutting_level(network, readers[0]) : std::nullopt;
  if (!level) return {};
  const std::vector<double> slopes = passes::elements_of(readers[0].input(1));
  std::vector<float> floors;
  for (const double offset : passes::elements_of(readers[0].input(2))) {
    const double slope = slopes[floors.size()];
    floors.push_back(slope > 0 ? static_cast<float>(std::min((*level - offset) / slope, 0.0)) : -HUGE_VALF);
  }
  return floors;
}

}  // namespace

Relevance relevance_of(const Network& network, Value site) {
  // Where the functions that level off have done so, to within a fraction of a step.
  constexpr float all = HUGE_VALF;
  constexpr std::pair<Unary, Range> ranges[] = {{Unary::sigmoid, {-7, 7}},     {Unary::tanh, {-3.5F, 3.5F}},
                                                {Unary::hardsigmoid, {-3, 3}}, {Unary::hardswish, {-3, all}},
                                                {Unary::silu, {-9, all}},      {Unary::gelu, {-4, all}},
                                                {Unary::gelu_tanh, {-4, all}}};
  if (network.is_output(site)) return {};
  const std::vector<Value>& readers = network.readers(site);
  for (const auto& [kind, range] : ranges) {
    if (readers.size() == 1 && passes::is_unary(readers[0], kind)) return {{range.lowest}, range.highest};
  }
  std::vector<float> floors = gate_floors(network, site);
  return floors.empty() ? Relevance() : Relevance{std::move(floors)};
}

std::vector<float> importance_of(const Network& network, Value site) {
  const std::vector<double> gains = channel_gains(network, site);
  const double largest = gains.empty() ? 0 : std::ranges::max(gains);
  if (!std::isnormal(largest)) return {1};
  std::vector<float> importance;
  for (const double gain : gains) importance.push_back(static_cast<float>(gain / largest));
  return importance;
}

}  // namespace sprat::quantizer
