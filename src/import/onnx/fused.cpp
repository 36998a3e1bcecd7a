// The `com.microsoft` operators that ONNX Runtime's optimizers make of several standard ones. They are taken
// apart again, and the passes fuse what pays here.
#include "import/onnx/operators.h"

namespace sprat::onnx {
namespace {

Value plus_bias(Value y, const NodeView& node, size_t index) { return node.has(index) ? y + node[index] : y; }

Results fused_conv(const NodeView& node) {
  return activated(plus_bias(lower_as("Conv", node).first(), node, 3), node);
}
Results fused_gemm(const NodeView& node) { return activated(lower_as("Gemm", node).first(), node); }

Results fused_matmul(const NodeView& node) {
  const auto operand = [&](Value x, Name batch, Name matrix) {
    if (x.rank() < 2) return x;
    if (node.flag(batch)) x = ops::move_axis(x, 0, x.rank() - 2);
    return node.flag(matrix) ? ops::move_axis(x, x.rank() - 1, x.rank() - 2) : x;
  };
  return matrix_product(operand(node[0], "transBatchA", "transA"),
                        operand(node[1], "transBatchB", "transB")) *
         node.real("alpha", 1);
}

Results channels_last_max_pool(const NodeView& node) {
  const int last = node[0].rank() - 1;
  return ops::move_axis(lower_as("MaxPool", node.with({ops::move_axis(node.codes(0), last, 1)})).first(), 1,
                        last);
}

template <Unary Kind>
Results gelu(const NodeView& node) {
  return ops::unary(Kind, plus_bias(node[0], node, 1));
}

Results quick_gelu(const NodeView& node) {
  return node[0] * ops::unary(Unary::sigmoid, node[0] * node.real("alpha", 1.702F));
}

// Inputs: x, the residual, the scale, the shift unless it is an RMS norm, and a bias. The last output is the
// sum.
template <bool Rms>
Results skip_layer_norm(const NodeView& node) {
  const Value sum = plus_bias(node[0], node, Rms ? 3 : 4) + node[1];
  const double epsilon = node.real("epsilon", 1e-12F);
  const Value y = ops::layer_norm(sum, node[2], Rms ? Value() : node.optional(3), {epsilon, Rms ? 1 : 0});
  const int last = sum.rank() - 1;
  const Value mean = ops::reduce(Reduce::mean, sum, last, last + 1);
  const Value variance =
      ops::reduce(Reduce::mean, ops::unary(Unary::square, Rms ? sum : sum - mean), last, last + 1);
  return {y, mean, ops::unary(Unary::rsqrt, variance + epsilon), sum};
}

// BERT's first layer. Inputs 0 and 1 are the words and the segments, and input 7 is the mask. `rows` reads
// inputs 2 to 6: the tables of words, positions and segments, the scale and the shift.
Results embed(const NodeView& node, Value positions,
              const std::function<Value(size_t, Value indices)>& rows) {
  const Value words = node[0];
  require(words.rank() == 2, "shape {} is not a batch of sequences", words.dims());
  Value sum =
      rows(2, words) + rows(3, positions ? positions : ops::iota(node.graph, DType::int64, words.dims()[1]));
  if (node.has(1)) sum = sum + rows(4, node[1]);
  const Value lengths =
      node.has(7)
          ? ops::reduce_axes(Reduce::sum, ops::cast(ops::binary(Binary::equal, node[7], 1), DType::int32),
                             {1}, false)
          : ops::full(node.graph, {DType::int32, {words.dims()[0]}}, 0);
  return {ops::layer_norm(sum, rows(5, {}), rows(6, {}), {.epsilon = node.real("epsilon", 1e-12F)}), lengths,
          sum};
}

Value table_rows(Value table, Value indices) { return indices ? ops::gather(table, indices, {}) : table; }

Results embed_layer_norm(const NodeView& node) {
  Results results = embed(node, node.optional(8), [&](size_t table, Value indices) {
    return widen(table_rows(node[table], indices));
  });
  for (const size_t real : {0, 2})
    results.items[real] = ops::narrow(results.items[real].tensor(), node[2].dtype());
  return results;
}

Results quantized_embed_layer_norm(const NodeView& node) {
  return embed(node, {}, [&](size_t table, Value indices) {
    return dequantize_with(table_rows(node[table], indices), node[table + 6], node.optional(table + 11));
  });
}

Results causal_conv(const NodeView& node) {
  if (node.flag("state_window"))
    fail(Code::unsupported,
         "a state for each position is not supported. Export the model without state_window");
  return lower_as("CausalConvWithState", node);
}

constexpr Operator fused_table[] = {
    {"BiasGelu", gelu<Unary::gelu>, 2},
    {"CausalConvWithState", causal_conv, 4, "activation dilation ndim state_window"},
    {"EmbedLayerNormalization", embed_layer_norm, 9, "epsilon mask_index_type"},
    {"FastGelu", gelu<Unary::gelu_tanh>, 2},
    {"FusedConv", wide<fused_conv>, 4,
     "activation activation_params auto_pad dilations group kernel_shape pads strides"},
    {"FusedGemm", wide<fused_gemm>, 3,
     "activation activation_alpha activation_beta activation_gamma alpha beta transA transB"},
    {"FusedMatMul", wide<fused_matmul>, 2, "alpha transA transB transBatchA transBatchB"},
    {"Gelu", gelu<Unary::gelu>},
    {"NhwcMaxPool", channels_last_max_pool, 1,
     "auto_pad ceil_mode dilations kernel_shape pads storage_order strides"},
    {"QEmbedLayerNormalization", quantized_embed_layer_norm, 18, "epsilon"},
    {"QuickGelu", wide<quick_gelu>, 1, "alpha"},
    {"SkipLayerNormalization", wide<skip_layer_norm<false>>, 5, "epsilon"},
    {"SkipSimplifiedLayerNormalization", wide<skip_layer_norm<true>>, 4, "epsilon"},
    {"TransposeMatMul", wide<fused_matmul>, 2, "alpha transA transB"},
};

}  // namespace

Value activated(Value x, const NodeView& node) {
  if (node.text("activation").empty()) return x;
  node.choice("activation", {"Clip", "Elu", "HardSigmoid", "HardSwish", "LeakyRelu", "Relu", "Selu",
                             "Sigmoid", "Softplus", "Softsign", "Tanh", "ThresholdedRelu"});
  // The activation's own attributes come as a list, or each with a prefix.
  const std::vector<float> listed = node.has_attribute("activation_params")
                                        ? node.attribute("activation_params").reals
                                        : std::vector<float>();
  if (node.text("activation") == "Clip") {
    require(listed.size() == 2, "Clip needs two bounds, but has {}", listed.size());
    return ops::clamp(x, {listed[0], listed[1]});
  }
  NodeView activation = node.with({x});
  activation.attributes.clear();
  constexpr Name names[] = {"alpha", "beta", "gamma"};
  Attribute numbers[std::size(names)];
  for (size_t i = 0; i < std::size(names); ++i) {
    const std::string prefixed = fmt::format("activation_{}", names[i]);
    if (i >= listed.size() && !node.has_attribute(prefixed)) continue;
    numbers[i].reals = {i < listed.size() ? listed[i] : static_cast<float>(node.real(prefixed))};
    activation.attributes[names[i]] = &numbers[i];
  }
  return lower_as(node.text("activation"), activation).first();
}

std::span<const Operator> fused_operators() { return fused_table; }

}  // namespace sprat::onnx
