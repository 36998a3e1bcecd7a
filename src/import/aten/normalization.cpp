// Softmax and the norms. Each norm also returns its statistics, whose nodes are dropped if nothing reads
// them.
#include "import/lower/normalization.h"
#include "import/aten/compose.h"

namespace sprat::aten {
namespace {

template <bool Log>
Item softmax(Arguments& args) {
  const Value x = args.tensor(0);
  const Value rows = ops::with_rank(as_real(x), std::max(x.rank(), 1));
  const Value y = ops::reshape(ops::softmax(rows, args.axis(1, x), {.log = Log}), x.dims());
  const bool half_to_float = args.flag(2);
  return half_to_float ? y : ops::narrow(y, x.dtype());
}

// The mean and one over the standard deviation along the last axis, in `shape`.
std::pair<Value, Value> statistics(Value rows, double epsilon, const Dims& shape) {
  const int last = rows.rank() - 1;
  const Value mean = ops::reduce(Reduce::mean, rows, last, last + 1);
  const Value variance = ops::reduce(Reduce::mean, ops::unary(Unary::square, rows - mean), last, last + 1);
  return {ops::reshape(mean, shape), ops::reshape(ops::unary(Unary::rsqrt, variance + epsilon), shape)};
}

Value parameter(const Arguments& args, size_t index, Value like) {
  return args.has(index) ? ops::cast(flattened(args.tensor(index)), like.dtype()) : Value();
}

Item layer_norm(Arguments& args) {
  const Value x = args.tensor(0);
  const Dims normalized = args.dims(1);
  const int first = x.rank() - normalized.rank();
  require(first >= 0 && part_of(x.dims(), first, x.rank()) == normalized, "shape {} does not end in {}",
          x.dims(), normalized);
  const Dims outer = part_of(x.dims(), 0, first);
  const Value rows = ops::reshape(as_real(x), joined(outer, {normalized.elements()}));
  const double epsilon = args.real(4);
  const Value scale = parameter(args, 2, rows);
  const Value y = ops::layer_norm(rows, scale, parameter(args, 3, rows), {.epsilon = epsilon});
  const auto [mean, inverse] = statistics(rows, epsilon, joined(outer, filled_shape(normalized.rank(), 1)));
  return Item::List{ops::narrow(ops::reshape(y, x.dims()), x.dtype()), mean, inverse};
}

Item group_norm(Arguments& args) {
  const Value x = args.tensor(0);
  const int64_t groups = args.integer(6);
  const double epsilon = args.real(7);
  const Value scale = args.tensor_or_none(1);
  const Value y = lower::group_norm(x, groups, scale, args.tensor_or_none(2), epsilon);
  const auto [mean, inverse] = statistics(in_groups(x, groups), epsilon, {x.dims()[0], groups});
  return Item::List{y, mean, inverse};
}

Item batch_norm_with(Arguments& args, double epsilon) {
  const Value x = args.tensor(0);
  const BatchNorm norm = {args.tensor_or_none(1), args.tensor_or_none(2), args.tensor(3), args.tensor(4),
                          epsilon};
  return Item::List{lower::batch_norm(x, norm), {}, {}};
}

Item batch_norm_for_inference(Arguments& args) { return batch_norm_with(args, args.real(6)); }

Item batch_norm(Arguments& args) {
  if (args.flag(5)) {
    fail(Code::unsupported, "this batch norm updates its statistics. Call model.eval() before exporting");
  }
  return batch_norm_with(args, args.real(7));
}

// With the batch's own statistics, which is how instance norm is exported.
Item batch_norm_without_statistics(Arguments& args) {
  const Value x = args.tensor(0);
  const Value by_channel = ops::move_axis(as_real(x), 1, 0);
  const Dim channels = by_channel.dims()[0];
  const Value rows = ops::reshape(by_channel, {channels, by_channel.dims().product(1, x.rank())});
  const double epsilon = args.real(5);
  const Value normal = ops::reshape(ops::layer_norm(rows, {}, {}, {.epsilon = epsilon}), by_channel.dims());
  const Value scale = parameter(args, 1, rows);
  const Value y = affine(ops::move_axis(normal, 0, 1), scale, parameter(args, 2, rows));
  const auto [mean, inverse] = statistics(rows, epsilon, {channels});
  return Item::List{ops::narrow(y, x.dtype()), mean, inverse};
}

constexpr Operator normalization_table[] = {
    {"aten::_log_softmax", "out", softmax<true>},
    {"aten::_native_batch_norm_legit", "out", batch_norm},
    {"aten::_native_batch_norm_legit", "no_stats_out", batch_norm_without_statistics},
    {"aten::_native_batch_norm_legit_no_training", "out", batch_norm_for_inference},
    {"aten::_softmax", "out", softmax<false>},
    {"aten::native_group_norm", "out", group_norm},
    {"aten::native_layer_norm", "out", layer_norm},
};

}  // namespace

std::span<const Operator> normalization_operators() { return normalization_table; }

}  // namespace sprat::aten
