#include "runtime/thread_pool.h"

#include <chrono>

namespace sprat {
namespace {

// Long enough to catch the next call of a loop, and a third of a percent of a core at three calls a second.
constexpr std::chrono::microseconds watch_time(1000);

}  // namespace

void Backoff::wait() {
  constexpr int spins_before_yielding = 200;
  if (spins_ == spins_before_yielding) return std::this_thread::yield();
  ++spins_;
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

ThreadPool::ThreadPool(int threads) {
  try {
    for (int thread = 1; thread < threads; ++thread) workers_.emplace_back([this, thread] { work(thread); });
  } catch (...) {
    stop();
    throw;
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::run(Job job, void* context) {
  job_ = job;
  context_ = context;
  ++epoch_;
  if (sleeping_ != 0) {
    // Taking the lock waits out a worker that is between its last look and its sleep.
    {
      const std::lock_guard lock(mutex_);
    }
    wake_.notify_all();
  }
  job(context, 0);
  ++epoch_;
  for (Backoff backoff; joined_ != 0;) backoff.wait();
}

// Returns false when the pool stops. It may also return for a job that has closed meanwhile.
bool ThreadPool::await_job(uint64_t seen) {
  const auto changed = [&] { return stopping_ || epoch_ > seen + seen % 2; };
  const auto deadline = std::chrono::steady_clock::now() + watch_time;
  for (Backoff backoff; !changed() && std::chrono::steady_clock::now() < deadline;) backoff.wait();
  if (!changed()) {
    std::unique_lock lock(mutex_);
    ++sleeping_;
    wake_.wait(lock, changed);
    --sleeping_;
  }
  return !stopping_;
}

void ThreadPool::work(int thread) {
  for (uint64_t seen = 0; await_job(seen);) {
    // Counted in first: then either the caller waits for us, or we see that the job has closed.
    ++joined_;
    seen = epoch_;
    if (seen % 2 == 1) job_(context_, thread);
    --joined_;
  }
}

}  // namespace sprat
