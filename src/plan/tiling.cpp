#include "plan/tiling.h"

#include <algorithm>
#include <limits>
#include <numeric>

namespace sprat {
namespace {

// Bytes that one core moves in a cycle.
constexpr double l2_rate = 32;
constexpr double shared_cache_rate = 16;
constexpr double cold_rate = 9;        // Weights, on their first use in a run.
constexpr double other_core_rate = 3;  // Bytes that another core has just written, maybe on another die.

// What a process can count on of the last cache. Tensors beyond it move at the cold rate.
constexpr double shared_cache_bytes = 16 << 20;

constexpr double meeting_cycles = 1500;
// Of the work, this share of one task is lost to waiting: threads never run at quite the same speed.
constexpr double straggling = 0.06;
constexpr size_t most_buffers = 3;

// Packed weights may grow by this share, or these bytes, to buy speed. Beyond that, load time and memory
// matter more.
constexpr double weight_growth = 0.6;
constexpr double free_weight_bytes = 2 << 20;

using Stages = std::span<const StagePlan>;

// Weights are prefetched during the arithmetic, so the slower of the two decides, nearly.
double overlapped(double compute, double transfer) {
  return std::max(compute, transfer) + 0.2 * std::min(compute, transfer);
}

// The input rows that so many output rows read, away from the borders.
int64_t input_rows(const StagePlan& stage, int64_t rows) {
  return std::min(stage.in.rows, (rows - 1) * stage.window.stride + stage.window.span);
}

int64_t channels_of(Stages step, const Tiling& tiling, size_t i) {
  return i >= tiling.first_sliced ? tiling.slice_channels : step[i].out.channels;
}

bool can_follow(const StagePlan& before, const StagePlan& stage) {
  return before.kernel && stage.input == before.node && stage.node != before.node && before.node->uses == 1 &&
         stage.in.images == before.out.images && stage.in.rows == before.out.rows &&
         stage.in.columns == before.out.columns && stage.in.channels == before.out.channels;
}

// The time of the slowest thread.
double estimate(Stages step, const Tiling& tiling, const Target& target) {
  const Image& out = step.back().out;
  const int64_t strips = ceil_div(out.rows, tiling.strip_rows);
  const int64_t slices = ceil_div(out.channels, tiling.slice_channels);
  const int64_t tasks = out.images * slices * strips;
  // Thread 0 has the most tasks. They form runs of strips, and each run starts with empty buffers.
  const int64_t own_tasks = ceil_div(tasks, target.threads);
  const int64_t run_strips = std::min(own_tasks, strips);
  double runs = real(own_tasks) / real(run_strips);
  if (own_tasks == tasks) runs *= real(out.channels) / real(slices * tiling.slice_channels);

  const auto share = [&](size_t i) {
    return real(channels_of(step, tiling, i)) / real(step[i].out.channels);
  };
  const ScratchLayout layout = scratch_layout(step, tiling);
  const double input_share = step[0].channelwise ? share(0) : 1;
  const double strip_bytes = real(tiling.strip_rows * out.row_bytes()) * share(step.size() - 1);
  double weights = 0;
  for (size_t i = 0; i < step.size(); ++i) weights += static_cast<double>(step[i].packed_bytes()) * share(i);
  const double buffers = static_cast<double>(layout.kernel) * share(0);
  const double active = buffers + static_cast<double>(layout.bytes - layout.kernel) + strip_bytes;
  const auto l2 = static_cast<double>(target.l2_bytes);
  // The share of accesses that miss a cache grows from half its size on.
  const auto missing = [](double bytes, double cache) { return std::clamp(bytes / cache - 0.5, 0.0, 1.0); };
  const auto traffic = [&](double bytes, double footprint) {
    return bytes *
           (missing(footprint, static_cast<double>(target.l1_bytes)) / (2 * l2_rate) +
            missing(footprint, l2) / shared_cache_rate + missing(footprint, shared_cache_bytes) / cold_rate);
  };

  double cycles = 0;
  int64_t first_rows = tiling.strip_rows;
  int64_t later_rows = tiling.strip_rows;
  int64_t run_rows = std::min(out.rows, run_strips * tiling.strip_rows);
  for (size_t i = step.size(); i-- > 0;) {
    const StagePlan& stage = step[i];
    const double channels = real(channels_of(step, tiling, i));
    const auto call = [&](int64_t rows) {
      return rows <= 0 ? 0 : stage.cycles(real(round_up(rows, stage.row_step)), channels);
    };
    const double stage_weights = static_cast<double>(stage.packed_bytes()) * share(i);
    const double reload = stage_weights * missing(active + weights, l2) / (1.5 * shared_cache_rate);
    const double fresh = slices > 1 && i >= tiling.first_sliced ? runs : std::min(runs, 1.0);
    cycles += fresh * overlapped(call(first_rows), stage_weights / cold_rate) +
              (runs - fresh) * overlapped(call(first_rows), reload);
    const int64_t rest = std::max<int64_t>(run_rows - first_rows, 0);
    cycles += runs * real(rest / later_rows) * overlapped(call(later_rows), reload);
    if (rest % later_rows != 0) cycles += runs * overlapped(call(rest % later_rows), reload);
    cycles += runs * traffic(2 * stage.scratch.per_row * real(run_rows), active);

    const double row_bytes = real(stage.in.row_bytes()) * (stage.channelwise ? share(i) : 1);
    first_rows = input_rows(stage, first_rows);
    later_rows = std::min(stage.in.rows, later_rows * stage.window.stride);
    run_rows = input_rows(stage, run_rows);
    // A dense layer reads its input again for each panel.
    if (stage.packing && !stage.channelwise) {
      const double passes = channels / real(stage.channel_step) - 1;
      cycles += runs * real(run_rows) * row_bytes * std::max(passes, 0.0) *
                missing(real(first_rows) * row_bytes, l2) / shared_cache_rate / 2;
    }
    if (i == 0) break;
    cycles += runs * traffic(2 * real(run_rows) * row_bytes, active);
    const int64_t kept = std::max<int64_t>(stage.window.span - stage.window.stride, 0);
    cycles += runs * real((run_strips - 1) * kept * stage.in.row_bytes()) / shared_cache_rate;
  }

  // The step's own operand and result, of which each thread's cache holds a share.
  const Image& in = step[0].in;
  const double footprint = real(in.bytes() + out.bytes()) / target.threads + std::min(weights, 2 * l2);
  const double read = runs * real(run_rows * in.row_bytes()) * input_share;
  cycles += traffic(read + real(own_tasks) * strip_bytes, footprint);
  // Memory is worth a little, so that of two equal plans the smaller wins. A large cache hides more of the
  // difference between them.
  cycles += (real(out.bytes()) + static_cast<double>(layout.bytes)) / (l2 > 768 << 10 ? 25 : 100);
  if (target.threads == 1) return cycles;

  // Slices, and a lone task, read rows that other threads wrote, and leave rows that others will read.
  const double foreign = 1 - 1.0 / target.threads;
  if (tasks == 1) return cycles + foreign * real(in.bytes() + out.bytes()) / other_core_rate;
  if (slices > 1 && out.images < target.threads) {
    cycles += foreign *
              (real(in.bytes()) * (step[0].channelwise ? 1.0 / target.threads : 1) +
               real(out.bytes()) / target.threads) /
              other_core_rate;
  }
  return cycles * (1 + straggling / real(own_tasks)) + meeting_cycles;
}

// Sizes that cut `extent` into a growing number of nearly equal pieces, each a multiple of `step`.
std::vector<int64_t> piece_sizes(int64_t extent, int64_t step, int64_t most_pieces, int64_t threads) {
  std::vector<int64_t> sizes = {extent};
  const auto add = [&](int64_t pieces) {
    const int64_t size = round_up(ceil_div(extent, pieces), step);
    if (size < sizes.back()) sizes.push_back(size);
  };
  const int64_t last = std::min(most_pieces, ceil_div(extent, step));
  for (int64_t pieces = 2; pieces < threads && pieces <= last; pieces *= 2) add(pieces);
  for (int64_t each = 1; each * threads < 2 * last; each += std::max<int64_t>(1, each / 2))
    add(each * threads);
  return sizes;
}

Tiling best_tiling(Stages step, const Target& target) {
  const Image& out = step.back().out;
  Tiling tiling = {.stage_count = step.size(), .first_sliced = step.size() - 1};
  while (tiling.first_sliced > 0 && step[tiling.first_sliced].channelwise) --tiling.first_sliced;
  int64_t channel_step = 1;
  for (const StagePlan& stage : step.subspan(tiling.first_sliced)) {
    channel_step = std::min(out.channels, std::lcm(channel_step, stage.channel_step));
  }
  int64_t row_step = 1;
  for (size_t i = step.size(); i-- > 0 && row_step == 1;) {
    row_step = step[i].row_step;
    if (step[i].window.stride != 1) break;
  }

  Tiling best = tiling;
  best.cycles = std::numeric_limits<double>::infinity();
  // Strips of under a few hundred bytes never pay.
  const int64_t most_strips = std::max<int64_t>(
      std::max(out.rows * out.row_bytes(), step[0].in.rows * step[0].in.row_bytes()) / 256, 1);
  const std::vector<int64_t> strip_sizes = piece_sizes(out.rows, row_step, most_strips, target.threads);
  const int64_t most_slices = channel_step == 0 || target.threads == 1 ? 1 : int64_t{8} * target.threads;
  for (const int64_t channels :
       piece_sizes(out.channels, std::max<int64_t>(channel_step, 1), most_slices, target.threads)) {
    if (most_slices == 1 && channels != out.channels) break;
    for (const int64_t rows : strip_sizes) {
      tiling.slice_channels = channels;
      tiling.strip_rows = rows;
      tiling.cycles = estimate(step, tiling, target);
      if (!(tiling.cycles >= best.cycles)) best = tiling;
    }
  }
  return best;
}

}  // namespace

ScratchLayout scratch_layout(Stages step, const Tiling& tiling) {
  const auto aligned = [](double bytes) {
    return static_cast<size_t>(round_up(static_cast<int64_t>(bytes) + 1, 64));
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
    layout.kernel += aligned(real(rows * stage.in.row_bytes()));
  }
  layout.bytes = layout.kernel + kernel_bytes;
  return layout;
}

std::vector<StagePlan> choose_stages(std::vector<Candidates> candidates, const Target& target) {
  struct Upgrade {
    size_t node;
    size_t candidate;
    double cycles;
    double gain_per_byte;
  };
  std::vector<Upgrade> upgrades;
  std::vector<Upgrade> chosen(candidates.size());
  const auto bytes = [&](size_t node, size_t candidate) {
    return static_cast<double>(candidates[node][candidate].packed_bytes());
  };
  double plain_bytes = 0;
  for (size_t node = 0; node < candidates.size(); ++node) {
    plain_bytes += bytes(node, 0);
    if (candidates[node].size() == 1) continue;
    // The same choice for any number of threads, so that sessions share packed weights.
    Target alone = target;
    alone.threads = 1;
    const auto cycles = [&](size_t candidate) {
      return best_tiling({&candidates[node][candidate], 1}, alone).cycles;
    };
    chosen[node].cycles = cycles(0);
    for (size_t i = 1; i < candidates[node].size(); ++i) {
      const double time = cycles(i);
      upgrades.push_back(
          {node, i, time, (chosen[node].cycles - time) / std::max(bytes(node, i) - bytes(node, 0), 1.0)});
    }
  }
  std::ranges::stable_sort(upgrades, std::greater(), &Upgrade::gain_per_byte);
  double budget = std::max(plain_bytes * weight_growth, free_weight_bytes);
  for (const Upgrade& upgrade : upgrades) {
    Upgrade& current = chosen[upgrade.node];
    const double growth = bytes(upgrade.node, upgrade.candidate) - bytes(upgrade.node, current.candidate);
    if (upgrade.cycles > 0.95 * current.cycles || growth > budget) continue;
    budget -= growth;
    current = upgrade;
  }
  std::vector<StagePlan> stages;
  stages.reserve(candidates.size());
  for (size_t node = 0; node < candidates.size(); ++node)
    stages.push_back(std::move(candidates[node][chosen[node].candidate]));
  return stages;
}

std::vector<Tiling> tile_stages(Stages stages, const Target& target) {
  // A step never ends just before a stage that could overwrite its result for free, unless it is getting too
  // long.
  constexpr size_t longest_group = max_step_stages / (most_buffers + 1);
  std::vector<size_t> cuts;
  for (size_t i = 0; i < stages.size(); ++i) {
    if (i == 0 || !stages[i].elementwise || !can_follow(stages[i - 1], stages[i]) ||
        i - cuts.back() == longest_group)
      cuts.push_back(i);
  }
  cuts.push_back(stages.size());

  // The cheapest cover of the stages before each cut: its total time, and its last step.
  struct Cover {
    double cycles = 0;
    size_t start = 0;
    Tiling last;
  };
  std::vector<Cover> covers(cuts.size());
  for (size_t end = 1; end < cuts.size(); ++end) {
    for (size_t start = end - 1;; --start) {
      Tiling tiling = best_tiling(stages.subspan(cuts[start], cuts[end] - cuts[start]), target);
      tiling.first_stage = cuts[start];
      const double cycles = covers[start].cycles + tiling.cycles;
      if (start == end - 1 || cycles < covers[end].cycles) covers[end] = {cycles, start, tiling};
      if (start == 0 || end - start > most_buffers ||
          !can_follow(stages[cuts[start] - 1], stages[cuts[start]]))
        break;
    }
  }
  std::vector<Tiling> steps;
  for (size_t end = cuts.size() - 1; end != 0; end = covers[end].start) steps.push_back(covers[end].last);
  std::ranges::reverse(steps);
  return steps;
}

}  // namespace sprat
