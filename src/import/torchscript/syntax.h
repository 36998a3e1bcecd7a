// The subset of Python that `torch.jit.save` prints. It has no infix operators: all work is done by calls.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sprat/model_info.h"

namespace sprat::torchscript {

// Types, such as `Optional[Tensor]`, are expressions too.
struct Expression {
  enum class Kind {
    name,
    integer,
    real,
    text,
    attribute,  // parts[0].text
    call,       // parts[0](parts[1], ...)
    keyword,    // text=parts[0], as an argument.
    subscript,  // parts[0][parts[1], ...]
    tuple,
    list,
    dict,  // Keys and values alternate.
  };

  bool is_name(std::string_view name) const { return kind == Kind::name && text == name; }
  // Whether it is a type such as `Tuple[int, int]`.
  bool is_generic(std::string_view name) const { return kind == Kind::subscript && parts[0].is_name(name); }

  Kind kind = Kind::tuple;
  std::string text;
  int64_t integer = 0;
  double real = 0;
  std::vector<Expression> parts;
};

struct Statement {
  enum class Kind { evaluate, assign, declare, give_back, branch, for_loop, while_loop, with };

  Kind kind = Kind::evaluate;
  Expression target;  // Of an assignment, a declaration or a for loop.
  Expression value;   // The result, the condition, or what a for loop runs through.
  std::vector<Statement> body;
  std::vector<Statement> otherwise;
};

struct Parameter {
  std::string name;
  Expression type;
  std::optional<Expression> fallback;
};

struct Function {
  std::vector<Parameter> parameters;
  Expression result_type;
  std::vector<Statement> body;
};

struct Class {
  std::string base;                 // "Module", "NamedTuple", "Enum", or empty.
  std::vector<std::string> fields;  // In their order.
  std::map<std::string, Expression, std::less<>> constants;
  std::map<std::string, Function, std::less<>> methods;
};

// By qualified name, such as `__torch__.torch.nn.functional.relu`.
struct Definitions {
  std::map<std::string, Class, std::less<>> classes;
  std::map<std::string, Function, std::less<>> functions;
};

// Adds the classes and functions of one file, whose names start with `qualifier`.
void parse(std::string_view source, const std::string& qualifier, const Limits& limits,
           Definitions& definitions);

// Fails if blocks and expressions lie too deep within each other.
void check_depth(int depth, const Limits& limits);

}  // namespace sprat::torchscript
