// A template as a tree.
#pragma once

#include "text/jinja/value.h"

namespace sprat::text::jinja {

struct Node {
  // Each with its children. One in brackets may be `absent`.
  enum class Type {
    absent,
    // Expressions.
    literal,
    variable,
    list,
    tuple,
    dict,       // Keys and values by turns.
    attribute,  // The object.
    item,       // The object, the key.
    slice,      // The object, [start], [stop], [step].
    call,       // What is called, the arguments.
    filter,     // The subject, the arguments.
    test,       // The subject, the arguments.
    keyword,    // Its value, as an argument. That of "**" is a mapping of arguments.
    unary,      // "not", "-" or "+".
    binary,     // Also "and" and "or".
    chain,     // Of comparisons: the first operand, and then each other inside a `keyword` with its operator.
    choice,    // The condition, the value if it holds, [the other].
    captured,  // The block whose output it is.
    // Statements.
    block,
    print,
    branch,  // Conditions and blocks by turns, and perhaps a last block.
    loop,    // The target, the items, [the condition], the block, [the block for no items].
    assign,  // The target, the value.
    macro,   // The block, and a `keyword` for each parameter, with [its default].
    jump,    // "break" or "continue".
  };

  Type type = Type::absent;
  int line = 0;
  std::string name = {};  // Or the operator.
  std::vector<Node> children = {};
  Value value = {};  // Of a literal.
  int height = 0;
};

// Gives a block. Throws Failure.
Node parse(std::string_view source);

}  // namespace sprat::text::jinja
