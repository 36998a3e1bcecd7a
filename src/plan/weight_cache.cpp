#include "plan/weight_cache.h"

#include "base/system.h"
#include "plan/arena.h"
#include "runtime/thread_pool.h"

namespace sprat {
namespace {

// Lets go of the file's pages behind a layer's weights, so that the model is never in memory twice.
void release_sources(Value value, int depth) {
  constexpr size_t worth_a_system_call = size_t{128} << 10;
  if (value.is(constant_op) && value->bytes && value->bytes->size() >= worth_a_system_call)
    value->bytes->release_pages();
  if (depth == 0) return;
  for (const Value operand : value->inputs) {
    if (operand.is_constant() && operand.type().bytes() >= worth_a_system_call)
      release_sources(operand, depth - 1);
  }
}

// Layers to pack, which threads take one at a time.
class Packer {
 public:
  struct Layer {
    const StagePlan* stage;
    size_t offset;
    std::exception_ptr failure;
  };

  Packer(std::span<Layer> layers, std::byte* block) : layers_(layers), block_(block) {}

  void run(ThreadPool* pool) {
    if (pool != nullptr && layers_.size() > 1 && pool->threads_to_use() > 1) {
      pool->run([](void* packer, int /*thread*/) { static_cast<Packer*>(packer)->take_part(); }, this);
    } else {
      take_part();
    }
    for (const Layer& layer : layers_) {
      if (layer.failure) std::rethrow_exception(layer.failure);
    }
  }

 private:
  void take_part() noexcept {
    constexpr int recipe_depth = 6;
    for (size_t i = next_++; i < layers_.size(); i = next_++) {
      const auto& [stage, offset, failure] = layers_[i];
      try {
        prefault(block_ + offset, stage->packing->bytes);
        stage->packing->fill(block_ + offset);
        release_sources(stage->node, recipe_depth);
      } catch (...) {
        layers_[i].failure = std::current_exception();
        next_ = layers_.size();
      }
    }
  }

  std::span<Layer> layers_;
  std::byte* block_;
  std::atomic<size_t> next_ = 0;
};

std::pair<Fingerprint, size_t> key_of(const StagePlan& stage) {
  return {stage.packing->key, stage.packing->bytes};
}

}  // namespace

std::vector<Bytes> WeightCache::pack(std::span<const StagePlan> stages, ThreadPool* pool) {
  const std::lock_guard lock(mutex_);
  std::set<std::pair<Fingerprint, size_t>> missing;
  std::vector<Packer::Layer> layers;
  uint64_t total = 0;
  for (const StagePlan& stage : stages) {
    if (!stage.packing || packed_.contains(key_of(stage)) || !missing.insert(key_of(stage)).second) continue;
    layers.push_back({&stage, static_cast<size_t>(total)});
    total += in_cache_lines(stage.packing->bytes);
  }
  if (!layers.empty()) {
    const Limits& limits = stages[0].node.graph().limits();
    if (total > limits.max_bytes)
      fail(Code::limit_exceeded, "the packed weights take {} bytes, and the limit is {}", total,
           limits.max_bytes);
    const Buffer block(static_cast<size_t>(total));
    Packer(layers, block.data()).run(pool);
    blocks_.push_back(block);
    for (const Packer::Layer& layer : layers)
      packed_.emplace(key_of(*layer.stage), Packed{block.data() + layer.offset, block.owner()});
  }
  std::vector<Bytes> results(stages.size());
  for (size_t i = 0; i < stages.size(); ++i) {
    if (!stages[i].packing) continue;
    const Packed& packed = packed_.at(key_of(stages[i]));
    results[i] = {packed.data, stages[i].packing->bytes, packed.block.lock()};
  }
  return results;
}

void WeightCache::drop_unused() {
  const std::lock_guard lock(mutex_);
  std::erase_if(blocks_, [](const Buffer& block) { return block.owner().use_count() == 1; });
  std::erase_if(packed_, [](const auto& entry) { return entry.second.block.expired(); });
}

DType WeightCache::stored_type(Value leaf, DType (*find)(const Bytes&)) {
  const std::lock_guard lock(mutex_);
  const auto [entry, fresh] = stored_types_.try_emplace(leaf->fingerprint);
  if (fresh) entry->second = find(*leaf->bytes);
  return entry->second;
}

Bytes WeightCache::constant(Value value) {
  if (value->bytes && reinterpret_cast<uintptr_t>(value->bytes->data()) % byte_size(value.dtype()) == 0)
    return *value->bytes;
  const std::lock_guard lock(mutex_);
  if (computed_.size() >= next_sweep_) {
    std::erase_if(computed_, [](const auto& entry) { return entry.second.expired(); });
    next_sweep_ = 2 * computed_.size() + 64;
  }
  std::weak_ptr<const Bytes>& entry = computed_[{value->fingerprint, value.type().bytes()}];
  std::shared_ptr<const Bytes> bytes = entry.lock();
  if (!bytes) entry = bytes = std::make_shared<const Bytes>(evaluate(value));
  return {bytes->data(), bytes->size(), bytes};
}

}  // namespace sprat
