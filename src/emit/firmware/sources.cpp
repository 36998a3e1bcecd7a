// A model is one translation unit, with its own copy of the runtime in a namespace of its own. So it needs no
// include path, and links with any other model, whatever core or version of sprat that was written for.
#include <set>

#include "emit/firmware/c_text.h"
#include "emit/firmware/files.h"
#include "emit/firmware/plan/placement.h"
#include "emit/firmware/shipped_sources.h"

namespace sprat::emit {
namespace {

using firmware::Plan;
using fmt::arg;

constexpr const char* program_text = R"(// {mark} Planned for {core}. Compile it as C++20.
#include "{stem}.h"

#define sprat {stem}
#include "{stem}_runtime.inc"

namespace sprat::cortex_m {{
namespace {{

// The literal's closing zero is one byte more.
alignas({alignment})
#ifdef {NAME}_CONSTANT_SECTION
[[gnu::section({NAME}_CONSTANT_SECTION)]]
#endif
const unsigned char {name}_constants[{NAME}_CONSTANT_BYTES + 1] =
#include "{stem}_constants.inc"
    ;

// Slot 0 is the arena, and slot 1 the constants.
{operands}
{stages}
{steps}
}}  // namespace
}}  // namespace sprat::cortex_m

void {name}_reset([[maybe_unused]] void* arena) {{
{resets}}}

int {name}_run(void* arena) {{
  using namespace sprat::cortex_m;
  if (arena == nullptr || reinterpret_cast<uintptr_t>(arena) % {NAME}_ARENA_ALIGNMENT != 0) return 1;
  std::byte* const slots[] = {{static_cast<std::byte*>(arena),
                              reinterpret_cast<std::byte*>(const_cast<unsigned char*>({name}_constants))}};
  const sprat::Program program = {{steps, stages, operands, slots[1]}};
  return sprat::execute(program, {{slots, slots[0]}}, nullptr).status == sprat::Status::ok ? 0 : 2;
}}
)";

constexpr const char* cmake_text = R"(# {mark}
# In a project with CXX enabled: add_subdirectory(<this folder>), then link to {stem}.
cmake_minimum_required(VERSION 3.16)
project({stem} LANGUAGES CXX)

add_library({stem} STATIC {stem}.cpp)
target_include_directories({stem} INTERFACE "${{CMAKE_CURRENT_SOURCE_DIR}}")
set_target_properties({stem} PROPERTIES CXX_STANDARD 20 CXX_STANDARD_REQUIRED ON CXX_SCAN_FOR_MODULES OFF)
if(CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  target_compile_options({stem} PRIVATE -O2 -fomit-frame-pointer -fno-fast-math -ffp-contract=off
                         -fno-math-errno -fno-exceptions -fno-rtti -ffunction-sections -fdata-sections)
endif()
)";

// Appends a shipped file, with the files that it includes in place of their lines. Each comes once.
void paste(const std::string& path, std::set<std::string>& pasted, std::string& text) {
  if (!pasted.insert(path).second) return;
  std::string_view source = shipped_source(path);
  if (source.empty())
    fail(Code::internal, "{} is missing from the list in src/emit/firmware/CMakeLists.txt", path);
  text += fmt::format("\n// ---- {}\n", path);
  constexpr std::string_view include = "#include \"";
  while (!source.empty()) {
    const std::string_view line = source.substr(0, source.find('\n'));
    source.remove_prefix(std::min(source.size(), line.size() + 1));
    if (line.starts_with(include)) {
      paste(std::string(line.substr(include.size(), line.rfind('"') - include.size())), pasted, text);
    } else if (line != "#pragma once") {
      text.append(line) += '\n';
    }
  }
}

std::string runtime_text(const Plan& plan) {
  std::string text = fmt::format(
      "// {} sprat's runtime, and the kernels that this model uses.\n"
      "// Under the Apache License, Version 2.0.\n",
      generated_mark);
  std::set<std::string> pasted;
  paste("runtime/executor.cpp", pasted, text);
  for (const firmware::Kernel& kernel : plan.kernels)
    paste(std::string("kernels/cortex_m/") + kernel.header, pasted, text);
  return text;
}

// C++ has no empty arrays.
std::string table(std::string_view type, std::string_view name, const std::string& rows) {
  if (rows.empty()) return fmt::format("constexpr std::span<const {}> {};\n", type, name);
  return fmt::format("constexpr {} {}[] = {{\n{}}};\n", type, name, rows);
}

std::string operand_text(const Operand& operand) {
  return fmt::format("{{{}, {}}}", operand.slot, operand.offset);
}

std::string operand_table(const Plan& plan) {
  std::string rows;
  for (const Operand& operand : plan.operands) rows += fmt::format("    {},\n", operand_text(operand));
  return table("Operand", "operands", rows);
}

std::string stage_table(const Plan& plan) {
  std::string rows;
  for (size_t i = 0; i < plan.stages.size(); ++i) {
    const Stage& stage = plan.stages[i];
    rows += fmt::format(
        "    // {}: {}\n"
        "    {{.kernel = {}, .params = {}, .first_operand = {}, .operand_count = {}, .window = {{{}, {}, "
        "{}}},\n"
        "     .input_rows = {}, .rows = {}, .channels = {}, .row_bytes = {}, .buffer = {}, .in_place = "
        "{}}},\n",
        i, comment_text(plan.layers[i]), plan.kernels[i].name, stage.params, stage.first_operand,
        stage.operand_count, stage.window.stride, stage.window.pad, stage.window.span, stage.input_rows,
        stage.rows, stage.channels, stage.row_bytes, stage.buffer, stage.in_place);
  }
  return table("Stage", "stages", rows);
}

std::string step_table(const Plan& plan) {
  std::string rows;
  for (const Step& step : plan.steps) {
    rows += fmt::format(
        "    {{.first_stage = {}, .stage_count = {}, .input = {}, .output = {}, .input_row_bytes = {},\n"
        "     .kernel_scratch = {}, .images = {}, .strips = {}, .strip_rows = {}}},\n",
        step.first_stage, step.stage_count, operand_text(step.input), operand_text(step.output),
        step.input_row_bytes, step.kernel_scratch, step.images, step.strips, step.strip_rows);
  }
  return table("Step", "steps", rows);
}

std::string state_resets(const Plan& plan, const std::string& name) {
  std::string lines;
  for (const Plan::StatePlace& state : plan.states) {
    const std::string source =
        state.initial ? fmt::format("sprat::cortex_m::{}_constants + {}", name, *state.initial) : "0";
    lines += fmt::format("  std::{}(static_cast<char*>(arena) + {}, {}, {});\n",
                         state.initial ? "memcpy" : "memset", state.offset, source, state.bytes);
  }
  return lines;
}

}  // namespace

std::vector<SourceFile> source_files(const Firmware& firmware, const Plan& plan, Core core) {
  const std::string& name = firmware.name;
  const std::string stem = stem_of(firmware);
  std::vector<SourceFile> files;
  files.push_back(
      {stem + ".cpp",
       fmt::format(program_text, arg("mark", generated_mark), arg("core", name_of(core)), arg("stem", stem),
                   arg("name", name), arg("NAME", upper_case(name)), arg("alignment", firmware::alignment),
                   arg("operands", operand_table(plan)), arg("stages", stage_table(plan)),
                   arg("steps", step_table(plan)), arg("resets", state_resets(plan, name)))});
  files.push_back({stem + "_runtime.inc", runtime_text(plan)});
  files.push_back(
      {stem + "_constants.inc", fmt::format("// {}\n", generated_mark) + string_literals(plan.constants)});
  files.push_back(
      {"CMakeLists.txt", fmt::format(cmake_text, arg("mark", generated_mark), arg("stem", stem))});
  return files;
}

}  // namespace sprat::emit
