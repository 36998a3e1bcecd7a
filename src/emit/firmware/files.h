// The files that `embed` writes. Each takes a Firmware that lacks only its files.
#pragma once

#include "emit/firmware/plan/plan.h"
#include "sprat/embed.h"

namespace sprat::emit {

// "sprat_NAME": the stem of the files, and the name of the namespace and of the CMake target. With its
// prefix, no model's header can hide a system's.
inline std::string stem_of(const Firmware& firmware) { return "sprat_" + firmware.name; }

// Without a plan it has only shapes, scales and helpers.
SourceFile header_file(const Firmware& firmware, const firmware::Plan* plan);

// The steps, the constants, the runtime with the kernels that the steps name, and the CMake file.
std::vector<SourceFile> source_files(const Firmware& firmware, const firmware::Plan& plan, Core core);

}  // namespace sprat::emit
