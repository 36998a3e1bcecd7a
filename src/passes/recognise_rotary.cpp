// Finds rotary position embeddings, in both spellings: with pairs half a head apart, as transformers has
// them, and with adjacent pairs, as Meta's Llama has.
#include "ops/attention.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace sprat::passes {
namespace {

// A product of a whole tensor and a table that is broadcast over it.
struct Term {
  Value data;
  Value table;
};

std::optional<Term> term_of(Value value, const Dims& shape) {
  if (!is_binary(value, Binary::multiply) || !has_one_reader(value) || value.dims() != shape ||
      value.input(0).dims() != shape) {
    return std::nullopt;
  }
  return Term{under_reshape(value.input(0)), value.input(1)};
}

// The tensor of which `value` is half number `index` of the last axis, or none.
Value whole_of(Value value, int64_t index) {
  value = under_reshape(value);
  if (!value.is(ops::slice_op)) return {};
  const Value whole = value.input(0);
  const int last = whole.rank() - 1;
  const Dim half = value.dims()[last];
  const bool halves =
      whole.dims() == with_dim(value.dims(), last, 2 * half) && ops::starts_of(value)[last] == index * half;
  return halves ? whole : Value();
}

// `shape` as [batch, positions, heads, size], if the table varies with the positions and the size alone. The
// size is the axes from `last` on.
std::optional<Dims> as_heads(const Dims& shape, const Dims& table, int last) {
  if (table.product(last, table.rank()) != shape.product(last, shape.rank())) return std::nullopt;
  int heads = last;
  while (heads > 0 && table[heads - 1] == 1) --heads;
  int positions = heads;
  while (positions > 0 && table[positions - 1] == shape[positions - 1]) --positions;
  if (table.product(0, positions) != 1) return std::nullopt;
  return Dims{shape.product(0, positions), shape.product(positions, heads), shape.product(heads, last),
              shape.product(last, shape.rank())};
}

bool joins_two_along_last_axis(Value value) {
  return value.is(ops::concat_op) && value->inputs.size() == 2 &&
         value.attrs<ConcatAttrs>().axis == value.rank() - 1;
}

// x * cos + concat(-second half, first half) * sin.
Value find_halves(Value node) {
  const auto kept = term_of(node.input(0), node.dims());
  const auto turned = term_of(node.input(1), node.dims());
  if (!kept || !turned || kept->table.dims() != turned->table.dims() ||
      !joins_two_along_last_axis(turned->data))
    return {};
  const Value negated = under_reshape(turned->data.input(0));
  if (!is_unary(negated, Unary::neg)) return {};
  const Dim size = node.dims().back();
  const auto is_x = [&](Value x) { return x && under_reshape(x) == kept->data && x.dims().back() == size; };
  const std::optional<Dims> shape = as_heads(node.dims(), kept->table.dims(), node.rank() - 1);
  if (!shape || turned->data.dims().back() != size || !is_x(whole_of(negated.input(0), 1)) ||
      !is_x(whole_of(turned->data.input(1), 0))) {
    return {};
  }
  const auto table = [&](const Term& term) { return ops::reshape(term.table, {(*shape)[1], size}); };
  return ops::reshape(ops::rotary(ops::reshape(kept->data, *shape), table(*kept), table(*turned), {}),
                      node.dims());
}

// stack(a * cos - b * sin, a * sin + b * cos), where a and b take turns in x.
Value find_adjacent(Value node) {
  const Value first = under_reshape(node.input(0));
  const Value second = under_reshape(node.input(1));
  if (node.dims().back() != 2 || node.input(0).dims().back() != 1 || !is_binary(first, Binary::subtract) ||
      !is_binary(second, Binary::add) || first.dims() != second.dims() || first.rank() == 0) {
    return {};
  }
  const auto a_cos = term_of(first.input(0), first.dims());
  const auto b_sin = term_of(first.input(1), first.dims());
  const auto a_sin = term_of(second.input(0), first.dims());
  const auto b_cos = term_of(second.input(1), first.dims());
  if (!a_cos || !b_sin || !a_sin || !b_cos || a_cos->data != a_sin->data || b_sin->data != b_cos->data ||
      a_cos->table != b_cos->table || a_sin->table != b_sin->table ||
      a_cos->table.dims() != a_sin->table.dims()) {
    return {};
  }
  const Value x = whole_of(a_cos->data, 0);
  int last = first.rank() - 1;
  while (last > 0 && first.dims()[last] == 1) --last;
  const std::optional<Dims> pairs = as_heads(first.dims(), a_cos->table.dims(), last);
  if (!x || !pairs || x != whole_of(b_cos->data, 1) || x.dims().back() != 2) return {};
  const Dims shape = with_dim(*pairs, 3, 2 * pairs->back());
  const auto doubled = [&](Value table) {
    const Value column = ops::reshape(table, {table.elements(), 1});
    return ops::reshape(ops::broadcast_to(column, {table.elements(), 2}), {shape[1], shape[3]});
  };
  const Value cosines = doubled(a_cos->table);
  return ops::reshape(ops::rotary(ops::reshape(x, shape), cosines, doubled(a_sin->table), {.adjacent = 1}),
                      node.dims());
}

}  // namespace

bool recognise_rotary(Graph& graph) {
  return rewrite(graph, [](Value node) {
    if (node.dtype() != DType::float32 || node.rank() == 0 || node.is_empty()) return Value();
    if (is_binary(node, Binary::add)) return find_halves(node);
    return joins_two_along_last_axis(node) ? find_adjacent(node) : Value();
  });
}

}  // namespace sprat::passes
