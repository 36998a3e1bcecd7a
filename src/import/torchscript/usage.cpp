#include "import/torchscript/usage.h"

#include <algorithm>

#include "import/torchscript/builtins.h"

namespace sprat::torchscript {
namespace {

using Form = Expression::Kind;
using Names = std::set<std::string_view>;

// `torch.function(variable, ...)`
bool is_call_on_variable(const Expression& call, std::string_view function) {
  return call.kind == Form::call && call.parts.size() > 1 && call.parts[0].kind == Form::attribute &&
         call.parts[0].text == function && call.parts[0].parts[0].is_name("torch") &&
         call.parts[1].kind == Form::name;
}

bool is_new_list(const Expression& value) {
  const bool is_annotated =
      value.kind == Form::call && value.parts.size() == 3 && value.parts[0].is_name("annotate");
  return (is_annotated ? value.parts[2] : value).kind == Form::list;
}

Names assigned_in(const std::vector<Statement>& block) {
  Names names;
  for (const Statement& statement : block) names.merge(surely_assigned(statement));
  return names;
}

}  // namespace

Usage::Usage(const Function& function) {
  for (const Parameter& parameter : function.parameters) variables[parameter.name] = {1, 0, 1};
  for (const Statement& statement : function.body) add(statement);
}

void Usage::add(const Statement& statement) {
  using enum Statement::Kind;
  if (statement.kind == declare) return;
  returns |= statement.kind == give_back;
  has_effects |= returns;
  const bool has_name = statement.kind == assign && statement.target.kind == Form::name;
  if (has_name && is_new_list(statement.value)) ++variables[statement.target.text].new_lists;
  if ((has_name || statement.kind == evaluate) && is_call_on_variable(statement.value, "append"))
    variables[statement.value.parts[1].text].appends.emplace_back(statement.target.text);
  add(statement.target, true);
  add(statement.value, false);
  for (const Statement& inner : statement.body) add(inner);
  for (const Statement& inner : statement.otherwise) add(inner);
}

void Usage::add(const Expression& expression, bool is_target) {
  ++size;
  if (expression.kind == Form::name) {
    Variable& variable = variables[expression.text];
    ++variable.mentions;
    ++(is_target ? variable.assignments : variable.reads);
  }
  if (expression.kind == Form::attribute) {
    const std::string& name = expression.text;
    const Builtin* builtin = find_builtin("aten::" + name);
    has_effects |= is_target || (name.ends_with('_') && !name.ends_with("__")) ||
                   (builtin != nullptr && builtin->takes == Builtin::Takes::changes);
  }
  const std::vector<Expression>& parts = expression.parts;
  const bool stacks = is_call_on_variable(expression, "stack");
  if ((stacks || is_call_on_variable(expression, "cat")) &&
      (parts.size() == 2 || (parts.size() == 3 && parts[2].kind == Form::integer)))
    variables[parts[1].text].joints.push_back({stacks, parts.size() == 3 ? parts[2].integer : 0});
  for (const Expression& part : parts) add(part, is_target && expression.kind == Form::tuple);
}

std::optional<ops::Joint> Usage::joint_of(std::string_view name) const {
  const Variable& list = variables.at(name);
  const auto is_read = [&](std::string_view alias) {
    return !alias.empty() && variables.at(alias).reads > 0;
  };
  if (list.assignments != list.new_lists || list.reads != list.appends.size() + list.joints.size() ||
      std::ranges::any_of(list.appends, is_read) || list.joints.empty() ||
      std::ranges::count(list.joints, list.joints[0]) != std::ssize(list.joints))
    return {};
  return list.joints[0];
}

Names surely_assigned(const Statement& statement) {
  Names names;
  if (statement.kind == Statement::Kind::branch) {
    std::ranges::set_intersection(assigned_in(statement.body), assigned_in(statement.otherwise),
                                  std::inserter(names, names.end()));
  }
  if (statement.kind != Statement::Kind::assign) return names;
  const Expression& target = statement.target;
  for (const Expression& each :
       target.kind == Form::tuple ? std::span(target.parts) : std::span(&target, 1)) {
    if (each.kind == Form::name) names.insert(each.text);
  }
  return names;
}

}  // namespace sprat::torchscript
