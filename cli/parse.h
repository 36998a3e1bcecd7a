// The small notations of the command line. Each gives nothing unless the whole text fits.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "data/numbers.h"
#include "sprat/measure/subject.h"

namespace sprat::cli {

using data::parse_integers;
using data::parse_reals;

// "1x3x224x224"
std::optional<Shape> parse_shape(std::string_view text);
// "1x8..128", or with a step, "1x3x224..640:32x224..640:32". The choice names no input.
std::optional<measure::ShapeChoice> parse_shape_choice(std::string_view text);
// "65536", "512K" or "512KiB". K, M, G and T are powers of 1024.
std::optional<size_t> parse_bytes(std::string_view text);

// "NAME=VALUE". Without an equals sign, the name is empty.
struct Assignment {
  std::string name;
  std::string value;
};
Assignment parse_assignment(std::string_view text);

}  // namespace sprat::cli
