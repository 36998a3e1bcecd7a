// How a method runs for given inputs: the facts behind `inspect`, `profile` and `compare`.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sprat/types.h"

namespace sprat {

// One node of a graph, and the tensor that it yields. A node's id is its position; inputs come earlier.
struct NodeInfo {
  std::string name;  // The file's name for the layer, or a made-up one such as `conv_12`.
  std::string op;    // "input", "constant", "state", "conv", "linear", "quantize", ...
  std::string attributes;
  std::vector<int> inputs;
  DType dtype = DType::float32;
  Shape shape;  // In memory order, so images are channels-last around convolutions.
  std::optional<Quantization> quantization;
  bool constant = false;  // Depends on no input, so is computed once, when planning.
  int64_t macs = 0;
  // For a layer with weights: their shape as [outputs, height, width, inputs per group] or [outputs, inputs],
  // and the number of scales that they have (0: float weights, 1: per tensor).
  Shape weight_shape;
  int64_t weight_scales = 0;
};

// `sigmoid` stands for any function that gives each score its own value from 0 to 1.
enum class OutputActivation { none, softmax, log_softmax, sigmoid, log_sigmoid };

const char* name_of(OutputActivation activation);

// What the graph has done to an output's scores. Reshaping, selecting, averaging, casting and quantizing them
// afterwards changes nothing. With no activation they are logits, or no scores at all.
struct OutputScores {
  OutputActivation activation = OutputActivation::none;
  // The values that the output stores for 0 and for 1: codes if it is quantized, 0 and 100 for a percentage.
  double zero = 0;
  double one = 1;
};

struct GraphInfo {
  std::vector<NodeInfo> nodes;
  std::vector<int> inputs;
  std::vector<int> outputs;
  std::vector<OutputScores> scores;  // One for each output. Take them from `PlanInfo::imported`.
};

// One kernel within a step.
struct StageInfo {
  int node = 0;  // In the optimized graph.
  std::string kernel;
  bool reference = false;  // Runs the operator's plain definition, not a tuned kernel.
};

// What the threads do between two meetings: one node, or several that run together a strip of rows at a time.
struct StepInfo {
  std::string name;
  std::string kernel;  // The stages' kernels, joined by " + ".
  std::vector<StageInfo> stages;
  int tasks = 1;
  int64_t macs = 0;
  size_t bytes = 0;  // Operands, packed weights and result.
};

// A tensor's place in the arena, and the steps between which it lives.
struct ArenaBlock {
  int node = 0;
  size_t offset = 0;
  size_t bytes = 0;
  int first_step = 0;
  int last_step = 0;
};

// A rewrite that a pass considered and did not make.
struct Declined {
  std::string pass;
  std::string layer;
  std::string reason;
};

struct PlanInfo {
  GraphInfo imported;
  GraphInfo optimized;
  std::vector<StepInfo> steps;
  std::vector<ArenaBlock> arena;
  std::vector<Declined> declined;
  size_t arena_bytes = 0;  // With every thread's scratch; without inputs, outputs and state.
  size_t weight_bytes = 0;
  size_t state_bytes = 0;
  int64_t macs = 0;
  // By share of multiply-adds: "fp32", "int8", "dynamic_int8" or "int4" from 90% on, else "mixed".
  std::string precision;
  // Whether only integer steps, quantize, dequantize and tables run, so that every CPU gives the same bits.
  bool bit_exact = false;
  // Whether a size, a branch or a loop does. A branch or a loop that is decided while running is one step,
  // and what is inside it is not counted.
  bool depends_on_data = false;
};

// One task of one step. Times count from the start of the run.
struct TaskTime {
  int step = 0;
  int thread = 0;
  int64_t start_ns = 0;
  int64_t end_ns = 0;
};

struct RunTimes {
  int64_t total_ns = 0;
  std::vector<int64_t> step_ns;
  std::vector<std::vector<int64_t>> stage_ns;  // By step and stage, summed over the threads.
  std::vector<TaskTime> tasks;
};

}  // namespace sprat
