#include "plan/storage.h"

#include <algorithm>

#include "ops/layout.h"
#include "plan/select/select.h"

namespace sprat {
namespace {

bool is_view(Value value) { return value->op->reference == nullptr && !value->inputs.empty(); }

Value under_views(Value value) {
  while (is_view(value)) value = value.input(0);
  return value;
}

// The first rows of a state that has just been written, as the filled part of a key-value cache is, need no
// copy. This must hold for all sizes.
bool is_start_of_state(Value node) {
  if (!node.is(ops::slice_op)) return false;
  const Value write = under_views(node.input(0));
  if (!write.is(ops::scatter_op) || !under_views(write.input(0)).is(state_op)) return false;
  const auto is_always = [](Dim a, Dim b) { return a.identity() == b.identity(); };
  const Dims& whole = node.input(0).dims();
  int rows = 0;
  while (rows + 1 < whole.rank() && is_always(whole[rows], 1)) ++rows;
  return std::ranges::all_of(ops::starts_of(node), [&](Dim start) { return is_always(start, 0); }) &&
         std::ranges::equal(with_dim(node.dims(), rows, whole[rows]), whole, is_always);
}

// Gives a value bytes of its own, where the result of a method must not share them.
constinit const Op copy_op{.name = "copy", .reference = [](const Call& call) {
                             std::memcpy(call.out.data, call.in[0].data, call.out.bytes());
                             return Status::ok;
                           }};

Candidates select_copy(const Request& request) {
  StagePlan stage = copy_stage(request.node.input(0));
  stage.node = request.node;
  return {stage};
}

}  // namespace

Storage::Storage(Graph& graph, const Segment& segment, const Target& target) : graph_(graph) {
  uint32_t slot = first_output_slot + static_cast<uint32_t>(segment.outputs.size());
  for (const Value input : segment.inputs) add_block(input, 0, slot++);
  first_state_slot = slot;
  for (const State& state : graph.states) add_block(state.before, 0, slot++);
  first_constant_slot = slot;
  for (const Segment::Member& member : segment.members) {
    const Value node = member.node;
    if (node.is_empty()) {
      add_block(node, member.position, arena_slot);
    } else if (is_view(node) || is_start_of_state(node)) {
      const size_t shared = block_of(node.input(0));
      block_of_[node->id] = shared;
    } else {
      add_block(node, member.position);
      jobs.push_back({member});
    }
  }
  for (const State& state : graph.states) {
    if (segment.is_last && state.after && target.isa != Isa::reference) update_in_place(state);
  }
  place_outputs(segment);
  if (segment.is_last) write_states();
}

void Storage::add_block(Value root, int position, std::optional<uint32_t> slot) {
  block_of_[root->id] = blocks.size();
  blocks.push_back({root, position, slot});
}

size_t Storage::block_of(Value value) {
  if (!block_of_.contains(value->id)) {
    if (!value.is_constant()) fail(Code::internal, "{} is read before it is computed", value->op->name);
    add_block(value, 0, value.is_empty() ? std::optional(arena_slot) : std::nullopt);
  }
  return block_of_.at(value->id);
}

// A key-value cache gets a few rows in each call, and copying the rest would cost more than the model. So
// where nothing else reads a state's old value, a scatter writes straight into it.
void Storage::update_in_place(const State& state) {
  const Value write = block(state.after).root;
  if (!write.is(ops::scatter_op) || write.is_constant() || block(write).slot ||
      write.attrs<IndexAttrs>().accumulate != 0 || write.input(2).is_empty() ||
      write.input(2).dims().has_count()) {
    return;
  }
  Value old = write.input(0);
  while (is_view(old) && old->uses == 1) old = old.input(0);
  if (old != state.before || old->uses != 1) return;
  block(write).slot = block(old).slot;
  const auto position = [](const Job& job) { return job.member.position; };
  std::ranges::lower_bound(jobs, block(write).position, {}, position)->selector = [](const Request& request) {
    return Candidates{scatter_in_place(request.node)};
  };
}

Value Storage::add_copy(Value source, std::optional<uint32_t> slot) {
  graph_.continue_layer(source);
  const Value copy = graph_.add(copy_op, {source}, source.open_type());
  copy->constant = false;
  const int position = block(source).position;
  add_block(copy, position, slot);
  jobs.push_back({{copy, position}, select_copy});
  return copy;
}

// Outputs are computed where the caller reads them.
void Storage::place_outputs(const Segment& segment) {
  for (size_t i = 0; i < segment.outputs.size(); ++i) {
    const Value output = segment.outputs[i];
    if (output.is_empty() || segment.forwarded[i]) continue;
    const uint32_t slot = first_output_slot + static_cast<uint32_t>(i);
    if (Block& own = block(output); !own.root.is_constant() && !own.slot && own.root == under_views(output)) {
      own.slot = slot;
    } else {
      add_copy(output, slot);
    }
  }
}

// These come last, so a failed run leaves the states whole.
void Storage::write_states() {
  std::vector<std::pair<Value, uint32_t>> writes;
  for (uint32_t i = 0; i < graph_.states.size(); ++i) {
    const State& state = graph_.states[i];
    if (!state.after || state.before.is_empty() || block(state.after).slot == first_state_slot + i) continue;
    // Another state's old value must be saved before that state is written.
    const bool from_state = block(state.after).root.is(state_op);
    writes.emplace_back(from_state ? add_copy(state.after, std::nullopt) : state.after, first_state_slot + i);
  }
  for (const auto& [value, slot] : writes) add_copy(value, slot);
}

}  // namespace sprat
