// The only ways by which text or bytes from a model reach emitted code.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace sprat::emit {

// A letter, then up to 63 letters, digits and underscores.
bool is_identifier(std::string_view text);
// The nearest lower-case identifier, or "model".
std::string identifier_from(std::string_view text);
std::string upper_case(std::string_view identifier);

// Text that cannot end, continue or nest a comment: anything but plain ASCII words becomes an underscore.
std::string comment_text(std::string_view text);

// Exact. The value must be finite.
std::string float_literal(float value);
// Adjacent string literals, a line each, which compilers read far faster than a list of numbers.
std::string string_literals(std::span<const std::byte> bytes);

}  // namespace sprat::emit
