#include "text/jinja/syntax.h"

#include <algorithm>
#include <charconv>

#include "text/jinja/json.h"
#include "text/jinja/lexer.h"

namespace sprat::text::jinja {
namespace {

using Words = std::initializer_list<std::string_view>;

class Parser {
 public:
  explicit Parser(std::string_view source) : lexemes_(lexemes_of(source)) {}

  Node whole() { return statements({}); }

 private:
  using enum Node::Type;
  using Lex = Lexeme::Type;

  // Bounds the recursion.
  class Level {
   public:
    explicit Level(Parser& parser) : depth_(parser.depth_) {
      if (++depth_ > most_depth) parser.stop_for_depth();
    }
    Level(const Level&) = delete;
    ~Level() { --depth_; }

   private:
    int& depth_;
  };

  const Lexeme& peek(size_t ahead = 0) const { return lexemes_[std::min(at_ + ahead, lexemes_.size() - 1)]; }
  bool sees(Words words, size_t ahead = 0) const {
    const Lexeme& next = peek(ahead);
    return (next.type == Lex::name || next.type == Lex::symbol) && std::ranges::count(words, next.text) != 0;
  }
  bool accept(std::string_view word) {
    const bool found = sees({word});
    at_ += found ? 1 : 0;
    return found;
  }
  void expect(std::string_view word) {
    if (!accept(word)) stop_for(fmt::format("'{}'", word));
  }
  std::string take(Lex type, std::string_view wanted) {
    if (peek().type != type) stop_for(wanted);
    return lexemes_[at_++].text;
  }
  std::string take_name() { return take(Lex::name, "a name"); }
  std::string take_word() { return lexemes_[at_++].text; }
  void end_tag() { take(Lex::tag_end, "the end of the tag"); }

  [[noreturn]] void stop_for(std::string_view wanted) const {
    const Lexeme& found = peek();
    fail(Code::invalid_model, "line {}: {} is needed, and not {}", found.line, wanted,
         found.type == Lex::end       ? "the end of the template"
         : found.type == Lex::tag_end ? "the end of the tag"
                                      : "'" + printable(found.text) + "'");
  }
  [[noreturn]] void stop_for_depth() const {
    fail(Code::limit_exceeded, "line {}: blocks or expressions are nested too deeply", peek().line);
  }

  void attach(Node& parent, Node child) const {
    // A long sum is a tall tree.
    parent.height = std::max(parent.height, child.height + 1);
    if (parent.height > 2 * most_depth) stop_for_depth();
    parent.children.push_back(std::move(child));
  }
  template <class... Children>
  Node make(Node::Type type, std::string name = {}, Children... children) const {
    Node node = {type, lexemes_[at_ == 0 ? 0 : at_ - 1].line, std::move(name)};
    (attach(node, std::move(children)), ...);
    return node;
  }
  Node constant(Value value) const {
    Node node = make(literal);
    node.value = std::move(value);
    return node;
  }

  // Statements up to a tag with one of these names, which is left to take; or without any, to the end.
  Node statements(Words ends) {
    const Level level(*this);
    Node body = make(block);
    while (peek().type != Lex::end) {
      const Lexeme& next = lexemes_[at_++];
      if (next.type == Lex::block_begin && sees(ends)) return body;
      if (next.type == Lex::text) {
        attach(body, make(print, {}, constant(Value::literal(next.text))));
      } else {
        attach(body, next.type == Lex::print_begin ? make(print, {}, expressions()) : statement());
        end_tag();
      }
    }
    if (ends.size() != 0) stop_for(fmt::format("'{}'", *(ends.end() - 1)));
    return body;
  }

  Node block_until(std::string_view end) {
    end_tag();
    Node body = statements({end});
    expect(end);
    return body;
  }

  // A block whose output becomes a value. No loop outside it can be left from within.
  Node captured_until(std::string_view end) {
    const int loops = std::exchange(loops_, 0);
    Node body = make(captured, {}, block_until(end));
    loops_ = loops;
    return body;
  }

  Node statement() {
    const std::string name = take_name();
    if (name == "if") return if_statement();
    if (name == "for") return for_statement();
    if (name == "set") return set_statement();
    if (name == "macro") return macro_statement();
    // transformers marks the assistant's text with this, for training.
    if (name == "generation") return make(print, {}, captured_until("endgeneration"));
    if (loops_ > 0 && (name == "break" || name == "continue")) return make(jump, name);
    const bool is_astray =
        name.starts_with("end") || name.starts_with("el") || name == "break" || name == "continue";
    fail(is_astray ? Code::invalid_model : Code::unsupported, "line {}: the tag '{}' is {}", peek().line,
         printable(name), is_astray ? "out of place" : "not supported");
  }

  Node if_statement() {
    Node node = make(branch);
    do {
      attach(node, expressions());
      end_tag();
      attach(node, statements({"elif", "else", "endif"}));
    } while (accept("elif"));
    if (accept("else")) {
      attach(node, block_until("endif"));
    } else {
      expect("endif");
    }
    return node;
  }

  Node target() {
    const Level level(*this);
    Node names = make(tuple);
    do {
      const bool is_nested = accept("(");
      attach(names, is_nested ? target() : make(variable, take_name()));
      if (is_nested) expect(")");
    } while (accept(","));
    return names.children.size() == 1 ? std::move(names.children[0]) : std::move(names);
  }

  Node for_statement() {
    Node node = make(loop, {}, target());
    expect("in");
    attach(node, binary_from(0));
    attach(node, accept("if") ? expression() : Node());
    if (sees({"recursive"}))
      fail(Code::unsupported, "line {}: recursive loops are not supported", peek().line);
    end_tag();
    ++loops_;
    attach(node, statements({"else", "endfor"}));
    --loops_;
    const bool has_else = accept("else");
    attach(node, has_else ? block_until("endfor") : Node());
    if (!has_else) expect("endfor");
    return node;
  }

  Node set_statement() {
    Node place = target();
    if (place.type == variable && accept(".")) place = make(attribute, take_name(), std::move(place));
    Node node = make(assign, {}, std::move(place));
    attach(node, accept("=") ? expressions() : captured_until("endset"));
    return node;
  }

  Node macro_statement() {
    Node node = make(macro, take_name(), Node());
    expect("(");
    separated(")", [&] {
      std::string name = take_name();
      attach(node, make(keyword, std::move(name), accept("=") ? expression() : Node()));
    });
    node.children[0] = captured_until("endmacro");
    node.height = std::max(node.height, node.children[0].height + 1);
    return node;
  }

  // Items with commas between them, and perhaps after the last.
  template <class Item>
  void separated(std::string_view closer, Item take_item) {
    while (!accept(closer)) {
      take_item();
      if (!sees({closer})) expect(",");
    }
  }

  // With commas, a tuple.
  Node expressions() {
    Node first = expression();
    if (!sees({","})) return first;
    Node node = make(tuple, {}, std::move(first));
    while (accept(",") && peek().type != Lex::tag_end && !sees({")"})) attach(node, expression());
    return node;
  }

  Node expression() {
    const Level level(*this);
    Node node = binary_from(0);
    while (accept("if")) {
      Node chosen = make(choice, {}, binary_from(0), std::move(node));
      attach(chosen, accept("else") ? expression() : Node());
      node = std::move(chosen);
    }
    return node;
  }

  // The operators that bind at least as tightly as those of `rank`. Between "and" and "+" come "not" and the
  // comparisons.
  Node binary_from(size_t rank) {
    const Words ranks[] = {{"or"}, {"and"}, {"+", "-"}, {"~"}, {"*", "/", "//", "%"}, {"**"}};
    const auto operand = [&] {
      return rank == 1                     ? negation()
             : rank + 1 < std::size(ranks) ? binary_from(rank + 1)
                                           : filtered(signed_term());
    };
    Node node = operand();
    while (sees(ranks[rank])) {
      Node joined = make(binary, take_word(), std::move(node));
      attach(joined, operand());
      node = std::move(joined);
    }
    return node;
  }

  Node negation() {
    if (accept("not")) {
      const Level level(*this);
      return make(unary, "not", negation());
    }
    Node node = make(chain, {}, binary_from(2));
    while (sees({"==", "!=", "<", "<=", ">", ">=", "in"}) || (sees({"not"}) && sees({"in"}, 1))) {
      std::string name = accept("not") ? "not " : "";
      name += take_word();
      attach(node, make(keyword, std::move(name), binary_from(2)));
    }
    return node.children.size() == 1 ? std::move(node.children[0]) : std::move(node);
  }

  Node signed_term() {
    if (!sees({"-", "+"})) return with_postfixes(primary());
    const Level level(*this);
    std::string sign = take_word();
    return make(unary, std::move(sign), signed_term());
  }

  Node filtered(Node node) {
    while (sees({"|", "is"})) {
      const bool is_test = take_word() == "is";
      const bool negates = is_test && accept("not");
      node = make(is_test ? test : filter, take_name(), std::move(node));
      const Lex next = peek().type;
      if (sees({"("})) {
        add_arguments(node);
      } else if (is_test && !sees({"else", "or", "and"}) &&
                 (next == Lex::name || next == Lex::string || next == Lex::number || sees({"[", "{"}))) {
        attach(node, with_postfixes(primary()));
      }
      if (negates) node = make(unary, "not", std::move(node));
    }
    return node;
  }

  void add_arguments(Node& node) {
    expect("(");
    separated(")", [&] {
      if (accept("**")) return attach(node, make(keyword, "**", expression()));
      if (peek().type != Lex::name || !sees({"="}, 1)) return attach(node, expression());
      std::string name = take_name();
      expect("=");
      attach(node, make(keyword, std::move(name), expression()));
    });
  }

  Node with_postfixes(Node node) {
    while (sees({".", "[", "("})) {
      if (sees({"("})) {
        node = make(call, {}, std::move(node));
        add_arguments(node);
      } else if (take_word() == "[") {
        node = subscript(std::move(node));
      } else if (peek().type == Lex::number) {
        node = make(item, {}, std::move(node), number());
      } else {
        node = make(attribute, take_name(), std::move(node));
      }
    }
    return node;
  }

  Node subscript(Node object) {
    const auto bound = [&] { return sees({":", "]"}) ? Node() : expression(); };
    Node node = make(item, {}, std::move(object), sees({":"}) ? Node() : expression());
    if (accept(":")) {
      node.type = slice;
      attach(node, bound());
      attach(node, accept(":") ? bound() : Node());
    }
    expect("]");
    return node;
  }

  Node number() {
    const std::string digits = take_word();
    if (digits.find_first_of(".eE") != std::string::npos) return constant(from_json(digits));
    int64_t whole = 0;
    if (std::from_chars(digits.data(), digits.data() + digits.size(), whole).ec != std::errc())
      fail(Code::unsupported, "line {}: the number {} is too large", peek().line, printable(digits));
    return constant(Value::integer(whole));
  }

  Node primary() {
    if (peek().type == Lex::number) return number();
    if (peek().type == Lex::string) {
      std::string text;
      while (peek().type == Lex::string) text += take_word();
      return constant(Value::literal(text));
    }
    if (accept("true") || accept("True")) return constant(Value::boolean(true));
    if (accept("false") || accept("False")) return constant(Value::boolean(false));
    if (accept("none") || accept("None")) return constant(Value::none());
    if (accept("(")) {
      Node inside = sees({")"}) ? make(tuple) : expressions();
      expect(")");
      return inside;
    }
    if (!sees({"[", "{"})) return make(variable, take(Lex::name, "a value"));
    Node node = make(take_word() == "[" ? list : dict);
    separated(node.type == list ? "]" : "}", [&] {
      attach(node, expression());
      if (node.type == list) return;
      expect(":");
      attach(node, expression());
    });
    return node;
  }

  std::vector<Lexeme> lexemes_;
  size_t at_ = 0;
  int depth_ = 0;
  int loops_ = 0;  // Around this place.
};

}  // namespace

Node parse(std::string_view source) { return Parser(source).whole(); }

}  // namespace sprat::text::jinja
