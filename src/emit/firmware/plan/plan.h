// Graph to Program, for a microcontroller. Everything that is written lies in one arena: inputs, outputs,
// states, and each step's scratch, which all share space as their lifetimes allow. Everything that is only
// read lies in one block of constants.
#pragma once

#include "emit/firmware/plan/task.h"

namespace sprat::firmware {

struct Plan {
  // Scratch and parameters have offsets in these two as well.
  static constexpr uint32_t arena_slot = 0;
  static constexpr uint32_t constant_slot = 1;

  std::vector<Step> steps;
  std::vector<Stage> stages;
  std::vector<Operand> operands;
  std::vector<std::byte> constants;

  // For each stage.
  std::vector<Kernel> kernels;
  std::vector<std::string> layers;

  struct StatePlace {
    size_t offset = 0;
    size_t bytes = 0;
    std::optional<size_t> initial;  // In the constants. None means zeros.
  };
  std::vector<StatePlace> states;
  std::vector<size_t> input_offsets;
  std::vector<size_t> output_offsets;
  size_t arena_bytes = 0;
  size_t least_arena_bytes = 0;

  Program program() const { return {steps, stages, operands, constants.data()}; }
};

// The graph's codes must be int8. Fails as `embed` does.
Plan make_plan(Graph& graph, Core core, std::optional<size_t> max_ram);

}  // namespace sprat::firmware
