#pragma once

#include <map>
#include <mutex>

#include "plan/stage_plan.h"

namespace sprat {

class ThreadPool;

// A model's packed weights and computed constants, shared by all its plans and sessions. Thread-safe.
class WeightCache {
 public:
  // Each stage's packed weights, or no bytes. Those that are new are packed into one block, in this order, so
  // that prefetching runs on from one layer into the next. They stay until they are dropped. The threads
  // of `pool`, which may be null, share the layers.
  std::vector<Bytes> pack(std::span<const StagePlan> stages, ThreadPool* pool);
  // Frees the blocks that no plan holds, such as those of a table that was cut to one length.
  void drop_unused();

  // A constant's bytes. Those that were computed are shared while any plan holds them.
  Bytes constant(Value value);
  // The type in which a constant leaf is best kept. Each is looked at once.
  DType stored_type(Value leaf, DType (*find)(const Bytes&));

 private:
  std::mutex mutex_;
  struct Packed {
    const std::byte* data;
    std::weak_ptr<std::byte> block;
  };

  std::vector<Buffer> blocks_;
  std::map<std::pair<Fingerprint, size_t>, Packed> packed_;
  std::map<std::pair<Fingerprint, size_t>, std::weak_ptr<const Bytes>> computed_;
  std::map<Fingerprint, DType> stored_types_;
  size_t next_sweep_ = 0;
};

}  // namespace sprat
