#include <gtest/gtest.h>

#include "ops/ops.h"
#include "plan/weight_cache.h"
#include "runtime/thread_pool.h"

namespace sprat {
namespace {

constexpr int64_t layers = 64;

// Each layer packs its own number, which it computes from a recipe that all share.
std::vector<StagePlan> numbered_stages(Graph& graph, std::optional<int64_t> failing = {}) {
  const Value one = ops::binary(Binary::subtract, graph.constant({1}, std::vector{3.0F}), 2);
  std::vector<StagePlan> stages;
  for (int64_t i = 0; i < layers; ++i) {
    const Value number = ops::binary(Binary::multiply, one, static_cast<double>(i));
    const auto fill = [=](std::byte* to) {
      require(i != failing, "layer {} failed", i);
      std::memcpy(to, evaluate(number).data(), sizeof(float));
    };
    stages.push_back({.node = number, .packing = Packing{number->fingerprint, sizeof(float), fill}});
  }
  return stages;
}

void expect_numbered(const std::vector<Bytes>& packed) {
  for (int64_t i = 0; i < layers; ++i) EXPECT_EQ(packed[i].as<float>()[0], static_cast<float>(i));
}

TEST(PackingThreads, ShareTheLayers) {
  ThreadPool pool(4);
  for (int round = 0; round < 20; ++round) {
    Graph graph;
    expect_numbered(WeightCache().pack(numbered_stages(graph), &pool));
  }
}

TEST(PackingThreads, AFailureReachesTheCallerAndLeavesNothingHalfPacked) {
  ThreadPool pool(4);
  Graph graph;
  WeightCache weights;
  EXPECT_THROW(weights.pack(numbered_stages(graph, layers / 2), &pool), Failure);
  expect_numbered(weights.pack(numbered_stages(graph), &pool));
}

}  // namespace
}  // namespace sprat
