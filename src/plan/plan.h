// Graph to Program, in two parts. Choosing picks kernels, chains them and packs their weights, once for many
// sizes. Binding fills in what depends on the sizes: the kernels' extents, the strips and the arena's
// offsets.
#pragma once

#include "plan/storage.h"
#include "plan/tiling.h"
#include "plan/weight_cache.h"
#include "runtime/program.h"

namespace sprat {

// A Program with everything that it points to. It does not refer to the graph.
struct Plan {
  uint32_t first_state_slot = 0;
  std::vector<Bytes> constants;

  std::vector<Step> steps;
  std::vector<Stage> stages;
  std::vector<Operand> operands;
  std::vector<std::byte> params;
  std::shared_ptr<const std::vector<std::string>> step_names;

  size_t arena_bytes = 0;
  size_t scratch_bytes = 0;  // Of each thread.
  std::vector<TensorType> output_types;
  std::vector<std::optional<size_t>> forwarded;  // As in Segment.
  double operations = 0;

  // Only `Planner::describe` fills these in. Node ids count along the graph's schedule.
  std::vector<StepInfo> step_infos;
  std::vector<ArenaBlock> blocks;

  Program program() const { return {steps, stages, operands, params.data(), scratch_bytes}; }
};

// Plans one segment of a graph whose symbols are frozen.
class Planner {
 public:
  // `pool` helps to pack weights.
  Planner(Graph& graph, Segment segment, const Target& target, WeightCache& weights,
          ThreadPool* pool = nullptr);

  // For the symbols' present values. It chooses on the first call, and again only if a choice no longer
  // holds.
  Plan bind();
  // Makes the next binding lay out the arena for its own sizes. Otherwise it keeps a layout that has room.
  void forget_layout() { rooms_.clear(); }
  // The open sizes that a binding depends on, each once.
  std::vector<Dim> open_sizes() const;
  // Adds the descriptions to the plan that `bind` gave last.
  void describe(Plan& plan) const;
  // How often it has chosen. Plans of one choice have the same steps and stages.
  size_t choices() const { return choices_; }

 private:
  // The blocks that a stage reads and writes.
  struct Wires {
    std::optional<size_t> input;
    std::vector<size_t> operands;
    Operand packed;
    Operand spare;
    size_t result = 0;
    size_t params = 0;  // Its places in the Program.
    uint32_t first_operand = 0;
    size_t revision = 0;  // Of the nodes, when its kernel's parameters were last made.
  };

  Request request_for(size_t stage) const;
  void choose();
  void count_constant_bytes(size_t bytes);
  void wire_stages();
  void load_constants();
  bool refit_stages();
  size_t result_of(size_t step) const {
    return wires_[tilings_[step].first_stage + tilings_[step].stage_count - 1].result;
  }
  size_t bytes_of(size_t block) const { return storage_.blocks[block].root.type().bytes(); }
  bool layout_holds() const;
  void lay_out();
  void check_memory();
  void write_step(size_t step);
  std::span<const StagePlan> stages_of(const Tiling& tiling) const {
    return std::span(stages_).subspan(tiling.first_stage, tiling.stage_count);
  }

  Graph& graph_;
  Segment segment_;
  Target target_;
  WeightCache& weights_;
  ThreadPool* pool_;
  Storage storage_;
  // Binding looks only at what is open, which in a decoder is a small part.
  std::vector<Value> open_nodes_;
  std::vector<Value> open_jobs_;
  std::vector<size_t> open_steps_;
  double fixed_operations_ = 0;
  size_t fixed_scratch_bytes_ = 0;

  size_t choices_ = 0;
  std::optional<double> chosen_operations_;  // At the sizes that the choice was made for.
  uint64_t constant_bytes_ = 0;
  std::vector<StagePlan> stages_;  // One for each job.
  std::vector<Wires> wires_;
  std::vector<Tiling> tilings_;
  std::vector<int> last_steps_;  // By block.
  std::vector<Operand> places_;  // By block, as bound last.
  std::vector<size_t> rooms_;    // By step, the bytes that its result has in the arena.
  Plan bound_;
};

// The described plan of a graph that observes nothing.
Plan make_plan(Graph& graph, const Target& target, WeightCache& weights);

}  // namespace sprat
