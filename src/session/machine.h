// Gives plans memory and threads, and runs them.
#pragma once

#include <cstdlib>
#include <map>

#include "plan/plan.h"
#include "runtime/parallel.h"
#include "sprat/tensor.h"

namespace sprat {

// A plan with addresses for its states and constants.
struct LoadedPlan {
  Plan plan;
  std::vector<std::byte*> slots;
};

// Where runs leave their outputs. Plans for different sizes take turns in the same memory. A run never writes
// over one of its inputs, nor over a tensor that somebody has kept a copy of.
struct Outputs {
  struct Room {
    Buffer block;
    Buffer spare;  // Takes the block's place while that is in use.
  };

  std::vector<Tensor> tensors;
  std::vector<Room> rooms;
  // A sub-program's results are still held when it runs again, so its first run makes the spares.
  bool needs_spares = false;
};

// Working memory, aligned to 64 bytes, whose contents do not outlast a run. Unlike a Buffer it keeps its
// pages as it grows, since touching fresh ones takes longer than most kernels take to fill them.
class Arena {
 public:
  void reserve(size_t bytes);
  std::byte* data() const { return data_; }

 private:
  std::unique_ptr<void, decltype(&std::free)> block_ = {nullptr, std::free};
  std::byte* data_ = nullptr;
  size_t size_ = 0;
};

// One session's threads, arena and states, which all its plans share.
class Machine {
 public:
  explicit Machine(int threads, std::optional<uint64_t> seed = {}) : pool_(threads), seed_(seed) {}

  // `plan` was made from `graph`.
  LoadedPlan load(Plan plan, const Graph& graph);
  // Fails with Code::invalid_input if a kernel does. `monitor` may be null.
  void run(LoadedPlan& loaded, std::span<const Tensor> inputs, Outputs& outputs, Monitor* monitor);
  void reset_states();
  ThreadPool& pool() { return pool_; }

 private:
  struct StateMemory {
    Buffer buffer;
    Bytes initial;
    bool starts_at_random;
    uint64_t stream;
  };

  void reset(const StateMemory& state) const;
  std::byte* state_memory(const State& state);

  ThreadPool pool_;
  std::optional<uint64_t> seed_;
  Arena arena_;  // Then each thread's scratch.
  std::vector<SharedCounter> counters_;
  std::map<std::string, StateMemory> states_;
};

}  // namespace sprat
