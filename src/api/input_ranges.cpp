// Finds the real values that an input can take before a quantize node clips them, by carrying each such
// node's range backwards through whatever moves, shifts or scales its operand.
#include <algorithm>
#include <cmath>

#include "api/check_inputs.h"
#include "api/model_impl.h"
#include "base/failure.h"
#include "passes/rewrite.h"

namespace sprat {
namespace {

using MaybeRange = std::optional<RealRange>;

RealRange range_of(const Quantization& codes) {
  const auto real = [&](double code) { return (code - codes.zero_point) * codes.scale; };
  return {real(codes.quant_min), real(codes.quant_max)};
}

RealRange hull(const MaybeRange& a, const RealRange& b) {
  return a ? RealRange{std::min(a->min, b.min), std::max(a->max, b.max)} : b;
}

// Undoes arithmetic with a constant that has one element, or one for each channel of an image.
MaybeRange before_arithmetic(Value node, size_t operand, const RealRange& result) {
  const auto& [kind, bounds] = node.attrs<BinaryAttrs>();
  const Value other = node.input(1 - operand);
  const bool commutes = kind == Binary::add || kind == Binary::multiply;
  const bool is_linear = commutes || (operand == 0 && (kind == Binary::subtract || kind == Binary::divide));
  if (!is_linear || !bounds.unbounded() || !other.is_constant() || other.type().elements() > 4) return {};
  MaybeRange range;
  for (const double constant : passes::elements_of(other)) {
    for (const double end : {result.min, result.max}) {
      const double before = kind == Binary::add        ? end - constant
                            : kind == Binary::subtract ? end + constant
                            : kind == Binary::multiply ? end / constant
                                                       : end * constant;
      if (!std::isfinite(before)) return {};
      range = hull(range, {before, before});
    }
  }
  return range;
}

// What `node` lets through of a float operand, given what its own readers let through.
MaybeRange lets_through(Value node, size_t operand, const MaybeRange& result) {
  if (node.is(ops::quantize_op)) {
    const auto& attrs = node.attrs<QuantizeAttrs>();
    return range_of({node.quant().scale, node.quant().zero_point, static_cast<int32_t>(attrs.min),
                     static_cast<int32_t>(attrs.max)});
  }
  if (!result) return {};
  if (node.is(ops::binary_op)) return before_arithmetic(node, operand, *result);
  const bool keeps_values = passes::only_moves_elements(node) || node.is(ops::cast_op) ||
                            node.is(ops::pad_op) || node.is(ops::concat_op) || node.is(ops::resize_op) ||
                            node.is(ops::max_pool_op);
  return keeps_values ? result : MaybeRange();
}

// By node. A value that any reader takes whole has no range.
std::vector<MaybeRange> ranges_in(Graph& graph) {
  const std::vector<Value> order = graph.schedule();
  std::vector<MaybeRange> ranges(graph.node_count());
  std::vector<bool> taken_whole(graph.node_count());
  for (const Value output : graph.outputs) taken_whole[output->id] = true;
  for (const Value observed : graph.observed) taken_whole[observed->id] = true;
  for (size_t position = order.size(); position-- > 0;) {
    const Value node = order[position];
    if (taken_whole[node->id]) ranges[node->id].reset();
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      const Value operand = node.input(i);
      if (operand.is_constant() || !is_float(operand.dtype())) continue;
      if (const MaybeRange range = lets_through(node, i, ranges[node->id])) {
        ranges[operand->id] = hull(ranges[operand->id], *range);
      } else {
        taken_whole[operand->id] = true;
      }
    }
  }
  return ranges;
}

std::vector<MaybeRange> ranges_of_inputs(const MethodInfo& method, const Tracer& tracer, Graph& graph) {
  try {
    if (std::ranges::any_of(method.inputs, is_float, &TensorInfo::dtype)) tracer(graph);
  } catch (const NeedsValue&) {
    // What comes before the first decision on data, or the first loop, is enough.
    graph.outputs.clear();
  }
  const std::vector<MaybeRange> by_node = ranges_in(graph);
  std::vector<MaybeRange> ranges;
  for (const TensorInfo& input : method.inputs)
    ranges.push_back(input.quantization ? range_of(*input.quantization)
                                        : by_node[graph.inputs[ranges.size()]->id]);
  return ranges;
}

bool passes_guards(Symbols& symbols, std::span<const Shape> shapes) {
  size_t symbol = 0;
  return std::ranges::all_of(shapes, [&](const Shape& shape) {
    return std::ranges::all_of(shape, [&](int64_t size) { return symbols.bind(symbol++, size); });
  });
}

}  // namespace

Result<std::vector<MaybeRange>> Model::input_ranges(std::span<const Shape> shapes,
                                                    std::string_view method) const {
  return guarded(info().source, [&] {
    const size_t index = impl_->method_index(method);
    const MethodInfo& described = info().methods[index];
    if (described.blocker) throw Failure(*described.blocker);
    if (shapes.size() != described.inputs.size())
      fail(Code::invalid_input, "the method has {} inputs, and there are {} shapes", described.inputs.size(),
           shapes.size());
    std::vector<int> ranks;
    for (size_t i = 0; i < shapes.size(); ++i) {
      check_input_shape(described.inputs[i], shapes[i]);
      ranks.push_back(shapes[i].rank());
    }
    Impl::KnownRanges& known = impl_->known_ranges;
    const std::scoped_lock lock(known.mutex);
    if (known.symbols && known.method == index && known.ranks == ranks &&
        passes_guards(*known.symbols, shapes))
      return known.ranges;

    Graph graph(impl_->request.limits, {.subprograms = true});
    for (size_t i = 0; i < shapes.size(); ++i) {
      Dims dims;
      for (const int64_t size : shapes[i]) dims.push_back(graph.symbol(size));
      graph.input({described.inputs[i].dtype, dims});
    }
    known.symbols.reset();
    known.ranges = ranges_of_inputs(described, impl_->imported.tracers[index], graph);
    known.method = index;
    known.ranks = std::move(ranks);
    known.symbols = graph.symbols();
    return known.ranges;
  });
}

}  // namespace sprat
