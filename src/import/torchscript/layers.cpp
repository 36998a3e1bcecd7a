// Convolutions, products and norms.
#include "import/torchscript/operators.h"

namespace sprat::torchscript {
namespace {

using namespace aten;

// Convolutions

Convolution general(const Arguments& args) {
  return {args[1], args[2], args[3], args[4], args[5], args[6], args[7], args[8]};
}

// (x, weights, bias, stride, padding, dilation, groups)
Convolution plain(const Arguments& args) {
  return {args[1], args[2], args[3], args[4], args[5], false, {}, args[6]};
}

// (x, weights, bias, stride, padding, output_padding, groups, dilation)
Convolution transposed(const Arguments& args) {
  return {args[1], args[2], args[3], args[4], args[7], true, args[5], args[6]};
}

const Item::List& state_of(const Item& packed, size_t size) {
  require(packed.list().size() == size, "packed weights have {} parts, not {}", packed.list().size(), size);
  return packed.list();
}

// `optimize_for_mobile` packs a layer's arguments, and then two bounds.
Convolution prepacked(const Arguments& args) {
  const Item::List state = state_of(args[1], 8);
  return {state[0], state[1], state[2], state[3], state[4], false, {}, state[5]};
}

Convolution prepacked_transposed(const Arguments& args) {
  const Item::List state = state_of(args[1], 9);
  return {state[0], state[1], state[2], state[3], state[5], true, state[4], state[6]};
}

Item within_packed_bounds(const Arguments& args, Value y) {
  const Item::List state = args[1].list();
  return call(args.graph, "aten::clamp.out", {y, state[state.size() - 2], state.back()});
}

template <Convolution (*Read)(const Arguments&)>
Item convolution(Arguments& args) {
  return convolve(args.tensor(0), Read(args));
}

template <Convolution (*Read)(const Arguments&)>
Item clamped_convolution(Arguments& args) {
  return within_packed_bounds(args, convolve(args.tensor(0), Read(args)));
}

Item clamped_linear(Arguments& args) {
  const Item::List state = state_of(args[1], 4);
  return within_packed_bounds(args, compose(args.graph, "linear", {args[0], state[0], state[1]}).tensor());
}

// "same" puts the odd element of the padding at the end.
Value padded_to_keep_size(Value x, const Convolution& layer) {
  const Value weights = layer.weights.tensor();
  const Arguments dilation(x.graph(), 1, [&](size_t) { return layer.dilation; });
  const Shape steps = dilation.per_axis(0, x.rank() - 2, Shape{1});
  Shape before = filled_shape(x.rank(), 0);
  Shape after = before;
  for (int axis = 2; axis < x.rank(); ++axis) {
    const int64_t total = checked_mul(steps[axis - 2], weights.shape()[axis] - 1);
    before[axis] = total / 2;
    after[axis] = total - total / 2;
  }
  return ops::pad(x, before, after);
}

// Products

Item matmul(Arguments& args) {
  const Value a = args.tensor(0);
  const Value b = args.tensor(1);
  if (b.rank() != 2 || !b.is_constant()) return matrix_product(a, b);
  return compose(args.graph, "linear", {a, compose(args.graph, "t", {b})});
}

Item baddbmm(Arguments& args) {
  const Value product = ops::matmul(widen(args.tensor(1)), widen(args.tensor(2)));
  return ops::cast(scaled_terms(product, args[4], widen(args.tensor(0)), args[3]), args[1].dtype());
}

Item outer(Arguments& args) {
  return compose(args.graph, "mul", {with_new_axis(flattened(args.tensor(0)), 1), args[1]});
}

Item einsum(Arguments& args) {
  const Item::List items = args[1].list();
  DType common = DType::boolean;
  for (const Item& item : items) common = promote(common, item.dtype());
  std::vector<Value> operands;
  for (const Item& item : items) operands.push_back(ops::cast(item.tensor(), common));
  return einstein_sum(args[0].text(), operands);
}

// Norms

constexpr double default_epsilon = 1e-5;

// (x, weight, bias, mean, variance, training, momentum, epsilon)
Item batch_norm(Arguments& args) {
  if (args.has(3)) return delegate("aten::_native_batch_norm_legit.out", args).list()[0];
  return call(args.graph, "aten::_native_batch_norm_legit.no_stats_out",
              {args[0], args[1], args[2], true, 0.0, args[7]})
      .list()[0];
}

// (x, groups, weight, bias, epsilon)
Item group_norm(Arguments& args) {
  return call(args.graph, "aten::native_group_norm.out",
              {args[0], args[2], args[3], {}, {}, {}, args[1], args.real(4, default_epsilon)})
      .list()[0];
}

// As batch norm's, but the flag says to use the input's own statistics.
Item instance_norm(Arguments& args) {
  if (!args.flag(5)) return batch_norm(args);
  if (args.tensor(0).is_empty()) return args[0];
  return compose(args.graph, "group_norm", {args[0], args.tensor(0).dims()[1], args[1], args[2], args[7]});
}

Item layer_norm(Arguments& args) {
  return call(args.graph, "aten::native_layer_norm.out",
              {args[0], args[1], args[2], args[3], args.real(4, default_epsilon)})
      .list()[0];
}

// (x, shape, weight, epsilon)
Item rms_norm(Arguments& args) {
  const Value x = args.tensor(0);
  const Shape normalized = args.shape(1);
  const Value rows = ops::reshape(
      as_real(x), spliced(x.dims(), x.rank() - normalized.rank(), x.rank(), {checked_elements(normalized)}));
  const Value scale = args.has(2) ? ops::cast(flattened(args.tensor(2)), rows.dtype()) : Value();
  const double epsilon = args.real(3, rows.dtype() == DType::float32 ? 0x1p-23 : 0x1p-52);
  return ops::narrow(ops::reshape(ops::layer_norm(rows, scale, {}, {epsilon, 1}), x.shape()), x.dtype());
}

// (direction, length, axis)
Item weight_norm(Arguments& args) {
  const Value direction = args.tensor(0);
  Shape others;
  for (int axis = 0; axis < direction.rank(); ++axis) {
    if (axis != args.integer(2, 0)) others.push_back(axis);
  }
  const Value squares = ops::reduce_axes(Reduce::sum, ops::unary(Unary::square, direction), others, true);
  return direction * (args.tensor(1) / ops::unary(Unary::sqrt, squares));
}

template <Spelling Name>
Item softmax(Arguments& args) {
  const Value x = args.tensor(0);
  return call(args.graph, Name.text, {ops::cast(x, args.dtype(2, x.dtype())), args[1]});
}

constexpr Entry layer_table[] = {
    {"_convolution convolution", convolution<general>},
    {"conv1d conv2d conv3d _convolution_mode", convolution<plain>},
    {"conv_transpose1d conv_transpose2d", convolution<transposed>},
    {"prepacked::conv2d_clamp_run", clamped_convolution<prepacked>},
    {"prepacked::conv2d_transpose_clamp_run", clamped_convolution<prepacked_transposed>},
    {"prepacked::linear_clamp_run", clamped_linear},
    {"linear", same_as<"aten::linear.out">},
    {"addmm", same_as<"aten::addmm.out">, Yields::fresh, "_ _ _ beta alpha"},
    {"baddbmm", baddbmm, Yields::fresh, "_ _ _ beta alpha"},
    {"matmul mm bmm mv dot", matmul},
    {"outer ger", outer},
    {"einsum", einsum, Yields::of_list, "_ _ path"},
    {"embedding", same_as<"aten::embedding.out">},
    {"batch_norm", batch_norm},
    {"group_norm", group_norm},
    {"instance_norm", instance_norm},
    {"layer_norm", layer_norm},
    {"rms_norm", rms_norm},
    {"_weight_norm", weight_norm},
    {"softmax", softmax<"aten::_softmax.out">},
    {"log_softmax", softmax<"aten::_log_softmax.out">},
};

}  // namespace

Value convolve(Value input, const Convolution& layer) {
  const bool batched = input.rank() == layer.weights.tensor().rank();
  Value x = batched ? input : with_new_axis(input, 0);
  Item padding = layer.padding;
  if (!padding.is_none() && !padding.is_list() && !padding.is_number()) {
    if (padding.text() == "same") x = padded_to_keep_size(x, layer);
    padding = {};
  }
  const Value y = call(x.graph(), "aten::convolution.out",
                       {x, layer.weights, layer.bias, layer.stride, padding, layer.dilation, layer.transposed,
                        layer.output_padding, layer.groups.is_none() ? whole(1) : layer.groups})
                      .tensor();
  return batched ? y : ops::reshape(y, part_of(y.dims(), 1, y.rank()));
}

std::optional<TensorType> convolved_type(Graph& graph, std::string_view name, const Item::List& items) {
  const Arguments args(graph, items.size(), [&](size_t i) { return items[i]; });
  Convolution layer;
  if (name.starts_with("quantized::conv") && args[1].is_list()) layer = unpack_convolution(args[1]);
  if (name == "prepacked::conv2d_clamp_run") layer = prepacked(args);
  if (name == "aten::_convolution" || name == "aten::convolution") layer = general(args);
  if (name == "aten::conv1d" || name == "aten::conv2d" || name == "aten::conv3d") layer = plain(args);
  if (!layer.weights.is_tensor() || layer.weights.tensor().rank() < 3) return {};
  const Value weights = layer.weights.tensor();
  const int64_t groups = layer.groups.is_none() ? 1 : layer.groups.integer();
  const int64_t channels =
      layer.transposed.equals(1) ? weights.shape()[0] : checked_mul(weights.shape()[1], groups);
  return TensorType{
      weights.dtype(),
      with_dim(filled_shape(name.find("1d") != name.npos ? 3 : weights.rank(), -1), 1, channels)};
}

std::span<const Entry> layer_entries() { return layer_table; }

}  // namespace sprat::torchscript
