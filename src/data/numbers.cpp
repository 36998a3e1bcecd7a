#include "data/numbers.h"

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cmath>
#include <cstdlib>

namespace sprat::data {

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find(separator, start), text.size());
    parts.emplace_back(text.substr(start, end - start));
    start = end + 1;
  }
  return parts;
}

std::optional<std::vector<double>> parse_reals(std::string_view text) {
  const auto numbers = parse_exactly(text);
  if (!numbers) return {};
  return std::vector<double>(numbers->begin(), numbers->end());
}

std::optional<std::vector<Exact>> parse_exactly(std::string_view text) {
  std::vector<Exact> numbers;
  for (const std::string& part : split(text, ',')) {
    char* end = nullptr;
    errno = 0;
    const Exact number = std::strtold(part.c_str(), &end);
    if (part.empty() || *end != '\0') return {};
    numbers.push_back(errno == ERANGE && std::isinf(number) ? std::nextafter(number, Exact{0}) : number);
  }
  return numbers;
}

std::optional<std::vector<int64_t>> parse_integers(std::string_view text, char separator) {
  std::vector<int64_t> numbers;
  for (const std::string& part : split(text, separator)) {
    const char* first = part.data() + std::min(part.find_first_not_of(' '), part.size());
    const auto [end, error] = std::from_chars(first, part.data() + part.size(), numbers.emplace_back());
    if (error != std::errc() || *end != '\0') return {};
  }
  return numbers;
}

}  // namespace sprat::data
