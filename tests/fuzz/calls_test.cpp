// Calls every operator and builtin of TorchScript with arguments of the wrong number, kind and size. A fuzzer
// reaches only those that its seeds name. SPRAT_TEST_SEEDS makes the run longer.
#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <random>
#include <set>

#include "archive.h"
#include "import/torchscript/builtins.h"
#include "import/torchscript/operators.h"
#include "sprat/sprat.h"

namespace sprat::fuzz {
namespace {

using Spellings = std::vector<std::string_view>;

constexpr std::string_view plain_values[] = {"None",
                                             "True",
                                             "False",
                                             "0",
                                             "1",
                                             "2",
                                             "-1",
                                             "3",
                                             "9223372036854775807",
                                             "-9223372036854775807",
                                             "0.5",
                                             "nan",
                                             "\"mean\"",
                                             "{}",
                                             "[]",
                                             "[1]",
                                             "[-1]",
                                             "[0, 0]",
                                             "[1, 1]",
                                             "[2, 2]",
                                             "[1, 1, 1]",
                                             "[9223372036854775807, 1]"};
// x is [1, 2, 4, 4].
constexpr std::string_view tensor_values[] = {"x",
                                              "[x]",
                                              "[x, x]",
                                              "(torch.ones([4, 4]), None)",
                                              "torch.sum(x)",
                                              "torch.flatten(x)",
                                              "torch.reshape(x, [8, 4])",
                                              "torch.select(x, 0, 0)",
                                              "torch.unsqueeze(x, 0)",
                                              "torch.slice(x, 3, 0, 0)",
                                              "torch.gt(x, 0)",
                                              "torch.quantize_per_tensor(x, 0.1, 3, 13)",
                                              "torch.ones([2])",
                                              "torch.ones([4, 4])",
                                              "torch.ones([2, 2, 1, 1])",
                                              "torch.zeros([0])",
                                              "torch.zeros([2], dtype=4)"};

std::string script_calling(std::string name, const Spellings& arguments) {
  if (const size_t colons = name.find("::"); colons != std::string::npos)
    name = "ops." + name.replace(colons, 2, ".");
  const std::string code = fmt::format(
      "class M(Module):\n  def forward(self: __torch__.M, x: Tensor) -> Tensor:\n    return {}({})\n", name,
      fmt::join(arguments, ", "));
  return archive_of({{"m/data.pkl", "\x80\2c__torch__\nM\n)\x81}b."},
                     {"m/constants.pkl", "\x80\2)."},
                     {"m/version", "10"},
                     {"m/code/__torch__.py", code}});
}

// Nothing if it runs.
std::optional<Error> error_of(const std::string& script) {
  constexpr Limits limits = {.max_nodes = 4000, .max_bytes = 1 << 20, .max_operations = 2'000'000};
  const Result<Model> model = Model::load_from_memory(std::as_bytes(std::span(script)), {.limits = limits});
  if (!model) return model.error();
  Session session = unwrap(Session::create(*model, {.threads = 1}));
  const auto outputs = session.run(unwrap(Tensor::zeros(DType::float32, {1, 2, 4, 4})));
  return outputs ? std::nullopt : std::optional(outputs.error());
}

Spellings changed(Spellings arguments, std::mt19937& random) {
  const std::span<const std::string_view> values =
      random() % 2 == 0 ? std::span<const std::string_view>(plain_values) : tensor_values;
  const size_t at = std::max(random() % (arguments.size() + 1), random() % (arguments.size() + 1));
  arguments.resize(std::max(arguments.size(), at + 1));
  arguments[at] = values[random() % values.size()];
  return arguments;
}

// Arguments that bring a new message are varied further, which leads past one check after another.
bool some_call_runs(const std::string& name, size_t rounds) {
  std::mt19937 random(static_cast<uint32_t>(name.size() * 256 + name.back()));
  std::vector<Spellings> kept = {{}, {"x"}};
  std::set<std::string> messages;
  for (size_t round = 0; round < rounds; ++round) {
    const Spellings arguments =
        round < 2 ? kept[round]
                  : changed(kept[std::max(random() % kept.size(), random() % kept.size())], random);
    const std::optional<Error> error = error_of(script_calling(name, arguments));
    EXPECT_TRUE(!error || error->code != Code::internal)
        << fmt::format("{}({}): {}", name, fmt::join(arguments, ", "), error->message);
    if (messages.insert(error ? error->message : "").second) kept.push_back(arguments);
  }
  return messages.contains("");
}

TEST(Calls, OddArgumentsGiveAResultOrAnErrorThatBlamesTheFile) {
  const char* more = std::getenv("SPRAT_TEST_SEEDS");
  std::vector<std::string> names = torchscript::operator_names();
  for (const std::string_view name : torchscript::builtin_names()) names.emplace_back(name);
  const auto runs = [&](const std::string& name) {
    return some_call_runs(name, more != nullptr ? std::stoul(more) : 12);
  };
  EXPECT_GT(std::ranges::count_if(names, runs), std::ssize(names) / 4);
}

}  // namespace
}  // namespace sprat::fuzz
