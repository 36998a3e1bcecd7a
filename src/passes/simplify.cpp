// Drops work that changes nothing or is done twice, and gives each idiom one spelling for the other passes.
#include <cmath>
#include <map>

#include "ops/elements.h"
#include "passes/exposure.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace sprat::passes {
namespace {

// Whether every value of one dtype is a value of the other.
bool fits_in(DType from, DType to) {
  if (from == DType::boolean) return true;
  if (to == DType::boolean || bit_width(to) <= bit_width(from)) return false;
  if (is_float(from)) return is_float(to);
  if (is_float(to)) return to == DType::float32 || to == DType::float64;
  return to == DType::int16 || to == DType::int32 || to == DType::int64;
}

Value simplify_cast(Value node) {
  const Value x = node.input(0);
  const bool round_trip = x.is(ops::cast_op) && x.input(0).dtype() == node.dtype();
  return round_trip && fits_in(node.dtype(), x.dtype()) ? ops::retag(x.input(0), {}) : Value();
}

Value simplify_quantize(Value node) {
  const Value x = node.input(0);
  if (!x.is(ops::dequantize_op) || x.input(0).open_type() != node.open_type() || bit_width(node.dtype()) > 16)
    return {};
  const auto& attrs = node.attrs<QuantizeAttrs>();
  const CodeRange range = code_range(node.dtype());
  // A scale so large that dequantizing overflows would not bring the codes back.
  const bool restores = attrs.min == range.min && attrs.max == range.max && node.quant().scale < 1e30F;
  return restores ? x.input(0) : Value();
}

Value simplify_slice(Value node) {
  const Value x = node.input(0);
  Dims starts = ops::starts_of(node);
  if (x.is(ops::slice_op)) {
    for (int axis = 0; axis < x.rank(); ++axis) starts[axis] += ops::starts_of(x)[axis];
    return ops::slice(x.input(0), starts, node.dims());
  }
  if (!x.is(ops::concat_op)) return {};
  const int64_t axis = x.attrs<ConcatAttrs>().axis;
  for (const Value part : x->inputs) {
    if (starts[axis] >= 0 && starts[axis] + node.dims()[axis] <= part.dims()[axis]) {
      return ops::slice(part, starts, node.dims());
    }
    starts[axis] -= part.dims()[axis];
  }
  return {};
}

Value simplify_gather(Value node) {
  const Value x = node.input(0);
  const auto& attrs = node.attrs<IndexAttrs>();
  const std::optional<double> given = scalar_of(node.input(1));
  if (!given || node.input(1).elements() != 1) return {};
  if (std::fabs(*given) > INT32_MAX) return {};
  const Dim extent = x.dims()[attrs.axis];
  const Dim index = static_cast<int64_t>(*given) + (*given < 0 && attrs.wrap_negative != 0 ? extent : 0);
  if (index < 0 || index >= extent) return {};
  return ops::reshape(ops::slice_axis(x, attrs.axis, index, 1), node.dims());
}

// The tensor that a `broadcast_to` repeats, at the same rank; or the value itself.
Value before_broadcast(Value value) {
  const Value repeated = under_reshape(value);
  if (!repeated.is(ops::strided_op) || repeated.dims() != value.dims()) return value;
  const Dims strides = ops::strides_of(repeated).strides;
  Dims shape = value.dims();
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (strides[axis] == 0) shape[axis] = 1;
  }
  const Value source = repeated.input(0);
  const bool whole = shape.elements() == source.elements() && strides == broadcast_strides(shape);
  return whole ? ops::reshape(source, shape) : value;
}

// An operator that broadcasts needs no copy made for it.
Value drop_broadcasts(Value node) {
  if (std::ranges::none_of(node->inputs, [](Value x) { return x.is(ops::strided_op); })) return {};
  std::vector<Value> operands = node->inputs;
  std::ranges::transform(operands, operands.begin(), before_broadcast);
  if (operands == node->inputs) return {};
  Dims shape;
  for (const Value operand : operands) shape = broadcast_shapes(shape, operand.dims());
  return ops::broadcast_to(rebuild(node, std::move(operands), node.open_type().with_shape(shape)),
                           node.dims());
}

// Whether no element can be below zero, or be -0.
bool has_no_minus_sign(Value x, int depth = 0) {
  constexpr int deepest = 6;
  if (const std::optional<double> scalar = scalar_of(x)) return !std::signbit(*scalar);
  if (is_unary(x, Unary::square) || is_unary(x, Unary::abs) || is_unary(x, Unary::exp)) return true;
  if (depth == deepest) return false;
  const auto inherits = [&](Value operand) { return has_no_minus_sign(operand, depth + 1); };
  if (is_binary(x, Binary::add) || is_binary(x, Binary::multiply))
    return std::ranges::all_of(x->inputs, inherits);
  return (only_moves_elements(x) || x.is(ops::reduce_op)) && inherits(x.input(0));
}

// A root keeps the sign of -0, and is NaN for minus infinity; a power takes both as positive.
Value root_as_power(Unary kind, Value x) {
  if (has_no_minus_sign(x)) return ops::unary(kind, x);
  const Value lowest = ops::binary(Binary::equal, x, Bounds().min);
  return ops::unary(Unary::abs, ops::unary(kind, ops::where(lowest, ops::unary(Unary::abs, x), x)));
}

Value simplify_power(Value x, double exponent) {
  if (exponent == 1) return x;
  if (exponent == 2) return ops::unary(Unary::square, x);
  if (exponent == 3) return ops::binary(Binary::multiply, ops::unary(Unary::square, x), x);
  if (exponent == 0.5) return root_as_power(Unary::sqrt, x);
  if (exponent == -0.5) return root_as_power(Unary::rsqrt, x);
  return exponent == -1 ? ops::unary(Unary::reciprocal, x) : Value();
}

// For floats.
Value with_scalar(Binary kind, Value x, double scalar, Exposure exposure) {
  if (std::isnan(scalar)) return {};
  // Adding zero turns -0 into 0, which a division can tell.
  if (kind == Binary::add || kind == Binary::subtract)
    return scalar == 0 && exposure != Exposure::direct ? x : Value();
  if (kind == Binary::multiply || kind == Binary::divide) return scalar == 1 ? x : Value();
  if (kind == Binary::maximum) return ops::clamp(x, {.min = scalar});
  if (kind == Binary::minimum) return ops::clamp(x, {.max = scalar});
  if (kind == Binary::prelu) return ops::unary(Unary::leaky_relu, x, scalar);
  return kind == Binary::pow ? simplify_power(x, scalar) : Value();
}

// Attention masks start as a constant that allows everything.
bool is_all_true(Value value) {
  constexpr int64_t most_elements = 1 << 20;
  if (!value.is_constant() || value.dtype() != DType::boolean || value.elements() > most_elements)
    return false;
  return evaluate(value).text().find('\0') == std::string_view::npos;
}

Value simplify_binary(Value node, Exposure exposure) {
  if (const Value direct = drop_broadcasts(node)) return direct;
  const auto& [kind, bounds] = node.attrs<BinaryAttrs>();
  const Value a = node.input(0);
  const Value b = node.input(1);
  const bool commutes = kind == Binary::add || kind == Binary::multiply || kind == Binary::minimum ||
                        kind == Binary::maximum || kind == Binary::bitwise_and;
  // Constants go second.
  if (commutes && a.is_constant() && !b.is_constant()) return rebuild(node, {b, a}, node.open_type());
  if (kind == Binary::bitwise_and && bounds.unbounded() && is_all_true(b))
    return ops::broadcast_to(a, node.dims());
  if (!is_float(node.dtype()) || a.dims() != node.dims()) return {};
  Value result;
  if (kind == Binary::multiply && a == b) result = ops::unary(Unary::square, a);
  if (const std::optional<double> scalar = scalar_of(b)) result = with_scalar(kind, a, *scalar, exposure);
  return result ? ops::clamp(result, bounds) : Value();
}

// b with its last two axes swapped, where a transpose has just turned them. That one then moves whole rows,
// which is cheaper, or nothing at all.
Value before_turning(Value b) {
  const Value turned = under_reshape(b);
  if (!turned.is(ops::transpose_op) || b.is_constant() || !has_one_reader(b) || !has_one_reader(turned))
    return {};
  const int last = turned.rank() - 1;
  Shape order = turned.attrs<TransposeAttrs>().order;
  Dims shape = b.dims();
  if (order[last - 1] != last || turned.dims()[last] != shape.back() ||
      turned.dims()[last - 1] != shape[b.rank() - 2]) {
    return {};
  }
  std::swap(order[last - 1], order[last]);
  std::swap(shape[b.rank() - 2], shape[b.rank() - 1]);
  b.graph().continue_layer(turned);
  return ops::reshape(ops::transpose(turned.input(0), order), shape);
}

Value simplify_matmul(Value node) {
  const Value a = node.input(0);
  const Value b = node.input(1);
  const bool transposed = node.attrs<MatmulAttrs>().transposed_b != 0;
  const int rank = node.rank();
  if (const Value rows = before_turning(b)) {
    node.graph().continue_layer(node);
    return ops::matmul(a, rows, !transposed);
  }
  if (!b.is(ops::strided_op)) return {};
  const Value shared = before_broadcast(b);
  const auto matrix = [&](Value x) { return std::pair(x.dims()[rank - 2], x.dims()[rank - 1]); };
  if (shared == b || matrix(shared) != matrix(b)) return {};
  return ops::broadcast_to(ops::matmul(a, shared, transposed), node.dims());
}

// Layers pack their weights ahead of time, so one with weights from the input is a matrix product.
Value simplify_linear(Value node) {
  const Value x = node.input(0);
  const Value bias = node.input(2);
  if (x.dtype() != DType::float32 || (node.input(1).is_constant() && bias.is_constant())) return {};
  const Value rows = ops::reshape(x, {x.dims().product(0, x.rank() - 1), x.dims().back()});
  const Value products = node.input(1).is_constant() ? ops::linear(rows, {node.input(1)})
                                                     : ops::matmul(rows, node.input(1), true);
  return ops::binary(Binary::add, ops::reshape(products, node.dims()), bias, node.attrs<ConvAttrs>().bounds);
}

Value simplify_avg_pool(Value node) {
  const auto& attrs = node.attrs<PoolAttrs>();
  const Value x = node.input(0);
  const auto covers = [](const Window& window, Dim extent) {
    return window.size == extent && window.span() == extent && window.pad_before == 0 &&
           window.pad_after == 0;
  };
  if (!is_float(x.dtype()) || x.dims()[1].is_open() || x.dims()[2].is_open() || attrs.divisor != 0 ||
      node.dims().product(1, 3) != 1 || !covers(attrs.rows, x.dims()[1]) ||
      !covers(attrs.columns, x.dims()[2])) {
    return {};
  }
  return ops::clamp(ops::reduce(Reduce::mean, x, 1, 3), attrs.bounds);
}

// Over one element.
Value simplify_reduce(Value node) {
  const Value x = node.input(0);
  if (node.dims() != x.dims() || x.quant()) return {};
  return node.attrs<ReduceAttrs>().kind >= Reduce::argmin ? ops::full(node.graph(), node.open_type(), 0) : x;
}

Value simplify_node(Value node, Exposure exposure) {
  const Value x = node.input(0);
  if (node.is_empty()) {
    if (node.is(ops::view_op) && x.is_constant()) return {};
    return ops::reshape(node.graph().constant({node.dtype(), {0}, node.quant()}, {}), node.dims());
  }
  if (node.is(ops::view_op) && (x.is(ops::view_op) || x.open_type() == node.open_type()))
    return ops::view(x, node.open_type());
  if (node.is(ops::flip_sign_op) && x.is(ops::flip_sign_op)) return x.input(0);
  if (node.is(ops::cast_op)) return simplify_cast(node);
  if (node.is(ops::quantize_op)) return simplify_quantize(node);
  if (node.is(ops::slice_op)) return simplify_slice(node);
  if (node.is(ops::gather_op)) return simplify_gather(node);
  if (node.is(ops::binary_op)) return simplify_binary(node, exposure);
  if (node.is(ops::where_op) || node.is(ops::quantized_binary_op)) return drop_broadcasts(node);
  if (node.is(ops::matmul_op)) return simplify_matmul(node);
  if (node.is(ops::linear_op)) return simplify_linear(node);
  if (node.is(ops::avg_pool_op)) return simplify_avg_pool(node);
  if (node.is(ops::reduce_op)) return simplify_reduce(node);
  return {};
}

// Equal for nodes that compute the same thing from the same operands.
std::vector<uint64_t> identity_of(Value node) {
  std::vector<uint64_t> key = {reinterpret_cast<uintptr_t>(node->op), static_cast<uint64_t>(node.dtype()),
                               std::bit_cast<uint64_t>(node.quant()), node->inputs.size()};
  for (const Value operand : node->inputs) {
    key.push_back(operand.is_constant() || operand->from_sizes ? operand->fingerprint.low : operand->id);
    key.push_back(operand->fingerprint.high);
  }
  key.insert(key.end(), node->attributes.begin(), node->attributes.end());
  for (const Dim word : node->open_attributes) key.push_back(word.identity().second);
  for (const Dim dim : node.dims())
    key.insert(key.end(), {static_cast<uint64_t>(dim.hint()), dim.identity().second});
  return key;
}

}  // namespace

bool simplify(Graph& graph) {
  std::map<std::vector<uint64_t>, Value> known;
  const std::vector<Exposure> exposed = exposures(graph, graph.schedule());
  return rewrite(graph, [&](Value node) {
    const Exposure exposure = exposed[node->id];
    // A rule may hand back a new node to which another applies.
    constexpr int most_steps = 3;
    for (int step = 0; step < most_steps; ++step) {
      const Value simpler = simplify_node(node, exposure);
      if (!simpler) break;
      node = simpler;
      if (node->uses > 0 || node.is_constant() || node->inputs.empty()) return node;
    }
    return known.try_emplace(identity_of(node), node).first->second;
  });
}

}  // namespace sprat::passes
