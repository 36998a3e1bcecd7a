#include "text/jinja/value.h"

#include <algorithm>

#include "text/unicode.h"

namespace sprat::text::jinja {
namespace {

constexpr size_t bytes_of_a_step = 16;

void append_string(MarkedText& to, const MarkedText& text) {
  const std::string_view bytes = text.bytes;
  const bool is_quoted = text.has_quoted();
  const bool doubles = bytes.find('\'') != std::string::npos && bytes.find('"') == std::string::npos;
  const std::string_view quote = doubles ? "\"" : "'";
  append(to, quote);
  for (size_t at = 0; at < bytes.size(); at += character_size(bytes[at])) {
    const std::string_view character = bytes.substr(at, character_size(bytes[at]));
    const auto code = static_cast<uint32_t>(first_code_point(character));
    const char category = category_of(code)[0];
    if (const size_t known = std::string_view("\\\n\r\t").find(character); known != std::string::npos) {
      append(to, fmt::format("\\{}", "\\nrt"[known]), is_quoted);
    } else if (code != ' ' && (category == 'C' || category == 'Z')) {
      const int digits = code < 0x100 ? 2 : code < 0x10000 ? 4 : 8;
      append(to, fmt::format("\\{}{:0{}x}", "xuU"[digits / 4], code, digits), is_quoted);
    } else {
      append(to, character == quote ? "\\'" : character, is_quoted);
    }
  }
  append(to, quote);
}

void append_spelled(MarkedText& to, const Value& value) {
  if (value.is(Kind::string)) return append_string(to, value.text());
  if (value.is(Kind::undefined)) return append(to, "Undefined");
  if (!value.is_sequence() && !value.is(Kind::dict)) return append(to, to_text(value));
  const std::string_view brackets = value.is(Kind::list) ? "[]" : value.is(Kind::tuple) ? "()" : "{}";
  append(to, brackets.substr(0, 1));
  std::string_view comma;
  for (const Value& item : value.items()) {
    append(to, std::exchange(comma, ", "));
    append_spelled(to, item);
  }
  for (const auto& [key, item] : value.entries()) {
    append(to, std::exchange(comma, ", "));
    append_spelled(to, key);
    append(to, ": ");
    append_spelled(to, item);
  }
  if (value.is(Kind::tuple) && value.items().size() == 1) append(to, ",");
  append(to, brackets.substr(1));
}

}  // namespace

struct Value::Data {
  MarkedText text;  // Of a string, or the name of what is undefined.
  std::vector<Value> items;
  Entries entries;
  size_t weight = 1;
  int depth = 0;
};

Value::Value(MarkedText text) : kind_(Kind::string), data_(std::make_shared<Data>()) {
  data_->weight += text.size() / bytes_of_a_step;
  data_->text = std::move(text);
}

Value Value::undefined(std::string_view name) {
  Value value = literal(printable(name));
  value.kind_ = Kind::undefined;
  return value;
}

Value Value::markup(MarkedText text) {
  Value value = std::move(text);
  value.integer_ = 1;
  return value;
}

Value Value::real(double number) {
  Value value(Kind::real);
  value.real_ = number;
  return value;
}

// Parts are shared, so a few steps could make a value that takes for ever to go through.
void Value::adopt(const Value& part, Data& whole) {
  if (part.is(Kind::space)) fail(Code::unsupported, "a namespace inside another value is not supported");
  whole.depth = std::max(whole.depth, part.data().depth + 1);
  whole.weight += part.weight();
  if (whole.depth > most_depth) fail(Code::limit_exceeded, "values are nested over {} deep", most_depth);
  if (whole.weight > longest_text / bytes_of_a_step) fail(Code::limit_exceeded, "a value is too large");
}

Value Value::list(std::vector<Value> items, Kind kind) {
  Value value(kind);
  value.data_ = std::make_shared<Data>();
  for (const Value& item : items) adopt(item, *value.data_);
  value.data_->items = std::move(items);
  return value;
}

Value Value::dict(Entries entries, Kind kind) {
  if (entries.size() > most_entries) fail(Code::limit_exceeded, "a mapping has over {} keys", most_entries);
  Value value(kind);
  value.data_ = std::make_shared<Data>();
  value.data_->weight += entries.size() * entries.size() / 16;
  for (const auto& [key, item] : entries) {
    adopt(key, *value.data_);
    adopt(item, *value.data_);
  }
  value.data_->entries = std::move(entries);
  return value;
}

Value Value::loop(Value list, int64_t turn) {
  list.kind_ = Kind::loop;
  list.integer_ = turn;
  return list;
}

Value Value::macro(const Node& definition) {
  Value value(Kind::macro);
  value.macro_ = &definition;
  return value;
}

const Value::Data& Value::data() const {
  static const Data nothing;
  return data_ ? *data_ : nothing;
}

bool Value::is_true() const {
  if (is_number()) return as_real() != 0;
  if (is(Kind::string)) return text().size() != 0;
  if (is_sequence() || is(Kind::dict)) return !items().empty() || !entries().empty();
  return !is(Kind::undefined) && !is(Kind::none);
}

int64_t Value::as_integer() const {
  if (!is_whole() && !is(Kind::loop)) refuse("{} is no whole number", description());
  return integer_;
}

double Value::as_real() const {
  if (!is_number()) refuse("{} is no number", description());
  return is(Kind::real) ? real_ : static_cast<double>(integer_);
}

const MarkedText& Value::text() const {
  if (!is(Kind::string)) refuse("{} is no string", description());
  return data_->text;
}

const Node& Value::definition() const {
  if (!is(Kind::macro)) refuse("{} cannot be called", description());
  return *macro_;
}

const std::vector<Value>& Value::items() const { return data().items; }
const Entries& Value::entries() const { return data().entries; }
size_t Value::weight() const { return data().weight; }

void Value::assign(std::string_view name, const Value& value) const {
  if (!is(Kind::space)) refuse("{} is no namespace, and cannot be changed", description());
  Data alone;
  adopt(value, alone);
  put(data_->entries, name, value);
}

std::string Value::description() const {
  constexpr const char* names[] = {"what is undefined", "none",   "a boolean", "an integer",  "a float",
                                   "a string",          "a list", "a tuple",   "a generator", "a mapping",
                                   "a namespace",       "a loop", "a macro"};
  if (is(Kind::undefined) && data_) return fmt::format("the undefined '{}'", data_->text.bytes);
  return names[static_cast<size_t>(kind_)];
}

const Value* find(const Entries& entries, std::string_view key) {
  for (const auto& [name, value] : entries) {
    if (name.is(Kind::string) && name.text().bytes == key) return &value;
  }
  return nullptr;
}

const Value* find_value(const Entries& entries, const Value& key) {
  const auto found =
      std::ranges::find_if(entries, [&](const auto& entry) { return equal(entry.first, key); });
  return found == entries.end() ? nullptr : &found->second;
}

void put(Entries& entries, const Value& key, Value value) {
  for (auto& [name, held] : entries) {
    if (!equal(name, key)) continue;
    held = std::move(value);
    return;
  }
  entries.emplace_back(key, std::move(value));
}

void append(MarkedText& text, std::string_view literal, bool is_quoted) {
  if (text.size() + literal.size() > longest_text)
    fail(Code::limit_exceeded, "a text grows to over {} bytes", longest_text);
  text.bytes += literal;
  text.quoted.append(literal.size(), is_quoted ? 1 : 0);
}

void append(MarkedText& text, const MarkedText& more) {
  append(text, more.bytes);
  text.quoted.replace(text.size() - more.size(), more.size(), more.quoted);
}

MarkedText to_text(const Value& value) {
  if (value.is(Kind::string)) return value.text();
  if (value.is_sequence() || value.is(Kind::dict)) return spelled(value);
  if (value.is(Kind::undefined)) return {};
  if (value.is(Kind::none)) return {"None", false};
  if (value.is(Kind::boolean)) return {value.is_true() ? "True" : "False", false};
  if (value.is(Kind::integer)) return {std::to_string(value.as_integer()), false};
  if (!value.is(Kind::real)) refuse("{} cannot be written as text", value.description());
  const std::string digits = fmt::format("{}", value.as_real());
  return {digits.find_first_of(".en") == std::string::npos ? digits + ".0" : digits, false};
}

MarkedText spelled(const Value& value) {
  MarkedText text;
  append_spelled(text, value);
  return text;
}

std::vector<Value> elements_of(const Value& value) {
  if (value.is_sequence() || value.is(Kind::generator) || value.is(Kind::undefined)) return value.items();
  std::vector<Value> elements;
  if (value.is(Kind::dict)) {
    for (const auto& [key, item] : value.entries()) elements.push_back(key);
    return elements;
  }
  if (!value.is(Kind::string)) refuse("{} has no items to go through", value.description());
  const MarkedText& text = value.text();
  if (text.size() > longest_text / 64) fail(Code::limit_exceeded, "a text is too long to take apart");
  for (size_t at = 0; at < text.size(); at += character_size(text.bytes[at]))
    elements.emplace_back(text.part(at, character_size(text.bytes[at])));
  return elements;
}

bool equal(const Value& a, const Value& b) {
  if (a.is_whole() && b.is_whole()) return a.as_integer() == b.as_integer();
  if (a.is_number() && b.is_number()) return a.as_real() == b.as_real();
  if (a.kind() != b.kind()) return false;
  if (a.is(Kind::string)) return a.text().bytes == b.text().bytes;
  if (a.is_sequence()) return std::ranges::equal(a.items(), b.items(), equal);
  if (!a.is(Kind::dict)) return a.is(Kind::none) || a.is(Kind::undefined);
  return a.entries().size() == b.entries().size() && std::ranges::all_of(a.entries(), [&](const auto& entry) {
           const Value* other = find_value(b.entries(), entry.first);
           return other != nullptr && equal(entry.second, *other);
         });
}

bool less(const Value& a, const Value& b) {
  if (a.is_whole() && b.is_whole()) return a.as_integer() < b.as_integer();
  if (a.is_number() && b.is_number()) return a.as_real() < b.as_real();
  if (a.is(Kind::string) && b.is(Kind::string)) return a.text().bytes < b.text().bytes;
  if (!a.is_sequence() || a.kind() != b.kind())
    refuse("{} and {} have no order", a.description(), b.description());
  const auto [left, right] = std::ranges::mismatch(a.items(), b.items(), equal);
  return right != b.items().end() && (left == a.items().end() || less(*left, *right));
}

void Budget::spend(uint64_t steps) {
  if (steps > left_) fail(Code::limit_exceeded, "it takes too many steps for so short a conversation");
  left_ -= steps;
}

}  // namespace sprat::text::jinja
