#include "ops/sizes.h"

#include <numeric>

#include "graph/symbols.h"
#include "ops/elements.h"
#include "ops/ops.h"

namespace sprat {
namespace {

using Sizes = std::vector<Dim>;

Status run_sizes(const Call& call) {
  std::memcpy(call.out.data, call.attributes, call.out.bytes());
  return Status::ok;
}

template <class T>
std::vector<T> elements_in(const TensorType& type, const Bytes& bytes) {
  std::vector<T> values(static_cast<size_t>(type.elements()));
  load({type, const_cast<std::byte*>(bytes.data())}, 0, 1, std::ssize(values), values.data());
  return values;
}

// Whether a dtype holds the size exactly, and with room for one more sum or product in 64 bits.
bool holds(DType dtype, Dim size) {
  const int64_t limit = dtype == DType::float32 ? 1 << 24 : INT32_MAX;
  return size >= -limit && size <= limit;
}

bool can_hold_sizes(const Value value) {
  constexpr DType dtypes[] = {DType::int64, DType::int32, DType::boolean, DType::float32, DType::float64};
  return !value->open && !value.quant() && std::ranges::count(dtypes, value.dtype()) != 0 &&
         value.type().elements() <= most_sizes;
}

std::optional<Sizes> constant_sizes(Value constant) {
  const Bytes bytes = evaluate(constant);
  const auto is_whole = [](double x) { return x == std::rint(x) && std::fabs(x) <= INT32_MAX; };
  if (is_float(constant.dtype()) &&
      !std::ranges::all_of(elements_in<double>(constant.type(), bytes), is_whole))
    return std::nullopt;
  const std::vector<int64_t> integers = elements_in<int64_t>(constant.type(), bytes);
  return Sizes(integers.begin(), integers.end());
}

// Runs an operator that only moves elements on their numbers. Operands from `data` on are indices.
std::optional<Sizes> moved(Value node, const std::vector<Sizes>& operands, size_t data) {
  Sizes pool;
  std::vector<std::vector<int64_t>> numbers;
  std::vector<TensorView> views;
  for (size_t i = 0; i < operands.size(); ++i) {
    std::vector<int64_t>& own = numbers.emplace_back();
    for (const Dim element : operands[i]) {
      if (i >= data && element.is_open()) return std::nullopt;
      own.push_back(i < data ? std::ssize(pool) : element.hint());
      pool.push_back(element);
    }
    views.push_back({{DType::int64, node.input(i).shape()}, own.data()});
  }
  std::vector<int64_t> places(static_cast<size_t>(node.type().elements()));
  const Call call = {node->attributes.data(), views, {{DType::int64, node.shape()}, places.data()}};
  if (!places.empty() && node->op->reference(call) != Status::ok) return std::nullopt;
  Sizes result;
  for (const int64_t place : places) result.push_back(pool[place]);
  return result;
}

// Of two open sizes, such as a picture's sides, either may be the smaller from call to call.
Dim least_of(Dim a, Dim b) { return a.is_open() && b.is_open() ? Symbols::minimum(a, b) : smaller(a, b); }

std::optional<Dim> apply(Binary kind, DType dtype, Dim a, Dim b) {
  // clang-format off
  switch (kind) {
    case Binary::minimum: return least_of(a, b);
    case Binary::maximum: return a.is_open() && b.is_open() ? a + b - least_of(a, b) : std::max(a, b);
    case Binary::equal: return a == b ? 1 : 0;
    case Binary::not_equal: return a != b ? 1 : 0;
    case Binary::less: return a < b ? 1 : 0;
    case Binary::less_equal: return a <= b ? 1 : 0;
    case Binary::greater: return a > b ? 1 : 0;
    case Binary::greater_equal: return a >= b ? 1 : 0;
    default: break;
  }
  if (dtype == DType::boolean || !holds(dtype, a) || !holds(dtype, b)) return std::nullopt;
  switch (kind) {
    case Binary::add: return a + b;
    case Binary::subtract: return a - b;
    case Binary::multiply: return a * b;
    default: break;
  }
  // clang-format on
  if (kind < Binary::divide || kind > Binary::remainder || a < 0 || b <= 0) return std::nullopt;
  if (kind == Binary::divide && is_float(dtype)) return exact_quotient(a, b);
  return kind <= Binary::floor_divide ? a / b : a % b;
}

std::optional<Dim> apply_elementwise(Value node, const Dim* x) {
  if (node.is(ops::where_op)) return x[0] != 0 ? x[1] : x[2];
  if (node.is(ops::cast_op)) return node.dtype() != DType::boolean ? x[0] : Dim(x[0] != 0 ? 1 : 0);
  if (node.is(ops::binary_op)) {
    const auto& [kind, bounds] = node.attrs<BinaryAttrs>();
    return bounds.unbounded() ? apply(kind, node.input(0).dtype(), x[0], x[1]) : std::nullopt;
  }
  const Unary kind = node.attrs<UnaryAttrs>().kind;
  if (kind == Unary::logical_not) return x[0] == 0 ? 1 : 0;
  if (kind >= Unary::ceil && kind <= Unary::trunc) return x[0];
  if ((kind != Unary::neg && kind != Unary::abs) || is_float(node.dtype()) || !holds(node.dtype(), x[0]))
    return std::nullopt;
  return kind == Unary::neg || x[0] < 0 ? -x[0] : x[0];
}

std::optional<Sizes> computed(Value node, const std::vector<Sizes>& operands) {
  const Shape& shape = node.shape();
  Sizes result;
  for (int64_t at = 0; at < shape.elements(); ++at) {
    Dim arguments[3];
    for (size_t i = 0; i < operands.size(); ++i) {
      const Shape strides = broadcast_strides(node.input(i).shape());
      int64_t place = 0;
      for (int axis = 0; axis < shape.rank(); ++axis)
        place += at / shape.product(axis + 1, shape.rank()) % shape[axis] * strides[axis];
      arguments[i] = operands[i][place];
    }
    const std::optional<Dim> element = apply_elementwise(node, arguments);
    if (!element || (node.dtype() != DType::int64 && !holds(node.dtype(), *element))) return std::nullopt;
    // A float's zero has a sign, which a size has not.
    if (is_float(node.dtype()) && !node.is(ops::cast_op) && *element == 0) return std::nullopt;
    result.push_back(*element);
  }
  return result;
}

std::optional<Sizes> reduced(Value node, const Sizes& elements) {
  constexpr Binary steps[] = {Binary::add, Binary::atan2, Binary::multiply, Binary::minimum, Binary::maximum};
  const Reduce kind = node.attrs<ReduceAttrs>().kind;
  if (node.type().elements() != 1 || elements.empty() || node.dtype() != DType::int64 || kind > Reduce::max)
    return std::nullopt;
  std::optional<Dim> total = elements[0];
  for (size_t i = 1; i < elements.size() && total; ++i)
    total = apply(steps[static_cast<size_t>(kind)], DType::int64, *total, elements[i]);
  return total ? std::optional(Sizes{*total}) : std::nullopt;
}

struct Search {
  int budget = 64;  // The nodes that may still be visited. Importers fold as they go, so recipes are short.
  bool may_observe = false;
};

std::optional<Sizes> sizes_in(Value value, Search& search);

bool is_cast_to_integer(Value value) {
  return value.is(ops::cast_op) && is_float(value.input(0).dtype()) && !is_float(value.dtype()) &&
         value.dtype() != DType::boolean;
}

// A quotient of floats that is rounded to a whole number, as where a picture is padded to a multiple of 32.
// Below 2^24, rounding the division cannot reach the next whole number.
std::optional<Sizes> rounded_quotient(Value value, Search& search) {
  const Unary kind = value.is(ops::unary_op) ? value.attrs<UnaryAttrs>().kind : Unary::clamp;
  if (kind != Unary::ceil && kind != Unary::floor && !is_cast_to_integer(value)) return std::nullopt;
  const Value ratio = value.input(0);
  if (!ratio.is(ops::binary_op) || ratio.attrs<BinaryAttrs>().kind != Binary::divide ||
      !is_float(ratio.dtype()) || !ratio.attrs<BinaryAttrs>().bounds.unbounded() ||
      !ratio.input(1).is_constant())
    return std::nullopt;
  std::optional<Sizes> sizes = sizes_in(ratio.input(0), search);
  const std::optional<Sizes> divisor = sizes_in(ratio.input(1), search);
  if (!sizes || !divisor || divisor->size() != 1 || divisor->front() <= 0) return std::nullopt;
  for (Dim& size : *sizes) {
    if (size <= 0 || !holds(DType::float32, size) || !holds(DType::float32, divisor->front()))
      return std::nullopt;
    size = kind == Unary::ceil ? ceil_div(size, divisor->front()) : size / divisor->front();
  }
  return sizes;
}

std::optional<Sizes> worked_out(Value value, Search& search) {
  if (value.is(ops::sizes_op)) {
    Sizes elements;
    for (size_t i = 0; i < value->attributes.size(); ++i) elements.push_back(value->word(i));
    return elements;
  }
  if (--search.budget < 0 || !can_hold_sizes(value)) return std::nullopt;
  if (value.is_constant()) return constant_sizes(value);
  if (!value->from_sizes) return std::nullopt;
  if (std::optional<Sizes> rounded = rounded_quotient(value, search)) return rounded;
  std::vector<Sizes> operands;
  for (const Value operand : value->inputs) {
    std::optional<Sizes> elements = sizes_in(operand, search);
    if (!elements) return std::nullopt;
    operands.push_back(std::move(*elements));
  }
  const auto is_any = [&](std::initializer_list<const Op*> kinds) {
    return std::ranges::count(kinds, value->op) != 0;
  };
  if (value.is(ops::view_op) && value.dtype() == value.input(0).dtype()) return operands[0];
  if (is_any({&ops::slice_op, &ops::strided_op, &ops::transpose_op, &ops::concat_op}))
    return moved(value, operands, operands.size());
  if (value.is(ops::gather_op)) return moved(value, operands, 1);
  if (value.is(ops::reduce_op)) return reduced(value, operands[0]);
  if (is_any({&ops::unary_op, &ops::binary_op, &ops::where_op, &ops::cast_op}))
    return computed(value, operands);
  return std::nullopt;
}

// For a value that is one which has been observed, plus small constants. So the two ends of a slice keep
// their distance, and cost one stop.
std::optional<Sizes> shifted_observation(Value value, int depth = 0) {
  constexpr int deepest = 4;
  if (value.dtype() != DType::int64 || value->open || depth > deepest) return std::nullopt;
  if (value->observation) {
    const Sizes& sizes = value.graph().observations[*value->observation].sizes;
    return sizes.empty() ? std::nullopt : std::optional(sizes);
  }
  if (value.is(ops::view_op)) return shifted_observation(value.input(0), depth + 1);
  if (!value.is(ops::binary_op)) return std::nullopt;
  const auto& [kind, bounds] = value.attrs<BinaryAttrs>();
  const Value term = value.input(1);
  if ((kind != Binary::add && kind != Binary::subtract) || !bounds.unbounded() || !term.is_constant() ||
      term.type().elements() != 1)
    return std::nullopt;
  const int64_t distance = evaluate(term).as<int64_t>()[0];
  std::optional<Sizes> sizes = shifted_observation(value.input(0), depth + 1);
  const auto is_small = [](Dim size) { return size.hint() >= -INT32_MAX && size.hint() <= INT32_MAX; };
  if (!sizes || !is_small(distance) || !std::ranges::all_of(*sizes, is_small)) return std::nullopt;
  for (Dim& size : *sizes) size += kind == Binary::add ? distance : -distance;
  return sizes;
}

// A size that is scaled in floats has no expression. To pin what it comes from would cost a trace for each
// shape, so the program computes it and stops to look.
std::optional<Sizes> sizes_in(Value value, Search& search) {
  if (value->from_sizes && value->observation) return value.graph().observe(value).sizes;
  const int budget = search.budget;
  if (std::optional<Sizes> sizes = worked_out(value, search)) return sizes;
  if (!search.may_observe || !value->from_sizes || !is_cast_to_integer(value) || !can_hold_sizes(value) ||
      value.is_empty())
    return std::nullopt;
  search.budget = budget - 1;
  return value.graph().observe(value).sizes;
}

std::optional<Sizes> sizes_in(Value value, bool may_observe = false) {
  Search search = {.may_observe = may_observe};
  return value->from_sizes ? sizes_in(value, search) : std::nullopt;
}

}  // namespace

namespace ops {

constinit const Op sizes_op{.name = "sizes", .reference = run_sizes};

Value sizes(Graph& graph, const Shape& shape, std::span<const Dim> elements) {
  if (std::ranges::any_of(elements, [](Dim size) { return size.settled().is_open(); }))
    return graph.add_open(sizes_op, {}, {DType::int64, shape}, {elements.begin(), elements.end()});
  std::vector<int64_t> fixed(elements.size());
  std::ranges::transform(elements, fixed.begin(), &Dim::pinned);
  return graph.constant(shape, fixed);
}

Value size(Graph& graph, Dim size) { return sizes(graph, {}, {&size, 1}); }

Value fold_sizes(Value value) {
  const std::optional<Sizes> elements = value.is(sizes_op) ? std::nullopt : sizes_in(value);
  return elements ? cast(sizes(value.graph(), value.shape(), *elements), value.dtype()) : value;
}

std::vector<Dim> read_sizes(Value value) {
  Graph& graph = value.graph();
  // Each stop cuts the plan in two, so a model that scales sizes all the time is better pinned. So is a
  // graph that is to be written.
  constexpr size_t most_stops = 8;
  const bool may_observe =
      graph.allows_subprograms && !graph.inline_bodies && graph.observations.size() < most_stops;
  if (std::optional<Sizes> elements = sizes_in(value, may_observe)) return std::move(*elements);
  if (!value.is_constant() && !value->from_sizes) {
    if (std::optional<Sizes> elements = shifted_observation(value)) return std::move(*elements);
    const bool is_reshaped = value.is(view_op) && value.input(0).dtype() == value.dtype();
    if (const Sizes& observed = graph.observe(is_reshaped ? value.input(0) : value).sizes; !observed.empty())
      return observed;
  }
  const std::vector<int64_t> integers = elements_in<int64_t>(value.type(), graph.read(value));
  return {integers.begin(), integers.end()};
}

}  // namespace ops
}  // namespace sprat
