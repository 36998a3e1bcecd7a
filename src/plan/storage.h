// What a segment computes, and where each of its tensors lies. None of this depends on sizes.
#pragma once

#include <unordered_map>

#include "plan/segment.h"
#include "plan/stage_plan.h"

namespace sprat {

// The slots of a Program are the arena, then each output, each input, each state and each constant.
inline constexpr uint32_t arena_slot = 0;
inline constexpr uint32_t first_output_slot = 1;

// A node that takes a stage.
struct Job {
  Segment::Member member;
  Selector selector = nullptr;  // Set where only one way will do.
};

class Storage {
 public:
  // A tensor and its views share one.
  struct Block {
    Value root;
    int position = 0;
    std::optional<uint32_t> slot;  // None for the arena, and for a constant that no stage has read yet.
  };

  // Adds a node to the graph for each copy that the outputs and states need.
  Storage(Graph& graph, const Segment& segment, const Target& target);

  size_t block_of(Value value);

  std::vector<Block> blocks;
  std::vector<Job> jobs;  // In the order of execution.
  uint32_t first_state_slot = 0;
  uint32_t first_constant_slot = 0;

 private:
  Block& block(Value value) { return blocks[block_of(value)]; }
  void add_block(Value root, int position, std::optional<uint32_t> slot = {});
  Value add_copy(Value source, std::optional<uint32_t> slot);
  void update_in_place(const State& state);
  void place_outputs(const Segment& segment);
  void write_states();

  Graph& graph_;
  std::unordered_map<size_t, size_t> block_of_;  // By node id.
};

}  // namespace sprat
