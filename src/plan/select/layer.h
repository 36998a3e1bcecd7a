// What the selectors of convolutions and linear layers share.
#pragma once

#include "ops/conv.h"
#include "plan/stage_plan.h"

namespace sprat {

// A conv or linear node that the kernels can take: constant weights, and float32, or uint8 codes by int8
// weights.
class LayerFacts {
 public:
  static std::optional<LayerFacts> of(Value node);

  Value weights() const { return node.input(1); }
  Value bias() const { return node.input(2); }
  int64_t group_inputs() const { return in.channels / attrs.groups; }
  int64_t group_outputs() const { return out.channels / attrs.groups; }
  int64_t taps() const { return attrs.rows.size * attrs.columns.size; }
  Axis row_axis() const { return axis_of(attrs.rows, in.rows, out.rows); }
  Axis column_axis() const { return axis_of(attrs.columns, in.columns, out.columns); }
  int32_t pad_code() const { return node.input(0).quant().zero_point; }
  OutputRange range() const { return output_range(attrs.bounds, node.type()); }

  // For each output, the 32-bit word that its sum starts from: the float bias, or the integer one less the
  // input's zero point times the weights. The kernel subtracts `code_offset` from its input.
  std::vector<uint32_t> initial_sums(const Bytes& weight_bytes, int32_t code_offset) const;
  // For each output of an integer layer, the factor from its sum to its result.
  std::vector<float> multipliers() const;
  // Whether that holds in magnitude for every input.
  bool scaled_sums_below(double limit) const;
  int32_t bounded() const { return finish == Finish::codes && scaled_sums_below(32'000) ? 1 : 0; }
  // Of the layer's constants, the kernel, and the numbers that decide its layout.
  Fingerprint packing_key(KernelId kernel, std::initializer_list<int64_t> layout) const;

  Value node;
  ConvAttrs attrs;
  Image in;
  Image out;
  bool integer = false;
  Finish finish = Finish::sums;
};

// Where a 3x3 layer suits Winograd, its versions by growing tile.
Candidates winograd_candidates(const LayerFacts& layer, const Request& request);

}  // namespace sprat
