// Between JSON and a template's values. Each function throws Failure.
#pragma once

#include "text/jinja/value.h"

namespace sprat::text::jinja {

// Every string is marked as quoted.
Value from_json(std::string_view text);

// As Python's json.dumps has them.
struct JsonStyle {
  std::optional<std::string> indent = {};
  std::string between_items = ", ";
  std::string after_key = ": ";
  bool sort_keys = false;
  bool ensure_ascii = false;
};

MarkedText to_json(const Value& value, const JsonStyle& style);

}  // namespace sprat::text::jinja
