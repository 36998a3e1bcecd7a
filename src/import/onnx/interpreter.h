// Traces an ONNX graph. Functions are inlined as it goes.
#pragma once

#include <unordered_map>

#include "import/onnx/node_view.h"
#include "import/step_budget.h"
#include "ops/control.h"

namespace sprat::onnx {

// The names of one graph or function while it is traced.
struct Scope {
  const Body& body;
  Scope* outer;  // None for the main graph and for a function.
  int64_t opset;
  const std::map<Name, const Attribute*>* caller_attributes;
  std::unordered_map<Name, Item> values = {};
};

// Gives `MatMulInteger` or `ConvInteger` as real numbers, from the scales of its operands. Either may be
// none. Gives none if the scales do not fit.
using ScaledProduct = std::function<Value(Value input_scale, Value weight_scale)>;

// As ops::Body, but its inputs and outputs may be sequences.
using DetachedBody = std::function<Item::List(Graph& graph, const Item::List& arguments)>;

class Interpreter {
 public:
  Interpreter(const File& file, Graph& graph) : file_(file), graph_(graph) {}

  void trace();
  Item::List run_subgraph(const Body& body, Scope& outer, const Item::List& arguments);
  // For sub-programs: the values of these names, or none if one is no tensor.
  std::optional<std::vector<Value>> tensors_named(std::span<const Name> names, Scope& scope);
  // A subgraph as a body that takes its inputs, and then the values of `captured`.
  DetachedBody detached(const Body& body, std::vector<Name> captured, const Scope& outer) const;

  // By the id of a node that holds such a product, as int32 or cast to float32.
  std::unordered_map<size_t, ScaledProduct> products;
  // The width of the blocks of channels in a file that has them, once it is known.
  std::optional<int64_t> channel_block;

 private:
  Item::List run_body(Scope scope, const Item::List& arguments);
  void run_operation(const Operation& operation, Scope& scope);
  Item::List results_of(const Operation& operation, const NodeView& node);
  const Item& find(Name name, Scope& scope);

  const File& file_;
  Graph& graph_;
  StepBudget budget_{graph_.limits(), 16, "with its loops and functions spelled out, the graph has"};
  int depth_ = 0;
};

}  // namespace sprat::onnx
