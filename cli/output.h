// Writes files so that a full disk, an error or a kill leaves no part of one, and an old one whole.
#pragma once

#include <filesystem>
#include <span>
#include <string_view>

#include "base/system.h"

namespace sprat::cli {

// None takes its name until all are on the disk. A pipe or a device is written in place. A
// read-only file is not replaced.
void write_files(std::span<const OutputFile> files);
void write_file(const std::filesystem::path& path, std::string_view contents);

void make_folder(const std::filesystem::path& folder);

// To be called before long work: stops if `path` could not be written, or is one of the files that are read.
void check_destination(const std::filesystem::path& path, std::span<const std::filesystem::path> sources);

}  // namespace sprat::cli
