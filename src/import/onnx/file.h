// An ONNX file, parsed. Every name is a view of the file's bytes, which `File` keeps alive.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "import/import.h"

namespace sprat::onnx {

using Name = std::string_view;

struct StoredTensor {
  Name name;
  int32_t element_type = 0;
  Shape shape;
  Bytes bytes;  // Laid out as `raw_data`, whichever field or file held them.
};

struct ValueInfo {
  Name name;
  int32_t element_type = 0;     // 0 if it is no tensor.
  std::optional<Shape> shape;   // An open dimension is -1.
  std::vector<Name> dim_names;  // For each axis; empty where it has none.
};

struct Body;

// A single number or text is a list of one.
struct Attribute {
  Name name;
  Name reference;  // Inside a function: the caller's attribute that this one stands for.
  std::vector<int64_t> integers;
  std::vector<float> reals;
  std::vector<Name> texts;
  std::shared_ptr<const StoredTensor> tensor;
  std::shared_ptr<const Body> graph;
};

struct Operation {
  Name name;
  Name domain;  // Empty for ONNX's own.
  Name type;
  Name overload;
  std::vector<Name> inputs;  // An empty name leaves an optional input or output out.
  std::vector<Name> outputs;
  std::vector<Attribute> attributes;
};

// The main graph, a subgraph or a function.
struct Body {
  std::vector<Operation> operations;  // Each comes after those whose results it reads.
  std::map<Name, StoredTensor> initializers;
  std::vector<ValueInfo> inputs;  // Without those that have an initializer, in the main graph.
  std::vector<ValueInfo> outputs;
  std::vector<Name> captured;  // What it reads from the graphs around it.
};

struct Function {
  Body body;
  std::vector<Attribute> defaults;
  std::optional<int64_t> opset;
};

struct File {
  Bytes bytes;
  int64_t opset = 0;  // Of ONNX's own domain; 0 if the file names none.
  Body graph;
  std::map<std::tuple<Name, Name, Name>, Function> functions;  // By domain, name and overload.
  std::vector<std::string> missing_files;                      // Of external data.
  Name producer;

  const Function* function_for(const Operation& operation) const {
    const auto found = functions.find({operation.domain, operation.type, operation.overload});
    return found == functions.end() ? nullptr : &found->second;
  }
};

File read_file(const ImportRequest& request);

// Puts the operations in an order in which they can run, and finds `captured`. Its subgraphs must be done.
void sort_operations(Body& body);

std::string name_of_element_type(int64_t element_type);

}  // namespace sprat::onnx
