// Traces subgraphs, operator by operator, and keeps the variables that they read and write.
#pragma once

#include <map>

#include "import/tflite/tensors.h"
#include "ops/control.h"

namespace sprat::tflite {

// One run of a subgraph.
struct Frame {
  int32_t index;
  const Subgraph& subgraph;
  std::map<int32_t, Value> values;
};

class Interpreter {
 public:
  Interpreter(std::shared_ptr<const File> file, Graph& graph, int depth = 0)
      : file_(std::move(file)), graph_(graph), depth_(depth) {}

  const File& file() const { return *file_; }

  // Gives the graph its outputs.
  void trace(int32_t subgraph);
  std::vector<Value> call(int32_t subgraph, const std::vector<Value>& arguments);
  // The same as the body of a sub-program, which may not touch state.
  ops::Body detached(int32_t subgraph) const;
  bool touches_state(int32_t subgraph);

  Value value_of(Frame& frame, int32_t tensor);
  // Leaves `value` in a variable tensor.
  void write(Frame& frame, int32_t tensor, Value value);

  // A resource is a number that stands for its name.
  Value resource_named(std::string name);
  Value read_resource(Value resource, const TensorSpec& declared);
  void write_resource(Value resource, Value value);
  // Runs a subgraph whose writes are the resources' initial values.
  void initialize_resources(int32_t subgraph);

 private:
  struct Resource {
    std::string name;
    Value initial;
    std::optional<size_t> state;
  };

  void run(const Operation& operation, Frame& frame);
  Resource& resource_at(Value number);
  State& state_of(Resource& resource, const TensorType& type);

  std::shared_ptr<const File> file_;
  Graph& graph_;
  int depth_;
  StepBudget budget_{graph_.limits(), 32, "the model's loops and calls make"};
  std::map<std::pair<int32_t, int32_t>, size_t> variable_states_;  // By subgraph and tensor.
  std::vector<Resource> resources_;
  std::map<std::string, int32_t> resource_numbers_;
  bool initializing_ = false;
};

}  // namespace sprat::tflite
