// What a detector does around its network takes one graph, whatever the picture and whatever is found.
#include <gtest/gtest.h>

#include <algorithm>

#include "import/lower/compose.h"
#include "import/lower/indexing.h"
#include "ops/control.h"
#include "runtime/bench.h"

namespace sprat::testing {
namespace {

// So many ones, and then zeros.
Tensor flags(int64_t size, int64_t ones) {
  const Tensor tensor = *Tensor::zeros(DType::float32, {size});
  std::fill_n(tensor.values<float>().begin(), ones, 1.0F);
  return tensor;
}

TEST(Selections, ACountMayFillItsPadding) {
  const Tracer tracer = [](Graph& graph) {
    const Value found = lower::nonzero_positions(graph.inputs[0]);
    const Value best = ops::slice_axis(found, 0, 0, smaller(found.dims()[0], 7));
    graph.outputs = {ops::pad(best, {0}, {7 - best.dims()[0]}, -1)};
  };
  Bench bench(tracer, {{20}});
  for (const int64_t ones : {20, 3, 0, 7, 1}) {
    Numbers expected;
    for (int i = 0; i < 7; ++i) expected.push_back(i < ones ? i : -1);
    EXPECT_EQ(bench.call({flags(20, ones)})[0], expected);
  }
  EXPECT_EQ(bench.graphs(), 1U);
}

TEST(Selections, OneMaskIsCountedOnce) {
  Graph graph({}, {.guesses = Guesses::sizes});
  const Value mask = graph.input({DType::boolean, {20}});
  EXPECT_EQ(lower::count_of(mask).identity(), lower::nonzero_positions(mask).dims()[0].identity());
  EXPECT_EQ(graph.observations.size(), 1U);
}

TEST(Selections, ATestOfACountIsDecidedWhileRunning) {
  const Tracer tracer = [](Graph& graph) {
    const Value found = lower::nonzero_positions(graph.inputs[0]);
    const Value empty = ops::binary(Binary::equal, ops::size(graph, found.dims()[0]), 0);
    ASSERT_TRUE(ops::is_flag_of_found_sizes(empty));
    const auto nothing = [](Graph& own, const std::vector<Value>&) {
      return std::vector{ops::full(own, {DType::int64, {0}}, 0)};
    };
    const auto largest = [](Graph&, const std::vector<Value>& all) {
      return std::vector{ops::reduce(Reduce::max, all[0], 0, 1)};
    };
    graph.outputs = {ops::binary(Binary::add, ops::branch({empty, {found}, nothing, largest})[0], 100)};
  };
  Bench bench(tracer, {{20}});
  EXPECT_EQ(bench.call({flags(20, 0)})[0], Numbers{});
  EXPECT_EQ(bench.call({flags(20, 9)})[0], Numbers{108});
  EXPECT_EQ(bench.call({flags(20, 1)})[0], Numbers{100});
  EXPECT_EQ(bench.graphs(), 1U);
}

TEST(Selections, SizesThatAreScaledInFloatsStayOpen) {
  const Tracer tracer = [](Graph& graph) {
    using namespace lower;
    const auto real = [&](Dim size) { return ops::cast(ops::size(graph, size), DType::float32); };
    const auto whole = [](Value size) { return ops::read_sizes(ops::cast(size, DType::int64))[0]; };
    const Dim scaled = whole(real(graph.inputs[0].dims()[0]) * 0.7);
    const Dim rounded = whole(ops::unary(Unary::ceil, real(scaled) / 8) * 8);
    graph.outputs = {ops::pad(ops::slice_axis(graph.inputs[0], 0, 0, scaled), {0}, {rounded - scaled})};
  };
  Bench bench(tracer, {{-1}});
  for (const int64_t size : {20, 23, 30, 57, 10}) {
    const auto scaled = static_cast<size_t>(static_cast<float>(size) * 0.7F);
    Numbers expected((scaled + 7) / 8 * 8);
    std::fill_n(expected.begin(), scaled, 1);
    EXPECT_EQ(bench.call({flags(size, size)})[0], expected);
  }
  EXPECT_EQ(bench.graphs(), 1U);
}

}  // namespace
}  // namespace sprat::testing
