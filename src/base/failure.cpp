#include "base/failure.h"

#include <algorithm>
#include <new>
#include <stdexcept>

namespace sprat {
namespace {

// The length of the printable UTF-8 character that starts `text`, or 0.
size_t printable_length(std::string_view text) {
  const auto byte = [&](size_t i) { return i < text.size() ? static_cast<unsigned char>(text[i]) : 0U; };
  const unsigned lead = byte(0);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  if (lead < 0xc2 || lead > 0xf4) return 0;
  const size_t length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  unsigned point = lead & (0x7fU >> length);
  for (size_t i = 1; i < length; ++i) {
    if ((byte(i) & 0xc0) != 0x80) return 0;
    point = point << 6 | (byte(i) & 0x3f);
  }
  constexpr unsigned smallest[] = {0, 0, 0xa0, 0x800, 0x10000};
  const bool surrogate = point >= 0xd800 && point <= 0xdfff;
  return point >= smallest[length] && point <= 0x10ffff && !surrogate ? length : 0;
}

}  // namespace

const char* name_of(Code code) {
  constexpr const char* names[] = {"not_found",     "io_error",      "unknown_format", "invalid_model",
                                   "unsupported",   "invalid_input", "invalid_option", "limit_exceeded",
                                   "out_of_memory", "internal"};
  return names[static_cast<size_t>(code)];
}

void Failure::add_place(std::string_view place) {
  if (!place.empty()) error_.message = fmt::format("{}: {}", place, error_.message);
}

void throw_failure(Code code, fmt::string_view format, fmt::format_args args) {
  throw Failure({code, fmt::vformat(format, args)});
}

Error current_error(std::string_view place) {
  Failure failure({Code::internal, "unknown exception"});
  try {
    throw;
  } catch (const Failure& caught) {
    failure = caught;
  } catch (const std::bad_alloc&) {
    failure = Failure({Code::out_of_memory, "out of memory"});
  } catch (const std::length_error& caught) {
    failure = Failure({Code::limit_exceeded, caught.what()});
  } catch (const std::exception& caught) {
    failure = Failure({Code::internal, caught.what()});
  }
  failure.add_place(place);
  return failure.error();
}

std::string printable(std::string_view text) {
  constexpr size_t longest = 200;
  const auto is_plain = [](char letter) { return letter >= ' ' && letter <= '~'; };
  if (text.size() <= longest && std::ranges::all_of(text, is_plain)) return std::string(text);
  std::string result;
  while (!text.empty() && result.size() < longest) {
    const size_t length = printable_length(text);
    if (length == 0) {
      result += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    } else {
      result += text.substr(0, length);
    }
    text.remove_prefix(length == 0 ? 1 : length);
  }
  return text.empty() ? result : result + "...";
}

}  // namespace sprat
