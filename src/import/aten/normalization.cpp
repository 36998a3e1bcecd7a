// Softmax and the norms. Each norm also returns its statistics, whose nodes are dropped if nothing reads
// them.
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

// Applies a scale and a shift for each channel. Either may be none.
Value affine(Value x, Value scale, Value shift) {
  if (scale) x = x * along_axis(scale, 1, x.rank());
  return shift ? x + along_axis(shift, 1, x.rank()) : x;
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
  require(x.rank() >= 2 && groups > 0 && x.dims()[1] % groups == 0, "shape {} does not divide into {} groups",
          x.dims(), groups);
  const Value rows = ops::reshape(as_real(x), {x.dims()[0], groups, x.dims().product(1, x.rank()) / groups});
  const double epsilon = args.real(7);
  const Value normal = ops::reshape(ops::layer_norm(rows, {}, {}, {.epsilon = epsilon}), x.dims());
  const Value scale = parameter(args, 1, rows);
  const Value y = affine(normal, scale, parameter(args, 2, rows));
  const auto [mean, inverse] = statistics(rows, epsilon, {x.dims()[0], groups});
  return Item::List{ops::narrow(y, x.dtype()), mean, inverse};
}

// One multiplication and one addition by constants, which fold into a convolution before them.
Item batch_norm_with(Arguments& args, double epsilon) {
  const Value x = as_real(args.tensor(0));
  const Value weight = parameter(args, 1, x);
  const Value bias = parameter(args, 2, x);
  const Value mean = ops::cast(args.tensor(3), x.dtype());
  const Value inverse = ops::unary(Unary::rsqrt, ops::cast(args.tensor(4), x.dtype()) + epsilon);
  const Value scale = weight ? inverse * weight : inverse;
  const Value shift = bias ? bias - mean * scale : 0 - mean * scale;
  return Item::List{ops::narrow(affine(x, scale, shift), args[0].dtype()), {}, {}};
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
