#include "quantize/made_up_samples.h"

#include <algorithm>
#include <random>

#include "base/failure.h"
#include "ops/inline_bodies.h"

namespace sprat::quantizer {
namespace {

// The rows of the shortest table that an input picks from, or 1 if it picks from none.
int64_t rows_picked_by(const Network& network, Value input) {
  std::optional<int64_t> rows;
  for (std::vector<Value> pending = {input}; !pending.empty();) {
    const Value indices = pending.back();
    pending.pop_back();
    for (const Value reader : network.readers(indices)) {
      if (reader.is(ops::view_op) || reader.is(ops::cast_op) || reader.is(ops::enter_op))
        pending.push_back(reader);
      if (!reader.is(ops::gather_op) || reader.input(1) != indices) continue;
      const int64_t own = reader.input(0).shape()[static_cast<int>(reader.attrs<IndexAttrs>().axis)];
      rows = std::min(rows.value_or(own), own);
    }
  }
  return std::max<int64_t>(rows.value_or(1), 1);
}

}  // namespace

SampleSource made_up_samples(const Workbench& bench, const Network& network) {
  std::vector<int64_t> rows;
  for (const Value input : network.graph.inputs) rows.push_back(rows_picked_by(network, input));
  const auto make = [&bench, rows](size_t index) {
    std::mt19937 random(static_cast<uint32_t>(index));
    std::vector<Tensor> inputs;
    for (const TensorType& type : bench.file_sizes().types) {
      const size_t i = inputs.size();
      const Tensor values = unwrap(Tensor::zeros(DType::float64, type.shape));
      const bool is_mask = bench.method.inputs[i].name.find("mask") != std::string::npos;
      // Each side of a branch on a flag gets its samples.
      const bool is_flag = type.dtype == DType::boolean && values.elements() == 1;
      for (double& value : values.values<double>()) {
        const auto drawn = static_cast<int64_t>(random());
        value = is_flag                ? static_cast<double>(index % 2)
                : is_mask              ? 1
                : is_float(type.dtype) ? static_cast<double>(drawn) * 0x1p-31 - 1
                                       : static_cast<double>(drawn % rows[i]);
      }
      inputs.push_back(unwrap(values.to(type.dtype)));
    }
    return inputs;
  };
  constexpr size_t count = 4;
  return {count, [make](size_t index) { return guarded({}, [&] { return make(index); }); }};
}

}  // namespace sprat::quantizer
