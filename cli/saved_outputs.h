// The folder that `run -o` writes.
#pragma once

#include <filesystem>
#include <span>

#include "sprat/tensor.h"

namespace sprat::cli {

// Writes output0.npy and so on, and removes the later ones that an earlier run left there. A file that sprat
// did not write stays, as does one that is read-only or among `sources`, with a warning.
void save_outputs(std::span<const Tensor> outputs, const std::filesystem::path& folder,
                  std::span<const std::filesystem::path> sources);

std::filesystem::path output_path(const std::filesystem::path& folder, size_t index);

}  // namespace sprat::cli
