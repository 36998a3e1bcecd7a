#include "text/jinja/json.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "text/unicode.h"

namespace sprat::text::jinja {
namespace {

// Takes the events of nlohmann's parser, which sets these functions' names.
class ValueReader {
 public:
  bool null() { return add(Value::none()); }
  bool boolean(bool value) { return add(Value::boolean(value)); }
  bool number_integer(int64_t value) { return add(Value::integer(value)); }
  bool number_unsigned(uint64_t value) {
    if (value > INT64_MAX) refuse("the number {} is too large", value);
    return number_integer(static_cast<int64_t>(value));
  }
  bool number_float(double value, const std::string& /*text*/) { return add(Value::real(value)); }
  bool binary(const nlohmann::json::binary_t& /*value*/) { return null(); }
  bool string(const std::string& value) { return add(MarkedText(value, true)); }
  bool key(const std::string& name) { return string(name); }

  bool start_object(size_t size) { return start_array(size); }
  bool start_array(size_t /*size*/) {
    if (std::ssize(open_) > most_depth) fail(Code::limit_exceeded, "JSON is nested over {} deep", most_depth);
    open_.emplace_back();
    return true;
  }
  bool end_array() { return add(Value::list(close())); }
  bool end_object() {
    const std::vector<Value> parts = close();
    Entries entries;
    for (size_t i = 0; i < parts.size() && entries.size() <= most_entries; i += 2)
      put(entries, parts[i], parts[i + 1]);
    return add(Value::dict(std::move(entries)));
  }

  static bool parse_error(size_t /*at*/, const std::string& /*token*/, const std::exception& error) {
    const std::string_view cause = error.what();
    refuse("this is not JSON: {}", printable(cause.substr(cause.find(' ') + 1)));
  }

  Value result() const { return open_[0].at(0); }

 private:
  bool add(Value value) {
    open_.back().push_back(std::move(value));
    return true;
  }
  std::vector<Value> close() {
    std::vector<Value> parts = std::move(open_.back());
    open_.pop_back();
    return parts;
  }

  std::vector<std::vector<Value>> open_ = {{}};  // An object's keys and values come by turns.
};

class JsonWriter {
 public:
  explicit JsonWriter(const JsonStyle& style) : style_(style) {}

  void write(const Value& value, int depth) {
    if (value.is(Kind::string)) return write_string(value.text());
    if (!value.is_sequence() && !value.is(Kind::dict)) return append(text, scalar(value));
    Entries entries = value.entries();
    if (style_.sort_keys) std::ranges::stable_sort(entries, less, &Entries::value_type::first);
    append(text, value.is_sequence() ? "[" : "{");
    const size_t count = value.items().size() + entries.size();
    for (size_t i = 0; i < count; ++i) {
      if (i > 0) append(text, style_.between_items);
      start_line(depth + 1);
      if (!value.is_sequence()) {
        const Value& key = entries[i].first;
        write_string(key.is(Kind::string) ? key.text() : MarkedText(scalar(key), false));
        append(text, style_.after_key);
      }
      write(value.is_sequence() ? value.items()[i] : entries[i].second, depth + 1);
    }
    if (count > 0) start_line(depth);
    append(text, value.is_sequence() ? "]" : "}");
  }

  MarkedText text;

 private:
  static std::string scalar(const Value& value) {
    if (value.is(Kind::none)) return "null";
    if (value.is(Kind::boolean)) return value.is_true() ? "true" : "false";
    if (!value.is_number()) refuse("{} cannot be written as JSON", value.description());
    if (std::isnan(value.as_real())) return "NaN";
    if (std::isinf(value.as_real())) return value.as_real() < 0 ? "-Infinity" : "Infinity";
    return to_text(value).bytes;
  }

  void start_line(int depth) {
    if (!style_.indent) return;
    append(text, "\n");
    for (int level = 0; level < depth; ++level) append(text, *style_.indent);
  }

  void write_string(const MarkedText& string) {
    const std::string_view bytes = string.bytes;
    append(text, "\"");
    for (size_t at = 0; at < bytes.size(); at += character_size(bytes[at])) {
      const std::string_view character = bytes.substr(at, character_size(bytes[at]));
      const auto code = static_cast<uint32_t>(first_code_point(character));
      const auto add = [&](std::string_view spelling) { append(text, spelling, string.quoted[at] != 0); };
      if (const size_t known = std::string_view("\"\\\n\r\t\b\f").find(character);
          known != std::string::npos) {
        add(fmt::format("\\{}", "\"\\nrtbf"[known]));
      } else if (code >= ' ' && (code < 0x7f || !style_.ensure_ascii)) {
        add(character);
      } else if (code < 0x10000) {
        add(fmt::format("\\u{:04x}", code));
      } else {
        add(fmt::format("\\u{:04x}\\u{:04x}", 0xd7c0 + (code >> 10), 0xdc00 + (code & 0x3ff)));
      }
    }
    append(text, "\"");
  }

  const JsonStyle& style_;
};

}  // namespace

Value from_json(std::string_view text) {
  ValueReader reader;
  nlohmann::json::sax_parse(text, &reader);
  return reader.result();
}

MarkedText to_json(const Value& value, const JsonStyle& style) {
  JsonWriter writer(style);
  writer.write(value, 0);
  return std::move(writer.text);
}

}  // namespace sprat::text::jinja
