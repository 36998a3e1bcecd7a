// One ONNX node as its lowering sees it: inputs that are already in the graph, and attributes.
#pragma once

#include "import/aten/compose.h"
#include "import/onnx/file.h"

namespace sprat::onnx {

// Lowerings are written in the spellings of aten/compose.h. An Item is a tensor, a sequence or nothing.
using namespace aten;

class Interpreter;
struct Scope;

struct Results {
  Results() = default;
  Results(Value only) : items{only} {}
  Results(std::initializer_list<Value> several) : items(several.begin(), several.end()) {}
  explicit Results(Item::List all) : items(std::move(all)) {}

  Value first() const { return items.at(0).tensor(); }

  Item::List items;
};

struct NodeView {
  Graph& graph;
  Interpreter& interpreter;
  Scope& scope;
  int64_t opset;
  Item::List inputs;
  size_t output_count;
  std::map<Name, const Attribute*> attributes;
  Name first_output;  // Its name.

  // The same node on other inputs, any of which may be none.
  NodeView with(const std::vector<Value>& operands) const;

  bool has(size_t index) const { return index < inputs.size() && !inputs[index].is_none(); }
  const Item& item(size_t index) const;
  // In ONNX codes are plain integers. Only operators that move elements may keep a Quant, with `codes`.
  Value operator[](size_t index) const { return ops::retag(codes(index), {}); }
  Value codes(size_t index) const { return item(index).tensor(); }
  Value optional(size_t index) const { return has(index) ? (*this)[index] : Value(); }
  std::vector<Value> tensors() const;

  // The contents of an input. Unless it is constant, the plan then depends on them.
  std::vector<int64_t> read_integers(size_t index) const;
  std::vector<double> read_reals(size_t index) const;
  int64_t read_integer(size_t index) const;
  double read_real(size_t index) const;
  Scalar read_scalar(size_t index) const;  // Exact, whatever its dtype.
  // Sizes and positions, which stay open.
  std::vector<Dim> read_sizes(size_t index) const;
  Dim read_size(size_t index) const;
  // What is an attribute in early opsets and an input in later ones. Empty if it is neither.
  std::vector<int64_t> integers_from(Name name, size_t index) const;
  std::vector<Dim> sizes_from(Name name, size_t index) const;

  bool has_attribute(Name name) const { return attributes.contains(name); }
  const Attribute& attribute(Name name) const;
  int64_t integer(Name name) const;
  int64_t integer(Name name, int64_t absent) const { return has_attribute(name) ? integer(name) : absent; }
  bool flag(Name name, bool absent = false) const {
    return has_attribute(name) ? integer(name) != 0 : absent;
  }
  double real(Name name) const;
  double real(Name name, double absent) const { return has_attribute(name) ? real(name) : absent; }
  Name text(Name name, Name absent = {}) const;
  // Which of `options` a text is. The first is the default, and one that is not listed is unsupported.
  size_t choice(Name name, std::initializer_list<Name> options) const;
  std::vector<int64_t> integers(Name name) const;  // Empty if absent.
  // One integer for each of `count` axes.
  Shape per_axis(Name name, int count, int64_t absent) const;
  int64_t axis(Value of, int64_t absent) const { return checked_axis(integer("axis", absent), of.rank()); }
  DType dtype(Name name, DType absent) const;

  // Counts a negative axis from the end. Unlike in PyTorch, a scalar has none.
  static int64_t checked_axis(int64_t axis, int rank);
};

Shape axes_from(const std::vector<int64_t>& axes, int rank);
DType checked_element_type(int64_t element_type);

// int4 has no dtype. Such a constant is unpacked to int8, and `is_int4` tells it from one that was stored so.
Value constant_from(Graph& graph, const StoredTensor& tensor);
bool is_int4(Value value);

}  // namespace sprat::onnx
