// The values of one XNNPACK payload while it is traced. A value is held as its declaration says, except that
// half precision is held as float32, and a dynamically quantized value as the floats that it is made from.
#pragma once

#include "import/pte/xnnpack.h"
#include "xnnpack_generated.h"

namespace sprat::pte {

inline constexpr uint32_t no_value = UINT32_MAX;

// Quantized weights, in the shape that the payload declares.
struct WeightCodes {
  Value codes;   // uint4 with zero point 8, or int8 or int16 with none.
  Value scales;  // float32 [1], [outputs] or [outputs, groups].
};

// int8 for uint4 codes, with the zero point taken off. Other codes stay as they are.
Value signed_codes(Value codes);

class XnnpackValues {
 public:
  XnnpackValues(const XnnpackPayload& payload, Graph& graph) : payload_(payload), graph_(graph) {}

  Graph& graph() const { return graph_; }
  // The dtype and Quant that a value is held in, and the shape that it had when it was exported.
  TensorType declared(uint32_t id) const;
  xnn::Datatype datatype(uint32_t id) const { return payload_.declaration(id).plain->datatype(); }
  // For a dynamically quantized value, how many of the last axes share a scale. Otherwise 0.
  int dynamic_axes(uint32_t id) const;

  void bind_argument(uint32_t id, Value argument);
  // Quantizes, dequantizes or requantizes as the declaration asks.
  void define(uint32_t id, Value value);

  Value held(uint32_t id);
  Value plain(uint32_t id);  // Without its Quant.
  Value real(uint32_t id);   // As float32, after any rounding that its declaration asks for.
  // Nothing if the value is not quantized.
  std::optional<WeightCodes> weights(uint32_t id);

 private:
  Value constant(uint32_t id);
  Value nibbles(const Shape& shape, const Bytes& bytes);
  Value channel_scales(const xnn::PerChannel& parameters);
  Value group_scales(const xnn::PerGroup& parameters, const Shape& weights);

  const XnnpackPayload& payload_;
  Graph& graph_;
  std::unordered_map<uint32_t, Value> values_;
};

void add_xnnpack_node(const xnn::NodeEntry& entry, XnnpackValues& values);

}  // namespace sprat::pte
