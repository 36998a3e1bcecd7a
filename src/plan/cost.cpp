#include "plan/cost.h"

#include <algorithm>

namespace sprat {
namespace {

// Bytes that one core moves in a cycle. The first two are the widths of the paths from the second and third
// cache of recent x86 cores. The others, like every constant below, are round figures that were tuned on the
// classifiers of `make race`; only the order of the estimates matters.
constexpr double l2_rate = 32;
constexpr double shared_cache_rate = 16;
constexpr double cold_rate = 9;        // Weights, on their first use in a run.
constexpr double other_core_rate = 3;  // Bytes that another core has just written, maybe on another die.
// Weights that are read again from the shared cache are prefetched, and come this much faster.
constexpr double prefetch_gain = 1.5;
// Of the shorter of arithmetic and a transfer, the share that does not hide behind the longer.
constexpr double unhidden_share = 0.2;

// What a process can count on of the last cache. Tensors beyond it move at the cold rate.
constexpr double shared_cache_bytes = 16 << 20;

constexpr double barrier_cycles = 1500;
// Of the work, this share of one task is lost to waiting: threads never run at quite the same speed.
constexpr double straggling = 0.06;

// Memory is worth a little, so that of two equal plans the smaller wins: so many bytes count as a cycle. A
// large second-level cache hides more of the real difference between them, so memory weighs more beside one.
constexpr double large_l2_bytes = 768 << 10;
constexpr double bytes_worth_a_cycle = 100;
constexpr double bytes_worth_a_cycle_beside_large_l2 = 25;

double overlapped(double compute, double transfer) {
  return std::max(compute, transfer) + unhidden_share * std::min(compute, transfer);
}

// The share of accesses that miss a cache grows from half its size on.
double missing(double bytes, double cache) { return std::clamp(bytes / cache - 0.5, 0.0, 1.0); }

// The input rows that so many output rows read, away from the borders.
int64_t input_rows(const StagePlan& stage, int64_t rows) {
  return std::min(stage.in.rows, (rows - 1) * stage.window.stride + stage.window.span);
}

int64_t channels_of(Stages step, const Tiling& tiling, size_t i) {
  return i >= tiling.first_sliced ? tiling.slice_channels : step[i].out.channels;
}

ScratchLayout scratch_layout(Stages step, const Tiling& tiling) {
  const auto aligned = [](double bytes) {
    return saturated_size(round_up(static_cast<int64_t>(bytes) + 1, 64));
  };
  ScratchLayout layout;
  size_t kernel_bytes = 0;
  int64_t rows = tiling.strip_rows;
  for (size_t i = step.size(); i-- > 0;) {
    const StagePlan& stage = step[i];
    kernel_bytes = std::max(kernel_bytes, aligned(stage.scratch(real(round_up(rows, stage.row_step)),
                                                                real(channels_of(step, tiling, i)))));
    rows = input_rows(stage, rows);
    if (i == 0 || stage.elementwise) continue;
    layout.buffers[i - 1] = layout.kernel;
    layout.kernel = saturated_size(layout.kernel + aligned(real(rows * stage.in.row_bytes())));
  }
  layout.bytes = layout.kernel + kernel_bytes;
  return layout;
}

// Follows thread 0, which has the most tasks. They form runs of strips, and each run starts with empty
// buffers.
class Estimate {
 public:
  Estimate(Stages step, const Tiling& tiling, const Target& target)
      : step_(step), tiling_(tiling), target_(target), out_(step.back().out) {
    const int64_t strips = ceil_div(out_.rows, tiling.strip_rows);
    slices_ = ceil_div(out_.channels, tiling.slice_channels);
    tasks_ = out_.images * slices_ * strips;
    own_tasks_ = ceil_div(tasks_, target.threads);
    run_strips_ = std::min(own_tasks_, strips);
    runs_ = real(own_tasks_) / real(run_strips_);
    if (own_tasks_ == tasks_) runs_ *= real(out_.channels) / real(slices_ * tiling.slice_channels);

    strip_bytes_ = real(tiling.strip_rows * out_.row_bytes()) * share(step.size() - 1);
    for (size_t i = 0; i < step.size(); ++i) weights_ += weights_of(i);
    const ScratchLayout& layout = tiling.scratch;
    active_ = static_cast<double>(layout.kernel) * share(0) +
              static_cast<double>(layout.bytes - layout.kernel) + strip_bytes_;
  }

  double cycles() const {
    double total = 0;
    Rows rows = {tiling_.strip_rows, tiling_.strip_rows,
                 std::min(out_.rows, run_strips_ * tiling_.strip_rows)};
    for (size_t i = step_.size(); i-- > 0;) {
      const StagePlan& stage = step_[i];
      total += computing(i, rows);
      rows = {input_rows(stage, rows.first), std::min(stage.in.rows, rows.later * stage.window.stride),
              input_rows(stage, rows.run)};
      total += reading(i, rows);
    }
    return with_other_threads(total + own_tensors(rows.run));
  }

 private:
  // Of a run's first strip, of each later one, and of the whole run.
  struct Rows {
    int64_t first;
    int64_t later;
    int64_t run;
  };

  double l2() const { return static_cast<double>(target_.l2_bytes); }
  // Of a stage's channels, in one slice.
  double share(size_t i) const { return real(channels_of(step_, tiling_, i)) / real(step_[i].out.channels); }
  double weights_of(size_t i) const { return static_cast<double>(step_[i].packed_bytes()) * share(i); }

  double traffic(double bytes, double footprint) const {
    return bytes * (missing(footprint, static_cast<double>(target_.l1_bytes)) / (2 * l2_rate) +
                    missing(footprint, l2()) / shared_cache_rate +
                    missing(footprint, shared_cache_bytes) / cold_rate);
  }

  // A stage's arithmetic beside the transfer of its weights, for these rows of its result.
  double computing(size_t i, const Rows& rows) const {
    const StagePlan& stage = step_[i];
    const double reload =
        weights_of(i) * missing(active_ + weights_, l2()) / (prefetch_gain * shared_cache_rate);
    const auto call = [&](int64_t count, double transfer) {
      const double channels = real(channels_of(step_, tiling_, i));
      return overlapped(count <= 0 ? 0 : stage.cycles(real(round_up(count, stage.row_step)), channels),
                        transfer);
    };
    const double fresh = slices_ > 1 && i >= tiling_.first_sliced ? runs_ : std::min(runs_, 1.0);
    double total =
        fresh * call(rows.first, weights_of(i) / cold_rate) + (runs_ - fresh) * call(rows.first, reload);
    const int64_t rest = std::max<int64_t>(rows.run - rows.first, 0);
    total += runs_ * real(rest / rows.later) * call(rows.later, reload);
    if (rest % rows.later != 0) total += runs_ * call(rest % rows.later, reload);
    return total + runs_ * traffic(2 * stage.scratch.per_row * real(rows.run), active_);
  }

  // The traffic of these rows of a stage's input.
  double reading(size_t i, const Rows& rows) const {
    const StagePlan& stage = step_[i];
    const double row_bytes = real(stage.in.row_bytes()) * (stage.channelwise ? share(i) : 1);
    double total = 0;
    // A dense layer reads its input again for each panel.
    if (stage.packing && !stage.channelwise) {
      const double passes = real(channels_of(step_, tiling_, i)) / real(stage.channel_step) - 1;
      total += runs_ * real(rows.run) * row_bytes * std::max(passes, 0.0) *
               missing(real(rows.first) * row_bytes / real(stage.input_blocks), l2()) / shared_cache_rate / 2;
    }
    if (i == 0) return total;
    // The stage before writes them, and rows that two strips share are moved up.
    const int64_t kept = std::max<int64_t>(stage.window.span - stage.window.stride, 0);
    return total + runs_ * traffic(2 * real(rows.run) * row_bytes, active_) +
           runs_ * real((run_strips_ - 1) * kept * stage.in.row_bytes()) / shared_cache_rate;
  }

  // The step's own operand and result, of which each thread's cache holds a share.
  double own_tensors(int64_t run_rows) const {
    const Image& in = step_[0].in;
    const double footprint = real(in.bytes() + out_.bytes()) / target_.threads + std::min(weights_, 2 * l2());
    const double read = runs_ * real(run_rows * in.row_bytes()) * (step_[0].channelwise ? share(0) : 1);
    const double held = real(out_.bytes()) + static_cast<double>(tiling_.scratch.bytes);
    return traffic(read + real(own_tasks_) * strip_bytes_, footprint) +
           held / (l2() > large_l2_bytes ? bytes_worth_a_cycle_beside_large_l2 : bytes_worth_a_cycle);
  }

  // Slices, and a lone task, read rows that other threads wrote, and leave rows that others will read.
  double with_other_threads(double alone) const {
    const int threads = target_.threads;
    if (threads == 1) return alone;
    const double in_bytes = real(step_[0].in.bytes());
    const double out_bytes = real(out_.bytes());
    const double cycles_a_byte = (1 - 1.0 / threads) / other_core_rate;
    if (tasks_ == 1) return alone + (in_bytes + out_bytes) * cycles_a_byte;
    if (slices_ > 1 && out_.images < threads)
      alone += (in_bytes / (step_[0].channelwise ? threads : 1) + out_bytes / threads) * cycles_a_byte;
    return alone * (1 + straggling / real(own_tasks_)) + barrier_cycles;
  }

  Stages step_;
  const Tiling& tiling_;
  const Target& target_;
  const Image& out_;
  int64_t slices_ = 0;
  int64_t tasks_ = 0;
  int64_t own_tasks_ = 0;
  int64_t run_strips_ = 0;
  double runs_ = 0;
  double strip_bytes_ = 0;
  double weights_ = 0;  // Of one slice.
  double active_ = 0;   // The bytes that a strip touches, but for weights.
};

}  // namespace

void estimate(Stages step, Tiling& tiling, const Target& target) {
  tiling.scratch = scratch_layout(step, tiling);
  tiling.cycles = Estimate(step, tiling, target).cycles();
}

}  // namespace sprat
