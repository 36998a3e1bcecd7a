#include "ops/dynamic_conv.h"

#include "ops/elements.h"
#include "ops/generate.h"
#include "ops/layout.h"

namespace sprat {
namespace {

Status run_dynamic_conv(const Call& call) {
  const auto& attrs = call.attrs<ConvAttrs>();
  const auto as_images = [&](const TensorView& x) {
    return call.in[1].shape.rank() == 4 ? x.shape
                                        : Shape{1, 1, x.shape.product(0, x.shape.rank() - 1), x.shape.back()};
  };
  const Shape in = as_images(call.in[0]);
  const Shape out = as_images(call.out);
  const int64_t taps = attrs.rows.size * attrs.columns.size;
  const int zero_point = *call.in[4].as<uint8_t>();
  for (int64_t position = 0; position < out.elements(); ++position) {
    const int64_t output = position % out[3];
    const int64_t pixel = position / out[3];
    const uint32_t offset = call.in[3].as<uint32_t>()[output];
    uint32_t sum = call.in[2].as<uint32_t>()[output] + call.in[5].as<uint32_t>()[output];
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t row =
          attrs.rows.start(pixel / out[2] % out[1]) + tap / attrs.columns.size * attrs.rows.dilation;
      const int64_t column =
          attrs.columns.start(pixel % out[2]) + tap % attrs.columns.size * attrs.columns.dilation;
      if (row < 0 || row >= in[1] || column < 0 || column >= in[2]) continue;
      const uint8_t* x =
          call.in[0].as<uint8_t>() + ((pixel / out[2] / out[1] * in[1] + row) * in[2] + column) * in[3];
      const int8_t* weights = call.in[1].as<int8_t>() + (output * taps + tap) * in[3];
      for (int64_t i = 0; i < in[3]; ++i)
        sum += static_cast<uint32_t>(x[i] - zero_point) * (static_cast<uint32_t>(weights[i]) + offset);
    }
    store_one<int64_t>(call.out, position, static_cast<int32_t>(sum));
  }
  return Status::ok;
}

std::string describe_dynamic_conv(const Node& node) {
  return to_string(node.attrs<ConvAttrs>().rows, node.attrs<ConvAttrs>().columns);
}

int64_t dynamic_conv_macs(const Node& node) { return ops::conv_op.macs(node); }

}  // namespace

namespace ops {

constinit const Op dynamic_conv_op{.name = "dynamic_conv",
                                   .reference = run_dynamic_conv,
                                   .describe = describe_dynamic_conv,
                                   .macs = dynamic_conv_macs};

Value dynamic_conv(const DynamicConv& layer, const ConvAttrs& attrs, const OpenType& type) {
  Graph& graph = layer.x.graph();
  const Dims each = {layer.weights.dims()[0]};
  const Value zeros = full(graph, {DType::int32, each}, 0);
  const Value bias = layer.bias ? broadcast_to(layer.bias, each) : zeros;
  return graph.add(dynamic_conv_op,
                   {layer.x, layer.weights, bias.is_constant() ? bias : zeros,
                    broadcast_to(layer.offsets, each), layer.zero_point, bias.is_constant() ? zeros : bias},
                   type, attrs);
}

}  // namespace ops
}  // namespace sprat
