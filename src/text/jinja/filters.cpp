// Jinja's filters and tests.
#include <algorithm>
#include <cmath>

#include "text/jinja/json.h"
#include "text/jinja/library.h"
#include "text/jinja/operators.h"
#include "text/unicode.h"

namespace sprat::text::jinja {
namespace {

struct Use {
  std::string_view name;
  const Value& subject;
  const Arguments& arguments;
  Budget& budget;
};

// `path` is a key, or several with dots between them.
Value attribute_of(Value item, const Value& path, Budget& budget) {
  if (path.is(Kind::undefined) || path.is(Kind::none)) return item;
  if (!path.is(Kind::string)) return item_of(item, path, budget);
  const Value keys = call_method(path, "split", {{Value::literal(".")}}, budget);
  for (const Value& key : keys.items()) {
    const std::string& name = key.text().bytes;
    const bool is_index = !name.empty() && name.find_first_not_of("0123456789") == std::string::npos;
    item = item_of(item, is_index ? from_json(name) : key, budget);
  }
  return item;
}

// The items of what is false, even of none, are no items.
std::vector<Value> items_if_true(const Value& value) {
  return value.is_true() ? elements_of(value) : std::vector<Value>();
}

// Those after the first `count`.
Arguments later(const Arguments& arguments, size_t count) {
  const auto first =
      arguments.listed.begin() + static_cast<ptrdiff_t>(std::min(count, arguments.listed.size()));
  return {{first, arguments.listed.end()}, arguments.named};
}

const std::string& name_at(const Arguments& arguments, size_t index) {
  if (index >= arguments.listed.size()) refuse("a filter lacks an argument");
  return arguments.listed[index].text().bytes;
}

Value selected(const Use& use) {
  const size_t test = use.name.ends_with("attr") ? 1 : 0;
  if (use.arguments.listed.size() < test) refuse("{} needs an attribute", use.name);
  std::vector<Value> kept;
  for (const Value& item : items_if_true(use.subject)) {
    const Value tested = test == 0 ? item : attribute_of(item, use.arguments.listed[0], use.budget);
    const bool passes =
        use.arguments.listed.size() == test
            ? tested.is_true()
            : apply_test(name_at(use.arguments, test), tested, later(use.arguments, test + 1), use.budget);
    if (passes == use.name.starts_with("select")) kept.push_back(item);
  }
  return Value::list(std::move(kept), Kind::generator);
}

Value mapped(const Use& use) {
  std::vector<Value> items = items_if_true(use.subject);
  for (Value& item : items) {
    if (use.arguments.listed.empty()) {
      const std::vector<Value> given = use.arguments.bound({"attribute", "default"});
      item = attribute_of(item, given[0], use.budget);
      if (item.is(Kind::undefined)) item = given_or(given[1], item);
    } else {
      if (name_at(use.arguments, 0) == "map") fail(Code::unsupported, "map of map is not supported");
      item = apply_filter(name_at(use.arguments, 0), item, later(use.arguments, 1), use.budget);
    }
    use.budget.spend(item.weight());
  }
  return Value::list(std::move(items), Kind::generator);
}

Value concatenated(const Use& use) {
  const std::vector<Value> given = use.arguments.bound({"d", "attribute"});
  const MarkedText separator = to_text(given[0]);
  MarkedText text;
  bool is_first = true;
  for (const Value& item : elements_of(use.subject)) {
    if (!std::exchange(is_first, false)) append(text, separator);
    append(text, to_text(attribute_of(item, given[1], use.budget)));
  }
  return text;
}

// Each item after what it is compared by.
Entries keyed(const std::vector<Value>& items, const Value& case_sensitive, const Value& attribute,
              Budget& budget) {
  Entries entries;
  for (const Value& item : items) {
    const Value key = attribute_of(item, attribute, budget);
    entries.emplace_back(
        key.is(Kind::string) && !case_sensitive.is_true() ? call_method(key, "lower", {}, budget) : key,
        item);
  }
  return entries;
}

Value sorted(Entries entries, bool descends, Budget& budget) {
  // Sorting may read out of bounds with keys that have no order.
  for (const auto& [key, item] : entries) {
    if (!key.is(Kind::string) && !(key.is_number() && !std::isnan(key.as_real())))
      fail(Code::unsupported, "sorting by {} is not supported", key.description());
  }
  std::ranges::stable_sort(
      entries, [&](const Value& a, const Value& b) { return compare(descends ? ">" : "<", a, b, budget); },
      &Entries::value_type::first);
  std::vector<Value> items;
  for (const auto& [key, item] : entries) items.push_back(item);
  return Value::list(std::move(items));
}

Value ordered(const Use& use) {
  if (use.name == "dictsort") {
    const std::vector<Value> given = use.arguments.bound({"case_sensitive", "by", "reverse"});
    const Value by = Value::integer(equal(given[1], Value::literal("value")) ? 1 : 0);
    return sorted(keyed(call_method(use.subject, "items", {}, use.budget).items(), given[0], by, use.budget),
                  given[2].is_true(), use.budget);
  }
  if (use.name == "sort") {
    const std::vector<Value> given = use.arguments.bound({"reverse", "case_sensitive", "attribute"});
    return sorted(keyed(elements_of(use.subject), given[1], given[2], use.budget), given[0].is_true(),
                  use.budget);
  }
  const std::vector<Value> given = use.arguments.bound({"case_sensitive", "attribute"});
  const Entries entries = keyed(elements_of(use.subject), given[0], given[1], use.budget);
  if (use.name != "unique")
    return item_of(sorted(entries, use.name == "max", use.budget), Value::integer(0), use.budget);
  Entries seen;
  std::vector<Value> items;
  for (const auto& [key, item] : entries) {
    use.budget.spend(uint64_t{seen.size()} * key.weight());
    if (find_value(seen, key) != nullptr) continue;
    seen.emplace_back(key, item);
    items.push_back(item);
  }
  return Value::list(std::move(items), Kind::generator);
}

// So many spaces, or that text.
MarkedText indentation(const Value& width) {
  return (width.is(Kind::string) ? width : operate("*", Value::literal(" "), width)).text();
}

Value indented(const Use& use) {
  const std::vector<Value> given = use.arguments.bound({"width", "first", "blank"});
  const MarkedText margin = indentation(given_or(given[0], Value::integer(4)));
  const Value unix_text =
      call_method(use.subject, "replace", {{Value::literal("\r\n"), Value::literal("\n")}}, use.budget);
  const Value lines = call_method(unix_text, "split", {{Value::literal("\n")}}, use.budget);
  MarkedText text;
  for (const Value& line : lines.items()) {
    const bool is_first = &line == lines.items().data();
    if (!is_first) append(text, "\n");
    if (is_first ? given[1].is_true() : line.is_true() || given[2].is_true()) append(text, margin);
    append(text, line.text());
  }
  use.budget.spend(margin.size() / 16);
  return text;
}

// transformers' own, which leaves HTML and other scripts as they are.
Value as_json(const Use& use) {
  const std::vector<Value> given = use.arguments.bound({"ensure_ascii", "indent", "separators", "sort_keys"});
  JsonStyle style = {.sort_keys = given[3].is_true(), .ensure_ascii = given[0].is_true()};
  if (!given_or(given[1], {}).is(Kind::undefined)) {
    style.indent = indentation(given[1]).bytes;
    style.between_items = ",";
    use.budget.spend(style.indent->size() / 16);
  }
  if (given[2].is_true()) {
    style.between_items = item_of(given[2], Value::integer(0), use.budget).text().bytes;
    style.after_key = item_of(given[2], Value::integer(1), use.budget).text().bytes;
  }
  return to_json(use.subject, style);
}

Value as_number(const Use& use) {
  Value fallback = use.arguments.bound({"default"})[0];
  const bool wants_whole = use.name == "int";
  Value number = use.subject;
  if (number.is(Kind::undefined)) refuse("{} is no number", number.description());
  if (number.is(Kind::string)) {
    // JSON's numbers are Python's, but for a plus and leading zeros.
    std::string digits(trimmed_back(trimmed_front(number.text().bytes)));
    if (digits.starts_with('+')) digits.erase(0, 1);
    const size_t first = digits.starts_with('-') ? 1 : 0;
    const size_t zeros_end = std::min(digits.find_first_not_of('0', first), digits.size());
    const bool digit_follows = digits[zeros_end] >= '1' && digits[zeros_end] <= '9';
    digits.replace(first, zeros_end - first, digit_follows || digits.size() == first ? "" : "0");
    const Result<Value> parsed = guarded({}, [&] { return from_json(digits); });
    number = parsed && !parsed->is(Kind::boolean) ? *parsed : Value::none();
  }
  if (!number.is_number() && use.arguments.listed.size() + use.arguments.named.size() != 0) return fallback;
  if (!number.is_number()) number = Value::integer(0);
  if (!wants_whole) return Value::real(number.as_real());
  if (number.is_whole()) return Value::integer(number.as_integer());
  if (!(std::abs(number.as_real()) < 0x1p63)) refuse("{} is too large for an integer", number.as_real());
  return Value::integer(static_cast<int64_t>(number.as_real()));
}

// Unlike the method, the filter starts a word only after space, a hyphen or a bracket.
Value in_title_case(const Value& subject, Budget& budget) {
  MarkedText text;
  bool starts_word = true;
  for (const Value& character : elements_of(to_text(subject))) {
    append(text, call_method(character, starts_word ? "upper" : "lower", {}, budget).text());
    const std::string& bytes = character.text().bytes;
    starts_word = is_space(first_code_point(bytes)) || bytes.find_first_of("-({[<") == 0;
  }
  return text;
}

std::optional<Value> without_arguments(std::string_view name, const Value& subject, Budget& budget) {
  const Value none = Value::none();
  if (name == "length" || name == "count") return Value::integer(length_of(subject));
  if (name == "string" && !subject.is_markup()) return to_text(subject);
  if (name == "string" || name == "safe") return Value::markup(to_text(subject));
  if (name == "title") return in_title_case(subject, budget);
  if (name == "list") return Value::list(elements_of(subject));
  if (name == "abs") return operate(subject.as_real() < 0 ? "-" : "+", Value::integer(0), subject);
  if (name == "items") {
    return Value::list(
        subject.is(Kind::undefined) ? subject.items() : call_method(subject, name, {}, budget).items(),
        Kind::generator);
  }
  if (name != "first" && name != "last" && name != "reverse") return std::nullopt;
  const Value whole = subject.is(Kind::string) ? subject : Value::list(elements_of(subject));
  if (name != "reverse") return item_of(whole, Value::integer(name == "first" ? 0 : -1), budget);
  const Value turned = slice_of(whole, none, none, Value::integer(-1), budget);
  return turned.is(Kind::string) ? turned : Value::list(turned.items(), Kind::generator);
}

std::optional<bool> test_of_kind(std::string_view name, const Value& x) {
  const bool has_length = x.is_sequence() || x.is(Kind::string) || x.is(Kind::dict) || x.is(Kind::undefined);
  const std::pair<std::string_view, bool> tests[] = {
      {"defined", !x.is(Kind::undefined)},
      {"undefined", x.is(Kind::undefined)},
      {"none", x.is(Kind::none)},
      {"boolean", x.is(Kind::boolean)},
      {"true", x.is(Kind::boolean) && x.is_true()},
      {"false", x.is(Kind::boolean) && !x.is_true()},
      {"integer", x.is(Kind::integer)},
      {"float", x.is(Kind::real)},
      {"number", x.is_number()},
      {"string", x.is(Kind::string)},
      {"mapping", x.is(Kind::dict)},
      {"sequence", has_length},
      {"iterable", has_length || x.is(Kind::generator) || x.is(Kind::loop)}};
  for (const auto& [known, holds] : tests) {
    if (name == known) return holds;
  }
  return std::nullopt;
}

}  // namespace

Value apply_filter(std::string_view name, const Value& subject, const Arguments& arguments, Budget& budget) {
  const Use use = {name, subject, arguments, budget};
  const auto is = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::count(names, name) != 0;
  };
  if (is({"default", "d"})) {
    const std::vector<Value> given = arguments.bound({"default_value", "boolean"});
    if (!subject.is(Kind::undefined) && (subject.is_true() || !given[1].is_true())) return subject;
    return arguments.listed.empty() && given[0].is(Kind::undefined) ? Value::literal("") : given[0];
  }
  if (is({"trim", "upper", "lower", "capitalize", "replace"}))
    return call_method(to_text(subject), name == "trim" ? "strip" : name, arguments, budget);
  if (is({"tojson"})) return as_json(use);
  if (is({"indent"})) return indented(use);
  if (is({"int", "float"})) return as_number(use);
  // The others may take a text apart.
  if (subject.is(Kind::string) && !is({"length", "count", "string", "safe"}))
    budget.spend(subject.text().size());
  if (is({"select", "reject", "selectattr", "rejectattr"})) return selected(use);
  if (is({"sort", "dictsort", "unique", "min", "max"})) return ordered(use);
  if (is({"map"})) return mapped(use);
  if (is({"join"})) return concatenated(use);
  const std::optional<Value> result = without_arguments(name, subject, budget);
  if (!result) fail(Code::unsupported, "the filter '{}' is not supported", printable(name));
  arguments.bound({});
  return *result;
}

bool apply_test(std::string_view name, const Value& subject, const Arguments& arguments, Budget& budget) {
  constexpr std::pair<std::string_view, std::string_view> comparisons[] = {
      {"eq", "=="}, {"equalto", "=="}, {"ne", "!="},         {"lt", "<"},  {"lessthan", "<"},
      {"le", "<="}, {"gt", ">"},       {"greaterthan", ">"}, {"ge", ">="}, {"in", "in"}};
  if (const std::optional<bool> holds = test_of_kind(name, subject)) {
    arguments.bound({});
    return *holds;
  }
  const Value other = arguments.bound({"other"})[0];
  for (const auto& [word, symbol] : comparisons) {
    if (name == word || name == symbol) return compare(symbol, subject, other, budget);
  }
  if (name == "sameas" && (other.is(Kind::boolean) || other.is(Kind::none)))
    return subject.kind() == other.kind() && equal(subject, other);
  if (name != "odd" && name != "even" && name != "divisibleby")
    fail(Code::unsupported, "the test '{}' is not supported", printable(name));
  return equal(operate("%", subject, name == "divisibleby" ? other : Value::integer(2)),
               Value::integer(name == "odd" ? 1 : 0));
}

}  // namespace sprat::text::jinja
