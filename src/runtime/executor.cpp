#include "runtime/executor.h"

#include <algorithm>
#include <cstring>

namespace sprat {
namespace {

struct Rows {
  int32_t begin;
  int32_t end;
};

Rows input_rows_for(const Stage& stage, Rows rows) {
  const auto inside = [&](int64_t row) {
    return static_cast<int32_t>(std::clamp<int64_t>(row - stage.window.pad, 0, stage.input_rows));
  };
  return {inside(int64_t{rows.begin} * stage.window.stride),
          inside(int64_t{rows.end - 1} * stage.window.stride + stage.window.span)};
}

}  // namespace

StepRunner::StepRunner(const Program& program, const Memory& memory, int step, int thread, Monitor* monitor)
    : program_(program),
      step_(program.steps[step]),
      slots_(memory.slots),
      scratch_(memory.scratch + thread * program.scratch_bytes),
      monitor_(monitor),
      step_index_(step),
      thread_(thread) {}

Status StepRunner::run(int32_t task) {
  if (monitor_ != nullptr) monitor_->begin_task(step_index_, thread_);
  const Stage* stages = &program_.stages[step_.first_stage];
  const int last = static_cast<int>(step_.stage_count) - 1;
  const int32_t strip = task % step_.strips;
  const int32_t slice = task / step_.strips % step_.slices;
  const int32_t image = task / step_.strips / step_.slices;
  if (task != next_task_ || strip == 0) std::fill(held_, held_ + last, Held{});
  next_task_ = task + 1;
  const auto address = [&](const Operand& operand) { return slots_[operand.slot] + operand.offset; };

  // From the last stage back: which rows each must compute, and where they go.
  Rows rows[max_step_stages];
  std::byte* outputs[max_step_stages];
  rows[last].begin = strip * step_.strip_rows;
  rows[last].end = rows[last].begin + std::min(step_.strip_rows, stages[last].rows - rows[last].begin);
  outputs[last] = address(step_.output) +
                  (size_t{1} * image * stages[last].rows + rows[last].begin) * stages[last].row_bytes;
  int first = last;
  for (; first > 0; --first) {
    const int before = first - 1;
    if (stages[first].in_place) {
      rows[before] = rows[first];
      outputs[before] = outputs[first];
      continue;
    }
    const Rows needed = input_rows_for(stages[first], rows[first]);
    const size_t row_bytes = stages[before].row_bytes;
    std::byte* buffer = scratch_ + stages[before].buffer;
    Held& held = held_[before];
    const int32_t kept = std::max<int32_t>(held.end - needed.begin, 0);
    if (kept != 0 && needed.begin != held.first) {
      std::memmove(buffer, buffer + (needed.begin - held.first) * row_bytes, kept * row_bytes);
    }
    held = {needed.begin, needed.end};
    rows[before] = {needed.begin + kept, needed.end};
    outputs[before] = buffer + kept * row_bytes;
    if (rows[before].begin >= rows[before].end) break;
  }

  for (int i = first; i <= last; ++i) {
    const Stage& stage = stages[i];
    const std::byte* operands[max_stage_operands];
    for (uint32_t k = 0; k < stage.operand_count; ++k)
      operands[k] = address(program_.operands[stage.first_operand + k]);
    Work work = {.params = program_.params + stage.params,
                 .input = nullptr,
                 .operands = operands,
                 .output = outputs[i],
                 .scratch = scratch_ + step_.kernel_scratch,
                 .image = image,
                 .input_first_row = 0,
                 .row_begin = rows[i].begin,
                 .row_end = rows[i].end,
                 .channel_begin = 0,
                 .channel_end = stage.channels};
    if (stage.sliced) {
      work.channel_begin = slice * step_.slice_channels;
      work.channel_end =
          work.channel_begin + std::min(step_.slice_channels, stage.channels - work.channel_begin);
    }
    if (i == 0) {
      work.input = address(step_.input) + size_t{1} * image * stage.input_rows * step_.input_row_bytes;
    } else if (stage.in_place) {
      work.input = work.output;
      work.input_first_row = work.row_begin;
    } else {
      work.input = scratch_ + stages[i - 1].buffer;
      work.input_first_row = held_[i - 1].first;
    }
    if (const Status status = stage.kernel(work); status != Status::ok) return status;
    if (monitor_ != nullptr) monitor_->end_stage(step_index_, i, thread_);
  }
  return Status::ok;
}

Outcome execute(const Program& program, const Memory& memory, Monitor* monitor) {
  for (int step = 0; step < static_cast<int>(program.steps.size()); ++step) {
    if (monitor != nullptr) monitor->begin_step(step);
    StepRunner runner(program, memory, step, 0, monitor);
    Status status = Status::ok;
    const int32_t tasks = program.steps[step].tasks();
    for (int32_t task = 0; task < tasks && status == Status::ok; ++task) status = runner.run(task);
    if (monitor != nullptr) monitor->end_step(step);
    if (status != Status::ok) return {status, step};
  }
  return {};
}

}  // namespace sprat
