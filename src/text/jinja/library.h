// What a template can call. A name that is not known here throws Failure, as unsupported.
#pragma once

#include "text/jinja/value.h"

namespace sprat::text::jinja {

struct Arguments {
  std::vector<Value> listed = {};
  Entries named = {};

  // One for each parameter; undefined where none is given. Fails if any are left over.
  std::vector<Value> bound(const std::vector<std::string_view>& parameters) const;
};

// `fallback` if the value is undefined or none.
Value given_or(const Value& value, Value fallback);

Value call_function(std::string_view name, const Arguments& arguments);
Value call_method(const Value& object, std::string_view name, const Arguments& arguments, Budget& budget);
Value apply_filter(std::string_view name, const Value& subject, const Arguments& arguments, Budget& budget);
bool apply_test(std::string_view name, const Value& subject, const Arguments& arguments, Budget& budget);

}  // namespace sprat::text::jinja
