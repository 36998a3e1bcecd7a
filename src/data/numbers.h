// Lists of numbers as text. Each function gives nothing unless the whole text fits.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "data/exact.h"

namespace sprat::data {

std::vector<std::string> split(std::string_view text, char separator);

// "1.5,-2"
std::optional<std::vector<double>> parse_reals(std::string_view text);
// The same with every digit of a 64-bit integer.
std::optional<std::vector<Exact>> parse_exactly(std::string_view text);
std::optional<std::vector<int64_t>> parse_integers(std::string_view text, char separator = ',');

}  // namespace sprat::data
