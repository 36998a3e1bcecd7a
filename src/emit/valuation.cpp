#include "emit/valuation.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "emit/tracing.h"
#include "ops/inline_bodies.h"
#include "ops/nonzero.h"
#include "ops/sizes.h"
#include "passes/rewrite.h"

namespace sprat::emit {
namespace {

int64_t wrapping_sum(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
}

int64_t wrapping_product(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
}

bool is_any(Value node, std::initializer_list<const Op*> kinds) {
  return std::ranges::count(kinds, node->op) != 0;
}

// Whether each layer lies in a side of a branch that failed to trace.
class FailedLayers {
 public:
  explicit FailedLayers(const Graph& graph) {
    const std::vector<Mark>& marks = graph.inline_bodies->taken.marks;
    for (auto mark = marks.begin(); mark != marks.end(); ++mark) {
      if (mark->failure.empty()) continue;
      auto end = mark + 1;
      for (int depth = 0; depth > 0 || end->opens(); ++end)
        depth += end->opens() ? 1 : end->closes() ? -1 : 0;
      ranges_.emplace_back(mark->layers, end->layers);
    }
  }

  bool contain(Value node) const {
    return std::ranges::any_of(
        ranges_, [&](const auto& range) { return node->layer >= range.first && node->layer < range.second; });
  }

 private:
  std::vector<std::pair<size_t, size_t>> ranges_;
};

// By layer: the last node that computes, and the last slice.
struct Outline {
  Outline(Graph& graph, const FailedLayers& failed) {
    for (const Value node : graph.schedule()) {
      if (node.is_constant() || node->from_sizes || failed.contain(node)) continue;
      if (node.is(ops::slice_op)) slices[node->layer] = node;
      if (!is_any(node, {&input_op, &result_op, &ops::enter_op, &ops::view_op, &ops::transpose_op,
                         &ops::slice_op, &ops::strided_op, &ops::concat_op, &ops::pad_op}))
        work[node->layer] = node;
    }
  }

  std::map<size_t, Value> work;
  std::map<size_t, Value> slices;
};

// The elements of a short constant or list of sizes.
std::optional<std::vector<double>> numbers_in(Value value, const Valuation& sizes) {
  while (value->from_sizes && (value.is(ops::view_op) || value.is(ops::cast_op))) value = value.input(0);
  if (value.is_constant() && value->type.elements() <= most_sizes && bit_width(value.dtype()) >= 8)
    return passes::elements_of(value);
  if (!value.is(ops::sizes_op)) return {};
  std::vector<double> numbers;
  for (size_t i = 0; i < value->attributes.size(); ++i)
    numbers.push_back(static_cast<double>(sizes(value->word(i))));
  return numbers;
}

bool hold_other_numbers(Value open, const Valuation& sizes, Value fixed) {
  if (open.is_constant() && fixed.is_constant() && open->fingerprint == fixed->fingerprint) return false;
  if (open.is(constant_op) && fixed.is(constant_op) && open->type.elements() > most_sizes)
    return !std::ranges::equal(open->bytes->as<std::byte>(), fixed->bytes->as<std::byte>());
  const auto ours = numbers_in(open, sizes);
  const auto theirs = numbers_in(fixed, sizes);
  // Sizes may have been rounded to float32.
  const auto differs = [](double a, double b) { return std::abs(a - b) > 1e-7 * std::abs(a); };
  return ours && theirs && ours->size() == theirs->size() &&
         !std::ranges::equal(*ours, *theirs, std::not_fn(differs));
}

bool does_other_work(Value open, const Valuation& sizes, Value fixed) {
  if (sizes.elements(open) != fixed->type.elements()) return true;
  const auto is_formula = [](Value node) { return is_any(node, {&ops::unary_op, &ops::binary_op}); };
  if (open->op != fixed->op) return is_formula(open) && is_formula(fixed);
  if (open->inputs.size() != fixed->inputs.size()) return true;
  // A resize of open sizes holds no steps, and for fixed ones an importer takes any rule that fits.
  if (open.is(ops::resize_op))
    return open.attrs<ResizeAttrs>().interpolation != fixed.attrs<ResizeAttrs>().interpolation;
  if (open->open_attributes.empty() && open->attributes != fixed->attributes) return true;
  for (size_t i = 0; i < open->inputs.size(); ++i) {
    if (hold_other_numbers(open.input(i), sizes, fixed.input(i))) return true;
  }
  return false;
}

// Whether an importer may leave the node out, as it does a mean of one element.
bool is_idle(Value node, const Valuation& sizes) {
  return is_any(node, {&ops::reduce_op, &ops::cumsum_op, &ops::avg_pool_op, &ops::resize_op}) &&
         sizes.elements(node) == sizes.elements(node.input(0));
}

bool is_other_tensor(Value open, const Valuation& sizes, Value fixed) {
  return sizes(open.dims()) != fixed.shape() || hold_other_numbers(open, sizes, fixed);
}

// The name of a branch or a loop that takes or gives other tensors.
std::optional<std::string> first_other_mark(const Graph& open, const Valuation& sizes, const Graph& fixed) {
  const std::vector<Mark>& theirs = fixed.inline_bodies->taken.marks;
  for (size_t i = 0; const Mark& mark : open.inline_bodies->taken.marks) {
    const std::string& name = name_of_observation(open, mark.observations);
    if (i == theirs.size()) return name;
    const std::span<const Value> left = observed_by(open, mark.observations);
    const std::span<const Value> right = observed_by(fixed, theirs[i++].observations);
    // What a body captures differs with what is constant, and the layers that read it are compared.
    const size_t given = !mark.opens() ? left.size()
                         : mark.kind == Mark::Kind::loop
                             ? 1 + open.observations[mark.observations].results.size()
                             : 1;
    for (size_t k = 0; k < std::min(given, right.size()); ++k) {
      if (is_other_tensor(left[k], sizes, right[k])) return name;
    }
  }
  return {};
}

}  // namespace

UpperBounds::Span UpperBounds::span_of(const Expression& each) const {
  Span span = {0, 0};
  if (each.quotient) {
    const Span a = span_of(each.quotient->first);
    const Span b = span_of(each.quotient->second);
    span = {std::floor(std::max(a.least, 0.0) / std::max(b.most, 1.0)),
            std::floor(a.most / std::max(b.least, 1.0))};
  } else if (each.minimum) {
    const Span a = span_of(each.minimum->first);
    const Span b = span_of(each.minimum->second);
    span = {std::min(a.least, b.least), std::min(a.most, b.most)};
  } else if (each.terms.empty()) {
    span = {1, static_cast<double>(bounds_[each.last_symbol])};
  }
  for (const Term& term : each.terms) {
    Span product = {static_cast<double>(term.coefficient), static_cast<double>(term.coefficient)};
    for (const Expression* factor : term.factors) {
      const auto [least, most] = spans_[factor->id];
      const auto [low, high] = std::ranges::minmax(
          {product.least * least, product.least * most, product.most * least, product.most * most});
      product = {low, high};
    }
    span = {span.least + product.least, span.most + product.most};
  }
  return span;
}

UpperBounds::Span UpperBounds::span_of(Dim dim) const {
  const auto [offset, id] = dim.settled().identity();
  while (spans_.size() <= id) spans_.push_back(span_of(symbols_.expressions()[spans_.size() - 1]));
  return {spans_[id].least + static_cast<double>(offset), spans_[id].most + static_cast<double>(offset)};
}

Shape UpperBounds::operator()(const Dims& dims) const {
  Shape shape;
  for (const Dim dim : dims)
    shape.push_back(static_cast<int64_t>(std::clamp(span_of(dim).most, 0.0, 0x1p59)));
  return shape;
}

Valuation::Valuation(const Symbols& symbols, std::span<const int64_t> values) {
  for (const Expression& each : symbols.expressions()) {
    int64_t value = 0;
    if (each.quotient) {
      value = (*this)(each.quotient->first) / std::max<int64_t>((*this)(each.quotient->second), 1);
    } else if (each.minimum) {
      value = std::min((*this)(each.minimum->first), (*this)(each.minimum->second));
    } else if (each.terms.empty()) {
      value = values[each.last_symbol];
    }
    for (const Term& term : each.terms) {
      int64_t product = term.coefficient;
      for (const Expression* factor : term.factors) product = wrapping_product(product, of(factor->id));
      value = wrapping_sum(value, product);
    }
    values_.push_back(value);
  }
}

int64_t Valuation::operator()(Dim dim) const {
  const auto [offset, expression] = dim.identity();
  return wrapping_sum(offset, of(expression));
}

Shape Valuation::operator()(const Dims& dims) const {
  Shape shape;
  for (const Dim dim : dims) shape.push_back((*this)(dim));
  return shape;
}

int64_t Valuation::elements(Value value) const {
  int64_t count = 1;
  for (const Dim dim : value.dims()) count = wrapping_product(count, (*this)(dim));
  return count;
}

std::optional<std::string> first_difference(Graph& open, const Valuation& sizes, Graph& fixed) {
  const FailedLayers failed(fixed);
  const Outline ours(open, failed);
  const Outline theirs(fixed, failed);
  // What follows from an empty tensor may be a constant.
  bool any_empty = false;
  for (const Value node : open.schedule()) {
    if (failed.contain(node)) continue;
    if (std::ranges::any_of(node.dims(), [&](Dim dim) { return sizes(dim) < 0; }))
      return open.layer_name(node);
    any_empty |= node->open && sizes.elements(node) == 0;
  }
  for (const auto& [layer, node] : ours.work) {
    auto twin = theirs.work.find(layer);
    // Nothing needs an empty list of positions, so only its count is left of the layer.
    if (twin != theirs.work.end() && twin->second.is(ops::count_nonzero_op) && sizes.elements(node) == 0)
      twin = theirs.work.end();
    const bool differs = twin == theirs.work.end()
                             ? !any_empty && !is_idle(node, sizes)
                             : open.layer_name(node) != fixed.layer_name(twin->second) ||
                                   does_other_work(node, sizes, twin->second);
    if (differs) return open.layer_name(node);
  }
  for (const auto& [layer, node] : theirs.work) {
    if (!ours.work.contains(layer) && !node.is_empty()) return fixed.layer_name(node);
  }
  for (const auto& [layer, node] : ours.slices) {
    const auto twin = theirs.slices.find(layer);
    if (twin != theirs.slices.end() && !twin->second.is_empty() &&
        sizes(node.dims()) == twin->second.shape() &&
        sizes(ops::starts_of(node)) != ops::starts_of(twin->second).hint())
      return open.layer_name(node);
  }
  for (size_t i = 0; i < open.outputs.size(); ++i) {
    const Value output = open.outputs[i];
    if (i >= fixed.outputs.size() || is_other_tensor(output, sizes, fixed.outputs[i]))
      return open.layer_name(output);
  }
  return first_other_mark(open, sizes, fixed);
}

}  // namespace sprat::emit
