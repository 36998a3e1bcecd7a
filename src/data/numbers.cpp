#include "data/numbers.h"

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cmath>
#include <cstdlib>

namespace sprat::data {
namespace {

// What rounding took off a decimal number in the range of large integers. That is less than 10,000, so the
// digits below a million tell it.
double rest_of(const std::string& text, double nearest) {
  const double size = std::abs(nearest);
  const bool is_decimal = text.find_first_of("xX") == std::string::npos;
  if (!(size >= 0x1p32 && size <= 0x1p64 && is_decimal) || std::trunc(size) != size) return 0;
  const size_t first = text.find_first_of("0123456789.");
  const size_t end = std::min(text.find_first_of("eE"), text.size());
  const int exponent = end < text.size() ? std::atoi(&text[end + 1]) : 0;
  int power = static_cast<int>(std::min(text.find('.'), end) - first) + exponent;
  constexpr double tens[] = {1, 1e1, 1e2, 1e3, 1e4, 1e5};
  double low = 0;
  for (const char digit : text.substr(first, end - first)) {
    if (digit != '.' && --power < 6) low += (digit - '0') * (power >= 0 ? tens[power] : std::pow(10, power));
  }
  const double rest = std::remainder(low - std::fmod(size, 1e6), 1e6);
  return nearest < 0 ? -rest : rest;
}

}  // namespace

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
  std::vector<double> reals;
  for (const Exact number : *numbers) reals.push_back(number.as<double>());
  return reals;
}

std::optional<std::vector<Exact>> parse_exactly(std::string_view text) {
  std::vector<Exact> numbers;
  for (const std::string& part : split(text, ',')) {
    char* end = nullptr;
    errno = 0;
    const double number = std::strtod(part.c_str(), &end);
    if (part.empty() || *end != '\0') return {};
    const bool overflowed = errno == ERANGE && std::isinf(number);
    numbers.push_back(overflowed ? Exact{std::nextafter(number, 0.0), number}
                                 : Exact{number, rest_of(part, number)});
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
