#include "measure/text.h"

#include <algorithm>
#include <cmath>

#include "base/failure.h"
#include "sprat/measure/report.h"

namespace sprat::measure {
namespace {

constexpr size_t line_width = 100;

bool continues_character(char byte) { return (static_cast<unsigned char>(byte) & 0xc0) == 0x80; }

size_t width_of(std::string_view text) {
  return text.size() - static_cast<size_t>(std::count_if(text.begin(), text.end(), continues_character));
}

// The widest columns of names give way, as far as their names can still be told apart.
void narrow_to_fit(std::vector<size_t>& widths, std::string_view alignment, size_t room) {
  constexpr size_t narrowest = 24;
  size_t total = 0;
  for (const size_t width : widths) total += width == 0 ? 0 : width + 2;
  for (; total > room + 2; --total) {
    size_t* widest = nullptr;
    for (size_t i = 0; i < widths.size(); ++i) {
      if (alignment[i] == 'n' && widths[i] > (widest != nullptr ? *widest : narrowest)) widest = &widths[i];
    }
    if (widest == nullptr) return;
    --*widest;
  }
}

std::string with_unit(double value, double base, std::initializer_list<const char*> units) {
  const auto* unit = units.begin();
  if (value < base) return fmt::format("{:.0f}{}", value, *unit);
  for (; value >= base && unit + 1 != units.end(); ++unit) value /= base;
  return format_number(value) + *unit;
}

}  // namespace

std::string format_number(double value) {
  if (value == 0 || !std::isfinite(value)) return fmt::format("{:g}", value);
  const int decimals = 2 - static_cast<int>(std::floor(std::log10(std::abs(value) * 1.0005)));
  return fmt::format("{:.{}f}", value, std::clamp(decimals, 0, 6));
}

std::string format_ms(double ms) { return format_number(ms) + " ms"; }

std::string format_bytes(size_t bytes) {
  return with_unit(static_cast<double>(bytes), 1024, {" B", " KiB", " MiB", " GiB"});
}

std::string format_count(int64_t count) {
  return with_unit(static_cast<double>(count), 1000, {"", " k", " M", " G", " T"});
}

std::string plural(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string join(std::span<const std::string> items, std::string_view separator) {
  std::string text;
  for (const std::string& item : items) text.append(&item == items.data() ? "" : separator).append(item);
  return text;
}

std::string join_some(std::span<const std::string> items, size_t most) {
  if (items.size() <= most) return join(items);
  return fmt::format("{} and {} more", join(items.first(most)), items.size() - most);
}

std::string shortened(std::string_view text, size_t width) {
  constexpr std::string_view gap = "...";
  if (width_of(text) <= width) return std::string(text);
  size_t head = (width - gap.size()) / 3;
  size_t tail = text.size() - (width - gap.size() - head);
  while (head > 0 && continues_character(text[head])) --head;
  while (tail < text.size() && continues_character(text[tail])) ++tail;
  return fmt::format("{}{}{}", text.substr(0, head), gap, text.substr(tail));
}

std::string wrap(std::string_view lead, std::string_view text) {
  const size_t room = line_width - std::min(lead.size(), line_width / 2);
  std::string lines(lead);
  while (true) {
    size_t end = std::min(text.find('\n'), text.size());
    if (end > room) {
      const size_t space = text.rfind(' ', room);
      end = space != std::string_view::npos ? space : std::min(end, text.find(' '));
    }
    lines.append(text.substr(0, end)).append("\n");
    if (end == text.size()) return lines;
    text.remove_prefix(end + 1);
    lines.append(lead.size(), ' ');
  }
}

void Table::add(std::vector<std::string> row) {
  for (std::string& cell : row) cell = printable(cell);
  rows_.push_back(std::move(row));
}

std::string Table::text(std::string_view indent) const {
  std::vector<size_t> widths(alignment_.size());
  for (const auto& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], width_of(row[i]));
  }
  narrow_to_fit(widths, alignment_, line_width - indent.size());
  std::string text;
  for (const auto& row : rows_) {
    std::string line(indent);
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string cell = shortened(row[i], widths[i]);
      const std::string padding(widths[i] - width_of(cell), ' ');
      if (widths[i] > 0) line += (alignment_[i] == 'r' ? padding + cell : cell + padding) + "  ";
    }
    text.append(line, 0, line.find_last_not_of(' ') + 1).append("\n");
  }
  return text;
}

std::string terminal_safe(std::string_view text) {
  std::string safe;
  // One character at a time, since `printable` cuts long text.
  while (!text.empty()) {
    size_t length = 1;
    while (length < std::min<size_t>(text.size(), 4) && continues_character(text[length])) ++length;
    if (text[0] == '\n') length = 1;
    safe += text[0] == '\n' ? "\n" : printable(text.substr(0, length));
    text.remove_prefix(length);
  }
  return safe;
}

}  // namespace sprat::measure
