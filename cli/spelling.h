#pragma once

#include <optional>
#include <string>
#include <vector>

namespace sprat::cli {

// The known word that is a slip or two away, or else the shortest that begins with `typed`.
std::optional<std::string> likeliest_meaning(const std::string& typed, const std::vector<std::string>& known);

}  // namespace sprat::cli
