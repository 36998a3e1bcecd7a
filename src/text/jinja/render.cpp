#include "text/jinja/render.h"

#include <algorithm>
#include <deque>
#include <map>

#include "text/jinja/library.h"
#include "text/jinja/operators.h"
#include "text/jinja/syntax.h"

namespace sprat::text::jinja {
namespace {

// Each turn of a loop and each call of a macro has its own. A branch does not.
struct Scope {
  const Scope* outer = nullptr;
  std::map<std::string, Value, std::less<>> values = {};

  const Value* find(std::string_view name) const {
    const auto found = values.find(name);
    return found != values.end() ? &found->second : outer == nullptr ? nullptr : outer->find(name);
  }
};

// Some templates go through all messages for each one.
uint64_t steps_for(const Entries& variables) {
  uint64_t weight = 0;
  for (const auto& [name, value] : variables) weight += value.weight();
  return std::min<uint64_t>(1'000'000 + 2000 * weight + 4 * weight * weight, 100'000'000);
}

class Renderer {
 public:
  explicit Renderer(const Entries& variables) : budget_(steps_for(variables)) {
    // Templates ask whether these are defined.
    for (const char* name : {"range", "dict", "namespace", "raise_exception", "strftime_now"})
      top_.values[name] = Value::macro(functions_.emplace_back(Node{.name = name}));
    for (const auto& [name, value] : variables) top_.values[name.text().bytes] = value;
  }

  MarkedText run(const Node& whole) {
    MarkedText output;
    try {
      execute(whole, top_, output);
    } catch (Failure& failure) {
      failure.add_place(fmt::format("line {}", line_));
      throw;
    }
    return output;
  }

 private:
  using enum Node::Type;
  enum class Flow { onward, next_turn, out_of_loop };

  // A failure ends the rendering, so it need not leave.
  void enter(const Node& node) {
    line_ = node.line;
    budget_.spend(1 + node.name.size() / 16);
    if (++depth_ > 3 * most_depth) fail(Code::limit_exceeded, "macros call each other too deeply");
  }

  Value counted(Value value) {
    budget_.spend(value.weight());
    return value;
  }

  Flow execute(const Node& node, Scope& scope, MarkedText& output) {
    enter(node);
    const Flow flow = perform(node, scope, output);
    --depth_;
    return flow;
  }

  Flow perform(const Node& node, Scope& scope, MarkedText& output) {
    const std::vector<Node>& parts = node.children;
    if (node.type == jump) return node.name == "break" ? Flow::out_of_loop : Flow::next_turn;
    if (node.type == loop) return repeat(node, scope, output);
    for (size_t i = 0; node.type == branch && i < parts.size(); i += 2) {
      if (i + 1 == parts.size()) return execute(parts[i], scope, output);
      if (evaluate(parts[i], scope).is_true()) return execute(parts[i + 1], scope, output);
    }
    for (size_t i = 0; node.type == block && i < parts.size(); ++i) {
      if (const Flow flow = execute(parts[i], scope, output); flow != Flow::onward) return flow;
    }
    if (node.type == print) append(output, to_text(counted(evaluate(parts[0], scope))));
    if (node.type == assign) bind(parts[0], evaluate(parts[1], scope), scope);
    if (node.type == macro) {
      if (&scope != &top_) fail(Code::unsupported, "a macro inside a loop or another macro is not supported");
      scope.values[node.name] = Value::macro(node);
    }
    return Flow::onward;
  }

  std::vector<Value> counted_elements(const Value& value) {
    budget_.spend(value.is(Kind::string) ? value.text().size()
                                         : value.items().size() + value.entries().size());
    return elements_of(value);
  }

  void bind(const Node& target, const Value& value, Scope& scope) {
    budget_.spend(1 + target.name.size() / 16);
    if (target.type == variable) {
      scope.values[target.name] = value;
    } else if (target.type == attribute) {
      const Value space = evaluate(target.children[0], scope);
      budget_.spend(space.entries().size() / 4);
      space.assign(target.name, value);
    } else {
      const std::vector<Value> items = counted_elements(value);
      if (items.size() != target.children.size())
        refuse("{} items are given to {} names", items.size(), target.children.size());
      for (size_t i = 0; i < items.size(); ++i) bind(target.children[i], items[i], scope);
    }
  }

  Flow repeat(const Node& node, Scope& scope, MarkedText& output) {
    const std::vector<Node>& parts = node.children;
    std::vector<Value> items = counted_elements(evaluate(parts[1], scope));
    if (parts[2].type != absent) {
      std::erase_if(items, [&](const Value& each) {
        Scope inner = {&scope};
        bind(parts[0], each, inner);
        return !evaluate(parts[2], inner).is_true();
      });
    }
    const Value turns = Value::list(std::move(items));
    // As in Jinja, the block after `else` runs unless a turn has reached its end.
    bool has_finished_a_turn = false;
    for (int64_t turn = 0; turn < std::ssize(turns.items()); ++turn) {
      Scope inner = {&scope, {{"loop", Value::loop(turns, turn)}}};
      bind(parts[0], turns.items()[turn], inner);
      const Flow flow = execute(parts[3], inner, output);
      has_finished_a_turn |= flow == Flow::onward;
      if (flow == Flow::out_of_loop) break;
    }
    Scope inner = {&scope};
    return has_finished_a_turn || parts[4].type == absent ? Flow::onward : execute(parts[4], inner, output);
  }

  Value evaluate(const Node& node, const Scope& scope) {
    if (node.type == absent) return Value::none();
    enter(node);
    Value value = node.type == call ? called(node, scope) : computed(node, scope);
    --depth_;
    return value;
  }

  Value computed(const Node& node, const Scope& scope) {
    const std::vector<Node>& parts = node.children;
    if (node.type == literal) return node.value;
    if (node.type == variable) {
      const Value* found = scope.find(node.name);
      return found != nullptr ? *found : Value::undefined(node.name);
    }
    if (node.type == list || node.type == tuple || node.type == dict) return gathered(node, scope);
    if (node.type == captured) {
      Scope inner = {&scope};
      MarkedText output;
      execute(parts[0], inner, output);
      return output;
    }
    return applied(node, evaluate(parts[0], scope), scope);
  }

  // The nodes that do something to their first child.
  Value applied(const Node& node, const Value& first, const Scope& scope) {
    const auto part = [&](size_t index) { return evaluate(node.children[index], scope); };
    switch (node.type) {
      case attribute:
        return looked_up(first, Value::literal(node.name), true);
      case item:
        return looked_up(first, part(1), false);
      case slice:
        return slice_of(first, part(1), part(2), part(3), budget_);
      case filter:
        if (node.name != "length" || first.is(Kind::string)) budget_.spend(first.weight());
        return counted(apply_filter(node.name, first, arguments_of(node, scope), budget_));
      case test:
        return Value::boolean(apply_test(node.name, first, arguments_of(node, scope), budget_));
      case unary:
        return node.name == "not" ? Value::boolean(!first.is_true())
                                  : operate(node.name, Value::integer(0), first);
      case binary:
        if (node.name == "and" || node.name == "or")
          return first.is_true() == (node.name == "or") ? first : part(1);
        return counted(operate(node.name, first, part(1)));
      case choice:
        return first.is_true() ? part(1) : node.children[2].type == absent ? Value() : part(2);
      default:
        return Value::boolean(compared(node, first, scope));
    }
  }

  // In Jinja `schema.items` is a mapping's method, and so is `schema['items']` if there is no such key.
  Value looked_up(const Value& object, const Value& key, bool methods_first) {
    constexpr std::string_view methods[] = {"items", "keys", "values", "get", "copy"};
    Value found = item_of(object, key, budget_);
    if (!object.is(Kind::dict) || !key.is(Kind::string) ||
        std::ranges::count(methods, key.text().bytes) == 0 || (!methods_first && !found.is(Kind::undefined)))
      return found;
    return Value::macro(method_);
  }

  bool compared(const Node& node, Value left, const Scope& scope) {
    for (size_t i = 1; i < node.children.size(); ++i) {
      Value right = evaluate(node.children[i].children[0], scope);
      if (!compare(node.children[i].name, left, right, budget_)) return false;
      left = std::move(right);
    }
    return true;
  }

  Value gathered(const Node& node, const Scope& scope) {
    std::vector<Value> items;
    items.reserve(node.children.size());
    for (const Node& part : node.children) items.push_back(evaluate(part, scope));
    if (node.type != dict) return Value::list(std::move(items), node.type == list ? Kind::list : Kind::tuple);
    Entries entries;
    for (size_t i = 0; i < items.size(); i += 2) {
      budget_.spend(uint64_t{items[i].weight()} * entries.size() / 4);
      put(entries, items[i], items[i + 1]);
    }
    return Value::dict(std::move(entries));
  }

  Arguments arguments_of(const Node& node, const Scope& scope) {
    Arguments arguments;
    for (size_t i = 1; i < node.children.size(); ++i) {
      const Node& part = node.children[i];
      const Value value = counted(evaluate(part.type == keyword ? part.children[0] : part, scope));
      if (part.type != keyword) {
        arguments.listed.push_back(value);
        continue;
      }
      const bool spreads = part.name == "**";
      if (spreads && !value.is(Kind::dict)) refuse("** needs a mapping, and not {}", value.description());
      for (const auto& [name, each] :
           spreads ? value.entries() : Entries{{Value::literal(part.name), value}}) {
        budget_.spend(arguments.named.size());
        put(arguments.named, name, each);
      }
    }
    return arguments;
  }

  Value called(const Node& node, const Scope& scope) {
    const Node& callee = node.children[0];
    if (callee.type == attribute) {
      const Value object = counted(evaluate(callee.children[0], scope));
      return counted(call_method(object, callee.name, arguments_of(node, scope), budget_));
    }
    if (callee.type == variable && scope.find(callee.name) == nullptr)
      fail(Code::unsupported, "the function '{}' is not supported", printable(callee.name));
    const Node& definition = evaluate(callee, scope).definition();
    const Arguments arguments = arguments_of(node, scope);
    return definition.type == macro ? expanded(definition, arguments)
                                    : counted(call_function(definition.name, arguments));
  }

  Value expanded(const Node& definition, const Arguments& arguments) {
    std::vector<std::string_view> names;
    for (size_t i = 1; i < definition.children.size(); ++i) names.push_back(definition.children[i].name);
    budget_.spend(uint64_t{names.size()} * (1 + arguments.named.size()));
    const std::vector<Value> given = arguments.bound(names);
    Scope inner = {&top_};
    for (size_t i = 0; i < names.size(); ++i) {
      const Node& fallback = definition.children[i + 1].children[0];
      const bool is_given = i < arguments.listed.size() || find(arguments.named, names[i]) != nullptr;
      Value value = is_given || fallback.type == absent ? given[i] : evaluate(fallback, inner);
      inner.values[std::string(names[i])] = std::move(value);
    }
    return evaluate(definition.children[0], inner);
  }

  Budget budget_;
  std::deque<Node> functions_;  // Each has only its name.
  Node method_ = {.name = "a method that is kept for later"};
  Scope top_;
  int depth_ = 0;
  int line_ = 1;
};

}  // namespace

MarkedText render(std::string_view source, const Entries& variables) {
  return Renderer(variables).run(parse(source));
}

}  // namespace sprat::text::jinja
