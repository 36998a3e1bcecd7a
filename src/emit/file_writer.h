// What each format's writer is told, and what it does.
#pragma once

#include "emit/guards.h"
#include "sprat/convert.h"

namespace sprat::emit {

struct WriteOptions {
  Format format = Format::onnx;
  // Each dimension that the method leaves open stays so, unless tracing pins it: then it is fixed, with a
  // warning.
  bool keep_open = false;
  // For a target without floats. Every size is fixed, and a float operator is refused.
  bool integers_only = false;
  // Whether the user chose the example. It then gives a .pte the upper bounds that the model lacks.
  // Otherwise sequences get room to grow.
  bool example_is_chosen = false;
};

// What the source file calls each axis of its inputs and outputs, as far as it does.
struct DimensionNames {
  std::vector<std::vector<std::string>> inputs;
  std::vector<std::vector<std::string>> outputs;
};

inline std::string name_at(const std::vector<std::vector<std::string>>& ports, size_t port, int axis) {
  return port < ports.size() && axis < std::ssize(ports[port]) ? ports[port][axis] : "";
}

// Of the nodes that make a file fail, since runtimes show it in their message.
inline constexpr const char* refusal_name = "this file was not written for these sizes";

// It outlives its writer.
struct WriteJob {
  Graph& graph;
  const MethodInfo& method;  // It names the inputs and outputs.
  const DimensionNames& names;
  const WriteOptions& options;
  // For each of the inputs' symbols.
  std::vector<int64_t> example;
  std::vector<int64_t> bounds;  // The largest size, or -1.
};

class FileWriter {
 public:
  virtual ~FileWriter() = default;
  // This may add guards to the graph's.
  virtual void write_nodes() = 0;
  // The file fails to run where one of `checks` does not hold.
  virtual ModelFile finish_file(std::span<const Guard> checks) = 0;
};

// In formats.cpp.
std::unique_ptr<FileWriter> writer_for(const WriteJob& job);

}  // namespace sprat::emit
