#include "timing/machine.h"

#include <atomic>

#include "base/system.h"
#include "runtime/thread_pool.h"

namespace sprat::timing {
namespace {

class RealMachine final : public Machine {
 public:
  double wall_ms() override {
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start_).count();
  }
  bool has_processor_clocks() override { return fine_; }
  double thread_ms() override { return thread_processor_ms(); }
  double process_ms() override { return process_processor_ms(); }

  double cores_granted(int threads) override {
    constexpr double length_ms = 30;  // Several of the scheduler's time slices.
    ThreadPool pool(threads);
    struct Probe {
      RealMachine& machine;
      double end_ms;
      std::atomic<int64_t> granted_us = 0;
    } probe = {*this, wall_ms() + length_ms};
    pool.run(
        [](void* context, int /*thread*/) {
          Probe& shared = *static_cast<Probe*>(context);
          const double before = shared.machine.thread_ms();
          while (shared.machine.wall_ms() < shared.end_ms) {
          }
          shared.granted_us += static_cast<int64_t>(1e3 * (shared.machine.thread_ms() - before));
        },
        &probe);
    return static_cast<double>(probe.granted_us) / 1e3 / length_ms;
  }

 private:
  // A fine clock advances several times within a tenth of a millisecond of work.
  bool thread_clock_is_fine() {
    constexpr int most_reads = 1000, enough_changes = 8;
    int changes = 0;
    double last = thread_ms();
    for (int read = 0; read < most_reads && changes < enough_changes; ++read) {
      const double now = thread_ms();
      changes += now > last && now < last + 0.1;
      last = now;
    }
    return changes == enough_changes;
  }

  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  const bool fine_ = thread_clock_is_fine();
};

}  // namespace

Machine& this_machine() {
  static RealMachine machine;
  return machine;
}

}  // namespace sprat::timing
