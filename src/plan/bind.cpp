// Binding: a Program for the sizes at hand, from the choices that plan.cpp made.
#include <algorithm>
#include <queue>
#include <utility>

#include "plan/arena.h"
#include "plan/plan.h"
#include "plan/select/select.h"

namespace sprat {

Plan Planner::bind() {
  // Chains that suit a small input would keep a far larger one from the caches. The reverse costs little.
  constexpr double growth_to_choose_again = 16;
  for (const Value node : open_nodes_) graph_.bind(node);
  Plan plan = {.first_state_slot = storage_.first_state_slot};
  for (const Job& job : storage_.jobs) plan.operations += operations_of(*job.member.node);
  check_operations(plan.operations, graph_.limits());

  // Until this call succeeds there is no choice to rely on.
  const std::optional<double> before = std::exchange(chosen_operations_, std::nullopt);
  const bool holds = before && plan.operations <= growth_to_choose_again * *before && refit_stages();
  if (!holds) choose();
  lay_out(plan);
  if (!holds) load_constants();
  chosen_operations_ = holds ? *before : plan.operations;

  plan.constants = constants_;
  plan.step_names = step_names_;
  plan.steps.reserve(tilings_.size());
  plan.stages.reserve(stages_.size());
  for (const Tiling& tiling : tilings_) add_step(plan, tiling);
  return plan;
}

void Planner::lay_out(Plan& plan) {
  size_t output_bytes = 0;
  plan.forwarded = segment_.forwarded;
  for (size_t i = 0; i < segment_.outputs.size(); ++i) {
    plan.output_types.push_back(segment_.outputs[i].type());
    if (!segment_.forwarded[i]) output_bytes += plan.output_types.back().bytes();
  }
  for (size_t i = 0; i < places_.size(); ++i) {
    if (const Storage::Block& block = storage_.blocks[i]; block.slot) places_[i] = {*block.slot, 0};
  }
  ArenaLayout arena;
  // The last step that reads a block, and the block.
  std::priority_queue<std::pair<int, size_t>, std::vector<std::pair<int, size_t>>, std::greater<>> live;
  const auto bytes_of = [&](size_t block) { return storage_.blocks[block].root.type().bytes(); };
  for (int step = 0; step < std::ssize(tilings_); ++step) {
    const Tiling& tiling = tilings_[step];
    plan.scratch_bytes = std::max(plan.scratch_bytes, tiling.scratch.bytes);
    const size_t result = wires_[tiling.first_stage + tiling.stage_count - 1].result;
    if (!storage_.blocks[result].slot) {
      places_[result] = {arena_slot, arena.take(bytes_of(result))};
      live.emplace(last_steps_[result], result);
    }
    for (; !live.empty() && live.top().first <= step; live.pop())
      arena.give_back(places_[live.top().second].offset, bytes_of(live.top().second));
  }
  plan.arena_bytes = arena.bytes();
  const size_t total = plan.arena_bytes + output_bytes + plan.scratch_bytes * target_.threads;
  if (total > graph_.limits().max_bytes) {
    fail(Code::limit_exceeded, "running the model takes {} bytes of working memory, and the limit is {}",
         total, graph_.limits().max_bytes);
  }
}

void Planner::add_step(Plan& plan, const Tiling& tiling) const {
  const std::span<const StagePlan> stages = stages_of(tiling);
  const Wires* wires = &wires_[tiling.first_stage];
  const Image& out = stages.back().out;
  plan.steps.push_back({.first_stage = static_cast<uint32_t>(plan.stages.size()),
                        .stage_count = static_cast<uint32_t>(stages.size()),
                        .input = wires[0].input ? places_[*wires[0].input] : Operand{},
                        .output = places_[wires[stages.size() - 1].result],
                        .input_row_bytes = wires[0].input ? static_cast<size_t>(stages[0].in.row_bytes()) : 0,
                        .kernel_scratch = tiling.scratch.kernel,
                        .images = narrow(out.images),
                        .slices = narrow(ceil_div(out.channels, tiling.slice_channels)),
                        .slice_channels = narrow(tiling.slice_channels),
                        .strips = narrow(ceil_div(out.rows, tiling.strip_rows)),
                        .strip_rows = narrow(tiling.strip_rows)});
  for (size_t i = 0; i < stages.size(); ++i) {
    const StagePlan& stage = stages[i];
    const auto first_operand = static_cast<uint32_t>(plan.operands.size());
    if (stage.packing) plan.operands.push_back(wires[i].packed);
    for (const size_t block : wires[i].operands) plan.operands.push_back(places_[block]);
    if (stage.spare) plan.operands.push_back(wires[i].spare);
    plan.stages.push_back({.kernel = stage.kernel
                                         ? find_kernel(*stage.kernel, target_.isa, target_.byte_permute)
                                         : run_reference,
                           .params = plan.params.size(),
                           .first_operand = first_operand,
                           .operand_count = static_cast<uint32_t>(plan.operands.size()) - first_operand,
                           .window = stage.window,
                           .input_rows = narrow(stage.in.rows),
                           .rows = narrow(stage.out.rows),
                           .channels = narrow(stage.out.channels),
                           .row_bytes = static_cast<size_t>(stage.out.row_bytes()),
                           .buffer = tiling.scratch.buffers[i],
                           .in_place = i > 0 && stage.elementwise,
                           .sliced = i >= tiling.first_sliced});
    plan.params.insert(plan.params.end(), stage.params.begin(), stage.params.end());
    plan.params.resize(round_up(static_cast<int64_t>(plan.params.size()), alignof(int64_t)));
  }
}

}  // namespace sprat
