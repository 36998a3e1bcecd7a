// The firmware planner, and the kernels' plain C++ paths, against the references.
#include <gtest/gtest.h>

#include "embed/cases.h"
#include "emit/firmware/c_text.h"
#include "emit/firmware/files.h"
#include "runtime/executor.h"

namespace sprat::testing {
namespace {

using firmware::Plan;

// In memory of exactly the planned size, where the sanitizers see any step outside it.
void execute_in(const Plan& plan, std::vector<std::byte>& arena) {
  std::byte* const slots[] = {arena.data(), const_cast<std::byte*>(plan.constants.data())};
  ASSERT_EQ(execute(plan.program(), {slots, slots[0]}, nullptr).status, Status::ok);
}

Numbers numbers_at(const std::vector<std::byte>& arena, size_t offset, const TensorType& type) {
  return numbers_in(type, Bytes::copy_of(arena.data() + offset, type.bytes()));
}

Plan expect_right(Cases& cases, Core core, std::optional<size_t> max_ram) {
  const std::vector<Numbers> expected = run(cases.graph, cases.inputs);
  Plan plan = firmware::make_plan(cases.graph, core, max_ram);
  const Buffer first = cases.filled_arena(plan);
  std::vector<std::byte> arena(first.data(), first.data() + first.size());
  execute_in(plan, arena);
  for (size_t i = 0; i < expected.size(); ++i) {
    const TensorType& type = cases.graph.outputs[i].type();
    EXPECT_TRUE(are_close(expected[i], numbers_at(arena, plan.output_offsets[i], type),
                          is_float(type.dtype) ? 1e-5 : 0))
        << name_of(core) << ", output " << i << " of " << to_string(type.shape);
  }
  return plan;
}

std::string error_of(Graph& graph, std::optional<size_t> max_ram, Code code) {
  const Result<Plan> plan = guarded({}, [&] { return firmware::make_plan(graph, Core::generic, max_ram); });
  if (plan) return "no error";
  EXPECT_EQ(plan.error().code, code);
  return plan.error().message;
}

TEST(Firmware, KernelsMatchTheReferences) {
  for (const Cases::NamedFamily& family : Cases::families()) {
    for (int seed = 0; seed < 240 && !HasFailure(); ++seed) {
      SCOPED_TRACE(fmt::format("{}, seed {}", family.name, seed));
      Cases cases(seed);
      cases.add(family.build, seed);
      expect_right(cases, seed % 2 == 0 ? Core::cortex_m55 : Core::cortex_m4, std::nullopt);
    }
  }
}

TEST(Firmware, EveryLimitIsMetOrRefused) {
  int halved = 0;
  for (int seed = 0; seed < 90 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Cases cases(seed);
    cases.add(&Cases::network, seed);
    const Core core = seed % 2 == 0 ? Core::cortex_m55 : Core::generic;
    const Plan fastest = firmware::make_plan(cases.graph, core, SIZE_MAX);
    const size_t least = fastest.least_arena_bytes;
    for (const size_t limit : {least, (2 * least + fastest.arena_bytes) / 3})
      EXPECT_LE(expect_right(cases, core, limit).arena_bytes, limit);
    EXPECT_NE(error_of(cases.graph, least / 2, Code::limit_exceeded).find("layer"), std::string::npos);
    halved += 2 * least < fastest.arena_bytes ? 1 : 0;
  }
  EXPECT_GT(halved, 10);
}

TEST(Firmware, OutputsMayBeInputsConstantsOrEachOther) {
  Cases cases(0);
  cases.add(&Cases::dense, 0);
  Graph& graph = cases.graph;
  graph.outputs.insert(graph.outputs.end(),
                       {graph.inputs[0], graph.outputs[0], constant(graph, {DType::int32, {2}}, {7, -9})});
  expect_right(cases, Core::generic, std::nullopt);
}

TEST(Firmware, StatesLastBetweenRuns) {
  // Fibonacci: (a, b) becomes (b, a + b), and the output is the old a.
  Graph graph;
  const TensorType type = {DType::float32, {1}};
  const float one = 1;
  const Value a = graph.state("a", type);
  const Value b = graph.state("b", type, Bytes::copy_of(&one, sizeof one));
  graph.states[0].after = b;
  graph.states[1].after = ops::binary(Binary::add, a, b);
  graph.outputs = {a};
  const Plan plan = firmware::make_plan(graph, Core::generic, std::nullopt);
  ASSERT_TRUE(!plan.states[0].initial && plan.states[1].initial);
  std::vector<std::byte> arena(plan.arena_bytes);
  std::memcpy(&arena[plan.states[1].offset], &plan.constants[*plan.states[1].initial], sizeof one);
  for (const double expected : {0, 1, 1, 2, 3, 5, 8}) {
    execute_in(plan, arena);
    EXPECT_EQ(numbers_at(arena, plan.output_offsets[0], type), Numbers{expected});
  }
}

TEST(Firmware, ListsEveryMissingKernel) {
  Graph graph;
  const Value x = graph.input({DType::float32, {4}});
  graph.begin_layer("first");
  const Value sums = ops::cumsum(ops::cumsum(x, 0), 0);
  graph.begin_layer("second");
  graph.outputs = {ops::binary(Binary::less, sums, x)};
  const std::string message = error_of(graph, std::nullopt, Code::unsupported);
  EXPECT_NE(message.find("cumsum (float32 to float32) in first and 1 more"), std::string::npos) << message;
  EXPECT_NE(message.find("less (float32, float32 to bool) in second"), std::string::npos) << message;
}

TEST(Firmware, NamesStayInsideTheirComments) {
  const std::string hostile[] = {
      "*/ #error",          "/*",           "a\n#error",  "a\r#error",
      "ends in \\",         "ends in ?\?/", "\"; #error", std::string("\0#error", 7),
      "\xe2\x80\xae#error", "{}{0}%s#error"};
  const auto sources_with = [](const std::string& name) {
    Graph graph;
    const Value x = graph.input({DType::float32, {4}});
    graph.begin_layer(name);
    graph.outputs = {ops::unary(Unary::abs, x)};
    const Plan plan = firmware::make_plan(graph, Core::generic, std::nullopt);
    const Firmware firmware = {.name = "model", .inputs = {{{.name = name, .shape = {4}}}}};
    return emit::header_file(firmware, &plan).text +
           emit::source_files(firmware, plan, Core::generic)[0].text;
  };
  for (const std::string& name : hostile) {
    // The same text as for a plain name, but for letters, digits and mild punctuation in that name's place.
    const std::string plain = sources_with(std::string(name.size(), 'x'));
    const std::string text = sources_with(name);
    ASSERT_EQ(text.size(), plain.size());
    for (size_t i = 0; i < text.size(); ++i) {
      EXPECT_TRUE(text[i] == plain[i] || std::isalnum(text[i]) != 0 || text[i] == '_' || text[i] == ' ')
          << text[i];
    }
    EXPECT_TRUE(emit::is_identifier(emit::identifier_from(name))) << name;
    EXPECT_FALSE(emit::is_identifier(name)) << name;
  }
  EXPECT_EQ(emit::identifier_from("3D Net (v2)"), "model_3d_net_v2");
}

}  // namespace
}  // namespace sprat::testing
