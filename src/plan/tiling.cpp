#include "plan/tiling.h"

#include <algorithm>
#include <limits>
#include <numeric>

namespace sprat {
namespace {

// The tensors that a step keeps as rows in scratch.
constexpr size_t most_buffers = 3;

// Packed weights may grow by this share, or these bytes, to buy speed. Beyond that, load time and memory
// matter more.
constexpr double weight_growth = 0.6;
constexpr double free_weight_bytes = 2 << 20;
// An upgrade's share of the time must also be this much of its share of the weights.
constexpr double least_return = 0.1;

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
      estimate(step, tiling, target);
      if (!(tiling.cycles >= best.cycles)) best = tiling;
    }
  }
  return best;
}

}  // namespace

bool can_follow(const StagePlan& before, const StagePlan& stage) {
  return before.kernel && stage.input == before.node && stage.node != before.node && before.node->uses == 1 &&
         stage.in.images == before.out.images && stage.in.rows == before.out.rows &&
         stage.in.columns == before.out.columns && stage.in.channels == before.out.channels;
}

Tiling TilingMemo::best(Stages stages, size_t first, size_t count) {
  const Stages step = stages.subspan(first, count);
  Fingerprint key;
  for (const StagePlan& stage : step) {
    const int64_t flags = (stage.channelwise ? 1 : 0) + (stage.elementwise ? 2 : 0) + (stage.packing ? 4 : 0);
    const int64_t numbers[] = {stage.window.stride,
                               stage.window.span,
                               stage.row_step,
                               stage.channel_step,
                               stage.input_blocks,
                               static_cast<int64_t>(stage.packed_bytes()),
                               flags};
    key.mix(stage.in);
    key.mix(stage.out);
    key.mix(stage.cycles);
    key.mix(stage.scratch);
    key.mix(numbers);
  }
  const auto [known, fresh] = known_.try_emplace(key);
  if (fresh) known->second = best_tiling(step, target_);
  known->second.first_stage = first;
  return known->second;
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
  double plain_cycles = 0;
  for (size_t node = 0; node < candidates.size(); ++node) {
    plain_bytes += bytes(node, 0);
    const StagePlan& plain = candidates[node][0];
    plain_cycles += real(plain.out.images) * plain.cycles(real(plain.out.rows), real(plain.out.channels));
    if (candidates[node].size() == 1) continue;
    // The same choice for any number of threads, so that sessions share packed weights.
    Target alone = target;
    alone.threads = 1;
    const auto cycles = [&](size_t candidate) {
      return best_tiling({&candidates[node][candidate], 1}, alone).cycles;
    };
    chosen[node].cycles = cycles(0);
    // Larger weights earn only what a candidate of about the plain size does not.
    double without_growth = chosen[node].cycles;
    for (size_t i = 1; i < candidates[node].size(); ++i) {
      const double time = cycles(i);
      const double growth = std::max(bytes(node, i) - bytes(node, 0), 1.0);
      upgrades.push_back({node, i, time, (without_growth - time) / growth});
      if (growth < 0.1 * bytes(node, 0)) without_growth = std::min(without_growth, time);
    }
  }
  std::ranges::stable_sort(upgrades, std::greater(), &Upgrade::gain_per_byte);
  double budget = std::max(plain_bytes * weight_growth, free_weight_bytes);
  for (const Upgrade& upgrade : upgrades) {
    if (plain_bytes > free_weight_bytes && upgrade.gain_per_byte * plain_bytes < least_return * plain_cycles)
      break;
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
  TilingMemo memo(target);
  std::vector<Cover> covers(cuts.size());
  for (size_t end = 1; end < cuts.size(); ++end) {
    for (size_t start = end - 1;; --start) {
      const Tiling tiling = memo.best(stages, cuts[start], cuts[end] - cuts[start]);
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
