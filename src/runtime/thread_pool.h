#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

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
class ThreadPool {
 public:
  using Job = void (*)(void* context, int thread);

  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int threads() const { return static_cast<int>(workers_.size()) + 1; }

  // Runs `job` on the caller as thread 0, and on each worker that turns up before the caller is done. So the
  // job must not count on any worker. Returns when all that joined have left.
  void run(Job job, void* context);

 private:
  void work(int thread);
  bool await_job(uint64_t seen);
  void stop();

  Job job_ = nullptr;
  void* context_ = nullptr;
  std::atomic<uint64_t> epoch_ = 0;  // Odd while a job is open.
  std::atomic<int> joined_ = 0;
  std::atomic<int> sleeping_ = 0;
  std::atomic<bool> stopping_ = false;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<std::thread> workers_;
};

}  // namespace sprat
