// Runs a Program on several threads.
//
// Each thread starts a step on its own run of neighbouring tasks, so it mostly reads what it wrote in the
// step before. When that is done it takes tasks from the far end of the others' runs. A step ends when its
// tasks are done, whoever did them: a slow, late or absent worker only does less.
#pragma once

#include <atomic>

#include "runtime/executor.h"
#include "runtime/thread_pool.h"

namespace sprat {

struct alignas(64) SharedCounter {
  std::atomic<uint64_t> value;
};

// How many counters a run needs.
inline size_t shared_counters(const Program& program, int threads) {
  return program.steps.size() * (threads + 1);
}

Outcome execute(const Program& program, const Memory& memory, Monitor* monitor, ThreadPool& pool,
                SharedCounter* counters);

}  // namespace sprat
