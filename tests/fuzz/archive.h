#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace sprat::fuzz {

// Each pair is a value and its size in bytes.
void put_little_endian(std::string& out, std::initializer_list<std::pair<uint64_t, size_t>> numbers);

// A zip file of names and contents: stored, and with checksums of 0, which mean none.
std::string archive_of(const std::vector<std::pair<std::string, std::string>>& entries);

}  // namespace sprat::fuzz
