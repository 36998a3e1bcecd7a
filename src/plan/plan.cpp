// Choosing. bind.cpp has the rest of the Planner.
#include "plan/plan.h"

#include <algorithm>
#include <set>

#include "plan/select/select.h"

namespace sprat {
namespace {

int64_t macs_of(const StagePlan& stage) {
  return stage.node->op->macs == nullptr ? 0 : stage.node->op->macs(*stage.node);
}

size_t revision_of(Value node) {
  size_t sum = node->revision;
  for (const Value operand : node->inputs) sum += operand->revision;
  return sum;
}

bool is_open(Value node) {
  return node->open || std::ranges::any_of(node->inputs, [](Value operand) { return operand->open; });
}

// Whether one stage can take another's place among the same neighbours and weights.
bool is_same_choice(const StagePlan& a, const StagePlan& b) {
  const auto key = [](const StagePlan& stage) { return stage.packing ? stage.packing->key : Fingerprint(); };
  return a.kernel == b.kernel && key(a) == key(b) && a.packed_bytes() == b.packed_bytes() &&
         a.input == b.input && a.operands == b.operands && a.spare == b.spare &&
         a.elementwise == b.elementwise;
}

}  // namespace

Planner::Planner(Graph& graph, Segment segment, const Target& target, WeightCache& weights, ThreadPool* pool)
    : graph_(graph),
      segment_(std::move(segment)),
      target_(target),
      weights_(weights),
      pool_(pool),
      storage_(graph, segment_, target) {
  std::ranges::copy(segment_.inputs, std::back_inserter(open_nodes_));
  for (const Segment::Member& member : segment_.members) open_nodes_.push_back(member.node);
  for (const Job& job : storage_.jobs) {
    const Value node = job.member.node;
    if (job.selector != nullptr) open_nodes_.push_back(node);
    if (is_open(node)) {
      open_jobs_.push_back(node);
    } else {
      fixed_operations_ += operations_of(*node);
    }
  }
  std::erase_if(open_nodes_, [](Value node) { return !node->open; });
}

std::vector<Dim> Planner::open_sizes() const {
  std::vector<Dim> sizes;
  std::set<size_t> expressions;
  const auto add = [&](Dim size) {
    if (size.is_open() && expressions.insert(size.identity().second).second) sizes.push_back(size);
  };
  for (const Value node : open_nodes_) {
    std::ranges::for_each(node->dims, add);
    std::ranges::for_each(node->open_attributes, add);
  }
  return sizes;
}

Request Planner::request_for(size_t stage) const {
  const Segment::Member& member = storage_.jobs[stage].member;
  return {member.node, stage == 0 ? Value() : storage_.jobs[stage - 1].member.node,
          target_,     member.exposure,
          nullptr,     &weights_};
}

void Planner::choose() {
  // Constants that the new choice shares with the old one stay until it has them.
  std::vector<Bytes> constants = std::move(bound_.constants);
  constant_bytes_ = 0;
  ++choices_;
  std::vector<Candidates> candidates;
  for (size_t i = 0; i < storage_.jobs.size(); ++i) {
    const Selector only = storage_.jobs[i].selector;
    candidates.push_back(only != nullptr ? select_with(only, request_for(i))
                                         : select_kernels(request_for(i)));
    for (const StagePlan& stage : candidates.back()) count_constant_bytes(stage.params.size());
  }
  stages_ = choose_stages(std::move(candidates), target_);
  tilings_ = tile_stages(stages_, target_);
  auto names = std::make_shared<std::vector<std::string>>();
  for (const Tiling& tiling : tilings_)
    names->push_back(graph_.layer_name(std::ranges::max_element(stages_of(tiling), {}, macs_of)->node));
  bound_ = {.first_state_slot = storage_.first_state_slot,
            .constants = std::move(constants),
            .step_names = std::move(names),
            .forwarded = segment_.forwarded};
  open_steps_.clear();
  fixed_scratch_bytes_ = 0;
  for (size_t step = 0; step < tilings_.size(); ++step) {
    if (std::ranges::any_of(stages_of(tilings_[step]), is_open, &StagePlan::node)) {
      open_steps_.push_back(step);
    } else {
      fixed_scratch_bytes_ = std::max(fixed_scratch_bytes_, tilings_[step].scratch.bytes);
    }
  }
  rooms_.clear();
  wire_stages();
}

// Each tensor is within the limit, but a small file can ask for many.
void Planner::count_constant_bytes(size_t bytes) {
  constant_bytes_ += bytes;
  if (constant_bytes_ > graph_.limits().max_bytes) {
    fail(Code::limit_exceeded, "the constants that the model computes take more than {} bytes, the limit",
         graph_.limits().max_bytes);
  }
}

void Planner::wire_stages() {
  wires_.assign(stages_.size(), {});
  std::set<Fingerprint> counted;
  const auto block_of = [&](Value x) {
    const size_t block = storage_.block_of(x);
    const Value root = storage_.blocks[block].root;
    if (root.is_constant() && !root.is(constant_op) && counted.insert(root->fingerprint).second)
      count_constant_bytes(root.type().bytes());
    return block;
  };
  for (size_t i = 0; i < stages_.size(); ++i) {
    if (stages_[i].input) wires_[i].input = block_of(stages_[i].input);
    for (const Value operand : stages_[i].operands) wires_[i].operands.push_back(block_of(operand));
    wires_[i].result = storage_.block_of(stages_[i].node);
    wires_[i].revision = revision_of(stages_[i].node);
    wires_[i].first_operand = static_cast<uint32_t>(bound_.operands.size());
    bound_.operands.resize(bound_.operands.size() + stages_[i].operands.size() +
                           (stages_[i].packing ? 1 : 0) + (stages_[i].spare ? 1 : 0));
  }
  bound_.steps.resize(tilings_.size());
  bound_.stages.resize(stages_.size());
  last_steps_.assign(storage_.blocks.size(), -1);
  for (int step = 0; step < std::ssize(tilings_); ++step) {
    const std::span wires = std::span(wires_).subspan(tilings_[step].first_stage, tilings_[step].stage_count);
    if (wires[0].input) last_steps_[*wires[0].input] = step;
    for (const Wires& stage : wires) {
      for (const size_t block : stage.operands) last_steps_[block] = step;
    }
  }
  places_.assign(storage_.blocks.size(), {});
}

// This is where the memory is spent, so it comes after every check of a limit.
void Planner::load_constants() {
  std::vector<Bytes> constants;
  const auto add = [&](Bytes bytes) {
    constants.push_back(std::move(bytes));
    return Operand{storage_.first_constant_slot + static_cast<uint32_t>(constants.size()) - 1};
  };
  const std::vector<Bytes> packed = weights_.pack(stages_, pool_);
  for (size_t i = 0; i < stages_.size(); ++i) {
    if (stages_[i].packing) wires_[i].packed = add(packed[i]);
    if (const Value spare = stages_[i].spare)
      wires_[i].spare = add(spare->bytes ? *spare->bytes : weights_.constant(spare));
  }
  for (size_t block = 0; block < places_.size(); ++block) {
    const Value root = storage_.blocks[block].root;
    if (root.is_constant() && !root.is_empty() && last_steps_[block] >= 0)
      places_[block] = add(weights_.constant(root));
  }
  bound_.constants = std::move(constants);
}

// Makes each changed stage's parameters again. Returns whether the choice holds.
bool Planner::refit_stages() {
  TilingMemo memo(target_);
  for (const size_t step : open_steps_) {
    Tiling& tiling = tilings_[step];
    bool changed = false;
    for (size_t i = tiling.first_stage; i < tiling.first_stage + tiling.stage_count; ++i) {
      if (const size_t revision = revision_of(stages_[i].node); revision != wires_[i].revision) {
        Request request = request_for(i);
        request.chosen = &stages_[i];
        const Selector selector =
            stages_[i].selector != nullptr ? stages_[i].selector : storage_.jobs[i].selector;
        Candidates candidates =
            selector != nullptr ? select_with(selector, request) : select_kernels(request);
        const auto same = std::ranges::find_if(
            candidates, [&](const StagePlan& each) { return is_same_choice(each, stages_[i]); });
        if (same == candidates.end()) return false;
        stages_[i] = std::move(*same);
        wires_[i].revision = revision;
        changed = true;
      }
      if (changed && i > tiling.first_stage && !can_follow(stages_[i - 1], stages_[i])) return false;
    }
    if (changed) tiling = memo.best(stages_, tiling.first_stage, tiling.stage_count);
  }
  return true;
}

void Planner::describe(Plan& plan) const {
  for (int step = 0; step < std::ssize(tilings_); ++step) {
    const Tiling& tiling = tilings_[step];
    const std::span<const StagePlan> stages = stages_of(tiling);
    StepInfo info = {.name = (*plan.step_names)[step],
                     .tasks = plan.steps[step].tasks(),
                     .bytes = stages.back().node.type().bytes()};
    const size_t result = result_of(step);
    if (!storage_.blocks[result].slot) {
      plan.blocks.push_back({storage_.blocks[result].position, places_[result].offset, info.bytes, step,
                             std::max(last_steps_[result], step)});
    }
    if (stages[0].input) info.bytes += stages[0].input.type().bytes();
    for (size_t i = 0; i < stages.size(); ++i) {
      const StagePlan& stage = stages[i];
      const std::string kernel =
          stage.kernel ? name_of(*stage.kernel) : std::string("reference_") + stage.node->op->name;
      info.kernel += (info.kernel.empty() ? "" : " + ") + kernel;
      info.stages.push_back({storage_.jobs[tiling.first_stage + i].member.position, kernel, !stage.kernel});
      info.macs += macs_of(stage);
      info.bytes += stage.packed_bytes();
      for (const Value operand : stage.operands) info.bytes += operand.type().bytes();
    }
    plan.step_infos.push_back(std::move(info));
  }
}

Plan make_plan(Graph& graph, const Target& target, WeightCache& weights) {
  graph.symbols()->freeze();
  Planner planner(graph, std::move(segments_of(graph).back()), target, weights);
  Plan plan = planner.bind();
  planner.describe(plan);
  return plan;
}

}  // namespace sprat
