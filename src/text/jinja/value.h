// The values of a template, which behave as Python's do. Only a namespace ever changes, and nothing can hold
// one, so values form no cycles. Whatever Python would refuse throws Failure.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "base/failure.h"
#include "text/marked_text.h"

namespace sprat::text::jinja {

struct Node;
class Value;
using Entries = std::vector<std::pair<Value, Value>>;  // In the order of insertion.

// A generator is what `map` and `select` give: a list without a length, and always true.
enum class Kind {
  undefined,
  none,
  boolean,
  integer,
  real,
  string,
  list,
  tuple,
  generator,
  dict,
  space,
  loop,
  macro
};

// Of values inside values, and of a template's blocks, expressions and calls.
inline constexpr int most_depth = 64;
inline constexpr size_t longest_text = size_t{1} << 26;
inline constexpr size_t most_entries = 4096;  // Keys are sought one by one.

template <class... Args>
[[noreturn]] void refuse(fmt::format_string<const Args&...> format, const Args&... args) {
  throw_failure(Code::invalid_input, pattern_of(format), fmt::make_format_args(args...));
}

class Value {
 public:
  Value() = default;
  Value(MarkedText text);
  static Value undefined(std::string_view name);
  static Value none() { return Value(Kind::none); }
  static Value boolean(bool holds) { return Value(Kind::boolean, holds ? 1 : 0); }
  static Value integer(int64_t number) { return Value(Kind::integer, number); }
  static Value real(double number);
  static Value literal(std::string_view text) { return MarkedText(text, false); }
  // What `safe` gives: a string that escapes, as for HTML, any other that is added to it.
  static Value markup(MarkedText text);
  static Value list(std::vector<Value> items, Kind kind = Kind::list);
  static Value dict(Entries entries, Kind kind = Kind::dict);
  // `loop` in one turn over a list.
  static Value loop(Value list, int64_t turn);
  static Value macro(const Node& definition);

  Kind kind() const { return kind_; }
  bool is(Kind kind) const { return kind_ == kind; }
  bool is_whole() const { return is(Kind::boolean) || is(Kind::integer); }
  bool is_number() const { return is_whole() || is(Kind::real); }
  bool is_sequence() const { return is(Kind::list) || is(Kind::tuple); }
  bool is_markup() const { return is(Kind::string) && integer_ != 0; }
  bool is_true() const;

  // These four fail for another kind. A loop's integer is its turn.
  int64_t as_integer() const;
  double as_real() const;
  const MarkedText& text() const;
  const Node& definition() const;
  // These two are empty for another kind.
  const std::vector<Value>& items() const;
  const Entries& entries() const;
  void assign(std::string_view name, const Value& value) const;  // In a namespace.

  // About the steps that it takes to go through all of it.
  size_t weight() const;
  // For messages, such as "a list".
  std::string description() const;

 private:
  struct Data;
  explicit Value(Kind kind, int64_t number = 0) : kind_(kind), integer_(number) {}
  const Data& data() const;
  static void adopt(const Value& part, Data& whole);

  Kind kind_ = Kind::undefined;
  int64_t integer_ = 0;
  double real_ = 0;
  const Node* macro_ = nullptr;
  std::shared_ptr<Data> data_;
};

// Null if there is none.
const Value* find(const Entries& entries, std::string_view key);
const Value* find_value(const Entries& entries, const Value& key);
void put(Entries& entries, const Value& key, Value value);
inline void put(Entries& entries, std::string_view key, Value value) {
  put(entries, Value::literal(key), std::move(value));
}

// These fail beyond `longest_text`.
void append(MarkedText& text, const MarkedText& more);
void append(MarkedText& text, std::string_view literal, bool is_quoted = false);

// Python's str, repr, iter, == and <.
MarkedText to_text(const Value& value);
MarkedText spelled(const Value& value);
std::vector<Value> elements_of(const Value& value);
bool equal(const Value& a, const Value& b);
bool less(const Value& a, const Value& b);

// Bounds the work of a rendering.
class Budget {
 public:
  explicit Budget(uint64_t steps) : left_(steps) {}
  void spend(uint64_t steps);

 private:
  uint64_t left_;
};

}  // namespace sprat::text::jinja
