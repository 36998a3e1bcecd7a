// An ONNX model as it is built up node by node, and its bytes.
#pragma once

#include <map>
#include <set>
#include <variant>

#include "graph/graph.h"

namespace sprat::emit {

using Name = std::string;  // Of a tensor.
using Integers = std::vector<int64_t>;

// The graph of a branch's side or of a loop's body. The main graph is the first.
enum class Subgraph : size_t { main };

struct Attribute {
  const char* name;
  std::variant<int64_t, float, std::string, Integers, std::vector<float>, std::vector<std::string>, Subgraph>
      value;
};

struct Port {
  Name name;
  DType dtype;
  Shape shape;                       // With -1 for an open dimension that has no name.
  std::vector<std::string> symbols;  // For each axis, the name of an open dimension, or nothing.
};

class Message {
 public:
  // Nodes are named after this until it changes.
  std::string layer;
  // Nodes, inputs and outputs go into this. Constants all go into the main graph, where bodies share them.
  Subgraph current = Subgraph::main;
  bool needs_next_opset = false;

  Subgraph add_subgraph();

  // `wanted`, or if that is taken, with a number after it.
  Name unique_name(const std::string& wanted);

  // Returns the first result; the others are `name.1` and so on. An empty input is an absent one.
  Name add(const char* type, std::vector<Name> inputs, std::vector<Attribute> attributes = {},
           int results = 1);
  // The same for a node that only computes a size, and so never takes the layer's own name.
  Name add_helper(const char* type, std::vector<Name> inputs, std::vector<Attribute> attributes = {});
  // For the node that was added last.
  void add_metadata(const char* key, const char* value) {
    part(current).nodes.back().metadata = {key, value};
  }

  // Equal constants are stored once.
  Name constant(DType dtype, const Shape& shape, const Bytes& bytes);
  Name integers(const Integers& numbers);
  template <class T>
  Name scalar(T value) {
    return constant(dtype_of<T>(), {}, Bytes::copy_of(&value, sizeof value));
  }
  Name cast(const Name& tensor, DType dtype);

  // The port's name must come from `unique_name`.
  void add_input(Port port) { part(current).inputs.push_back(std::move(port)); }
  void add_output(const Name& tensor, Port port);

  // Leaves out what no output needs.
  std::string serialize();

 private:
  struct Node {
    const char* type;
    std::vector<Name> inputs;
    std::vector<Name> outputs;
    std::vector<Attribute> attributes;
    std::pair<const char*, const char*> metadata = {};
  };
  struct Constant {
    Name name;
    DType dtype;
    Shape shape;
    Bytes bytes;
  };

  struct Part {
    std::vector<Node> nodes;
    std::vector<Port> inputs;
    std::vector<Port> outputs;
    std::vector<Name> results;  // The tensor of each output.
  };
  class Serializer;

  Part& part(Subgraph graph) { return parts_[static_cast<size_t>(graph)]; }
  const Constant* int8_constant(const Name& name) const;
  Name as_uint8(const Name& name);
  void unshare_int8_weights();

  std::vector<Part> parts_ = std::vector<Part>(1);
  std::vector<Constant> constants_;
  std::map<Fingerprint, size_t> constant_positions_;
  std::map<Name, size_t> constants_by_name_;
  std::map<Name, int> taken_;       // With the last number that was tried after each.
  std::map<Name, Subgraph> homes_;  // Of the nodes' results.
  std::map<Name, Name> renamed_;    // Results that are outputs.
};

}  // namespace sprat::emit
