// Names of operators, as the importers' tables hold them and their messages list them.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace sprat {

// The parts between spaces.
std::vector<std::string_view> words_of(std::string_view text);
// Joined by commas and safe to print. Beyond `most` they are only counted.
std::string listed(const std::set<std::string>& names, size_t most = 200);
// As `MethodInfo::operators` has them.
std::vector<std::pair<std::string, int>> most_frequent_first(const std::map<std::string, int64_t>& counts);

}  // namespace sprat
