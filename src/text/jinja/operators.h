// Python's operators, as Jinja applies them.
#pragma once

#include "text/jinja/value.h"

namespace sprat::text::jinja {

// Arithmetic, and "~".
Value operate(std::string_view symbol, const Value& a, const Value& b);
// "==", "<", "in", "not in" and the like.
bool compare(std::string_view symbol, const Value& a, const Value& b, Budget& budget);

// Both `object.key` and `object[key]`. What is not there is undefined.
Value item_of(const Value& object, const Value& key, Budget& budget);
// A bound that is left out is none.
Value slice_of(const Value& object, const Value& start, const Value& stop, const Value& step, Budget& budget);
int64_t length_of(const Value& value);

}  // namespace sprat::text::jinja
