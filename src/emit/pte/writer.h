// Writes an ExecuTorch program. What XNNPACK can compute goes into as few payloads as the order of the nodes
// allows, and the rest becomes ExecuTorch's portable operators. It needs no other library of kernels.
#pragma once

#include "emit/file_writer.h"

namespace sprat::emit::pte {

std::unique_ptr<FileWriter> make_writer(const WriteJob& job);

}  // namespace sprat::emit::pte
