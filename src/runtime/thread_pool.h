#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

#include "base/system.h"

namespace sprat {

// Call between two looks at something that another thread will change. It spins briefly, and from then on
// offers the core to others, since the awaited thread may need this very core.
class Backoff {
 public:
  void wait();

 private:
  int spins_ = 0;
};

// Helpers for the calling thread. They watch for the next job for a moment, and then sleep.
//
// A thread that loses its core in the middle of a task holds up all the others, so with fewer free cores than
// threads, fewer threads are faster. The pool notices threads that get only part of a core, goes on with half
// as many for a while, and then tries them all again.
class ThreadPool {
 public:
  using Job = void (*)(void* context, int thread);

  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int threads() const { return static_cast<int>(workers_.size()) + 1; }

  // How many threads the next job may get.
  int threads_to_use();
  // Runs `job` on the caller as thread 0, and on each of those workers that turns up before the caller is
  // done. So the job must not count on any worker. Returns when all that joined have left.
  void run(Job job, void* context);

 private:
  using Clock = std::chrono::steady_clock;

  // One thread's last look at how much of a core it gets.
  struct Share {
    Clock::time_point time = Clock::now();
    ThreadTimes times = thread_times();
    std::thread::id thread = std::this_thread::get_id();
  };

  void work(int thread);
  void judge(Share& share);
  bool await_job(int thread, uint64_t seen);
  void stop();

  Job job_ = nullptr;
  void* context_ = nullptr;
  std::atomic<int> callers_processor_ = -1;
  Share callers_share_;
  Clock::time_point retry_time_;
  std::chrono::milliseconds retry_delay_ = {};
  std::atomic<int> in_use_;
  std::atomic<bool> crowded_ = false;
  std::atomic<uint64_t> epoch_ = 0;  // Odd while a job is open.
  std::atomic<int> joined_ = 0;
  std::atomic<int> sleeping_ = 0;
  std::atomic<bool> stopping_ = false;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<std::thread> workers_;
};

}  // namespace sprat
