#pragma once

#include <filesystem>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace sprat::cli {

std::string read_file(const std::filesystem::path& path);
// Fewer bytes where the file ends first.
std::string read_part(const std::filesystem::path& path, size_t offset, size_t size);

// Writes under a temporary name and renames, so that a failure leaves no partial file and spares an old one.
void write_file(const std::filesystem::path& path, std::string_view contents);

// The files directly in `folder` that have one of these extensions in any case, sorted.
std::vector<std::filesystem::path> files_in(const std::filesystem::path& folder,
                                            std::initializer_list<std::string_view> extensions);

bool is_folder(const std::filesystem::path& path);

// Without a byte order mark, carriage returns or blank last lines.
std::vector<std::string> read_lines(const std::filesystem::path& path);

}  // namespace sprat::cli
