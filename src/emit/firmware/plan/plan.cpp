#include "emit/firmware/plan/plan.h"

#include <algorithm>
#include <map>

#include "emit/firmware/plan/lower.h"
#include "emit/firmware/plan/placement.h"
#include "emit/firmware/plan/tiling.h"

namespace sprat::firmware {
namespace {

// Offsets are 32 bits wide on the device.
constexpr int64_t most_bytes = INT32_MAX;

// A tensor in the arena. Its life is counted in tasks.
struct Tensor {
  int64_t bytes = 0;
  int writer = -1;  // None for an input or a state.
  int last_reader = 0;
  int reads = 0;
};

// Steps, and where everything is.
struct Layout {
  std::vector<Chain> chains;
  std::vector<int64_t> tensors;       // Offsets.
  std::vector<ChainScratch> scratch;  // For each chain, offsets in place of sizes.
  int64_t peak = 0;
  int64_t bytes = 0;
};

class Planner {
 public:
  Planner(Graph& graph, Core core) : graph_(graph), tasks_(lower(graph, core)) { find_lifetimes(); }

  Plan run(std::optional<size_t> max_ram) {
    const Tiler tiler(tasks_, surroundings());
    const Layout smallest = smallest_layout(tiler);
    const auto limit = static_cast<int64_t>(std::min<size_t>(max_ram.value_or(most_bytes), most_bytes));
    if (smallest.bytes > limit) refuse(smallest, limit);
    layout_ = fastest_layout(tiler, limit).value_or(smallest);
    if (!max_ram) shrink_while_nearly_free(tiler);
    plan_.arena_bytes = layout_.bytes;
    plan_.least_arena_bytes = std::min(smallest.bytes, layout_.bytes);
    for (size_t step = 0; step < layout_.chains.size(); ++step) add_step(step);
    for (const Value input : graph_.inputs) plan_.input_offsets.push_back(place_of(input).offset);
    for (const Value output : graph_.outputs) plan_.output_offsets.push_back(place_of(output).offset);
    for (const State& state : graph_.states) {
      plan_.states.push_back({place_of(state.before).offset, state.before.type().bytes()});
      if (state.initial.text().find_first_not_of('\0') != std::string_view::npos)
        plan_.states.back().initial = add_constant(state.initial.as<std::byte>());
    }
    return std::move(plan_);
  }

 private:
  int task_count() const { return static_cast<int>(tasks_.size()); }
  std::span<const Task> tasks_of(const Chain& chain) const {
    return std::span(tasks_).subspan(chain.first, chain.count);
  }

  Tensor& tensor_of(Value value, int writer = -1) {
    const auto [entry, added] = tensor_by_node_.emplace(storage_of(value)->id, tensors_.size());
    if (added) tensors_.push_back({round_up(static_cast<int64_t>(value.type().bytes()), alignment), writer});
    return tensors_[entry->second];
  }

  void find_lifetimes() {
    const auto read = [&](Value value, int reader) {
      if (!value || value.is_constant()) return;
      Tensor& tensor = tensor_of(value);
      tensor.last_reader = std::max(tensor.last_reader, reader);
      ++tensor.reads;
    };
    for (const Value input : graph_.inputs) tensor_of(input);
    for (const State& state : graph_.states) {
      read(state.before, task_count());
      if (state.after) tensor_by_node_[state.after->id] = tensor_by_node_[state.before->id];
    }
    for (int i = 0; i < task_count(); ++i) {
      read(tasks_[i].input, i);
      for (const Value operand : tasks_[i].operands) read(operand, i);
      tensor_of(tasks_[i].node, i);
    }
    for (const Value output : graph_.outputs) read(output, task_count());
  }

  std::vector<Surroundings> surroundings() {
    std::vector<Surroundings> all(tasks_.size());
    for (const Tensor& tensor : tensors_) {
      if (tensor.writer >= 0) all[tensor.writer].result_bytes = tensor.bytes;
      for (int i = tensor.writer + 1; i <= tensor.last_reader && i < task_count(); ++i)
        all[i].live_bytes += tensor.bytes;
    }
    for (size_t i = 1; i < tasks_.size(); ++i) {
      const Task& before = tasks_[i - 1];
      const Task& task = tasks_[i];
      all[i].can_follow = task.input && storage_of(task.input) == before.node &&
                          tensor_of(before.node).reads == 1 && task.in.images == before.out.images &&
                          task.in.rows == before.out.rows;
    }
    return all;
  }

  Layout lay_out(std::vector<Chain> chains) const {
    Layout layout = {std::move(chains), std::vector<int64_t>(tensors_.size())};
    std::vector<int> step_of;  // For each task, and then for the caller.
    for (int step = 0; step < std::ssize(layout.chains); ++step) {
      const Chain& chain = layout.chains[step];
      step_of.insert(step_of.end(), chain.count, step);
      layout.peak = std::max(layout.peak, chain.ram);
      layout.scratch.push_back(scratch_of(tasks_of(chain), chain.strip_rows));
    }
    step_of.push_back(static_cast<int>(layout.chains.size()));

    std::vector<Block> blocks;
    std::vector<int64_t*> offsets;
    const auto add = [&](int64_t& offset, const Block& block) {
      if (block.bytes == 0) return;
      blocks.push_back(block);
      offsets.push_back(&offset);
    };
    for (size_t i = 0; i < tensors_.size(); ++i) {
      const Tensor& tensor = tensors_[i];
      const Block block = {tensor.bytes, step_of[std::max(tensor.writer, 0)], step_of[tensor.last_reader]};
      const bool inside_chain = tensor.writer >= 0 && block.first_step == block.last_step;
      if (!inside_chain) add(layout.tensors[i], block);
    }
    for (int step = 0; step < std::ssize(layout.scratch); ++step) {
      ChainScratch& scratch = layout.scratch[step];
      for (int64_t& rows : scratch.rows) add(rows, {rows, step, step});
      add(scratch.kernel, {scratch.kernel, step, step});
    }
    layout.bytes = std::max(place_blocks(blocks, layout.peak), alignment);
    for (size_t i = 0; i < blocks.size(); ++i) *offsets[i] = blocks[i].offset;
    return layout;
  }

  Layout smallest_layout(const Tiler& tiler) const {
    return lay_out(tiler.fastest_within(tiler.least_ram()));
  }

  // Blocks may not pack without gaps, so the budget is lowered until the arena fits.
  std::optional<Layout> fastest_layout(const Tiler& tiler, int64_t limit) const {
    const int64_t least = tiler.least_ram();
    for (int64_t budget = limit; budget >= least;) {
      Layout layout = lay_out(tiler.fastest_within(budget));
      if (layout.bytes <= limit) return layout;
      budget = layout.peak - layout.peak / 50 - 1;
    }
    return std::nullopt;
  }

  // RAM is what a microcontroller has least of, so it is worth one instruction in a hundred. The work is
  // taken as an instruction for three multiply-adds, about as the faster core has it.
  void shrink_while_nearly_free(const Tiler& tiler) {
    const auto overhead_of = [](const Layout& layout) {
      double sum = 0;
      for (const Chain& chain : layout.chains) sum += chain.overhead;
      return sum;
    };
    double allowed = overhead_of(layout_);
    for (const Task& task : tasks_)
      allowed += task.node->op->macs == nullptr ? 0 : real(task.node->op->macs(*task.node)) / 3 / 100;
    for (int64_t budget = layout_.peak * 19 / 20; budget >= std::max<int64_t>(tiler.least_ram(), 1);) {
      Layout smaller = lay_out(tiler.fastest_within(budget));
      if (overhead_of(smaller) > allowed) return;
      budget = smaller.peak * 19 / 20;
      if (smaller.bytes < layout_.bytes) layout_ = std::move(smaller);
    }
  }

  [[noreturn]] void refuse(const Layout& smallest, int64_t limit) const {
    const std::string need =
        fmt::format("the model needs {} bytes of RAM at least, and the limit is {}", smallest.bytes, limit);
    if (tasks_.empty()) fail(Code::limit_exceeded, "{}", need);
    const Chain& chain = *std::ranges::max_element(smallest.chains, {}, &Chain::ram);
    const std::span<const Task> tasks = tasks_of(chain);
    const Value last = tasks.back().node;
    std::string place = "layer " + printable(graph_.layer_name(last));
    if (tasks[0].node->layer != last->layer)
      place += ", even when it runs in strips with the layers from " +
               printable(graph_.layer_name(tasks[0].node)) + " on,";
    const auto is_float = [](Value input) { return input.dtype() == DType::float32; };
    const bool reads_floats = chain.first == 0 && std::ranges::any_of(graph_.inputs, is_float);
    fail(Code::limit_exceeded, "{}: {} needs {} with its inputs and its {} result. {}", need, place,
         chain.ram, last.shape(),
         reads_floats ? "Float inputs are among them: try int8 ones (--int8-io), or smaller ones"
                      : "Raise the limit, or make the input or that layer smaller");
  }

  // Equal constants are stored once.
  size_t add_constant(std::span<const std::byte> bytes) {
    const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    std::vector<std::byte>& block = plan_.constants;
    std::vector<size_t>& similar = constants_by_hash_[{text.size(), std::hash<std::string_view>()(text)}];
    for (const size_t offset : similar) {
      if (std::ranges::equal(bytes, std::span(block).subspan(offset, bytes.size()))) return offset;
    }
    if (block.size() + bytes.size() > most_bytes)
      fail(Code::limit_exceeded, "the constants take more than {} bytes", most_bytes);
    similar.push_back(block.size());
    block.insert(block.end(), bytes.begin(), bytes.end());
    block.resize(round_up(std::ssize(block), alignment));
    return similar.back();
  }

  Operand place_of(Value value) {
    if (value.is_constant()) return {Plan::constant_slot, add_constant(evaluate(value).as<std::byte>())};
    return {Plan::arena_slot,
            static_cast<size_t>(layout_.tensors[tensor_by_node_.at(storage_of(value)->id)])};
  }

  void add_stage(const Task& task, int64_t buffer, bool in_place) {
    const auto first_operand = static_cast<uint32_t>(plan_.operands.size());
    if (!task.packed.empty()) plan_.operands.push_back({Plan::constant_slot, add_constant(task.packed)});
    for (const Value operand : task.operands) plan_.operands.push_back(place_of(operand));
    plan_.stages.push_back({.kernel = task.kernel.function,
                            .params = add_constant(task.params),
                            .first_operand = first_operand,
                            .operand_count = static_cast<uint32_t>(plan_.operands.size()) - first_operand,
                            .window = task.window,
                            .input_rows = narrow(task.in.rows),
                            .rows = narrow(task.out.rows),
                            .channels = narrow(task.out.channels),
                            .row_bytes = static_cast<size_t>(task.out.row_bytes()),
                            .buffer = static_cast<size_t>(buffer),
                            .in_place = in_place});
    plan_.kernels.push_back(task.kernel);
    plan_.layers.push_back(graph_.layer_name(task.node));
  }

  void add_step(size_t step) {
    const Chain& chain = layout_.chains[step];
    const ChainScratch& scratch = layout_.scratch[step];
    const std::span<const Task> tasks = tasks_of(chain);
    const Task& first = tasks[0];
    const Image& out = tasks.back().out;
    plan_.steps.push_back({.first_stage = static_cast<uint32_t>(plan_.stages.size()),
                           .stage_count = static_cast<uint32_t>(tasks.size()),
                           .input = first.input ? place_of(first.input) : Operand{},
                           .output = place_of(tasks.back().node),
                           .input_row_bytes = first.input ? static_cast<size_t>(first.in.row_bytes()) : 0,
                           .kernel_scratch = static_cast<size_t>(scratch.kernel),
                           .images = narrow(out.images),
                           .strips = narrow(ceil_div(out.rows, chain.strip_rows)),
                           .strip_rows = narrow(chain.strip_rows)});
    for (size_t i = 0; i < tasks.size(); ++i)
      add_stage(tasks[i], scratch.rows[i], i > 0 && tasks[i].elementwise);
  }

  Graph& graph_;
  std::vector<Task> tasks_;
  std::vector<Tensor> tensors_;
  std::map<size_t, size_t> tensor_by_node_;
  std::map<std::pair<size_t, size_t>, std::vector<size_t>> constants_by_hash_;
  Layout layout_;
  Plan plan_;
};

}  // namespace

Plan make_plan(Graph& graph, Core core, std::optional<size_t> max_ram) {
  return Planner(graph, core).run(max_ram);
}

}  // namespace sprat::firmware
