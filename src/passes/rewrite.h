// What every pass is made of: one sweep over the graph that offers each node to a rule.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ops/ops.h"

namespace sprat::passes {

// Returns a value of the node's type to stand for it, or none.
using Rule = std::function<Value(Value node)>;

// Offers the rule every node that is neither a leaf nor constant and has no count for a size, operands first,
// so it sees operands that are already rewritten. New nodes belong to the offered node's layer unless the
// rule says otherwise, and are not offered in this sweep. `uses` stays exact, but for nodes that a rule
// builds and drops. Returns whether anything changed.
bool rewrite(Graph& graph, const Rule& rule);

// Records why a rewrite was not made, and returns none.
Value decline(const char* pass, Value node, std::string reason);

inline bool has_one_reader(Value value) { return value->uses == 1; }

// The same operator on other operands, or with other attributes, in the same layer. Nothing is checked.
Value rebuild(Value node, std::vector<Value> operands, const OpenType& type);
template <class Attrs>
Value with_attrs(Value node, const Attrs& attrs) {
  node.graph().continue_layer(node);
  return node.graph().add(*node->op, node->inputs, node.open_type(), attrs);
}
// The node's operands with another first one.
std::vector<Value> with_first(Value node, Value first);

bool is_unary(Value value, Unary kind);
bool is_binary(Value value, Binary kind);  // With no bounds.
bool is_layer(Value value);                // conv or linear.

// How many of a node's first operands it reads at the position that it writes, with broadcasting. Zero if it
// is not elementwise.
size_t elementwise_operands(Value node);
// Whether every element of the result is an element of the first operand, chosen by position alone.
bool only_moves_elements(Value node);
// Whether its result jumps at some values of a float operand, as a comparison's or a rounding's does.
bool jumps(Value node);

// What lies under a view that changes only the shape.
Value under_reshape(Value value);
// The value of a tensor whose elements are plainly one constant. A 64-bit integer may be rounded.
std::optional<double> scalar_of(Value value);
// A small constant's elements.
std::vector<double> elements_of(Value constant);
// The element that a pad node fills with: for codes, the code.
double pad_value(Value pad);
Dims pad_after(Value pad);

// The one of two positive sizes that divides the other, if one does whatever the symbols are.
inline std::optional<Dim> common_part(Dim a, Dim b) {
  return exact_quotient(b, a) ? std::optional(a) : exact_quotient(a, b) ? std::optional(b) : std::nullopt;
}

// Bounds that clamp as `first` and then `second` do.
Bounds then(const Bounds& first, const Bounds& second);
// Bounds whose codes are exactly `range`.
Bounds bounds_of_codes(CodeRange range, const OpenType& type);

}  // namespace sprat::passes
