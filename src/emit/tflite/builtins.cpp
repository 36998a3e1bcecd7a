// A Builtin's numbers are those of the schema's BuiltinOperator and BuiltinOptions.
#include "emit/tflite/builtins.h"

#include "emit/legalize/legalize.h"
#include "emit/moves.h"
#include "emit/resized_axis.h"
#include "ops/sizes.h"

namespace sprat::emit::tflite {
namespace builtins {
namespace {

constexpr Builtin average_pool_2d = {1, 5};
constexpr Builtin batch_matmul = {126, 101};
constexpr Builtin conv_2d = {3, 1};
constexpr Builtin grouped_conv_2d = {3, 1, 6};
constexpr Builtin cumsum = {128, 102};
constexpr Builtin depthwise_conv_2d = {4, 2, 2};
constexpr Builtin fully_connected = {9, 8, 5};
constexpr Builtin log_softmax = {50, 36};
constexpr Builtin max_pool_2d = {17, 5};
constexpr Builtin pad = {34, 22};
constexpr Builtin quantize = {114, 0};
constexpr Builtin relus[] = {{19, 0}, {20, 0}, {21, 0}};  // In the order of the fused activations.
constexpr Builtin resize_bilinear = {23, 15, 3};
constexpr Builtin resize_nearest_neighbor = {97, 74};
constexpr Builtin select_v2 = {123, 98};
constexpr Builtin slice = {65, 48};
constexpr Builtin softmax = {25, 9};
constexpr Builtin strided_slice = {45, 32};
constexpr Builtin topk_v2 = {48, 34};
constexpr Builtin transpose = {39, 26};

}  // namespace
}  // namespace builtins

namespace {

using Found = std::optional<Builtin>;

// The elements that a kernel takes, as bits.
constexpr unsigned reals = 1;
constexpr unsigned int32s = 2;
constexpr unsigned int64s = 4;
constexpr unsigned booleans = 8;
constexpr unsigned coded = 16;
constexpr unsigned small_integers = 32;
constexpr unsigned numeric = reals | int32s | int64s;

// A result without a Quant is computed on plain numbers, whatever its operands have.
unsigned kind_of_elements(Value x, Value node) {
  const DType dtype = x.dtype();
  if (dtype == DType::float32) return reals;
  if (dtype == DType::int32) return int32s;
  if (dtype == DType::int64) return int64s;
  if (dtype == DType::boolean) return booleans;
  if (dtype != DType::int8 && dtype != DType::uint8 && dtype != DType::int16) return 0;
  if (dtype == DType::int16 && x.quant().zero_point != 0) return 0;
  return node.quant() && x.quant() ? coded : small_integers;
}

template <class Kind>
struct Entry {
  Kind kind;
  Builtin builtin;
  unsigned takes;
};

constexpr Entry<Unary> unary_table[] = {
    {Unary::abs, {101, 78}, reals | coded},
    {Unary::neg, {59, 42}, numeric},
    {Unary::sign, {158, 123}, reals},
    {Unary::square, {92, 66}, reals},
    {Unary::ceil, {104, 0}, reals},
    {Unary::floor, {8, 0}, reals},
    {Unary::round, {116, 0}, reals},
    {Unary::logical_not, {87, 63}, booleans},
    {Unary::sigmoid, {14, 0}, reals | coded},
    {Unary::tanh, {28, 0}, reals | coded},
    {Unary::hardswish, {117, 91}, reals | coded},
    {Unary::gelu, {150, 116}, reals | coded},
    {Unary::gelu_tanh, {150, 116}, reals | coded},
    {Unary::leaky_relu, {98, 75}, reals | coded},
    {Unary::elu, {111, 0}, reals},
    {Unary::sqrt, {75, 0}, reals},
    {Unary::rsqrt, {76, 0}, reals | coded},
    {Unary::exp, {47, 33}, reals | coded},
    {Unary::log, {73, 0}, reals},
    {Unary::sin, {66, 0}, reals},
    {Unary::cos, {108, 84}, reals},
};

constexpr Entry<Binary> binary_table[] = {
    {Binary::add, builtins::add, numeric | coded},
    {Binary::subtract, {41, 28}, numeric | coded},
    {Binary::multiply, builtins::mul, numeric | coded},
    {Binary::divide, {42, 29}, reals | int32s},
    {Binary::floor_divide, builtins::floor_div, reals | int32s},
    {Binary::remainder, {95, 72}, numeric},
    {Binary::minimum, builtins::minimum, numeric | coded},
    {Binary::maximum, builtins::maximum, numeric | coded},
    {Binary::pow, {78, 56}, reals | int32s},
    {Binary::prelu, {54, 0}, reals | coded},
    {Binary::atan2, {156, 122}, reals},
    {Binary::bitwise_and, {86, 62}, booleans},
    {Binary::bitwise_or, {84, 60}, booleans},
    {Binary::bitwise_xor, {160, 125}, int32s},
    {Binary::shift_right, {161, 126}, int32s},
    {Binary::equal, {71, 53}, numeric | booleans},
    {Binary::not_equal, {72, 54}, numeric | booleans},
    {Binary::less, {58, 41}, numeric},
    {Binary::less_equal, {63, 46}, numeric},
    {Binary::greater, {61, 44}, numeric},
    {Binary::greater_equal, {62, 45}, numeric},
};

constexpr Entry<Reduce> reduce_table[] = {
    {Reduce::sum, {74, 27}, numeric | coded},   {Reduce::mean, {40, 27}, reals | coded},
    {Reduce::prod, {81, 27}, numeric},          {Reduce::min, {89, 27}, numeric | coded},
    {Reduce::max, {82, 27}, numeric | coded},   {Reduce::min, {140, 27}, booleans},
    {Reduce::max, {91, 27}, booleans},          {Reduce::argmin, {79, 57}, reals | int32s},
    {Reduce::argmax, {56, 40}, reals | int32s},
};

template <class Kind, size_t Count>
Found look_up(const Entry<Kind> (&table)[Count], Kind kind, unsigned elements) {
  for (const Entry<Kind>& entry : table) {
    if (entry.kind == kind && (entry.takes & elements) != 0) return entry.builtin;
  }
  return {};
}

Found only_if(bool holds, const Builtin& builtin) { return holds ? Found(builtin) : std::nullopt; }

Found unary_builtin(Value node, unsigned elements) {
  const auto& attrs = node.attrs<UnaryAttrs>();
  if (attrs.kind == Unary::elu && (attrs.alpha != 1 || attrs.beta != 1)) return {};
  if (attrs.kind != Unary::clamp) return look_up(unary_table, attrs.kind, elements);
  const int8_t activation = fused_activation({attrs.alpha, attrs.beta}, node).value_or(0);
  const bool has_kernel = elements == reals || (elements == coded && node.dtype() != DType::int16);
  return activation != 0 && has_kernel ? Found(builtins::relus[activation - 1]) : std::nullopt;
}

// Most kernels broadcast only four axes.
bool can_broadcast(Value node) {
  return node.rank() <= 4 ||
         std::ranges::all_of(node->inputs, [&](Value x) { return same(x.dims(), node.dims()); });
}

Found binary_builtin(Value node, unsigned elements) {
  const Binary kind = node.attrs<BinaryAttrs>().kind;
  const bool fuses = kind <= Binary::divide && (elements & (reals | coded)) != 0;
  if (!fuses && !bounds_of(node).unbounded()) return {};
  if (!can_broadcast(node) && (kind > Binary::multiply || node.rank() > 6)) return {};
  return look_up(binary_table, kind, elements);
}

Found pool_builtin(Value node) {
  const auto& attrs = node.attrs<PoolAttrs>();
  const PaddingRule rule = padding_rule(node, attrs.rows, attrs.columns);
  if (rule == PaddingRule::other || attrs.rows.dilation != 1 || attrs.columns.dilation != 1) return {};
  if (node.is(ops::max_pool_op)) return builtins::max_pool_2d;
  const bool has_open_ceiling = attrs.ceil_mode != 0 && !is_fixed(node.input(0).dims());
  return only_if(
      attrs.divisor == 0 && !has_open_ceiling && (rule == PaddingRule::valid || attrs.count_padding == 0),
      builtins::average_pool_2d);
}

Found resize_builtin(Value node) {
  const ResizedAxis rows(node, 1);
  const ResizedAxis columns(node, 2);
  if (passes::only_moves_elements(node))
    return only_if(rows.repeats_pixels() && columns.repeats_pixels(), builtins::resize_nearest_neighbor);
  return only_if(rows.steps_by_ratio_of_sizes() && columns.steps_by_ratio_of_sizes(),
                 builtins::resize_bilinear);
}

Found layer_builtin(Value node, unsigned elements) {
  if (elements != (node.quant() ? coded : reals) || node.input(1).is_empty()) return {};
  if (!node.is(ops::conv_op)) return only_if(node->inputs.size() <= 4, builtins::fully_connected);
  const auto& attrs = node.attrs<ConvAttrs>();
  if (padding_rule(node, attrs.rows, attrs.columns) == PaddingRule::other) return {};
  return is_depthwise(node) ? builtins::depthwise_conv_2d
         : attrs.groups > 1 ? builtins::grouped_conv_2d
                            : builtins::conv_2d;
}

Found conversion_builtin(Value node) {
  const Value x = node.input(0);
  const auto has_codes = [](Value each) { return kind_of_elements(each, each) == coded; };
  if (node.is(ops::dequantize_op)) return only_if(has_codes(x), builtins::dequantize);
  if (node.is(ops::quantize_op)) {
    const auto& attrs = node.attrs<QuantizeAttrs>();
    const CodeRange range = code_range(node.dtype());
    return only_if(has_codes(node) && attrs.min == range.min && attrs.max == range.max, builtins::quantize);
  }
  const auto is_known = [](DType dtype) { return dtype != DType::uint4 && dtype != DType::uint64; };
  return only_if(is_known(x.dtype()) && is_known(node.dtype()), builtins::cast);
}

Found move_builtin(Value node, unsigned elements) {
  if (elements == 0) return {};
  if (node.is(ops::transpose_op)) return only_if(node.rank() <= 6, builtins::transpose);
  // TFLite Micro joins no more.
  if (node.is(ops::concat_op)) return only_if(node->inputs.size() <= 10, builtins::concatenation);
  if (node.is(ops::gather_op)) return only_if(node.attrs<IndexAttrs>().wrap_negative == 0, builtins::gather);
  if (node.is(ops::pad_op)) {
    const bool fills_zeros = passes::pad_value(node) == node.quant().zero_point;
    return only_if(node.rank() <= 5 && (elements & (numeric | coded)) != 0,
                   fills_zeros ? builtins::pad : builtins::padv2);
  }
  if (node.is(ops::slice_op)) return only_if(node.rank() <= 5, builtins::slice);
  if (!node.is(ops::strided_op)) return {};
  if (node.rank() <= 5 && cut_of(node)) return builtins::strided_slice;
  return only_if(repeated_shape(node).has_value(), builtins::broadcast_to);
}

}  // namespace

std::optional<int8_t> fused_activation(const Bounds& bounds, Value node) {
  constexpr Bounds activations[] = {{}, {.min = 0}, {-1, 1}, {0, 6}};
  const auto ends = [&](const Bounds& of) {
    if (!node.quant()) return std::pair<double, double>(of.min, of.max);
    const CodeRange range = code_bounds(of, {node.dtype(), {}, node.quant()});
    return std::pair<double, double>(range.min, range.max);
  };
  const auto* found = std::ranges::find(activations, ends(bounds), ends);
  return found == std::end(activations) ? std::nullopt
                                        : std::optional(static_cast<int8_t>(found - activations));
}

std::optional<Builtin> builtin_for(Value node) {
  if (node.is(ops::sizes_op)) return builtins::cast;
  if (node.is(ops::iota_op)) return only_if((kind_of_elements(node, node) & numeric) != 0, builtins::range);
  if (node->inputs.empty() || !fused_activation(bounds_of(node), node)) return {};
  const Value x = node.input(0);
  if (node.is(ops::view_op))
    return only_if(x.dtype() == node.dtype() && x.dtype() != DType::uint4, builtins::reshape);
  if (node.is(ops::cast_op) || node.is(ops::quantize_op) || node.is(ops::dequantize_op))
    return conversion_builtin(node);
  const unsigned elements = kind_of_elements(node.is(ops::where_op) ? node.input(1) : x, node);
  const bool is_real = (elements & (reals | coded)) != 0;
  const bool is_numeric = (elements & numeric) != 0;
  if (passes::is_layer(node) || node.is(ops::dynamic_linear_op)) return layer_builtin(node, elements);
  if (node.is(ops::unary_op)) return unary_builtin(node, elements);
  if (node.is(ops::binary_op)) return binary_builtin(node, elements);
  if (node.is(ops::where_op))
    return only_if((is_numeric || elements == booleans) && can_broadcast(node), builtins::select_v2);
  if (node.is(ops::max_pool_op) || node.is(ops::avg_pool_op))
    return is_real ? pool_builtin(node) : std::nullopt;
  if (node.is(ops::resize_op)) return is_real ? resize_builtin(node) : std::nullopt;
  if (node.is(ops::matmul_op)) return only_if(is_real && node.rank() <= 5, builtins::batch_matmul);
  if (node.is(ops::cumsum_op)) return only_if(is_numeric, builtins::cumsum);
  if (node.is(ops::argsort_op))
    return only_if(is_numeric && node.attrs<ArgsortAttrs>().descending != 0, builtins::topk_v2);
  if (node.is(ops::softmax_op)) {
    const auto& attrs = node.attrs<SoftmaxAttrs>();
    return only_if(is_real && attrs.zero_masked_rows == 0,
                   attrs.log != 0 ? builtins::log_softmax : builtins::softmax);
  }
  if (!node.is(ops::reduce_op)) return move_builtin(node, elements);
  const auto& attrs = node.attrs<ReduceAttrs>();
  if (attrs.last == attrs.first || (attrs.kind >= Reduce::argmin && attrs.last != attrs.first + 1)) return {};
  return look_up(reduce_table, attrs.kind, elements);
}

}  // namespace sprat::emit::tflite
