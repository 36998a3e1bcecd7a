// The global functions, and the methods of strings and mappings.
#include <algorithm>
#include <ctime>
#include <mutex>

#include "text/jinja/library.h"
#include "text/jinja/operators.h"
#include "text/unicode.h"

namespace sprat::text::jinja {
namespace {

constexpr size_t nowhere = std::string_view::npos;

// Python's white space has the four separators of ASCII too.
bool is_blank(std::string_view text) {
  const char32_t code = first_code_point(text);
  return is_space(code) || (code >= 0x1c && code <= 0x1f);
}

// Without white space, or else these characters, at the ends.
std::string_view stripped(std::string_view text, const Value& characters, bool front, bool back) {
  const auto goes = [&](size_t at) {
    const std::string_view character = text.substr(at, character_size(text[at]));
    return characters.is(Kind::none) ? is_blank(character)
                                     : characters.text().bytes.find(character) != nowhere;
  };
  while (front && !text.empty() && goes(0)) text.remove_prefix(character_size(text[0]));
  while (back && !text.empty()) {
    size_t last = text.size() - 1;
    while ((text[last] & 0xc0) == 0x80) --last;
    if (!goes(last)) break;
    text = text.substr(0, last);
  }
  return text;
}

// At a separator, or at runs of white space. A negative count is no limit.
std::vector<Value> split(const MarkedText& text, const Value& separator, int64_t most, Budget& budget) {
  std::vector<Value> parts;
  const bool at_blanks = separator.is(Kind::none);
  const std::string_view sought = at_blanks ? std::string_view() : separator.text().bytes;
  if (!at_blanks && sought.empty()) refuse("a text cannot be split at nothing");
  for (std::string_view rest = text.bytes;; budget.spend(1)) {
    if (at_blanks) rest = stripped(rest, separator, true, false);
    if (at_blanks && rest.empty()) return parts;
    size_t end = at_blanks ? 0 : std::min(rest.find(sought), rest.size());
    while (at_blanks && end < rest.size() && !is_blank(rest.substr(end))) end += character_size(rest[end]);
    if (std::ssize(parts) == most) end = rest.size();
    parts.emplace_back(text.part(rest.substr(0, end)));
    if (end == rest.size()) return parts;
    rest.remove_prefix(end + sought.size());
  }
}

MarkedText joined(const std::vector<Value>& parts, const MarkedText& separator) {
  MarkedText text;
  for (const Value& part : parts) {
    if (&part != parts.data()) append(text, separator);
    append(text, part.text());
  }
  return text;
}

// "upper", "lower", "capitalize" or "title".
MarkedText recased(const MarkedText& text, std::string_view how) {
  MarkedText result;
  bool after_letter = false;
  for (size_t at = 0; at < text.size(); at += character_size(text.bytes[at])) {
    const std::string_view character =
        std::string_view(text.bytes).substr(at, character_size(text.bytes[at]));
    const std::string upper = in_upper_case(character);
    const std::string lower = in_lower_case(character);
    const bool raises =
        how == "upper" || (how == "capitalize" && at == 0) || (how == "title" && !after_letter);
    append(result, raises ? upper : lower, text.quoted[at] != 0);
    after_letter = upper != lower;
  }
  return result;
}

// Each {} takes the next argument.
MarkedText formatted(const Value& form, const Arguments& arguments, Budget& budget) {
  const std::vector<Value> parts = split(form.text(), Value::literal("{}"), -1, budget);
  MarkedText text;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (parts[i].text().bytes.find_first_of("{}") != nowhere || i > arguments.listed.size())
      fail(Code::unsupported, "format supports only a {{}} for each argument");
    if (i > 0) append(text, to_text(arguments.listed[i - 1]));
    append(text, parts[i].text());
  }
  return text;
}

std::optional<Value> string_method(const Value& self, std::string_view name, const Arguments& arguments,
                                   Budget& budget) {
  const MarkedText& text = self.text();
  const std::string_view bytes = text.bytes;
  const Value no_limit = Value::integer(-1);
  // Searching may compare all of an argument at every place.
  if (!arguments.listed.empty() && name != "join")
    budget.spend(uint64_t{self.weight()} * (arguments.listed[0].weight() / 4));
  if (name == "strip" || name == "lstrip" || name == "rstrip") {
    const Value characters = given_or(arguments.bound({"chars"})[0], Value::none());
    return text.part(stripped(bytes, characters, name != "rstrip", name != "lstrip"));
  }
  if (name == "split") {
    const std::vector<Value> given = arguments.bound({"sep", "maxsplit"});
    return Value::list(
        split(text, given_or(given[0], Value::none()), given_or(given[1], no_limit).as_integer(), budget));
  }
  if (name == "replace") {
    const std::vector<Value> given = arguments.bound({"old", "new", "count"});
    return joined(split(text, given[0].text(), given_or(given[2], no_limit).as_integer(), budget),
                  given[1].text());
  }
  if (name == "startswith" || name == "endswith") {
    const Value given = arguments.bound({"prefix"})[0];
    return Value::boolean(std::ranges::any_of(
        given.is(Kind::tuple) ? given.items() : std::vector{given}, [&](const Value& end) {
          return name == "endswith" ? bytes.ends_with(end.text().bytes) : bytes.starts_with(end.text().bytes);
        }));
  }
  if (name == "find" || name == "rfind") {
    const std::string sought = arguments.bound({"sub"})[0].text().bytes;
    const size_t at = name == "find" ? bytes.find(sought) : bytes.rfind(sought);
    return at == nowhere ? no_limit
                         : Value::integer(static_cast<int64_t>(count_characters(bytes.substr(0, at))));
  }
  if (name == "count")
    return Value::integer(std::ssize(split(text, arguments.bound({"sub"})[0].text(), -1, budget)) - 1);
  if (name == "join") return joined(elements_of(arguments.bound({"iterable"})[0]), text);
  if (name == "format") return formatted(self, arguments, budget);
  if (name != "upper" && name != "lower" && name != "capitalize" && name != "title") return std::nullopt;
  arguments.bound({});
  budget.spend(text.size());
  return recased(text, name);
}

std::optional<Value> dict_method(const Value& self, std::string_view name, const Arguments& arguments) {
  if (name == "get") {
    const Value key = arguments.bound({"key", "default"})[0];
    const Value* found = find_value(self.entries(), key);
    return found != nullptr ? *found : arguments.listed.size() > 1 ? arguments.listed[1] : Value::none();
  }
  if (name != "items" && name != "keys" && name != "values") return std::nullopt;
  arguments.bound({});
  std::vector<Value> items;
  for (const auto& [key, value] : self.entries())
    items.push_back(name == "keys" ? key : name == "values" ? value : Value::list({key, value}, Kind::tuple));
  return Value::list(std::move(items));
}

Value range_of(const Arguments& arguments) {
  constexpr size_t most_items = 100'000;  // As in Jinja's sandbox.
  std::vector<Value> given = arguments.bound({"start", "stop", "step"});
  if (arguments.listed.size() == 1) given = {Value::integer(0), given[0], {}};
  const Value step = given_or(given[2], Value::integer(1));
  const int64_t stop = given[1].as_integer();
  std::vector<Value> items;
  for (Value i = Value::integer(given[0].as_integer());
       step.as_integer() < 0 ? i.as_integer() > stop : i.as_integer() < stop; i = operate("+", i, step)) {
    if (items.size() == most_items) fail(Code::limit_exceeded, "a range has over {} numbers", most_items);
    items.push_back(i);
  }
  return Value::list(std::move(items));
}

std::tm local_time_now() {
  static std::mutex shared_result;
  const std::lock_guard lock(shared_result);
  const std::time_t now = std::time(nullptr);
  const std::tm* parts = std::localtime(&now);
  if (parts == nullptr) fail(Code::io_error, "the system does not tell the time");
  return *parts;
}

// Only what every C library has. Some end the program at anything else.
Value time_now(const MarkedText& form) {
  const std::tm now = local_time_now();
  MarkedText text;
  for (size_t at = 0; at < form.size(); ++at) {
    if (form.bytes[at] != '%') {
      append(text, form.part(at, 1));
      continue;
    }
    const char code[] = {'%', form.bytes[++at], '\0'};
    if (std::string_view("aAbBdHIjmMpSwyY%").find(code[1]) == nowhere)
      fail(Code::unsupported, "strftime_now does not support {}", printable(code));
    char field[64];
    const std::string_view written(field, std::strftime(field, sizeof field, code, &now));
    if (find_broken_utf8(written) == nowhere) append(text, written);
  }
  return text;
}

}  // namespace

std::vector<Value> Arguments::bound(const std::vector<std::string_view>& parameters) const {
  if (listed.size() > parameters.size())
    fail(Code::unsupported, "{} arguments are given where {} are supported", listed.size(),
         parameters.size());
  std::vector<Value> values = listed;
  values.resize(parameters.size());
  for (const auto& [name, value] : named) {
    const auto index =
        static_cast<size_t>(std::ranges::find(parameters, name.text().bytes) - parameters.begin());
    if (index < listed.size() || index == parameters.size())
      fail(Code::unsupported, "the argument '{}' is not supported here", printable(name.text().bytes));
    values[index] = value;
  }
  return values;
}

Value given_or(const Value& value, Value fallback) {
  if (value.is(Kind::undefined) || value.is(Kind::none)) return fallback;
  return value;
}

Value call_function(std::string_view name, const Arguments& arguments) {
  if (name == "range") return range_of(arguments);
  if (name == "strftime_now") return time_now(arguments.bound({"format"})[0].text());
  if (name == "raise_exception")
    refuse("it refuses this conversation: {}", printable(to_text(arguments.bound({"message"})[0]).bytes));
  if (name != "dict" && name != "namespace")
    fail(Code::unsupported, "the function '{}' is not supported", printable(name));
  const Value first = given_or(Arguments{arguments.listed}.bound({"mapping"})[0], Value::dict({}));
  if (!first.is(Kind::dict)) fail(Code::unsupported, "{} of {} is not supported", name, first.description());
  Entries entries = first.entries();
  for (const auto& [key, value] : arguments.named) put(entries, key, value);
  return Value::dict(std::move(entries), name == "dict" ? Kind::dict : Kind::space);
}

Value call_method(const Value& object, std::string_view name, const Arguments& arguments, Budget& budget) {
  if (object.is(Kind::undefined) || object.is(Kind::none))
    refuse("{} has no '{}'", object.description(), printable(name));
  std::optional<Value> result;
  if (object.is(Kind::string)) result = string_method(object, name, arguments, budget);
  if (object.is(Kind::dict)) result = dict_method(object, name, arguments);
  if (!result)
    fail(Code::unsupported, "the method '{}' of {} is not supported", printable(name), object.description());
  return *result;
}

}  // namespace sprat::text::jinja
