// Gives convolutions, linear layers and norms the work around them: a product with a constant matrix becomes
// a linear layer, padding joins the window, and constant factors and terms for each channel (a batch norm, a
// bias) join the weights and the bias.
#include <algorithm>
#include <cmath>

#include "passes/coded_weights.h"
#include "passes/exposure.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace sprat::passes {
namespace {

Value matmul_as_linear(Value node) {
  const Value b = node.input(1);
  const int rank = b.rank();
  if (node.dtype() != DType::float32 || !b.is_constant() || b.dims().product(0, rank - 2) != 1) return {};
  const Value matrix = ops::reshape(b, {b.dims()[rank - 2], b.dims()[rank - 1]});
  const bool transposed = node.attrs<MatmulAttrs>().transposed_b != 0;
  return ops::linear(node.input(0), {transposed ? matrix : ops::transpose(matrix, {1, 0})});
}

// The value that a window's own padding stands for.
bool is_neutral_padding(Value node, Value pad) {
  if (!node.is(ops::max_pool_op)) return pad_value(pad) == pad.quant().zero_point;
  return pad.quant() ? pad_value(pad) == code_range(pad.dtype()).min : pad_value(pad) == Bounds().min;
}

template <class Attrs>
Value fold_padding(Value node) {
  const Value pad = under_reshape(node.input(0));
  if (!pad.is(ops::pad_op) || pad.input(0).is_empty() || !is_neutral_padding(node, pad)) return {};
  const Dims before = ops::padding_of(pad).before;
  const Dims after = pad_after(pad);
  if (before.is_open() || after.is_open()) return {};
  Attrs attrs = node.attrs<Attrs>();
  const Dims& padded = node.input(0).dims();
  Dims shape = padded;
  for (int axis = 0; axis < pad.rank(); ++axis) {
    if (pad.dims()[axis] == pad.input(0).dims()[axis]) continue;
    // A 1-D layer has a reshape between, so the axis is told by what lies inside it.
    const auto is_axis = [&](int spatial) {
      return padded[spatial] == pad.dims()[axis] &&
             padded.product(spatial, 4) == pad.dims().product(axis, pad.rank());
    };
    if (!is_axis(1) && !is_axis(2)) return {};
    Window& window = is_axis(1) ? attrs.rows : attrs.columns;
    window.pad_before += before[axis].pinned();
    window.pad_after += after[axis].pinned();
    shape[is_axis(1) ? 1 : 2] = pad.input(0).dims()[axis];
  }
  return node.graph().add(*node->op, with_first(node, ops::reshape(pad.input(0), shape)), node.open_type(),
                          attrs);
}

// x * factor or x + term, where the constant is the same for every pixel.
struct Affine {
  Value x;
  Value constant;  // [channels] or [1].
  bool scales;
};

std::optional<Affine> affine_of(Value node) {
  if (!node.is(ops::binary_op) || node.dtype() != DType::float32 || node.rank() == 0) return std::nullopt;
  const Binary kind = node.attrs<BinaryAttrs>().kind;
  const Value x = node.input(0);
  Value constant = node.input(1);
  if (kind > Binary::divide || !constant.is_constant() || x.dims() != node.dims() ||
      constant.elements() != constant.dims().back()) {
    return std::nullopt;
  }
  constant = ops::reshape(constant, {constant.dims().back()});
  if (kind == Binary::subtract) constant = ops::unary(Unary::neg, constant);
  if (kind == Binary::divide) constant = ops::unary(Unary::reciprocal, constant);
  return Affine{x, constant, kind >= Binary::multiply};
}

// Each of these has x, something to scale, and a bias, as its first three operands.
bool ends_with_bias(Value node) {
  if (is_layer(node)) return node->inputs.size() == 3 && node.attrs<ConvAttrs>().bounds.unbounded();
  if (node.is(ops::dynamic_linear_op)) return node.attrs<DynamicLinearAttrs>().bounds.unbounded();
  return node.is(ops::layer_norm_op);
}

Value fold_affine(Value node, Exposure exposure) {
  const Value layer = node.input(0);
  if (!ends_with_bias(layer)) return {};
  const std::optional<Affine> affine = affine_of(node);
  if (!affine) return {};
  if (!has_one_reader(layer))
    return decline("fold_into_layers", layer, "its result is also read unscaled and unshifted");
  std::vector<Value> operands = layer->inputs;
  Value& scaled = operands[layer.is(ops::dynamic_linear_op) ? 3 : 1];
  if (!operands[2].is_constant() || (affine->scales && !scaled.is_constant())) return {};
  // Nine ones over nine are exactly one, and nine ninths are not.
  if (affine->scales && exposure == Exposure::direct && is_layer(layer)) return {};
  if (affine->scales) {
    if (is_dequantized(scaled))
      return decline("fold_into_layers", layer, "a factor cannot join its quantized weights");
    if (!std::ranges::all_of(elements_of(affine->constant), [](double x) { return std::isfinite(x); })) {
      return decline("fold_into_layers", layer, "the factor after it is not finite");
    }
    const Dims per_output = with_dim(filled_shape(scaled.rank(), 1), 0, affine->constant.shape()[0]);
    scaled = ops::binary(Binary::multiply, scaled, ops::reshape(affine->constant, per_output));
  }
  operands[2] = ops::binary(affine->scales ? Binary::multiply : Binary::add, operands[2], affine->constant);
  return ops::clamp(rebuild(layer, std::move(operands), layer.open_type()), node.attrs<BinaryAttrs>().bounds);
}

Value fold_into_layer(Value node, Exposure exposure) {
  if (node.is(ops::matmul_op)) return matmul_as_linear(node);
  if (node.is(ops::conv_op)) return fold_padding<ConvAttrs>(node);
  if (node.is(ops::max_pool_op)) return fold_padding<PoolAttrs>(node);
  return fold_affine(node, exposure);
}

}  // namespace

bool fold_into_layers(Graph& graph) {
  const std::vector<Exposure> exposed = exposures(graph, graph.schedule());
  return rewrite(graph, [&](Value node) { return fold_into_layer(node, exposed[node->id]); });
}

}  // namespace sprat::passes
