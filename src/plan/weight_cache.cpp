#include "plan/weight_cache.h"

#include "base/system.h"
#include "plan/arena.h"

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

}  // namespace

std::vector<Bytes> WeightCache::pack(std::span<const StagePlan> stages) {
  const std::lock_guard lock(mutex_);
  std::set<std::pair<Fingerprint, size_t>> missing;
  size_t total = 0;
  for (const StagePlan& stage : stages) {
    if (!stage.packing) continue;
    const std::pair key(stage.packing->key, stage.packing->bytes);
    if (!packed_.contains(key) && missing.insert(key).second) total += in_cache_lines(key.second);
  }
  if (!stages.empty() && total > stages[0].node.graph().limits().max_bytes) {
    fail(Code::limit_exceeded, "the packed weights take {} bytes, and the limit is {}", total,
         stages[0].node.graph().limits().max_bytes);
  }
  const Buffer block = missing.empty() ? Buffer() : blocks_.emplace_back(total);
  std::byte* next = block.data();
  std::vector<Bytes> results(stages.size());
  for (size_t i = 0; i < stages.size(); ++i) {
    const std::optional<Packing>& packing = stages[i].packing;
    if (!packing) continue;
    const std::pair key(packing->key, packing->bytes);
    if (!packed_.contains(key)) {
      prefault(next, packing->bytes);
      packing->fill(next);
      packed_.emplace(key, Packed{next, block.owner()});
      next += in_cache_lines(packing->bytes);
      constexpr int recipe_depth = 6;
      release_sources(stages[i].node, recipe_depth);
    }
    const Packed& packed = packed_.at(key);
    results[i] = {packed.data, packing->bytes, packed.block.lock()};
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
