#include "text/jinja/lexer.h"

#include <algorithm>
#include <charconv>

#include "base/failure.h"
#include "text/formats.h"

namespace sprat::text::jinja {
namespace {

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
bool is_in_name(char letter) {
  return is_digit(letter) || letter == '_' || (letter >= 'a' && letter <= 'z') ||
         (letter >= 'A' && letter <= 'Z');
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : rest_(source) {}

  std::vector<Lexeme> run() {
    while (!rest_.empty()) {
      size_t at = rest_.find('{');
      while (at != npos && std::string_view("{%#").find(letter(at + 1)) == npos) at = rest_.find('{', at + 1);
      take_text(std::min(at, rest_.size()));
      if (!rest_.empty()) take_tag();
    }
    add(Lexeme::Type::end, "");
    return std::move(lexemes_);
  }

 private:
  static constexpr size_t npos = std::string_view::npos;

  char letter(size_t at) const { return at < rest_.size() ? rest_[at] : '\0'; }
  void add(Lexeme::Type type, std::string_view text) { lexemes_.push_back({type, std::string(text), line_}); }
  [[noreturn]] void stop(std::string_view cause) const {
    fail(Code::invalid_model, "line {}: {}", line_, cause);
  }

  std::string_view take(size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    line_ += static_cast<int>(std::ranges::count(taken, '\n'));
    if (!taken.empty()) starts_line_ = taken.back() == '\n';
    rest_.remove_prefix(taken.size());
    return taken;
  }
  void skip_space() { take(rest_.size() - trimmed_front(rest_).size()); }

  // Up to a tag, or the end.
  void take_text(size_t count) {
    const bool started_line = starts_line_;
    std::string_view text = take(count);
    const size_t last_line = text.rfind('\n') + 1;
    if (letter(2) == '-') {
      text = trimmed_back(text);
    } else if (!rest_.empty() && letter(1) != '{' && letter(2) != '+' && (last_line > 0 || started_line) &&
               trimmed_front(text.substr(last_line)).empty()) {
      text = text.substr(0, last_line);
    }
    if (!text.empty()) add(Lexeme::Type::text, text);
  }

  // `closer` is "}}", "%}" or "#}". Returns false if the tag goes on.
  bool take_end(std::string_view closer) {
    const char sign = letter(0) == '-' || (letter(0) == '+' && closer != "}}") ? letter(0) : '\0';
    if (!rest_.substr(sign == 0 ? 0 : 1).starts_with(closer)) return false;
    take(sign == 0 ? 2 : 3);
    if (sign == '-') skip_space();
    if (sign == 0 && closer != "}}" && letter(0) == '\n') take(1);
    return true;
  }

  void take_tag() {
    const char kind = letter(1);
    take(letter(2) == '-' || letter(2) == '+' ? 3 : 2);
    if (kind == '#') {
      const size_t end = rest_.find("#}");
      if (end == npos) stop("a comment does not end");
      take(end > 0 && (rest_[end - 1] == '-' || rest_[end - 1] == '+') ? end - 1 : end);
      take_end("#}");
      return;
    }
    add(kind == '{' ? Lexeme::Type::print_begin : Lexeme::Type::block_begin, "");
    for (braces_ = 0, skip_space(); braces_ > 0 || !take_end(kind == '{' ? "}}" : "%}"); skip_space())
      take_word();
    add(Lexeme::Type::tag_end, "");
  }

  void take_word() {
    if (rest_.empty()) stop("a tag does not end");
    if (letter(0) == '"' || letter(0) == '\'') return take_string();
    if (is_digit(letter(0))) return take_number();
    size_t size = 0;
    while (is_in_name(letter(size))) ++size;
    if (size > 0) return add(Lexeme::Type::name, take(size));
    for (const char* pair : {"==", "!=", "<=", ">=", "//", "**"}) {
      if (rest_.starts_with(pair)) return add(Lexeme::Type::symbol, take(2));
    }
    if (std::string_view("+-*/%~<>=()[]{}.,:|").find(letter(0)) == npos)
      stop(fmt::format("'{}' has no meaning here", printable(rest_.substr(0, character_size(letter(0))))));
    braces_ += letter(0) == '{' ? 1 : letter(0) == '}' ? -1 : 0;
    add(Lexeme::Type::symbol, take(1));
  }

  // In `pairs.0.1`, no number has a fraction.
  void take_number() {
    const auto after_digits = [&](size_t at) {
      while (is_digit(letter(at))) ++at;
      return at;
    };
    size_t size = after_digits(0);
    if (lexemes_.back().type != Lexeme::Type::symbol || lexemes_.back().text != ".") {
      if (letter(size) == '.' && is_digit(letter(size + 1))) size = after_digits(size + 1);
      const size_t exponent = size + (letter(size + 1) == '-' || letter(size + 1) == '+' ? 2 : 1);
      if ((letter(size) == 'e' || letter(size) == 'E') && is_digit(letter(exponent)))
        size = after_digits(exponent);
    }
    add(Lexeme::Type::number, take(size));
  }

  void take_string() {
    const char quote = take(1)[0];
    std::string text;
    while (letter(0) != quote) {
      if (rest_.size() < 2) stop("a string does not end");
      if (const char next = take(1)[0]; next == '\\') {
        take_escape(text);
      } else {
        text += next;
      }
    }
    take(1);
    add(Lexeme::Type::string, text);
  }

  // As in Python, one that is unknown keeps its backslash.
  void take_escape(std::string& text) {
    constexpr std::string_view letters = "\\'\"abfnrtv";
    const size_t hexadecimal = std::string_view("xuU").find(letter(0));
    if (const size_t known = letters.find(letter(0)); known != npos) {
      text += "\\'\"\a\b\f\n\r\t\v"[known];
      take(1);
    } else if (hexadecimal != npos || (letter(0) >= '0' && letter(0) <= '7')) {
      const bool is_octal = hexadecimal == npos;
      take(is_octal ? 0 : 1);
      const std::string_view digits = rest_.substr(0, is_octal ? 3 : size_t{2} << hexadecimal);
      uint32_t code = 0;
      const char* end =
          std::from_chars(digits.data(), digits.data() + digits.size(), code, is_octal ? 8 : 16).ptr;
      const size_t size = take(static_cast<size_t>(end - digits.data())).size();
      if ((!is_octal && size != digits.size()) || code > 0x10ffff || (code >= 0xd800 && code < 0xe000))
        stop("an escape in a string is no character");
      append_utf8(code, text);
    } else if (letter(0) == 'N') {
      fail(Code::unsupported, "line {}: characters by name are not supported", line_);
    } else if (letter(0) == '\n') {
      take(1);
    } else {
      text += '\\';
    }
  }

  std::string_view rest_;
  std::vector<Lexeme> lexemes_;
  int line_ = 1;
  int braces_ = 0;  // Open ones in this tag.
  bool starts_line_ = true;
};

}  // namespace

std::vector<Lexeme> lexemes_of(std::string_view source) {
  constexpr size_t longest_source = size_t{1} << 20;
  if (source.size() > longest_source) fail(Code::limit_exceeded, "it is over {} bytes long", longest_source);
  require(find_broken_utf8(source) == std::string_view::npos, "it is not UTF-8");
  std::string text = replaced(replaced(source, "\r\n", "\n"), "\r", "\n");
  if (text.ends_with('\n')) text.pop_back();
  return Lexer(text).run();
}

}  // namespace sprat::text::jinja
