// Seeded graphs: the passes against the graph as it was, and the kernels against the references.
// SPRAT_TEST_SEEDS makes the run longer.
#include <gtest/gtest.h>

#include <cstdlib>

#include "kernels/harness.h"
#include "passes/grower.h"
#include "passes/optimize.h"

namespace sprat::testing {
namespace {

uint32_t seed_count(uint32_t usual) {
  const char* more = std::getenv("SPRAT_TEST_SEEDS");
  return more != nullptr ? std::stoul(more) : usual;
}

void check_passes(Mix mix) {
  const uint32_t seeds = seed_count(1000);
  for (uint32_t seed = 0; seed < seeds; ++seed) {
    Graph graph;
    const Grower grower(graph, seed, mix);
    const std::vector<Bytes> inputs = {Random(seed).bytes(graph.inputs[0].type(), 2)};
    const std::string before = operators_of(graph);
    const std::vector<Numbers> expected = run(graph, inputs);
    optimize(graph, {seed % 2 == 0 ? DType::uint8 : DType::int8});
    const std::vector<Numbers> actual = run(graph, inputs);
    for (size_t i = 0; i < expected.size(); ++i) {
      ASSERT_TRUE(are_close(expected[i], actual[i], mix == Mix::exact ? 0 : 1e-5)) << "seed " << seed << "\n"
                                                                                   << before << "\n"
                                                                                   << operators_of(graph);
    }
  }
}

TEST(RandomGraphs, FloatResultsStayClose) { check_passes(Mix::floats); }

TEST(RandomGraphs, IntegerResultsKeepTheirBits) { check_passes(Mix::exact); }

// On every instruction set, with one to three threads, and with caches that make the planner fuse and cut
// differently.
TEST(RandomGraphs, KernelsMatchTheReferences) {
  const test::Build build = [](test::Sample& s) {
    const auto seed = static_cast<uint32_t>(s.number(0, INT32_MAX));
    const Grower grower(s.graph, seed, Mix::all);
    s.inputs = {Random(seed).bytes(s.graph.inputs[0].type(), 2)};
    optimize(s.graph, {});
    const Value last = s.graph.outputs.back();
    s.graph.outputs.pop_back();
    return last;
  };
  const test::Names kernels = test::expect_matches_reference(build, seed_count(600), 1e-4F, 1);
  const auto is_tuned = [](const std::string& name) { return !name.starts_with("reference"); };
  EXPECT_GE(std::ranges::count_if(kernels, is_tuned), 28) << ::testing::PrintToString(kernels);
}

}  // namespace
}  // namespace sprat::testing
