// write_firmware_cases CORE DIR: the sources of one firmware that holds many cases, its first arena in
// `before.bin`, and in `expected.txt` a line for each output: family, dtype, offset and the references'
// values.
#include <fstream>

#include "embed/cases.h"
#include "emit/firmware/files.h"

int main(int argc, char** argv) {
  using namespace sprat;
  using testing::Cases;
  const std::optional<Core> core = argc == 3 ? parse_core(argv[1]) : std::nullopt;
  if (!core) return 2;
  const std::filesystem::path folder = argv[2];

  constexpr int turns = 45;
  Cases cases(static_cast<uint32_t>(*core));
  for (const Cases::NamedFamily& family : Cases::families()) {
    for (int turn = 0; turn < turns; ++turn) cases.add(family.build, turn);
  }
  const std::vector<testing::Numbers> expected = testing::run(cases.graph, cases.inputs);
  const firmware::Plan plan = firmware::make_plan(cases.graph, *core, std::nullopt);

  const Firmware firmware = {.name = "cases"};
  std::vector<SourceFile> files = emit::source_files(firmware, plan, *core);
  files.push_back(emit::header_file(firmware, &plan));
  files.push_back({"before.bin", std::string(Bytes(cases.filled_arena(plan)).text())});
  std::string lines;
  for (size_t i = 0; i < expected.size(); ++i) {
    lines += fmt::format("{} {} {}", Cases::families()[i / turns].name, cases.graph.outputs[i].dtype(),
                         plan.output_offsets[i]);
    for (const double number : expected[i]) lines += fmt::format(" {}", number);
    lines += '\n';
  }
  files.push_back({"expected.txt", lines});
  for (const SourceFile& file : files) {
    if (!(std::ofstream(folder / file.name, std::ios::binary) << file.text)) return 1;
  }
  return 0;
}
