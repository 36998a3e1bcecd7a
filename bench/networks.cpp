// How a stack of inverted bottlenecks behaves with crowded cores, between calls, and at other sizes.
#include <array>
#include <chrono>
#include <ctime>
#include <thread>

#include "bench.h"

namespace sprat::bench {
namespace {

using test::Sample;

Value add_conv(Sample& s, Value x, int64_t outputs, int64_t size, int64_t stride, int64_t groups) {
  const Window window = {size, stride, 1, size / 2, size / 2};
  return ops::conv(x, s.layer(x, {outputs, size, size, x.shape().back() / groups}),
                   {window, window, groups, {-3, 3}});
}

test::Build network(bool codes, int64_t batch, int64_t side) {
  return [=](Sample& s) {
    Value x = add_conv(s, s.activations({batch, side, side, 3}, codes), 16, 3, 2, 1);
    for (const int64_t outputs : {32, 32, 48, 48, 48, 96, 96, 96, 160, 160}) {
      const int64_t wide = 6 * x.shape().back();
      const int64_t stride = outputs == x.shape().back() ? 1 : 2;
      x = add_conv(s, add_conv(s, add_conv(s, x, wide, 1, 1, 1), wide, 3, stride, wide), outputs, 1, 1, 1);
    }
    return x;
  };
}

// Keeps cores busy while it lives, as another program would.
class BusyThreads {
 public:
  explicit BusyThreads(int count) {
    for (int i = 0; i < count; ++i) {
      threads_.emplace_back([this] {
        while (!done_) {
        }
      });
    }
  }
  ~BusyThreads() {
    done_ = true;
    for (std::thread& thread : threads_) thread.join();
  }

 private:
  std::atomic<bool> done_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace

void bench_threads(Isa isa) {
  const int cores = this_cpu().threads;
  fmt::print("\nMean speed against one thread:\n");
  const auto compare = [&](const char* what, int threads, int busy) {
    Subject one(network(true, 1, 224), isa, 1);
    Subject many(network(true, 1, 224), isa, threads);
    const BusyThreads others(busy);
    const std::vector<Times> times = time_by_turns(std::array{&one, &many}, 3, 0.7);
    fmt::print("  {} threads, {:28} {:.2f}x\n", threads, what, times[0].mean / times[1].mean);
  };
  compare("every core free", cores, 0);
  compare("all cores but one busy", cores, cores - 1);
  compare("every core busy", cores, cores);
  compare("twice as many as cores", 2 * cores, 0);

  Subject paced(network(true, 1, 224), isa, cores);
  constexpr int calls = 6;
  constexpr std::chrono::duration<double> pause(0.3);
  std::clock_t burnt = 0;
  for (int call = 0; call < calls; ++call) {
    paced.run();
    const std::clock_t before = std::clock();
    std::this_thread::sleep_for(pause);
    burnt += std::clock() - before;
  }
  fmt::print("Between calls 300 ms apart, {:.2f}% of a core is burnt.\n",
             100 * static_cast<double>(burnt) / CLOCKS_PER_SEC / (calls * pause.count()));
}

void bench_scaling(Isa isa) {
  fmt::print("\nAgainst one 224 px image, on one thread:\n");
  for (const bool codes : {false, true}) {
    Subject base(network(codes, 1, 224), isa, 1);
    Subject large(network(codes, 1, 708), isa, 1);
    Subject batched(network(codes, 16, 224), isa, 1);
    const std::array subjects = {&base, &large, &batched};
    const std::vector<Times> times = time_by_turns(subjects, 8, 0.06);
    const auto memory = [&](size_t i) {
      return static_cast<double>(subjects[i]->plan().arena_bytes + subjects[i]->plan().scratch_bytes);
    };
    for (const size_t i : {1, 2}) {
      fmt::print("  {}, {:22} time {:.1f}x, arena {:.1f}x\n", codes ? "int8" : "fp32",
                 i == 1 ? "ten times the pixels:" : "batch 16:", times[i].best / times[0].best,
                 memory(i) / memory(0));
    }
  }
}

}  // namespace sprat::bench
