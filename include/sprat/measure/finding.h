#pragma once

#include <string>
#include <vector>

namespace sprat::measure {

// A reason why a model is slower or less accurate than it could be, and what to do about it.
struct Finding {
  // In order of rank. Only lost accuracy comes before a wrong label, which makes every other figure mislead.
  enum class Kind { label, accuracy, speed };

  std::string id;  // Stable, such as "float_island". docs/findings.md lists them.
  Kind kind = Kind::speed;
  std::string side;  // In a comparison, "a" or "b".
  std::string title;
  std::string detail;
  std::vector<std::string> layers;
  double cost = 0;  // For speed, milliseconds a run. For accuracy, the share of the signal that is affected.
  std::string fix;
  std::string fix_code;  // A command, or lines for the export script that made the file.
};

}  // namespace sprat::measure
