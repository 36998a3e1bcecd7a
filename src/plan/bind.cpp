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
  double operations = fixed_operations_;
  for (const Value node : open_jobs_) operations += operations_of(*node);
  check_operations(operations, graph_.limits());

  // Until this call succeeds there is no choice to rely on.
  const std::optional<double> before = std::exchange(chosen_operations_, std::nullopt);
  const bool holds = before && operations <= growth_to_choose_again * *before && refit_stages();
  if (!holds) choose();
  const bool moves = !holds || !layout_holds();
  if (moves) lay_out();
  check_memory();
  if (!holds) load_constants();
  chosen_operations_ = holds ? *before : operations;

  bound_.operations = operations;
  for (size_t i = 0; i < (moves ? tilings_.size() : open_steps_.size()); ++i)
    write_step(moves ? i : open_steps_[i]);
  return bound_;
}

// A layout for far larger tensors would spread these over more cache lines and pages.
bool Planner::layout_holds() const {
  constexpr size_t page = 4096;
  return !rooms_.empty() && std::ranges::all_of(open_steps_, [&](size_t step) {
    // Some kernels have a table among their parameters, which grows with the sizes.
    for (size_t i = tilings_[step].first_stage, end = i + tilings_[step].stage_count; i < end; ++i) {
      const size_t next = i + 1 < wires_.size() ? wires_[i + 1].params : bound_.params.size();
      if (wires_[i].params + stages_[i].params.size() > next) return false;
    }
    const size_t bytes = bytes_of(result_of(step));
    return storage_.blocks[result_of(step)].slot ||
           (bytes <= rooms_[step] && rooms_[step] <= 2 * bytes + page);
  });
}

void Planner::lay_out() {
  // A small tensor that has grown gets a quarter more, as a decoder's will grow with each call.
  constexpr size_t largest_with_headroom = 1 << 20;
  for (size_t i = 0; i < places_.size(); ++i) {
    if (const Storage::Block& block = storage_.blocks[i]; block.slot) places_[i] = {*block.slot, 0};
  }
  size_t params_bytes = 0;
  for (size_t i = 0; i < stages_.size(); ++i) {
    wires_[i].params = params_bytes;
    params_bytes += round_up(std::ssize(stages_[i].params), alignof(int64_t));
  }
  bound_.params.resize(params_bytes);
  const std::vector<size_t> before = std::exchange(rooms_, std::vector<size_t>(tilings_.size()));
  ArenaLayout arena;
  // The last step that reads a block, and the one that writes it.
  std::priority_queue<std::pair<int, size_t>, std::vector<std::pair<int, size_t>>, std::greater<>> live;
  for (size_t step = 0; step < tilings_.size(); ++step) {
    if (const size_t result = result_of(step); !storage_.blocks[result].slot) {
      const size_t bytes = bytes_of(result);
      const bool has_grown = !before.empty() && bytes > before[step] && bytes <= largest_with_headroom;
      const bool has_room = !before.empty() && bytes <= before[step] && before[step] <= bytes + bytes / 4;
      rooms_[step] = has_room ? before[step] : in_cache_lines(has_grown ? bytes + bytes / 4 : bytes);
      places_[result] = {arena_slot, arena.take(rooms_[step])};
      live.emplace(last_steps_[result], step);
    }
    for (; !live.empty() && std::cmp_less_equal(live.top().first, step); live.pop())
      arena.give_back(places_[result_of(live.top().second)].offset, rooms_[live.top().second]);
  }
  bound_.arena_bytes = arena.bytes();
}

// Also notes the outputs' types and the scratch.
void Planner::check_memory() {
  bound_.scratch_bytes = fixed_scratch_bytes_;
  for (const size_t step : open_steps_)
    bound_.scratch_bytes = std::max(bound_.scratch_bytes, tilings_[step].scratch.bytes);
  uint64_t total = bound_.arena_bytes + uint64_t{bound_.scratch_bytes} * target_.threads;
  bound_.output_types.resize(segment_.outputs.size());
  for (size_t i = 0; i < segment_.outputs.size(); ++i) {
    bound_.output_types[i] = segment_.outputs[i].type();
    if (!segment_.forwarded[i]) total += bound_.output_types[i].bytes();
  }
  if (total > graph_.limits().max_bytes) {
    fail(Code::limit_exceeded, "running the model takes {} bytes of working memory, and the limit is {}",
         total, graph_.limits().max_bytes);
  }
}

void Planner::write_step(size_t step) {
  const Tiling& tiling = tilings_[step];
  const std::span<const StagePlan> stages = stages_of(tiling);
  const Wires* wires = &wires_[tiling.first_stage];
  const Image& out = stages.back().out;
  bound_.steps[step] = {.first_stage = static_cast<uint32_t>(tiling.first_stage),
                        .stage_count = static_cast<uint32_t>(stages.size()),
                        .input = wires[0].input ? places_[*wires[0].input] : Operand{},
                        .output = places_[wires[stages.size() - 1].result],
                        .input_row_bytes = wires[0].input ? static_cast<size_t>(stages[0].in.row_bytes()) : 0,
                        .kernel_scratch = tiling.scratch.kernel,
                        .images = narrow(out.images),
                        .slices = narrow(ceil_div(out.channels, tiling.slice_channels)),
                        .slice_channels = narrow(tiling.slice_channels),
                        .strips = narrow(ceil_div(out.rows, tiling.strip_rows)),
                        .strip_rows = narrow(tiling.strip_rows)};
  for (size_t i = 0; i < stages.size(); ++i) {
    const StagePlan& stage = stages[i];
    uint32_t operand = wires[i].first_operand;
    if (stage.packing) bound_.operands[operand++] = wires[i].packed;
    for (const size_t block : wires[i].operands) bound_.operands[operand++] = places_[block];
    if (stage.spare) bound_.operands[operand++] = wires[i].spare;
    std::ranges::copy(stage.params, bound_.params.data() + wires[i].params);
    bound_.stages[tiling.first_stage + i] = {
        .kernel =
            stage.kernel ? find_kernel(*stage.kernel, target_.isa, target_.byte_permute) : run_reference,
        .params = wires[i].params,
        .first_operand = wires[i].first_operand,
        .operand_count = operand - wires[i].first_operand,
        .window = stage.window,
        .input_rows = narrow(stage.in.rows),
        .rows = narrow(stage.out.rows),
        .channels = narrow(stage.out.channels),
        .row_bytes = static_cast<size_t>(stage.out.row_bytes()),
        .buffer = tiling.scratch.buffers[i],
        .in_place = i > 0 && stage.elementwise,
        .sliced = i >= tiling.first_sliced};
  }
}

}  // namespace sprat
