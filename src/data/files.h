// Finds and reads the user's files.
#pragma once

#include <filesystem>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sprat/file_kind.h"

namespace sprat::data {

[[noreturn]] void fail_for_errno(const char* action, const std::filesystem::path& path, int number);

// These two fail at a Git LFS pointer or a web page.
std::string read_file(const std::filesystem::path& path);
// Fewer bytes where the file ends first.
std::string read_part(const std::filesystem::path& path, size_t offset, size_t size);

// The files directly in `folder` that have one of these extensions in any case, sorted.
std::vector<std::filesystem::path> files_in(const std::filesystem::path& folder,
                                            std::initializer_list<std::string_view> extensions);

bool is_hidden(const std::filesystem::path& path);
bool is_present(const std::filesystem::path& path);
bool is_folder(const std::filesystem::path& path);
// Under any name.
bool is_among(const std::filesystem::path& file, std::span<const std::filesystem::path> others);

// Without a byte order mark, space at the ends of lines, or blank last lines.
std::vector<std::string> read_lines(const std::filesystem::path& path);

}  // namespace sprat::data
