#include "import/torchscript/syntax.h"

#include <charconv>
#include <cmath>
#include <cstdlib>
#include <locale>
#include <sstream>

#include "base/failure.h"

namespace sprat::torchscript {
namespace {

using Form = Expression::Kind;

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

bool is_in_name(char letter) {
  const char lower = static_cast<char>(letter | 0x20);
  return is_digit(letter) || letter == '_' || (lower >= 'a' && lower <= 'z') || (letter & 0x80) != 0;
}

class Parser {
 public:
  Parser(std::string_view source, const Limits& limits) : source_(source), limits_(limits) {}

  void read_file(const std::string& qualifier, Definitions& definitions) {
    while (next_indent() >= 0) {
      check(enter_line(0), "an unexpected indent");
      if (take("class")) {
        const std::string name = qualifier + "." + read_name();
        definitions.classes[name] = read_class();
      } else if (take("def")) {
        const std::string name = qualifier + "." + read_name();
        definitions.functions[name] = read_function(0);
      } else {
        // Old files start with imports and a version.
        at_ = std::min(source_.find('\n', at_), source_.size());
      }
    }
  }

 private:
  // Bounds the recursion of parsing, and of destroying the tree. Each `elif` of the source goes deeper.
  class Nesting {
   public:
    explicit Nesting(Parser& parser) : parser_(parser), outer_(parser.depth_) { deepen(); }
    Nesting(const Nesting&) = delete;
    ~Nesting() { parser_.depth_ = outer_; }
    void deepen() { check_depth(++parser_.depth_, parser_.limits_); }

   private:
    Parser& parser_;
    int outer_;
  };

  void check(bool holds, std::string_view found) const {
    if (holds) return;
    const std::string_view rest = source_.substr(at_, 40);
    fail(Code::unsupported, "the code cannot be read: {} at '{}'", found,
         printable(rest.substr(0, rest.find('\n'))));
  }

  // Inside brackets, a line break is a space.
  char peek() {
    while (at_ < source_.size() && (source_[at_] == ' ' || (brackets_ > 0 && source_[at_] == '\n'))) ++at_;
    return at_ < source_.size() ? source_[at_] : '\n';
  }

  bool take(std::string_view word) {
    peek();
    const size_t end = at_ + word.size();
    if (!source_.substr(at_).starts_with(word)) return false;
    if (is_in_name(word[0]) && end < source_.size() && is_in_name(source_[end])) return false;
    at_ = end;
    return true;
  }

  void expect(std::string_view word) {
    if (!take(word)) check(false, fmt::format("no '{}'", word));
  }

  // Moves to the start of the next line that is not blank, and returns its indent, or -1 at the end.
  int64_t next_indent() {
    const size_t text = source_.find_first_not_of(" \n", at_);
    if (text == std::string_view::npos) return -1;
    at_ = source_.rfind('\n', text) + 1;
    return static_cast<int64_t>(text - at_);
  }

  bool enter_line(int64_t indent) {
    if (next_indent() != indent) return false;
    peek();
    return true;
  }

  void end_line() { check(peek() == '\n', "unexpected text"); }

  // Reads the colon that opens a block, and returns the block's indent.
  int64_t open_block(int64_t outer) {
    expect(":");
    end_line();
    return std::max(next_indent(), outer + 1);
  }

  std::string read_name() {
    check(is_in_name(peek()), "no name");
    const size_t start = at_;
    while (at_ < source_.size() && is_in_name(source_[at_])) ++at_;
    return std::string(source_.substr(start, at_ - start));
  }

  // `2.-3.j` becomes `complex(2., -3.)`.
  Expression read_real_or_complex() {
    Expression real = read_number();
    if (at_ == source_.size() || (source_[at_] != '+' && source_[at_] != '-')) return real;
    if (source_[at_] == '+') ++at_;
    check(at_ < source_.size(), "a malformed number");
    Expression call = {.kind = Form::call,
                       .parts = {{.kind = Form::name, .text = "complex"}, std::move(real)}};
    call.parts.push_back(read_number());
    expect("j");
    return call;
  }

  Expression read_number() {
    const size_t start = at_++;
    const auto goes_on = [&](char letter) {
      return (is_in_name(letter) && letter != 'j') || letter == '.' ||
             ((letter == '-' || letter == '+') && source_[at_ - 1] == 'e');
    };
    while (at_ < source_.size() && goes_on(source_[at_])) ++at_;
    const std::string digits(source_.substr(start, at_ - start));
    if (digits == "-inf" || digits == "-nan") return {.kind = Form::name, .text = digits};
    Expression number = {.kind = Form::integer};
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number.integer);
    if (error == std::errc() && end == digits.data() + digits.size()) return number;
    number.kind = Form::real;
#ifdef __wasm__
    // A module has only one locale, and streams would add to the download.
    char* last = nullptr;
    number.real = std::strtod(digits.c_str(), &last);
    check(*last == '\0' && std::isfinite(number.real), "a malformed number");
#else
    // strtod follows the locale, and libc++ long had no from_chars for floats.
    std::istringstream stream(digits);
    stream.imbue(std::locale::classic());
    check(stream >> number.real && stream.eof(), "a malformed number");
#endif
    return number;
  }

  char read_escape() {
    constexpr std::string_view named = "a\ab\bf\fn\nr\rt\tv\v";
    const char letter = source_[at_++];
    if (const size_t found = named.find(letter); found % 2 == 0) return named[found + 1];
    if (!is_digit(letter)) return letter;
    int code = letter - '0';
    for (int more = 0; more < 2 && at_ < source_.size() && is_digit(source_[at_]); ++more)
      code = code * 8 + source_[at_++] - '0';
    return static_cast<char>(code);
  }

  Expression read_text() {
    const char quote = source_[at_++];
    Expression result = {.kind = Form::text};
    while (true) {
      check(at_ < source_.size(), "a string without an end");
      const char letter = source_[at_++];
      if (letter == quote) return result;
      result.text += letter == '\\' && at_ < source_.size() ? read_escape() : letter;
    }
  }

  // Adds the expressions up to a closing bracket. Returns whether there was a comma.
  bool read_items(Expression& whole, std::string_view closing) {
    ++brackets_;
    bool comma = false;
    while (!take(closing)) {
      Expression item = read_expression();
      if (whole.kind == Form::call && item.kind == Form::name && take("=")) {
        item.kind = Form::keyword;
        item.parts.push_back(read_expression());
      }
      whole.parts.push_back(std::move(item));
      if (whole.kind == Form::dict) {
        expect(":");
        whole.parts.push_back(read_expression());
      }
      if (peek() == closing[0]) continue;
      expect(",");
      comma = true;
    }
    --brackets_;
    return comma;
  }

  Expression read_atom() {
    const char first = peek();
    if (is_digit(first) || first == '-') return read_real_or_complex();
    if (first == '"' || first == '\'') return read_text();
    if (is_in_name(first)) return {.kind = Form::name, .text = read_name()};
    check(first == '(' || first == '[' || first == '{', "no expression");
    ++at_;
    Expression whole = {.kind = first == '(' ? Form::tuple : first == '[' ? Form::list : Form::dict};
    const bool comma = read_items(whole, first == '(' ? ")" : first == '[' ? "]" : "}");
    if (first == '(' && !comma && whole.parts.size() == 1) return std::move(whole.parts[0]);
    return whole;
  }

  Expression read_expression() {
    Nesting nesting(*this);
    Expression result = read_atom();
    for (char next = peek(); next == '.' || next == '(' || next == '['; next = peek()) {
      nesting.deepen();
      ++at_;
      Expression outer = {.kind = next == '.' ? Form::attribute : next == '(' ? Form::call : Form::subscript};
      outer.parts.push_back(std::move(result));
      if (next == '.') {
        outer.text = read_name();
      } else {
        read_items(outer, next == '(' ? ")" : "]");
      }
      result = std::move(outer);
    }
    return result;
  }

  // One expression, or a tuple without brackets.
  Expression read_sequence() {
    Expression first = read_expression();
    if (peek() != ',') return first;
    Expression tuple;
    tuple.parts.push_back(std::move(first));
    while (take(",") && peek() != '=' && peek() != '\n') tuple.parts.push_back(read_expression());
    return tuple;
  }

  Statement read_simple_statement() {
    if (take("pass")) return {};
    if (take("return")) return {.kind = Statement::Kind::give_back, .value = read_sequence()};
    Statement statement = {.value = read_sequence()};
    const bool typed = take(":");
    if (typed) read_expression();
    const bool assigns = take("=");
    if (!typed && !assigns) return statement;
    statement.kind = assigns ? Statement::Kind::assign : Statement::Kind::declare;
    statement.target = std::exchange(statement.value, assigns ? read_sequence() : Expression());
    return statement;
  }

  Statement read_statement(int64_t indent) {
    Statement statement;
    if (take("if")) {
      statement.kind = Statement::Kind::branch;
    } else if (take("while")) {
      statement.kind = Statement::Kind::while_loop;
    } else if (take("with")) {
      statement.kind = Statement::Kind::with;
    } else if (take("for")) {
      statement = {.kind = Statement::Kind::for_loop, .target = read_expression()};
      expect("in");
    } else {
      statement = read_simple_statement();
      end_line();
      return statement;
    }
    statement.value = read_expression();
    statement.body = read_block(indent);
    if (statement.kind != Statement::Kind::branch || next_indent() != indent) return statement;
    const size_t line = at_;
    if (take("else")) {
      statement.otherwise = read_block(indent);
    } else {
      at_ = line;
    }
    return statement;
  }

  std::vector<Statement> read_block(int64_t outer) {
    const Nesting nesting(*this);
    std::vector<Statement> statements;
    for (const int64_t indent = open_block(outer); enter_line(indent);)
      statements.push_back(read_statement(indent));
    return statements;
  }

  Function read_function(int64_t indent) {
    Function function;
    expect("(");
    ++brackets_;
    while (!take(")")) {
      Parameter& parameter = function.parameters.emplace_back(Parameter{read_name()});
      if (take(":")) parameter.type = read_expression();
      if (take("=")) parameter.fallback = read_expression();
      if (peek() != ')') expect(",");
    }
    --brackets_;
    if (take("->")) function.result_type = read_expression();
    function.body = read_block(indent);
    return function;
  }

  Class read_class() {
    Class type;
    if (take("(")) {
      type.base = read_name();
      expect(")");
    }
    for (const int64_t indent = open_block(0); enter_line(indent);) {
      if (take("def")) {
        const std::string name = read_name();
        type.methods[name] = read_function(indent);
        continue;
      }
      Statement member = read_simple_statement();
      end_line();
      if (member.target.kind != Form::name) continue;
      type.fields.push_back(member.target.text);
      if (member.kind == Statement::Kind::assign)
        type.constants[member.target.text] = std::move(member.value);
    }
    return type;
  }

  std::string_view source_;
  const Limits& limits_;
  size_t at_ = 0;
  int brackets_ = 0;
  int depth_ = 0;
};

}  // namespace

void check_depth(int depth, const Limits& limits) {
  // A call is an expression in a statement in a block, and each takes under a kilobyte of the stack.
  constexpr int steps_of_a_level = 4;
  if (depth / steps_of_a_level > limits.max_nesting)
    fail(Code::limit_exceeded, "the code nests deeper than {} levels, the limit", limits.max_nesting);
}

void parse(std::string_view source, const std::string& qualifier, const Limits& limits,
           Definitions& definitions) {
  Parser(source, limits).read_file(qualifier, definitions);
}

}  // namespace sprat::torchscript
