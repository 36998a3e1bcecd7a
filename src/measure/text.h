// Numbers, lists and tables as people read them.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace sprat::measure {

// Three significant digits, without an exponent.
std::string format_number(double value);
std::string format_ms(double ms);
std::string format_bytes(size_t bytes);
std::string format_count(int64_t count);  // "301 M"
std::string plural(size_t count, std::string_view noun);

std::string join(std::span<const std::string> items, std::string_view separator = ", ");
// The first few, then "and 3 more".
std::string join_some(std::span<const std::string> items, size_t most);

// Breaks `text` into lines that fit a terminal. The first starts with `lead`, the others with as many spaces.
std::string wrap(std::string_view lead, std::string_view text);

// Without its middle, since names that are paths differ at either end, and most at the last.
std::string shortened(std::string_view text, size_t width);

class Table {
 public:
  // One letter a column: 'l', 'r', or 'n' for names, which are shortened where a line would not fit a
  // terminal.
  explicit Table(std::string_view alignment) : alignment_(alignment) {}
  void add(std::vector<std::string> row);
  std::string text(std::string_view indent = {}) const;

 private:
  std::string alignment_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace sprat::measure
