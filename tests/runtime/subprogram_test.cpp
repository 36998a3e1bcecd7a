// Branches and loops that are decided while running, against results worked out by hand.
#include <gtest/gtest.h>

#include "ops/control.h"
#include "runtime/bench.h"

namespace sprat::testing {
namespace {

using Values = std::vector<Value>;

Value yes(Graph& graph) { return graph.scalar<uint8_t>(1); }
Tensor number(int64_t& value) { return Tensor::borrow(DType::int64, {}, &value); }

TEST(Subprograms, ALongLoopHasOneSmallPlan) {
  Bench bench(
      [](Graph& graph) {
        const ops::Body add_turn = [](Graph& body, const Values& in) {
          const Value sum = ops::binary(Binary::add, in[1], ops::binary(Binary::multiply, in[0], in[2]));
          return Values{yes(body), sum, in[1]};
        };
        graph.outputs = ops::loop(
            graph,
            {graph.inputs[0], {}, {graph.scalar<int64_t>(7)}, {graph.scalar<int64_t>(2)}, add_turn, {{}}});
      },
      {{}});
  for (int64_t turns : {100000, 2, 1, 0, 5000}) {
    const std::vector<Numbers> results = bench.call({number(turns)});
    EXPECT_EQ(results[0], Numbers{static_cast<double>(7 + turns * (turns - 1))});
    ASSERT_EQ(std::ssize(results[2]), turns);
    for (int64_t turn = 0; turn < turns; ++turn) ASSERT_EQ(results[2][turn], 7 + turn * (turn - 1));
  }
  EXPECT_LT(bench.spent.plans, 10);
}

TEST(Subprograms, ACarriedValueMayGrowAndChangePlaces) {
  Bench bench(
      [](Graph& graph) {
        const ops::Body fibonacci = [](Graph&, const Values& in) {
          const Value next = ops::binary(Binary::add, in[1], in[2]);
          return Values{ops::binary(Binary::less, next, in[4]), in[2], next, ops::concat({in[3], next}, 0)};
        };
        const Value one = graph.constant<int64_t>({1}, {1});
        graph.outputs = {ops::loop(graph, {{}, {}, {one, one, one}, {graph.inputs[0]}, fibonacci})[2]};
      },
      {{}});
  int64_t limit = 50;
  EXPECT_EQ(bench.call({number(limit)})[0], (Numbers{1, 2, 3, 5, 8, 13, 21, 34, 55}));
  limit = 4;
  EXPECT_EQ(bench.call({number(limit)})[0], (Numbers{1, 2, 3, 5}));
}

TEST(Subprograms, AnEndlessLoopEndsAtTheLimitOnOperations) {
  Bench bench(
      [](Graph& graph) {
        const ops::Body same = [](Graph& body, const Values& in) { return Values{yes(body), in[1]}; };
        graph.outputs = ops::loop(graph, {{}, {}, {graph.inputs[0]}, {}, same});
      },
      {{}});
  bench.limits.max_operations = 10000;
  int64_t any = 0;
  try {
    bench.call({number(any)});
    FAIL();
  } catch (const Failure& failure) {
    EXPECT_EQ(failure.error().code, Code::limit_exceeded);
  }
}

// Collatz's steps: each call takes another way through 300 branches.
TEST(Subprograms, ManyBranchesShareOneGraph) {
  constexpr int steps = 300;
  Bench bench(
      [](Graph& graph) {
        const ops::Body odd = [](Graph&, const Values& in) {
          return Values{ops::binary(Binary::add, ops::binary(Binary::multiply, in[0], 3), 1)};
        };
        const ops::Body even = [](Graph&, const Values& in) {
          return Values{ops::binary(Binary::floor_divide, in[0], 2)};
        };
        Value x = graph.inputs[0];
        for (int step = 0; step < steps; ++step)
          x = ops::branch({ops::binary(Binary::remainder, x, 2), {x}, odd, even})[0];
        graph.outputs = {x};
      },
      {{}});
  for (int64_t start : {837799, 27, 626331}) {
    int64_t expected = start;
    for (int step = 0; step < steps; ++step) expected = expected % 2 == 0 ? expected / 2 : 3 * expected + 1;
    EXPECT_EQ(bench.call({number(start)})[0], Numbers{static_cast<double>(expected)});
  }
  EXPECT_EQ(bench.graphs(), 1);
}

TEST(Subprograms, BranchesMayDifferInShapeAndTheOtherMayBeInvalid) {
  Bench bench(
      [](Graph& graph) {
        const ops::Body folded = [](Graph&, const Values& in) { return Values{ops::reshape(in[0], {2, 2})}; };
        const ops::Body twice = [](Graph&, const Values& in) {
          return Values{ops::concat({in[0], in[0]}, 0)};
        };
        graph.outputs = ops::branch({graph.inputs[0], {graph.inputs[1]}, folded, twice});
      },
      {{}, {-1}});
  const auto shape_for = [&](int64_t flag, int64_t length) {
    return bench.call({number(flag), *Tensor::zeros(DType::float32, {length})})[1];
  };
  EXPECT_EQ(shape_for(0, 3), Numbers{6});
  EXPECT_EQ(shape_for(1, 4), (Numbers{2, 2}));
  EXPECT_THROW(shape_for(1, 3), Failure);
  EXPECT_EQ(shape_for(0, 4), Numbers{8});
}

}  // namespace
}  // namespace sprat::testing
