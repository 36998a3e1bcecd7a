// What the text of a function, or of one statement, shows of its variables.
#pragma once

#include <set>

#include "import/torchscript/syntax.h"
#include "ops/control.h"

namespace sprat::torchscript {

struct Usage {
  struct Variable {
    size_t mentions = 0;
    size_t reads = 0;
    size_t assignments = 0;
    size_t new_lists = 0;  // Assignments of a list that is spelled out.
    std::vector<std::string_view>
        appends;                     // The variables that take their results, which are the list again.
    std::vector<ops::Joint> joints;  // Of each `cat` and `stack` of it.
  };

  explicit Usage(const Function& function);
  explicit Usage(const Statement& statement) { add(statement); }

  // How a list is joined, if nothing else is done with it but to make it and append to it.
  std::optional<ops::Joint> joint_of(std::string_view name) const;

  std::map<std::string_view, Variable> variables;
  size_t size = 0;  // In expressions.
  bool returns = false;
  bool has_effects = false;  // It returns, or writes to a tensor, a list or an attribute.

 private:
  void add(const Statement& statement);
  void add(const Expression& expression, bool is_target);
};

// The variables that every way through a statement assigns.
std::set<std::string_view> surely_assigned(const Statement& statement);

}  // namespace sprat::torchscript
