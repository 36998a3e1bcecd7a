// Sums, extremes, scans, softmax and the norms.
#include "import/lower/normalization.h"
#include "import/onnx/operators.h"

namespace sprat::onnx {
namespace {

Shape reduced_axes(const NodeView& node) {
  const int rank = node[0].rank();
  const Shape axes = axes_from(node.integers_from("axes", 1), rank);
  return axes.rank() > 0 || node.flag("noop_with_empty_axes") ? axes : identity_order(rank);
}

// The lowest or highest value of a dtype, as a scalar.
Value limit_of(Graph& graph, DType dtype, bool highest) {
  if (dtype == DType::uint64) return graph.scalar(highest ? UINT64_MAX : uint64_t{0});
  if (is_float(dtype)) return ops::full(graph, {dtype, {}}, highest ? infinity : -infinity);
  const bool is_signed = code_range(dtype).min < 0 && dtype != DType::uint32 && dtype != DType::boolean;
  const int64_t most = INT64_MAX >> (64 - bit_width(dtype) - (is_signed ? 0 : 1));
  return ops::cast(graph.scalar(highest ? most : is_signed ? -most - 1 : 0), dtype);
}

Value reduce_over(Reduce kind, Value x, const Shape& axes, bool keep_axes) {
  if (!x.is_empty() || (kind != Reduce::min && kind != Reduce::max))
    return ops::reduce_axes(kind, x, axes, keep_axes);
  const Dims shape = ops::reduce_axes(Reduce::sum, x, axes, keep_axes).dims();
  return ops::broadcast_to(limit_of(x.graph(), x.dtype(), kind == Reduce::min), shape);
}

Value reduced(const NodeView& node, Reduce kind, Value x) {
  return reduce_over(kind, x, reduced_axes(node), node.flag("keepdims", true));
}

// Integers are computed in float64.
template <class Function>
Value in_reals(Value x, const Function& function) {
  return ops::narrow(function(is_float(x.dtype()) ? widen(x) : ops::cast(x, DType::float64)), x.dtype());
}

template <Reduce Kind>
Results reduce(const NodeView& node) {
  return reduced(node, Kind, node[0]);
}

template <Unary Term>
Results sum_of(const NodeView& node) {
  return reduced(node, Reduce::sum, ops::unary(Term, node[0]));
}

Results reduce_l2(const NodeView& node) {
  return in_reals(node[0], [&](Value x) {
    return ops::unary(Unary::sqrt, reduced(node, Reduce::sum, ops::unary(Unary::square, x)));
  });
}

Results reduce_log_sum(const NodeView& node) {
  return in_reals(node[0], [&](Value x) { return ops::unary(Unary::log, reduced(node, Reduce::sum, x)); });
}

// What to take from exponents whose largest is this, so that none overflows.
Value finite_or_zero(Value largest) {
  return ops::where(ops::unary(Unary::is_inf, largest), number_like(largest, 0), largest);
}

Results reduce_log_sum_exp(const NodeView& node) {
  return in_reals(node[0], [&](Value x) {
    const Value shift = finite_or_zero(reduce_over(Reduce::max, x, reduced_axes(node), true));
    const Value sum = reduced(node, Reduce::sum, ops::unary(Unary::exp, x - shift));
    return ops::unary(Unary::log, sum) + ops::reshape(shift, sum.dims());
  });
}

template <Reduce Kind>
Results position(const NodeView& node) {
  const Value x = node[0];
  const int64_t axis = node.axis(x, 0);
  const bool keep_axis = node.flag("keepdims", true);
  if (!node.flag("select_last_index")) return ops::reduce_axes(Kind, x, {axis}, keep_axis);
  return ops::size(node.graph, x.dims()[axis] - 1) -
         ops::reduce_axes(Kind, reversed_along(x, axis), {axis}, keep_axis);
}

Results top_k(const NodeView& node) {
  const Value x = node[0];
  const int64_t axis = node.axis(x, -1);
  const Dim count = node.has(1) ? node.read_size(1) : node.integer("k");
  const Value positions = ops::argsort(x, axis, count, node.flag("largest", true));
  return {ops::gather_elements(x, positions, {.axis = axis}), positions};
}

Value shifted(Value x, int64_t axis, int64_t distance, double filler) {
  const Shape zeros = filled_shape(x.rank(), 0);
  return ops::pad(x, with_dim(zeros, axis, distance), with_dim(zeros, axis, -distance), filler);
}

// Each round doubles how far back an element has looked.
Value running(Value x, int64_t axis, double identity, Value (*combine)(Value, Value)) {
  for (int64_t reach = 1; reach < x.dims()[axis]; reach *= 2)
    x = combine(shifted(x, axis, reach, identity), x);
  return x;
}

template <bool Product>
Results cumulative(const NodeView& node) {
  Value x = node[0];
  const int64_t axis = NodeView::checked_axis(node.read_integer(1), x.rank());
  if (node.flag("reverse")) x = reversed_along(x, axis);
  if (node.flag("exclusive")) x = shifted(x, axis, 1, Product ? 1 : 0);
  x = Product ? running(x, axis, 1, [](Value a, Value b) { return a * b; }) : ops::cumsum(x, axis);
  return node.flag("reverse") ? reversed_along(x, axis) : x;
}

Results log_cumsum_exp(const NodeView& node) {
  return running(node[0], node.axis(node[0], 0), -infinity, [](Value a, Value b) {
    const Value larger = ops::binary(Binary::maximum, a, b);
    const Value gap = ops::binary(Binary::minimum, a, b) - larger;
    const Value sum = larger + ops::unary(Unary::log1p, ops::unary(Unary::exp, gap));
    return ops::where(ops::unary(Unary::is_inf, larger), larger, sum);
  });
}

// Before opset 13 these work on everything from the axis on.
template <Value (*Function)(Value, int64_t)>
Results along_rows(const NodeView& node) {
  const Value x = node[0];
  const int64_t axis = node.axis(x, node.opset < 13 ? 1 : -1);
  if (node.opset >= 13) return Function(x, axis);
  const Dims rows = spliced(x.dims(), axis, x.rank(), {x.dims().product(axis, x.rank())});
  return ops::reshape(Function(ops::reshape(x, rows), axis), x.dims());
}

Value softmax(Value x, int64_t axis) { return ops::softmax(x, axis); }
Value log_softmax(Value x, int64_t axis) { return ops::softmax(x, axis, {.log = 1}); }

Value hardmax(Value x, int64_t axis) {
  if (x.is_empty()) return x;
  const Value positions = along_axis(ops::iota(x.graph(), DType::int64, x.dims()[axis]), axis, x.rank());
  return ops::cast(ops::binary(Binary::equal, positions, ops::reduce(Reduce::argmax, x, axis, axis + 1)),
                   x.dtype());
}

// The scale and the shift are a product and a sum of their own, which the passes fold into the norm.
template <bool Rms>
Results layer_norm(const NodeView& node) {
  const Value x = widen(node[0]);
  const int64_t axis = node.axis(x, -1);
  const double epsilon = node.real("epsilon", 1e-5F);
  const Value rows = ops::reshape(x, spliced(x.dims(), axis, x.rank(), {x.dims().product(axis, x.rank())}));
  Value y = ops::reshape(ops::layer_norm(rows, {}, {}, {epsilon, Rms ? 1 : 0}), x.dims());
  y = y * ops::cast(node[1], x.dtype());
  if (node.has(2)) y = y + ops::cast(node[2], x.dtype());
  y = ops::narrow(y, node[Rms ? 1 : 0].dtype());
  if (Rms || node.output_count == 1) return y;
  const Value mean = ops::reduce(Reduce::mean, x, axis, x.rank());
  const Value variance = ops::reduce(Reduce::mean, ops::unary(Unary::square, x - mean), axis, x.rank());
  const DType stashed = node.dtype("stash_type", DType::float32);
  return {y, ops::cast(mean, stashed), ops::cast(ops::unary(Unary::rsqrt, variance + epsilon), stashed)};
}

Results batch_norm(const NodeView& node) {
  if (node.flag("training_mode") || node.output_count > 1 || !node.flag("spatial", true)) {
    fail(Code::unsupported,
         "a batch norm that updates its statistics is not supported. Call model.eval() before exporting");
  }
  const Value x = node[0].rank() == 1 ? with_new_axis(node[0], 1) : node[0];
  const BatchNorm norm = {node[1], node[2], node[3], node[4], node.real("epsilon", 1e-5F)};
  return ops::reshape(lower::batch_norm(x, norm), node[0].dims());
}

// Also the instance norm, whose groups are the channels.
Results group_norm(const NodeView& node) {
  const Value x = node[0];
  const int64_t channels = part_of(x.dims(), 1, 2)[0].pinned();
  const int64_t groups = node.integer("num_groups", channels);
  // Before opset 21 there is a scale and a shift for each group.
  const auto per_channel = [&](Value parameter) {
    const int64_t count = parameter.type().elements();
    require(count > 0 && channels % count == 0, "{} parameters do not fit {} channels", count, channels);
    return flattened(ops::broadcast_to(ops::reshape(parameter, {count, 1}), {count, channels / count}));
  };
  const Value scale = per_channel(node[1]);
  return lower::group_norm(x, groups, scale, per_channel(node[2]), node.real("epsilon", 1e-5F));
}

Results lp_norm(const NodeView& node) {
  const Value x = node[0];
  const int64_t axis = node.axis(x, -1);
  const int64_t p = node.integer("p", 2);
  require(p == 1 || p == 2, "p is {}, not 1 or 2", p);
  Value norm = ops::reduce(Reduce::sum, ops::unary(p == 1 ? Unary::abs : Unary::square, x), axis, axis + 1);
  if (p == 2) norm = ops::unary(Unary::sqrt, norm);
  return x / ops::where(ops::binary(Binary::equal, norm, 0), number_like(norm, 1), norm);
}

Results mean_variance_norm(const NodeView& node) {
  const Value x = node[0];
  Shape axes =
      axes_from(node.has_attribute("axes") ? node.integers("axes") : std::vector<int64_t>{0, 2, 3}, x.rank());
  if (axes.rank() == 0) axes = identity_order(x.rank());
  const Value centred = x - ops::reduce_axes(Reduce::mean, x, axes, true);
  const Value variance = ops::reduce_axes(Reduce::mean, ops::unary(Unary::square, centred), axes, true);
  return centred / (ops::unary(Unary::sqrt, variance) + node.real("epsilon", 1e-9F));
}

// The window runs along the channels, which stand as the rows of an image.
Results local_response_norm(const NodeView& node) {
  const Value x = node[0];
  const int64_t size = node.integer("size");
  require(x.rank() >= 2 && size > 0, "a window of {} channels does not fit shape {}", size, x.dims());
  const Value squares = ops::reshape(ops::unary(Unary::square, x),
                                     {x.dims()[0], x.dims()[1], 1, x.dims().product(2, x.rank())});
  const Value mean =
      ops::avg_pool(squares, {.rows = {size, 1, 1, (size - 1) / 2, size / 2}, .divisor = size});
  const Value base = ops::reshape(mean, x.dims()) * node.real("alpha", 1e-4F) + node.real("bias", 1);
  return x * ops::unary(Unary::exp, ops::unary(Unary::log, base) * -node.real("beta", 0.75));
}

constexpr Name reducing = "axes keepdims noop_with_empty_axes";

constexpr Operator reduction_table[] = {
    {"ArgMax", position<Reduce::argmax>, 1, "axis keepdims select_last_index"},
    {"ArgMin", position<Reduce::argmin>, 1, "axis keepdims select_last_index"},
    {"BatchNormalization", batch_norm, 5, "epsilon momentum spatial training_mode"},
    {"CumProd", wide<cumulative<true>>, 2, "exclusive reverse"},
    {"CumSum", cumulative<false>, 2, "exclusive reverse"},
    {"GroupNormalization", group_norm, 3, "epsilon num_groups stash_type"},
    {"Hardmax", along_rows<hardmax>, 1, "axis"},
    {"InstanceNormalization", group_norm, 3, "epsilon"},
    {"LRN", wide<local_response_norm>, 1, "alpha beta bias size"},
    {"LayerNormalization", layer_norm<false>, 3, "axis epsilon stash_type"},
    {"LogCumSumExp", wide<log_cumsum_exp>, 1, "axis"},
    {"LogSoftmax", wide<along_rows<log_softmax>>, 1, "axis"},
    {"LpNormalization", wide<lp_norm>, 1, "axis p"},
    {"MeanVarianceNormalization", wide<mean_variance_norm>, 1, "axes epsilon"},
    {"RMSNormalization", layer_norm<true>, 2, "axis epsilon stash_type"},
    {"ReduceL1", sum_of<Unary::abs>, 2, reducing},
    {"ReduceL2", reduce_l2, 2, reducing},
    {"ReduceLogSum", reduce_log_sum, 2, reducing},
    {"ReduceLogSumExp", reduce_log_sum_exp, 2, reducing},
    {"ReduceMax", reduce<Reduce::max>, 2, reducing},
    {"ReduceMean", reduce<Reduce::mean>, 2, reducing},
    {"ReduceMin", reduce<Reduce::min>, 2, reducing},
    {"ReduceProd", reduce<Reduce::prod>, 2, reducing},
    {"ReduceSum", reduce<Reduce::sum>, 2, reducing},
    {"ReduceSumSquare", sum_of<Unary::square>, 2, reducing},
    // ONNX Runtime's RMS norm, which it writes in ONNX's own domain.
    {"SimplifiedLayerNormalization", layer_norm<true>, 2, "axis epsilon stash_type"},
    {"Softmax", wide<along_rows<softmax>>, 1, "axis"},
    {"TopK", top_k, 2, "axis k largest sorted"},
};

}  // namespace

std::span<const Operator> reduction_operators() { return reduction_table; }

}  // namespace sprat::onnx
