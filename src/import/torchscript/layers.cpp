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
  require(a.rank() > 0 && b.rank() > 0, "a scalar is no matrix");
  const Value right = b.rank() == 1 ? with_new_axis(b, 1) : b;
  const Value left = ops::with_rank(a, std::max(a.rank(), 2));
  const Value y = right.rank() == 2 && right.is_constant()
                      ? compose(args.graph, "linear", {left, compose(args.graph, "t", {right})}).tensor()
                      : ops::matmul(left, right);
  Shape shape = y.shape();
  if (a.rank() == 1) shape = spliced(shape, y.rank() - 2, y.rank() - 1, {});
  return ops::reshape(y, b.rank() == 1 ? part_of(shape, 0, shape.rank() - 1) : shape);
}

Item baddbmm(Arguments& args) {
  const Value product = ops::matmul(args.tensor(1), args.tensor(2)) * args.real(4, 1);
  return args.real(3, 1) == 0 ? product : product + args.tensor(0) * args.real(3, 1);
}

Item outer(Arguments& args) {
  return compose(args.graph, "mul", {with_new_axis(flattened(args.tensor(0)), 1), args[1]});
}

// A tensor whose axes have letters.
struct Labelled {
  Value value;
  std::string labels;

  bool has(char label) const { return labels.find(label) != std::string::npos; }

  Shape dims(std::string_view chosen) const {
    Shape shape;
    for (const char label : chosen) shape.push_back(value.shape()[static_cast<int64_t>(labels.find(label))]);
    return shape;
  }

  // With the axes in this order, and summed over the others.
  Value arranged(std::string_view order) const {
    Shape axes;
    Shape summed;
    for (const char label : order) axes.push_back(static_cast<int64_t>(labels.find(label)));
    for (int axis = 0; axis < value.rank(); ++axis) {
      if (std::ranges::count(axes, axis) == 0) summed.push_back(axis);
    }
    const Value sums = ops::reduce_axes(Reduce::sum, value, summed, true);
    return ops::reshape(ops::transpose(sums, joined(axes, summed)), dims(order));
  }
};

// One batched matrix product, over the labels that both have and nothing later needs.
Labelled contract(const Labelled& a, const Labelled& b, const std::string& needed) {
  std::string batch, rows, inner, columns;
  const auto is_needed = [&](char label) { return needed.find(label) != std::string::npos; };
  for (const char label : a.labels) {
    if (b.has(label)) (is_needed(label) ? batch : inner) += label;
    if (!b.has(label) && is_needed(label)) rows += label;
  }
  for (const char label : b.labels) {
    if (!a.has(label) && is_needed(label)) columns += label;
  }
  const auto matrices = [&](const Labelled& x, const std::string& outer) {
    return ops::reshape(x.arranged(batch + outer + inner),
                        joined(x.dims(batch), {x.dims(outer).elements(), x.dims(inner).elements()}));
  };
  const Value y = ops::matmul(matrices(a, rows), matrices(b, columns), true);
  const Shape shape = joined(joined(part_of(y.shape(), 0, y.rank() - 2), a.dims(rows)), b.dims(columns));
  return {ops::reshape(y, shape), batch + rows + columns};
}

// An ellipsis becomes the last `count` digits, so that its axes line up from the right.
std::string without_ellipsis(std::string labels, int64_t count) {
  const size_t place = labels.find("...");
  if (place == std::string::npos) return labels;
  require(count >= 0, "the equation '{}' has too many letters", printable(labels));
  return labels.replace(place, 3,
                        std::string("01234567").substr(static_cast<size_t>(Shape::max_rank - count)));
}

Item einsum(Arguments& args) {
  std::string equation = args[0].text();
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  std::string terms = equation.substr(0, arrow);
  std::ranges::replace(terms, ',', ' ');
  const std::vector<std::string_view> words = words_of(terms);
  const Item::List tensors = args[1].list();
  require(!words.empty() && words.size() == tensors.size() && words.size() <= max_node_inputs,
          "'{}' does not fit {} operands", printable(equation), tensors.size());
  std::vector<Labelled> operands;
  std::string all;
  int64_t unnamed = 0;
  for (size_t i = 0; i < words.size(); ++i) {
    const Value x = tensors[i].tensor();
    const int64_t count = x.rank() - std::ssize(words[i]) + 3;
    const std::string labels = without_ellipsis(std::string(words[i]), count);
    if (labels != words[i]) unnamed = std::max(unnamed, count);
    require(std::ssize(labels) == x.rank(), "'{}' does not fit shape {}", printable(words[i]), x.shape());
    for (const char label : labels) {
      if (std::ranges::count(labels, label) > 1) fail(Code::unsupported, "diagonals are not supported");
    }
    operands.push_back({x, labels});
    all += labels;
  }
  std::string result =
      without_ellipsis(arrow == std::string::npos ? "..." : equation.substr(arrow + 2), unnamed);
  for (char label = 'A'; arrow == std::string::npos && label <= 'z'; ++label) {
    if (std::ranges::count(all, label) == 1) result += label;
  }
  require(result.find_first_not_of(all) == std::string::npos, "'{}' has an unknown output letter",
          printable(equation));
  Labelled product = operands[0];
  for (size_t i = 1; i < operands.size(); ++i) {
    std::string needed = result;
    for (size_t later = i + 1; later < operands.size(); ++later) needed += operands[later].labels;
    product = contract(product, operands[i], needed);
  }
  return product.arranged(result);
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
  return compose(args.graph, "group_norm", {args[0], args.tensor(0).shape()[1], args[1], args[2], args[7]});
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
      as_real(x), spliced(x.shape(), x.rank() - normalized.rank(), x.rank(), {checked_elements(normalized)}));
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
    {"einsum", einsum, Yields::fresh, "_ _ path"},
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
  return batched ? y : ops::reshape(y, part_of(y.shape(), 1, y.rank()));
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
