#include "timing/interleaving.h"

#include <algorithm>

#include "base/failure.h"

namespace sprat::timing {
namespace {

// A turn is long enough to refill the caches, and short enough that both sides meet the same disturbances.
constexpr double turn_ms = 4;
constexpr int64_t longest_turn_runs = 32;
// A thread that has this share of a core counts as having it all.
constexpr double whole_core = 0.9;

// Programs that compete for the cores also evict the caches and share a core's units, which slows two models
// unequally, and which no clock shows. So the interval widens with the share of time that they took.
double load_margin(double lost_share) {
  constexpr double idle_share = 0.05, busy_share = 0.25, widest = 0.25;
  return widest * std::clamp((lost_share - idle_share) / (busy_share - idle_share), 0.0, 1.0);
}

}  // namespace

struct Interleaving::Turn {
  double median_ms = 0;
  double total_ms = 0;
  double wanted_ms = 0;  // Of processor time.
  double granted_ms = 0;
  bool sound = true;
};

int busy_threads(const Session& session, const PlanInfo& plan) {
  const bool shared = std::ranges::any_of(plan.steps, [](const StepInfo& step) { return step.tasks > 1; });
  return shared ? session.threads() : 1;
}

Runnable runnable(Session& session, std::span<const Tensor> inputs, const std::string& method) {
  return {[&session, inputs, method] { unwrap(session.run(inputs, method)); },
          busy_threads(session, unwrap(session.describe(inputs, method)))};
}

// The wall clock is read innermost, since it is the cheaper one. It is the lesser unless the run is
// pre-empted.
double unpreempted_ms(const std::function<void()>& run, Machine& machine) {
  const double thread_start = machine.thread_ms(), wall_start = machine.wall_ms();
  run();
  const double wall = machine.wall_ms() - wall_start, thread = machine.thread_ms() - thread_start;
  constexpr double shortest_ms = 1e-6;
  return std::max(machine.has_processor_clocks() ? std::min(wall, thread) : wall, shortest_ms);
}

Interleaving::Turn Interleaving::take_turn(const Runnable& side, int64_t runs,
                                           std::vector<double>& samples_ms) {
  // The first run pays for the other side's use of the caches and the cores, which a long run does not feel.
  if (!runs_are_long()) side.run();
  Turn turn;
  const double process_start = machine_.process_ms(), thread_start = machine_.thread_ms();
  const double wall_start = machine_.wall_ms();
  for (int64_t run = 0; run < runs; ++run)
    turn.total_ms += samples_ms.emplace_back(unpreempted_ms(side.run, machine_));
  const double wall = machine_.wall_ms() - wall_start;
  const double thread = machine_.thread_ms() - thread_start, process = machine_.process_ms() - process_start;
  turn.median_ms = median(std::span(samples_ms).last(static_cast<size_t>(runs)));
  if (!machine_.has_processor_clocks()) return turn;

  // Workers spin while they wait, so each uses all the processor time that it is given.
  turn.wanted_ms = wall * side.threads;
  turn.granted_ms = side.threads == 1 ? thread : process;
  turn.sound =
      side.threads == 1 || (thread >= whole_core * wall && turn.granted_ms >= whole_core * turn.wanted_ms);
  return turn;
}

bool Interleaving::runs_are_long() const { return slower_ms_ >= 25 * turn_ms; }

void Interleaving::run_trial(const std::array<Runnable, 2>& sides, const std::function<int64_t()>& most_runs,
                             const std::function<bool(int64_t)>& another) {
  if (all_trials_.empty())
    slower_ms_ = std::max(unpreempted_ms(sides[0].run, machine_), unpreempted_ms(sides[1].run, machine_));
  const auto turn_runs =
      std::clamp<int64_t>(static_cast<int64_t>(turn_ms / slower_ms_), 1, longest_turn_runs);
  Trial all, sound;
  double wanted_ms = 0, granted_ms = 0;
  int64_t runs = 0;
  do {
    runs = std::clamp<int64_t>(most_runs(), 1, turn_runs);
    // A fixed order would fall into step with the scheduler's ticks.
    const size_t first = random_() % 2;
    Turn turns[2];
    for (const size_t i : {first, 1 - first}) {
      turns[i] = take_turn(sides[i], runs, samples_ms_[i]);
      wanted_ms += turns[i].wanted_ms;
      granted_ms += turns[i].granted_ms;
    }
    const auto add_to = [&](Trial& trial) {
      trial.ratios.push_back(turns[0].median_ms / turns[1].median_ms);
      for (size_t i = 0; i < 2; ++i) trial.total_ms[i] += turns[i].total_ms;
    };
    add_to(all);
    if (turns[0].sound && turns[1].sound) add_to(sound);
  } while (another(runs));

  // Workers also sleep through a long stretch on one thread, as when a model's shapes depend on its data.
  const int threads = std::max(sides[0].threads, sides[1].threads);
  if (sound.ratios.empty() && machine_.cores_granted(threads) >= whole_core * threads) {
    sound = all;
    granted_ms = wanted_ms;
  }
  wanted_ms_ += wanted_ms;
  granted_ms_ += granted_ms;
  all_trials_.push_back(std::move(all));
  if (!sound.ratios.empty()) sound_trials_.push_back(std::move(sound));
}

Speedup Interleaving::result() const {
  Speedup result = {.samples_ms = samples_ms_,
                    .lost_share = wanted_ms_ > granted_ms_ ? 1 - granted_ms_ / wanted_ms_ : 0,
                    .crowded = 3 * sound_trials_.size() < 2 * all_trials_.size()};
  result.ratio = result.crowded ? Ratio{combine_trials(all_trials_).estimate}
                                : combine_trials(sound_trials_).widened(load_margin(result.lost_share));
  return result;
}

Speedup compare_speed(const std::array<Runnable, 2>& sides, double seconds, Machine& machine) {
  constexpr int fewest_trials = 5, most_trials = 10, most_turns = 10;
  // One load of a model can be this much luckier than another in where its memory lies.
  constexpr double luck_of_loading = 0.03;
  for (const Runnable& side : sides) side.run();
  Interleaving interleaving(machine);
  const double start_ms = machine.wall_ms();
  const auto before = [&](double share) { return machine.wall_ms() < start_ms + share * seconds * 1000; };
  for (int trial = 1; trial <= most_trials && (trial <= fewest_trials || before(1)); ++trial) {
    int turns = 0;
    interleaving.run_trial(
        sides, [] { return longest_turn_runs; },
        [&](int64_t) { return ++turns < most_turns && before(static_cast<double>(trial) / most_trials); });
  }
  Speedup result = interleaving.result();
  result.ratio = result.ratio.widened(luck_of_loading);
  return result;
}

}  // namespace sprat::timing
