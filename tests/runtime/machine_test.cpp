// Where results and states are stored.
#include "session/machine.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "ops/ops.h"

namespace sprat {
namespace {

using Floats = std::vector<float>;

class MachineTest : public testing::Test {
 protected:
  void load() {
    loaded = machine.load(make_plan(graph, {.isa = this_cpu().isas.back(), .threads = 2}, weights), graph);
  }
  void run(const std::vector<Tensor>& inputs) { machine.run(loaded, inputs, outputs, nullptr); }
  Floats output(size_t i) const {
    const std::span<float> values = outputs.tensors[i].values<float>();
    return {values.begin(), values.end()};
  }
  Value state(const char* key, const Floats& initial) {
    return graph.state(key, pair, Bytes::copy_of(initial.data(), 8));
  }

  const TensorType pair = {DType::float32, {2}};
  Graph graph;
  WeightCache weights;
  Machine machine{2};
  LoadedPlan loaded;
  Outputs outputs;
};

TEST_F(MachineTest, AnOutputMayBeAnInputAConstantAViewOrARepeat) {
  const Value x = graph.input(pair);
  const Value doubled = ops::binary(Binary::multiply, x, 2.0);
  graph.outputs = {x, graph.constant({2}, Floats{7, 8}), ops::reshape(doubled, {2, 1}), doubled,
                   ops::slice(x, {0}, {0})};
  load();
  Floats data = {1, 2};
  run({Tensor::borrow({2}, data.data())});
  data = {0, 0};
  EXPECT_EQ(output(0), (Floats{1, 2}));
  EXPECT_EQ(output(1), (Floats{7, 8}));
  EXPECT_EQ(output(2), (Floats{2, 4}));
  EXPECT_EQ(output(3), (Floats{2, 4}));
  EXPECT_EQ(output(4), Floats{});
}

TEST_F(MachineTest, OutputsMayBeFedBackIn) {
  const Value a = graph.input(pair);
  const Value b = graph.input(pair);
  graph.outputs = {ops::binary(Binary::add, a, b), ops::binary(Binary::subtract, a, b)};
  load();
  Floats first = {3, 5};
  Floats second = {1, 1};
  run({Tensor::borrow({2}, first.data()), Tensor::borrow({2}, second.data())});
  run(outputs.tensors);
  EXPECT_EQ(output(0), (Floats{6, 10}));
  EXPECT_EQ(output(1), (Floats{2, 2}));
}

TEST_F(MachineTest, StatesCanSwapAndReset) {
  const Value a = state("a", {1, 2});
  const Value b = state("b", {3, 4});
  graph.states[0].after = b;
  graph.states[1].after = a;
  graph.outputs = {a};
  load();
  for (const Floats& expected : {Floats{1, 2}, Floats{3, 4}, Floats{1, 2}}) {
    run({});
    EXPECT_EQ(output(0), expected);
  }
  machine.reset_states();
  run({});
  EXPECT_EQ(output(0), (Floats{1, 2}));
}

TEST_F(MachineTest, AFailedRunLeavesTheStateAlone) {
  const Value index = graph.input({DType::int64, {1}});
  const Value count = state("count", {10, 20});
  graph.states[0].after = ops::binary(Binary::add, count, 1.0);
  graph.outputs = {ops::gather(graph.states[0].after, index, {0})};
  load();
  int64_t position = 2;
  EXPECT_THROW(run({Tensor::borrow({1}, &position)}), Failure);
  position = 1;
  run({Tensor::borrow({1}, &position)});
  EXPECT_EQ(output(0), Floats{21});
}

TEST_F(MachineTest, AScatterWritesIntoItsStateUnlessTheOldValueIsRead) {
  const Value index = graph.input({DType::int64, {1}});
  const Value update = ops::cast(index, DType::float32);
  const Value cache = state("cache", {10, 20});
  const Value watched = state("watched", {30, 40});
  graph.states[0].after = ops::scatter(cache, index, update, {});
  graph.states[1].after = ops::scatter(watched, index, update, {});
  graph.outputs = {graph.states[0].after, graph.states[1].after, watched};
  load();
  EXPECT_EQ(std::ranges::count(loaded.plan.step_infos, "write_slices", &StepInfo::kernel), 1);
  int64_t position = 2;
  EXPECT_THROW(run({Tensor::borrow({1}, &position)}), Failure);
  for (position = 0; position < 2; ++position) run({Tensor::borrow({1}, &position)});
  EXPECT_EQ(output(0), (Floats{0, 1}));
  EXPECT_EQ(output(1), (Floats{0, 1}));
  EXPECT_EQ(output(2), (Floats{0, 40}));
}

TEST_F(MachineTest, WeightsArePackedOnceForAllShapes) {
  const auto packed_for = [&](int64_t rows, float weight) {
    Graph layer;
    layer.outputs = {
        ops::linear(layer.input({DType::float32, {rows, 8}}), {layer.constant({4, 8}, Floats(32, weight))})};
    return make_plan(layer, {}, weights).constants.at(0).data();
  };
  EXPECT_EQ(packed_for(1, 0.5F), packed_for(9, 0.5F));
  EXPECT_NE(packed_for(1, 0.5F), packed_for(1, 0.25F));
}

}  // namespace
}  // namespace sprat
