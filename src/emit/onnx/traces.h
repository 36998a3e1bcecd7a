// One method, traced for several sizes of its open dimensions. The first graph is the one that is written.
// The others show which of its numbers follow from the sizes.
#pragma once

#include <functional>
#include <memory>

#include "graph/graph.h"

namespace sprat::emit {

// Thrown where no one ONNX graph can stand for all the traces.
struct VariesWithSize {
  std::string layer;
};

// One number, in each of the traces.
using Series = std::vector<int64_t>;

bool is_steady(const Series& series);

class Traces {
 public:
  // Throws VariesWithSize unless the graphs differ only in shapes, positions and numbers made of them.
  explicit Traces(std::vector<std::unique_ptr<Graph>> graphs);

  Graph& first() const { return *graphs_[0]; }

  // Whether a node of the first graph is the same constant in all.
  bool is_fixed(Value node) const;
  // The node, and its twin in each other graph.
  std::vector<Value> twins(Value node) const;
  bool always(Value node, const std::function<bool(Value)>& holds) const;
  // Each of the numbers that `read` gives, which must be as many for every twin.
  std::vector<Series> series(Value node, const std::function<Shape(Value)>& read) const;

 private:
  void match(const std::vector<Value>& roots);

  std::vector<std::unique_ptr<Graph>> graphs_;
  std::vector<std::vector<Value>> twins_;  // By id. Empty below a fixed constant.
};

}  // namespace sprat::emit
