#include "emit/firmware/plan/tiling.h"

#include <algorithm>
#include <limits>

#include "emit/firmware/plan/placement.h"

namespace sprat::firmware {
namespace {

int64_t input_rows(const Task& task, int64_t rows) {
  return std::min(task.in.rows, (rows - 1) * task.window.stride + task.window.span);
}

double overhead_of(std::span<const Task> chain, int64_t strip_rows) {
  constexpr double call = 300;
  // Each call reads its weights again, and may end on a part of a tile.
  constexpr double per_weight_byte = 0.2;
  constexpr double per_moved_byte = 0.7;
  const Image& out = chain.back().out;
  const int64_t strips = ceil_div(out.rows, strip_rows);
  double overhead = 0;
  for (const Task& task : chain) {
    overhead +=
        static_cast<double>(strips) * (call + per_weight_byte * static_cast<double>(task.packed.size()));
    if (&task == chain.data()) continue;
    const int64_t shared_rows = std::max(task.window.span - task.window.stride, 0);
    overhead += per_moved_byte * static_cast<double>((strips - 1) * shared_rows * task.in.row_bytes());
  }
  return overhead * static_cast<double>(out.images);
}

}  // namespace

ChainScratch scratch_of(std::span<const Task> chain, int64_t strip_rows) {
  ChainScratch scratch;
  int64_t rows = strip_rows;
  for (size_t i = chain.size(); i-- > 0;) {
    const Task& task = chain[i];
    scratch.kernel = std::max(scratch.kernel, round_up(task.scratch_bytes, alignment));
    rows = input_rows(task, rows);
    if (i > 0 && !task.elementwise) scratch.rows[i - 1] = round_up(rows * task.in.row_bytes(), alignment);
  }
  return scratch;
}

Tiler::Tiler(std::span<const Task> tasks, std::span<const Surroundings> surroundings) : tasks_(tasks.size()) {
  for (size_t first = 0; first < tasks.size(); ++first) {
    for (size_t last = first; last < std::min(tasks.size(), first + max_step_stages); ++last) {
      if (last > first && !surroundings[last].can_follow) break;
      const std::span<const Task> chain = tasks.subspan(first, last - first + 1);
      for (int64_t rows = chain.back().out.rows; rows > 0; rows = rows * 2 / 3) {
        const ChainScratch scratch = scratch_of(chain, rows);
        int64_t own = surroundings[last].result_bytes + scratch.kernel;
        for (const int64_t bytes : scratch.rows) own += bytes;
        // In a single piece, a chain would only keep all its tensors at once.
        const Image& out = chain.back().out;
        if (rows == out.rows && out.images == 1 && !std::ranges::all_of(chain.subspan(1), &Task::elementwise))
          continue;
        // Memory is worth a little, so that of two equal plans the smaller wins.
        const double overhead = overhead_of(chain, rows) + static_cast<double>(own) / 1000;
        chains_.push_back({first, chain.size(), rows, surroundings[first].live_bytes + own, overhead});
        if (first == last) break;
      }
    }
  }
}

int64_t Tiler::least_ram() const {
  std::vector<int64_t> least(tasks_ + 1, INT64_MAX);  // To cover the tasks before each.
  least[0] = 0;
  for (const Chain& chain : chains_) {
    int64_t& after = least[chain.first + chain.count];
    after = std::min(after, std::max(least[chain.first], chain.ram));
  }
  return least.back();
}

std::vector<Chain> Tiler::fastest_within(int64_t budget) const {
  struct Cover {
    double overhead = std::numeric_limits<double>::infinity();
    const Chain* last = nullptr;
  };
  std::vector<Cover> covers(tasks_ + 1);
  covers[0].overhead = 0;
  for (const Chain& chain : chains_) {
    const double overhead = covers[chain.first].overhead + chain.overhead;
    Cover& after = covers[chain.first + chain.count];
    if (chain.ram <= budget && overhead < after.overhead) after = {overhead, &chain};
  }
  std::vector<Chain> cover;
  for (size_t end = tasks_; end > 0; end = cover.back().first) cover.push_back(*covers[end].last);
  std::ranges::reverse(cover);
  return cover;
}

}  // namespace sprat::firmware
