#include "text/jinja/operators.h"

#include <algorithm>
#include <cmath>

#include "base/checked.h"
#include "text/unicode.h"

namespace sprat::text::jinja {
namespace {

Value on_reals(std::string_view symbol, double a, double b) {
  if (symbol == "+") return Value::real(a + b);
  if (symbol == "-") return Value::real(a - b);
  if (symbol == "*") return Value::real(a * b);
  if (symbol == "**") return Value::real(std::pow(a, b));
  if (b == 0) refuse("a number is divided by zero");
  if (symbol == "/") return Value::real(a / b);
  const double rest = std::fmod(a, b);
  const double remainder = rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
  return Value::real(symbol == "%" ? remainder : std::round((a - remainder) / b));
}

// Division rounds down.
Value on_integers(std::string_view symbol, int64_t a, int64_t b) {
  if (symbol == "+") return Value::integer(checked_add(a, b));
  if (symbol == "-") return Value::integer(checked_add(a, checked_mul(b, -1)));
  if (symbol == "*") return Value::integer(checked_mul(a, b));
  if (symbol == "**" && b >= 0) {
    int64_t power = 1;
    // So many factors overflow, unless they are 0, 1 or -1.
    for (int64_t i = std::min(b, 64 + b % 2); i > 0; --i) power = checked_mul(power, a);
    return Value::integer(power);
  }
  if (symbol == "/" || symbol == "**" || b == 0)
    return on_reals(symbol, static_cast<double>(a), static_cast<double>(b));
  if (b == -1) return Value::integer(symbol == "%" ? 0 : checked_mul(a, -1));
  const bool rounds_up = a % b != 0 && (a < 0) != (b < 0);
  return Value::integer(symbol == "%" ? a % b + (rounds_up ? b : 0) : a / b - (rounds_up ? 1 : 0));
}

Value repeated(const Value& value, int64_t times) {
  const size_t size = value.is_sequence() ? 64 * value.items().size() : value.text().size();
  if (size == 0) return value;
  if (times > static_cast<int64_t>(longest_text / size)) fail(Code::limit_exceeded, "a value is too large");
  MarkedText text;
  std::vector<Value> items;
  for (int64_t i = 0; i < times; ++i) {
    if (value.is(Kind::string)) append(text, value.text());
    items.insert(items.end(), value.items().begin(), value.items().end());
  }
  return value.is_sequence() ? Value::list(std::move(items), value.kind()) : Value(std::move(text));
}

MarkedText escaped(const Value& value) {
  constexpr std::string_view entities[] = {"&amp;", "&lt;", "&gt;", "&#34;", "&#39;"};
  const MarkedText& text = value.text();
  if (value.is_markup()) return text;
  MarkedText result;
  for (size_t at = 0; at < text.size(); ++at) {
    const size_t known = std::string_view("&<>\"'").find(text.bytes[at]);
    append(result, known < std::size(entities) ? entities[known] : std::string_view(&text.bytes[at], 1),
           text.quoted[at] != 0);
  }
  return result;
}

bool contains(const Value& whole, const Value& part, Budget& budget) {
  if (whole.is(Kind::dict)) return find_value(whole.entries(), part) != nullptr;
  if (whole.is(Kind::string)) {
    budget.spend(uint64_t{whole.weight()} * (part.weight() / 4));
    return whole.text().bytes.find(part.text().bytes) != std::string::npos;
  }
  return std::ranges::any_of(elements_of(whole), [&](const Value& item) { return equal(item, part); });
}

Value of_loop(const Value& loop, std::string_view name) {
  const int64_t turn = loop.as_integer();
  const int64_t length = std::ssize(loop.items());
  const std::pair<std::string_view, int64_t> counts[] = {{"index", turn + 1},
                                                         {"index0", turn},
                                                         {"revindex", length - turn},
                                                         {"revindex0", length - turn - 1},
                                                         {"length", length},
                                                         {"depth", 1},
                                                         {"depth0", 0}};
  for (const auto& [known, count] : counts) {
    if (name == known) return Value::integer(count);
  }
  if (name == "first" || name == "last") return Value::boolean(turn == (name == "first" ? 0 : length - 1));
  if (name == "previtem" && turn > 0) return loop.items()[turn - 1];
  if (name == "nextitem" && turn + 1 < length) return loop.items()[turn + 1];
  return Value::undefined(name);
}

// Where each character starts, and the end.
std::vector<size_t> character_bounds(const MarkedText& text, Budget& budget) {
  budget.spend(text.size() / 4);
  std::vector<size_t> bounds = {0};
  while (bounds.back() < text.size())
    bounds.push_back(bounds.back() + character_size(text.bytes[bounds.back()]));
  return bounds;
}

}  // namespace

Value operate(std::string_view symbol, const Value& a, const Value& b) {
  if (a.is_whole() && b.is_whole() && symbol != "~")
    return on_integers(symbol, a.as_integer(), b.as_integer());
  if (a.is_number() && b.is_number() && symbol != "~") return on_reals(symbol, a.as_real(), b.as_real());
  if (symbol == "+" && (a.is_markup() || b.is_markup())) {
    MarkedText text = escaped(a);
    append(text, escaped(b));
    return Value::markup(std::move(text));
  }
  if (symbol == "~" || (symbol == "+" && a.is(Kind::string) && b.is(Kind::string))) {
    MarkedText text = to_text(a);
    append(text, to_text(b));
    return text;
  }
  if (symbol == "+" && a.is_sequence() && a.kind() == b.kind()) {
    std::vector<Value> items = a.items();
    items.insert(items.end(), b.items().begin(), b.items().end());
    return Value::list(std::move(items), a.kind());
  }
  if (symbol == "*" && a.is_whole() != b.is_whole())
    return a.is_whole() ? repeated(b, a.as_integer()) : repeated(a, b.as_integer());
  if (symbol == "%" && a.is(Kind::string)) fail(Code::unsupported, "formatting with % is not supported");
  refuse("{} does not take {} and {}", symbol, a.description(), b.description());
}

bool compare(std::string_view symbol, const Value& a, const Value& b, Budget& budget) {
  if (symbol.ends_with("in")) {
    budget.spend(uint64_t{a.weight()} + b.weight());
    return contains(b, a, budget) == (symbol == "in");
  }
  budget.spend(std::min(a.weight(), b.weight()));
  if (symbol == "==" || symbol == "!=") return equal(a, b) == (symbol == "==");
  return (symbol[0] == '<' ? less(a, b) : less(b, a)) || (symbol.size() == 2 && equal(a, b));
}

Value item_of(const Value& object, const Value& key, Budget& budget) {
  const std::string_view name = key.is(Kind::string) ? std::string_view(key.text().bytes) : "item";
  if (object.is(Kind::undefined)) refuse("{} has no '{}'", object.description(), printable(name));
  if (object.is(Kind::loop)) return of_loop(object, name);
  budget.spend(uint64_t{object.entries().size()} * key.weight() / 4);
  if (const Value* found = find_value(object.entries(), key)) return *found;
  if (!key.is_whole() || !(object.is_sequence() || object.is(Kind::string))) return Value::undefined(name);
  const std::vector<size_t> bounds =
      object.is_sequence() ? std::vector<size_t>() : character_bounds(object.text(), budget);
  const int64_t length = object.is_sequence() ? std::ssize(object.items()) : std::ssize(bounds) - 1;
  const int64_t index = key.as_integer() + (key.as_integer() < 0 ? length : 0);
  if (index < 0 || index >= length) return Value::undefined(name);
  if (object.is_sequence()) return object.items()[index];
  return object.text().part(bounds[index], bounds[index + 1] - bounds[index]);
}

Value slice_of(const Value& object, const Value& start, const Value& stop, const Value& step,
               Budget& budget) {
  if (!object.is_sequence() && !object.is(Kind::string)) refuse("{} cannot be sliced", object.description());
  const std::vector<size_t> bounds =
      object.is_sequence() ? std::vector<size_t>() : character_bounds(object.text(), budget);
  const int64_t length = object.is_sequence() ? std::ssize(object.items()) : std::ssize(bounds) - 1;
  const int64_t stride = step.is(Kind::none) ? 1 : std::clamp(step.as_integer(), -length - 1, length + 1);
  if (stride == 0) refuse("the step of a slice is zero");
  const int64_t lowest = stride < 0 ? -1 : 0;
  const auto place = [&](const Value& bound, bool is_high) {
    if (bound.is(Kind::none)) return lowest + (is_high ? length : 0);
    return std::clamp(bound.as_integer() + (bound.as_integer() < 0 ? length : 0), lowest, lowest + length);
  };
  MarkedText text;
  std::vector<Value> items;
  for (int64_t i = place(start, stride < 0), end = place(stop, stride > 0); stride < 0 ? i > end : i < end;
       i += stride) {
    if (object.is_sequence()) {
      items.push_back(object.items()[i]);
    } else {
      append(text, std::string_view(object.text().bytes).substr(bounds[i], bounds[i + 1] - bounds[i]),
             object.text().quoted[bounds[i]] != 0);
    }
  }
  budget.spend(items.size());
  return object.is_sequence() ? Value::list(std::move(items), object.kind()) : Value(std::move(text));
}

int64_t length_of(const Value& value) {
  if (value.is(Kind::string)) return static_cast<int64_t>(count_characters(value.text().bytes));
  if (!value.is_sequence() && !value.is(Kind::dict) && !value.is(Kind::undefined) && !value.is(Kind::loop))
    refuse("{} has no length", value.description());
  return std::ssize(value.items()) + std::ssize(value.entries());
}

}  // namespace sprat::text::jinja
