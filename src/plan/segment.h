// A program stops wherever a shape or a branch depends on data, to look at that value. The nodes between two
// stops are a segment. Each is planned by itself, and what later ones need of it is among its outputs, so no
// node is computed twice.
#pragma once

#include "graph/graph.h"
#include "passes/exposure.h"

namespace sprat {

struct Segment {
  struct Member {
    Value node;
    int position = 0;  // In the graph's schedule.
    passes::Exposure exposure = passes::Exposure::none;
  };
  // An input of the graph, an output of an earlier segment, or a result of the sub-program that follows one.
  struct Source {
    enum class Kind { input, output, result };

    Kind kind = Kind::input;
    size_t segment = 0;
    size_t index = 0;
  };

  std::vector<Member> members;  // In order. None is an input, a state or a constant.
  std::vector<Value> inputs;
  std::vector<Source> sources;  // One for each input.
  std::vector<Value> outputs;
  // For each output, the input that is handed on in its place, if it needs no copy.
  std::vector<std::optional<size_t>> forwarded;
  int stop_position = 0;  // Of the first value that is observed after it.
  bool is_last = false;   // It gives the graph's outputs and writes its states.
};

// One for each observation, whose values are its first outputs, and then the last. The first has the graph's
// inputs.
std::vector<Segment> segments_of(Graph& graph);

}  // namespace sprat
