// Operators that work along axes.
#include "import/tflite/operators.h"

namespace sprat::tflite {
namespace {

template <Reduce Function>
Results reduce(const NodeView& node) {
  const bool picks = Function == Reduce::min || Function == Reduce::max;
  const Value x = picks && node[0].quant() == carried_quant(node.result()) ? node[0] : node.real(0);
  return ops::reduce_axes(Function, x, axes_of(node, 1, x.rank()), node.options.flag(0));
}

template <Reduce Function>
Results position_of(const NodeView& node) {
  const Value places =
      ops::reduce_axes(Function, node[0], {checked_axis(node.size(1), node[0].rank())}, false);
  return ops::cast(places, node.result().dtype());
}

Results cumulative_sum(const NodeView& node) {
  const int64_t axis = checked_axis(node.size(1), node[0].rank());
  const auto turned = [&](Value x) {
    return node.options.flag(1) && !x.is_empty() ? reversed_along(x, axis) : x;
  };
  Value x = turned(node.real(0));
  const Dims none = filled_shape(x.rank(), 0);
  if (node.options.flag(0) && !x.is_empty())
    x = ops::pad(x, with_dim(none, axis, 1), with_dim(none, axis, -1));
  return turned(ops::cumsum(x, axis));
}

Results top_k(const NodeView& node) {
  const int64_t axis = checked_axis(-1, node[0].rank());
  const Value places = ops::argsort(node[0], axis, node.size(1), true);
  return std::vector{ops::gather_elements(node[0], places, {.axis = axis}),
                     ops::cast(places, node.result(1).dtype())};
}

Results softmax(const NodeView& node) {
  return ops::softmax(node.real(0) * node.options.number<float>(0), checked_axis(-1, node[0].rank()));
}

Results log_softmax(const NodeView& node) {
  return ops::softmax(node.real(0), checked_axis(-1, node[0].rank()), {.log = 1});
}

Results l2_normalize(const NodeView& node) {
  constexpr double least_norm = 1e-6;
  const Value x = node.real(0);
  const Value squares = ops::reduce_axes(Reduce::sum, x * x, {checked_axis(-1, x.rank())}, true);
  return x / ops::clamp(ops::unary(Unary::sqrt, squares), {.min = least_norm});
}

constexpr Operator reduction_table[] = {
    {"ARG_MAX", position_of<Reduce::argmax>},
    {"ARG_MIN", position_of<Reduce::argmin>},
    {"CUMSUM", cumulative_sum},
    {"L2_NORMALIZATION", l2_normalize},
    {"LOG_SOFTMAX", log_softmax},
    {"MEAN", reduce<Reduce::mean>},
    {"REDUCE_ALL", reduce<Reduce::min>},
    {"REDUCE_ANY", reduce<Reduce::max>},
    {"REDUCE_MAX", reduce<Reduce::max>},
    {"REDUCE_MIN", reduce<Reduce::min>},
    {"REDUCE_PROD", reduce<Reduce::prod>},
    {"SOFTMAX", softmax},
    {"SUM", reduce<Reduce::sum>},
    {"TOPK_V2", top_k},
};

}  // namespace

std::span<const Operator> reduction_operators() { return reduction_table; }

}  // namespace sprat::tflite
