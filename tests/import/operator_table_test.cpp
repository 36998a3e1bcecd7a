// Keeps docs/operators.md and the fixtures in step with the importer's tables.
#include <cstdlib>
#include <fstream>
#include <set>

#include "import/aten/operators.h"
#include "import/pte/interpreter.h"
#include "import/pte/xnnpack.h"
#include "import/support.h"

namespace sprat::test {
namespace {

std::string operator_page() {
  std::string page = R"(# Operators in .pte files

sprat runs these operators and overloads. [pte.md](pte.md) has their limits. This page is written from the
importer's tables by `SPRAT_UPDATE_DOCS=1 build/release/import_test`.

## XNNPACK nodes

)";
  std::string line;
  for (const std::string& name : pte::XnnpackPayload::known_nodes()) {
    constexpr size_t width = 105;
    if (line.size() + name.size() > width) page += std::exchange(line, "") + "\n";
    line += fmt::format("{}`{}`,", line.empty() ? "" : " ", name);
  }
  line.back() = '.';
  page += line + "\n";
  for (const aten::OperatorFamily& family : aten::operator_families()) {
    page += fmt::format("\n## {}\n\n| Operator | Overloads |\n|---|---|\n", family.title);
    for (const aten::Operator& known : family.operators)
      page += fmt::format("| `{}` | {} |\n", known.name, known.overloads);
  }
  return page +
         fmt::format("\n## Control flow\n\n`cond`, and `map` and `scan` with `{}`.\n", pte::append_row);
}

TEST(OperatorTable, IsCurrent) {
  const std::filesystem::path path = std::filesystem::path(SPRAT_SOURCE_DIR) / "docs/operators.md";
  if (std::getenv("SPRAT_UPDATE_DOCS") != nullptr) std::ofstream(path) << operator_page();
  EXPECT_EQ(read_file(path), operator_page()) << "Run this test with SPRAT_UPDATE_DOCS=1";
}

TEST(OperatorTable, HasNothingThatNoFixtureCalls) {
  std::vector<Model> models = {unwrap(Model::load(fixture("run_time.pte")))};
  for (const std::string& name : bundle_names()) models.push_back(load_bundle(name));
  std::set<std::string> called;
  for (const Model& model : models) {
    for (const MethodInfo& method : model.info().methods) {
      for (const auto& [name, count] : method.operators) called.insert(name);
    }
  }
  std::vector<std::string> supported = pte::XnnpackPayload::known_nodes();
  supported.emplace_back(pte::append_row);
  for (const aten::OperatorFamily& family : aten::operator_families()) {
    for (const aten::Operator& known : family.operators) {
      for (const std::string& name : aten::full_names(known)) supported.push_back(name);
    }
  }
  for (const std::string& name : supported) EXPECT_TRUE(called.contains(name)) << name << " has no test";
}

}  // namespace
}  // namespace sprat::test
