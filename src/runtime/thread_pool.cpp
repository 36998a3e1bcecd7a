#include "runtime/thread_pool.h"

#include <algorithm>
#include <utility>

namespace sprat {
namespace {

// Long enough to catch the next call of a loop, and a third of a percent of a core at three calls a second.
constexpr std::chrono::microseconds watch_time(1000);

// A thread is judged over several of the scheduler's time slices.
constexpr std::chrono::milliseconds judging_time(40);
constexpr uint64_t least_waiting_ns = 8'000'000;
constexpr std::chrono::milliseconds first_retry(40);
constexpr std::chrono::milliseconds last_retry(1280);

}  // namespace

void Backoff::wait() {
  constexpr int spins_before_yielding = 200;
  if (spins_ == spins_before_yielding) return std::this_thread::yield();
  ++spins_;
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#elif defined(__arm__)
  asm volatile("yield");
#endif
}

ThreadPool::ThreadPool(int threads) : in_use_(threads) {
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

int ThreadPool::threads_to_use() {
  if (crowded_.exchange(false, std::memory_order_relaxed)) {
    // The delay grows fourfold while each retry fails at once.
    const Clock::time_point now = Clock::now();
    retry_delay_ = now < retry_time_ + 4 * judging_time + retry_delay_
                       ? std::clamp(4 * retry_delay_, first_retry, last_retry)
                       : first_retry;
    retry_time_ = now + retry_delay_;
    in_use_ = (in_use_ + 1) / 2;
  } else if (in_use_ != threads() && Clock::now() >= retry_time_) {
    in_use_ = threads();
  }
  return in_use_;
}

void ThreadPool::judge(Share& share) {
  if (Clock::now() < share.time + judging_time) return;
  const Share before = std::exchange(share, {});
  if (share.thread != before.thread) return;
  const uint64_t running = share.times.running_ns - before.times.running_ns;
  const uint64_t waiting = share.times.waiting_ns - before.times.waiting_ns;
  if (waiting > running / 2 && waiting > least_waiting_ns) crowded_ = true;
}

void ThreadPool::run(Job job, void* context) {
  job_ = job;
  context_ = context;
  callers_processor_ = current_processor();
  ++epoch_;
  if (sleeping_ > threads() - in_use_) {
    // Taking the lock waits out a worker that is between its last look and its sleep.
    {
      const std::lock_guard lock(mutex_);
    }
    wake_.notify_all();
    std::this_thread::yield();  // To a worker that woke on this processor, so that it can leave.
  }
  job(context, 0);
  ++epoch_;
  for (Backoff backoff; joined_ != 0;) backoff.wait();
  judge(callers_share_);
}

// Returns false when the pool stops. It may also return for a job that has closed meanwhile.
bool ThreadPool::await_job(int thread, uint64_t seen) {
  const auto called = [&] { return stopping_ || (epoch_ > seen + seen % 2 && thread < in_use_); };
  const Clock::time_point deadline = Clock::now() + watch_time;
  for (Backoff backoff; !called() && thread < in_use_ && Clock::now() < deadline;) backoff.wait();
  if (!called()) {
    std::unique_lock lock(mutex_);
    ++sleeping_;
    wake_.wait(lock, called);
    --sleeping_;
  }
  return !stopping_;
}

void ThreadPool::work(int thread) {
  Share share;
  for (uint64_t seen = 0; await_job(thread, seen);) {
    // Linux likes to wake a thread on the waker's processor, and may leave it there for many milliseconds.
    leave_processor(callers_processor_);
    // Counted in first: then either the caller waits for us, or we see that the job has closed.
    ++joined_;
    seen = epoch_;
    if (seen % 2 == 1 && thread < in_use_) job_(context_, thread);
    --joined_;
    judge(share);
  }
}

}  // namespace sprat
