// Graph to Program: picks kernels, chains and tiles them, packs weights, and lays out memory.
#pragma once

#include "graph/graph.h"
#include "plan/target.h"
#include "plan/weight_cache.h"
#include "runtime/program.h"

namespace sprat {

// A Program with everything that it points to. It does not refer to the graph.
struct Plan {
  // The slots are the arena, the block of outputs, then each input, each state and each constant.
  static constexpr uint32_t arena_slot = 0;
  static constexpr uint32_t output_slot = 1;
  static constexpr uint32_t first_input_slot = 2;
  uint32_t first_state_slot = 0;
  uint32_t first_constant_slot = 0;
  std::vector<Bytes> constants;

  std::vector<Step> steps;
  std::vector<Stage> stages;
  std::vector<Operand> operands;
  std::vector<std::byte> params;

  size_t arena_bytes = 0;
  size_t scratch_bytes = 0;  // Of each thread.
  size_t output_bytes = 0;
  std::vector<size_t> output_offsets;

  // Node ids count along the graph's schedule.
  std::vector<StepInfo> step_infos;
  std::vector<ArenaBlock> blocks;

  Program program() const { return {steps, stages, operands, params.data(), scratch_bytes}; }
};

Plan make_plan(Graph& graph, const Target& target, WeightCache& weights);

}  // namespace sprat
