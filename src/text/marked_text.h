#pragma once

#include <string>
#include <string_view>

namespace sprat::text {

// Text that knows which of its bytes are quoted: those that come from a message, and not from the chat
// template. They never become a special token.
struct MarkedText {
  std::string bytes;
  std::string quoted;  // 1 or 0 for each byte.

  MarkedText() = default;
  MarkedText(std::string_view text, bool is_quoted) : bytes(text), quoted(text.size(), is_quoted ? 1 : 0) {}

  size_t size() const { return bytes.size(); }
  bool has_quoted() const { return quoted.find('\1') != std::string::npos; }
  MarkedText part(size_t first, size_t count = std::string::npos) const {
    MarkedText result;
    result.bytes = bytes.substr(first, count);
    result.quoted = quoted.substr(first, count);
    return result;
  }
  // `inside` is a view of `bytes`.
  MarkedText part(std::string_view inside) const {
    return part(static_cast<size_t>(inside.data() - bytes.data()), inside.size());
  }
};

}  // namespace sprat::text
