#include "plan/plan.h"

#include <algorithm>
#include <set>

#include "ops/index.h"
#include "plan/arena.h"
#include "plan/select/select.h"
#include "plan/tiling.h"

namespace sprat {
namespace {

bool is_view(Value value) { return value->op->reference == nullptr && !value->inputs.empty(); }

// Gives a value bytes of its own, where the result of a method must not share them.
constinit const Op copy_op{.name = "copy", .reference = [](const Call& call) {
                             std::memcpy(call.out.data, call.in[0].data, call.out.bytes());
                             return Status::ok;
                           }};

class Planner {
 public:
  Planner(Graph& graph, const Target& target, WeightCache& weights)
      : graph_(graph),
        target_(target),
        weights_(weights),
        order_(graph.schedule()),
        tensors_(graph.node_count()) {}

  Plan run() {
    std::vector<Candidates> candidates = select();
    place_inputs_and_states();
    update_states_in_place(candidates);
    add_results(candidates);
    stages_ = choose_stages(std::move(candidates), target_);
    const std::vector<Tiling> tilings = tile_stages(stages_, target_);
    lay_out_arena(tilings);
    count_computed_operands();
    packed_ = weights_.pack(stages_);
    for (const Tiling& tiling : tilings) add_step(tiling);
    return std::move(plan_);
  }

 private:
  // By node id. A view has its root's storage, and the root's entry counts.
  struct TensorFacts {
    Value root;
    int position = 0;  // In the schedule.
    std::optional<Operand> place;
    int last_step = -1;
  };

  TensorFacts& storage(Value value) { return tensors_[tensors_[value->id].root->id]; }
  static bool is_computed(Value root) { return !root.is_constant() && root->op->reference != nullptr; }

  // Each tensor is within the limit, but a small file can ask for many.
  void count_constant_bytes(size_t bytes) {
    constant_bytes_ += bytes;
    if (constant_bytes_ > graph_.limits().max_bytes) {
      fail(Code::limit_exceeded, "the constants that the model computes take more than {} bytes, the limit",
           graph_.limits().max_bytes);
    }
  }

  void count_computed_operands() {
    std::set<Fingerprint> seen;
    const auto count = [&](Value x) {
      if (x && x.is_constant() && !x.is(constant_op) && seen.insert(x->fingerprint).second)
        count_constant_bytes(x.type().bytes());
    };
    for (const StagePlan& stage : stages_) {
      count(stage.input);
      std::ranges::for_each(stage.operands, count);
    }
  }

  std::vector<Candidates> select() {
    std::vector<Candidates> candidates;
    const std::vector<passes::Exposure> exposures = passes::exposures(graph_, order_);
    Value previous;
    for (size_t i = 0; i < order_.size(); ++i) {
      const Value value = order_[i];
      tensors_[value->id] = {
          is_view(value) && !value.is_constant() ? tensors_[value.input(0)->id].root : value,
          static_cast<int>(i)};
      if (value.type().bytes() == 0) {
        if (!is_view(value) || value.is_constant()) tensors_[value->id].place = Operand{};
      } else if (is_computed(value)) {
        candidates.push_back(select_kernels({value, previous, target_, exposures[value->id]}));
        for (const StagePlan& stage : candidates.back()) count_constant_bytes(stage.params.size());
        previous = value;
      }
    }
    return candidates;
  }

  void place_inputs_and_states() {
    uint32_t slot = Plan::first_input_slot;
    for (const Value input : graph_.inputs) tensors_[input->id].place = Operand{slot++};
    plan_.first_state_slot = slot;
    for (const State& state : graph_.states) tensors_[state.before->id].place = Operand{slot++};
    plan_.first_constant_slot = slot;
  }

  // A key-value cache gets a few rows in each call, and copying the rest would cost more than the model. So
  // where nothing else reads a state's old value, a scatter writes straight into it.
  void update_states_in_place(std::vector<Candidates>& candidates) {
    for (const State& state : graph_.states) {
      if (!state.after || target_.isa == Isa::reference) continue;
      const Value write = storage(state.after).root;
      if (!write.is(ops::scatter_op) || write.is_constant() || write.attrs<IndexAttrs>().accumulate != 0 ||
          write.input(2).type().bytes() == 0 || write.type().bytes() == 0) {
        continue;
      }
      Value old = write.input(0);
      while (is_view(old) && old->uses == 1) old = old.input(0);
      if (old != state.before || old->uses != 1) continue;
      storage(write).place = storage(old).place;
      // The candidates are in the order of the schedule.
      const auto position = [&](const Candidates& each) { return tensors_[each[0].node->id].position; };
      *std::ranges::lower_bound(candidates, storage(write).position, {},
                                position) = {scatter_in_place(write)};
    }
  }

  // Appends a copy of `source`, to `place` or else to the arena.
  Value add_copy(std::vector<Candidates>& candidates, Value source, std::optional<Operand> place) {
    graph_.continue_layer(source);
    const Value copy = graph_.add(copy_op, {source}, source.type());
    copy->constant = false;
    tensors_.resize(graph_.node_count());
    tensors_[copy->id] = {copy, tensors_[source->id].position, place};
    StagePlan stage = copy_stage(source);
    stage.node = copy;
    candidates.push_back({stage});
    return copy;
  }

  // Outputs are computed where the caller reads them. Other states are written last, so a failed run leaves
  // them whole.
  void add_results(std::vector<Candidates>& candidates) {
    for (const Value output : graph_.outputs) {
      const Operand place = {Plan::output_slot, plan_.output_bytes};
      plan_.output_offsets.push_back(place.offset);
      plan_.output_bytes += in_cache_lines(output.type().bytes());
      if (output.type().bytes() == 0) continue;
      if (TensorFacts& tensor = storage(output); is_computed(tensor.root) && !tensor.place) {
        tensor.place = place;
      } else {
        add_copy(candidates, output, place);
      }
    }
    std::vector<std::pair<Value, Operand>> writes;
    for (uint32_t i = 0; i < graph_.states.size(); ++i) {
      const State& state = graph_.states[i];
      if (!state.after || state.before.type().bytes() == 0 || storage(state.after).root == state.before)
        continue;
      if (const auto& place = storage(state.after).place; place && place->slot == plan_.first_state_slot + i)
        continue;
      if (state.after.type().bytes() != state.before.type().bytes()) {
        fail(Code::unsupported, "state '{}' changes its shape from {} to {}", printable(state.key),
             state.before.shape(), state.after.shape());
      }
      // Another state's old value must be saved before that state is written.
      const bool from_state = storage(state.after).root.is(state_op);
      writes.emplace_back(from_state ? add_copy(candidates, state.after, std::nullopt) : state.after,
                          Operand{plan_.first_state_slot + i});
    }
    for (const auto& [value, place] : writes) add_copy(candidates, value, place);
  }

  std::span<const StagePlan> stages_of(const Tiling& tiling) const {
    return std::span(stages_).subspan(tiling.first_stage, tiling.stage_count);
  }

  // The tensors that a step reads from memory.
  std::vector<Value> reads_of(const Tiling& tiling) const {
    std::vector<Value> reads;
    if (const Value input = stages_[tiling.first_stage].input) reads.push_back(input);
    for (const StagePlan& stage : stages_of(tiling))
      reads.insert(reads.end(), stage.operands.begin(), stage.operands.end());
    return reads;
  }

  void lay_out_arena(const std::vector<Tiling>& tilings) {
    const int steps = static_cast<int>(tilings.size());
    for (int step = 0; step < steps; ++step) {
      for (const Value read : reads_of(tilings[step])) storage(read).last_step = step;
    }
    ArenaLayout arena;
    std::vector<std::vector<size_t>> ending(steps);
    for (int step = 0; step < steps; ++step) {
      plan_.scratch_bytes =
          std::max(plan_.scratch_bytes, scratch_layout(stages_of(tilings[step]), tilings[step]).bytes);
      const Value result = stages_of(tilings[step]).back().node;
      if (TensorFacts& tensor = storage(result); !tensor.place) {
        const size_t bytes = result.type().bytes();
        const int last_step = std::max(tensor.last_step, step);
        tensor.place = Operand{Plan::arena_slot, arena.take(bytes)};
        ending[last_step].push_back(plan_.blocks.size());
        plan_.blocks.push_back({tensor.position, tensor.place->offset, bytes, step, last_step});
      }
      for (const size_t block : ending[step])
        arena.give_back(plan_.blocks[block].offset, plan_.blocks[block].bytes);
    }
    plan_.arena_bytes = arena.bytes();
    const size_t total = plan_.arena_bytes + plan_.output_bytes + plan_.scratch_bytes * target_.threads;
    if (total > graph_.limits().max_bytes) {
      fail(Code::limit_exceeded, "running the model takes {} bytes of working memory, and the limit is {}",
           total, graph_.limits().max_bytes);
    }
  }

  Operand add_constant(Bytes bytes) {
    plan_.constants.push_back(std::move(bytes));
    return {plan_.first_constant_slot + static_cast<uint32_t>(plan_.constants.size()) - 1};
  }

  Operand operand_of(Value value) {
    TensorFacts& tensor = storage(value);
    if (!tensor.place) tensor.place = add_constant(weights_.constant(tensor.root));
    return *tensor.place;
  }

  void add_stage(size_t index, size_t buffer, bool in_place, bool sliced) {
    const StagePlan& stage = stages_[index];
    const auto first_operand = static_cast<uint32_t>(plan_.operands.size());
    if (stage.packing) plan_.operands.push_back(add_constant(packed_[index]));
    for (const Value operand : stage.operands) plan_.operands.push_back(operand_of(operand));
    if (const Value spare = stage.spare)
      plan_.operands.push_back(add_constant(spare->bytes ? *spare->bytes : weights_.constant(spare)));
    plan_.stages.push_back({.kernel = stage.kernel
                                          ? find_kernel(*stage.kernel, target_.isa, target_.byte_permute)
                                          : run_reference,
                            .params = plan_.params.size(),
                            .first_operand = first_operand,
                            .operand_count = static_cast<uint32_t>(plan_.operands.size()) - first_operand,
                            .window = stage.window,
                            .input_rows = narrow(stage.in.rows),
                            .rows = narrow(stage.out.rows),
                            .channels = narrow(stage.out.channels),
                            .row_bytes = static_cast<size_t>(stage.out.row_bytes()),
                            .buffer = buffer,
                            .in_place = in_place,
                            .sliced = sliced});
    plan_.params.insert(plan_.params.end(), stage.params.begin(), stage.params.end());
    plan_.params.resize(round_up(static_cast<int64_t>(plan_.params.size()), alignof(int64_t)));
  }

  void add_step(const Tiling& tiling) {
    const std::span<const StagePlan> stages = stages_of(tiling);
    const ScratchLayout layout = scratch_layout(stages, tiling);
    const Image& out = stages.back().out;
    plan_.steps.push_back(
        {.first_stage = static_cast<uint32_t>(plan_.stages.size()),
         .stage_count = static_cast<uint32_t>(stages.size()),
         .input = stages[0].input ? operand_of(stages[0].input) : Operand{},
         .output = operand_of(stages.back().node),
         .input_row_bytes = stages[0].input ? static_cast<size_t>(stages[0].in.row_bytes()) : 0,
         .kernel_scratch = layout.kernel,
         .images = narrow(out.images),
         .slices = narrow(ceil_div(out.channels, tiling.slice_channels)),
         .slice_channels = narrow(tiling.slice_channels),
         .strips = narrow(ceil_div(out.rows, tiling.strip_rows)),
         .strip_rows = narrow(tiling.strip_rows)});
    for (size_t i = 0; i < stages.size(); ++i) {
      add_stage(tiling.first_stage + i, layout.buffers[i], i > 0 && stages[i].elementwise,
                i >= tiling.first_sliced);
    }
    plan_.step_infos.push_back(describe_step(tiling));
  }

  StepInfo describe_step(const Tiling& tiling) const {
    const std::span<const StagePlan> stages = stages_of(tiling);
    StepInfo info = {.tasks = plan_.steps.back().tasks(), .bytes = stages.back().node.type().bytes()};
    for (const Value read : reads_of(tiling)) info.bytes += read.type().bytes();
    int64_t most_macs = -1;
    for (const StagePlan& stage : stages) {
      const Op& op = *stage.node->op;
      const std::string kernel = stage.kernel ? name_of(*stage.kernel) : std::string("reference_") + op.name;
      info.kernel += (info.kernel.empty() ? "" : " + ") + kernel;
      info.stages.push_back({tensors_[stage.node->id].position, kernel, !stage.kernel});
      const int64_t macs = op.macs == nullptr ? 0 : op.macs(*stage.node);
      if (macs > most_macs) info.name = graph_.layer_name(stage.node);
      most_macs = std::max(most_macs, macs);
      info.macs += macs;
      info.bytes += stage.packed_bytes();
    }
    return info;
  }

  Graph& graph_;
  const Target& target_;
  WeightCache& weights_;
  std::vector<Value> order_;
  std::vector<TensorFacts> tensors_;
  std::vector<StagePlan> stages_;
  std::vector<Bytes> packed_;
  size_t constant_bytes_ = 0;
  Plan plan_;
};

}  // namespace

Plan make_plan(Graph& graph, const Target& target, WeightCache& weights) {
  return Planner(graph, target, weights).run();
}

}  // namespace sprat
