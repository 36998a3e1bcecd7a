// Branches and loops that are decided while running. Their bodies are traced and planned as methods are, so a
// body may itself have open dimensions, sizes from data and further sub-programs.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "graph/tensor_type.h"

namespace sprat {

class Graph;

// Adds nodes to a graph that holds only its inputs, and sets the graph's outputs. Several threads may trace
// at once.
using Tracer = std::function<void(Graph&)>;

// A branch's operands are its condition, and then the inputs of both its bodies. The first body is for true.
//
// A loop's operands are the most turns to make, whether to make the first, the values that it carries, and
// any others that its body reads. The body takes the turn's number and all operands after those first two. It
// gives whether to go on, the carried values, and one row of each gathered result.
struct Subprogram {
  enum class Kind { branch, loop };

  Kind kind = Kind::branch;
  std::string name;
  std::vector<Tracer> bodies;
  size_t carried = 0;
  std::vector<TensorType> rows;  // What a loop that makes no turn gathers none of.
  // For so many of the last gathered results, a turn gives any number of rows. Shape [0] stands for none.
  size_t joined = 0;
};

// The types of a sub-program's results are observed as one list: a dtype, a rank and the dimensions of each.
inline void append_type(std::vector<int64_t>& list, DType dtype, const Shape& shape) {
  list.insert(list.end(), {static_cast<int64_t>(dtype), shape.rank()});
  list.insert(list.end(), shape.begin(), shape.end());
}

}  // namespace sprat
