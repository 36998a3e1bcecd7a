// Loops. A long one, or one whose length is open or depends on data, becomes a sub-program if it only passes
// tensors and numbers from turn to turn. Any other is unrolled.
#include <algorithm>

#include "import/torchscript/builtins.h"
#include "import/torchscript/interpreter.h"
#include "ops/control.h"

namespace sprat::torchscript {
namespace {

using Form = Expression::Kind;

constexpr int64_t most_unrolled_turns = 64;

// What the text of a loop shows.
struct Usage {
  explicit Usage(const Statement& loop) { add(loop); }

  std::set<std::string_view> names;
  std::set<std::string_view> assigned;
  bool has_effects = false;  // It returns, or writes to a tensor or a list.

  void add(const Expression& expression, bool is_target) {
    if (expression.kind == Form::name) names.insert(expression.text);
    if (expression.kind == Form::name && is_target) assigned.insert(expression.text);
    if (expression.kind == Form::attribute) {
      const std::string& name = expression.text;
      const Builtin* builtin = find_builtin("aten::" + name);
      has_effects |= is_target || (name.ends_with('_') && !name.ends_with("__")) ||
                     (builtin != nullptr && builtin->takes == Builtin::Takes::changes);
    }
    for (const Expression& part : expression.parts) add(part, is_target && expression.kind == Form::tuple);
  }

  void add(const Statement& statement) {
    has_effects |= statement.kind == Statement::Kind::give_back;
    add(statement.target, true);
    add(statement.value, false);
    for (const Statement& inner : statement.body) add(inner);
    for (const Statement& inner : statement.otherwise) add(inner);
  }
};

// How a variable gets into a body's graph.
struct Variable {
  enum class Kind { tensor, number, fixed, text, module };

  std::string_view name;
  Kind kind = Kind::fixed;
  Item fixed;        // None, or a number.
  std::string text;  // Or a module's path.

  bool is_argument() const { return kind == Kind::tensor || kind == Kind::number; }
  Datum from(Heap& heap, Value value) const {
    return kind == Kind::tensor ? Datum(heap.tensor(value)) : Datum(Item(aten::Symbol{value}));
  }
};

bool varies(const Datum& datum) {
  return datum.tensor() != nullptr ||
         (datum.is_number() && (datum.scalar()->symbol() != nullptr || datum.scalar()->is_open()));
}

std::optional<Variable> variable_for(std::string_view name, const Datum& datum, bool is_carried) {
  using enum Variable::Kind;
  if (datum.tensor() != nullptr && !datum.tensor()->codes) return Variable{name, tensor};
  if (datum.is_number() && (is_carried || varies(datum))) return Variable{name, number};
  if (is_carried) return std::nullopt;
  if (datum.scalar() != nullptr) return Variable{name, fixed, *datum.scalar()};
  if (datum.text() != nullptr) return Variable{name, text, {}, *datum.text()};
  if (datum.object() != nullptr && datum.object()->stored && datum.object()->path)
    return Variable{name, module, {}, *datum.object()->path};
  return std::nullopt;
}

Value value_of(Heap& heap, const Datum& datum) {
  const Item item = heap.item_of(datum);
  return item.as_tensor(heap.graph, item.dtype());
}

}  // namespace

// Traces one turn, with an interpreter of its own.
struct Interpreter::LoopBody {
  const Archive& archive;
  const Statement& statement;
  std::string module_path;
  int depth;
  std::vector<Variable> carried = {};
  std::vector<Variable> captured = {};

  static Object* module_at(Interpreter& interpreter, std::string_view path) {
    Object* object = interpreter.top_;
    while (!path.empty()) {
      const std::string name(path.substr(0, path.find('.')));
      path.remove_prefix(std::min(path.size(), name.size() + 1));
      object = interpreter.attribute(object, name).object();
      require(object != nullptr, "'{}' is no module", printable(name));
    }
    return object;
  }

  Frame frame_for(Interpreter& interpreter, const std::vector<Value>& arguments) const {
    Frame frame;
    auto next = arguments.begin() + 1;
    for (const auto* variables : {&carried, &captured}) {
      for (const Variable& variable : *variables) {
        Datum& datum = frame.variables[variable.name] = variable.fixed;
        if (variable.is_argument()) datum = variable.from(interpreter.heap, *next++);
        if (variable.kind == Variable::Kind::text) datum = interpreter.heap.text(variable.text);
        if (variable.kind == Variable::Kind::module) datum = module_at(interpreter, variable.text);
        // So that a write to it fails, and is not lost.
        if (datum.tensor() != nullptr) datum.tensor()->stored = true;
      }
    }
    return frame;
  }

  std::vector<Value> operator()(Graph& graph, const std::vector<Value>& arguments) const {
    Interpreter interpreter(archive, graph);
    Heap& heap = interpreter.heap;
    interpreter.module_ = module_at(interpreter, module_path);
    interpreter.depth_ = depth;
    Frame frame = frame_for(interpreter, arguments);
    const Variables before = frame.variables;
    const bool counted = statement.kind == Statement::Kind::for_loop;
    if (counted) interpreter.assign(statement.target, Item(aten::Symbol{arguments[0]}), frame);
    interpreter.execute(statement.body, frame);

    std::vector<Value> results = {
        value_of(heap, counted ? Item(true) : interpreter.evaluate(statement.value, frame))};
    bool is_pure = !interpreter.has_set_attribute_;
    for (const Variable& variable : carried) {
      const Datum& after = frame.variables.at(variable.name);
      const std::optional<Variable> now = variable_for(variable.name, after, true);
      const bool shares =
          after.tensor() != nullptr && after.tensor()->stored && !after.is(before.at(variable.name));
      is_pure = is_pure && now && now->kind == variable.kind && !shares;
      if (is_pure) results.push_back(value_of(heap, after));
    }
    if (!is_pure) {
      fail(Code::unsupported,
           "some turns of a loop set an attribute, or pass on a tensor from outside it. Add .clone() to that "
           "tensor");
    }
    return results;
  }
};

// Makes all the turns that are left. Returns false, having changed nothing, if it cannot.
bool Interpreter::loop_as_subprogram(const Statement& statement, const Datum& count_or_condition,
                                     Frame& frame) {
  if (!heap.graph.allows_subprograms || has_set_attribute_) return false;
  const Usage usage(statement);
  heap.spend(usage.names.size());
  if (usage.has_effects) return false;
  LoopBody body = {archive_, statement, *module_->path, depth_};
  ops::Loop loop = {.must_trace = true};
  for (const std::string_view name : usage.names) {
    const auto found = frame.variables.find(name);
    if (found == frame.variables.end() || statement.target.is_name(name)) continue;
    const bool is_carried = usage.assigned.contains(name);
    const std::optional<Variable> variable = variable_for(name, found->second, is_carried);
    if (!variable) return false;
    (is_carried ? body.carried : body.captured).push_back(*variable);
    if (variable->is_argument())
      (is_carried ? loop.carried : loop.captured).push_back(value_of(heap, found->second));
  }
  if (loop.carried.empty()) return false;
  (statement.kind == Statement::Kind::for_loop ? loop.count : loop.condition) =
      value_of(heap, count_or_condition);
  loop.body = body;
  begin_layer("prim::loop");
  const std::vector<Value> results = ops::loop(heap.graph, loop);
  for (size_t i = 0; i < results.size(); ++i) {
    Datum& variable = frame.variables.at(body.carried[i].name);
    const Datum after = body.carried[i].from(heap, results[i]);
    // If no turn changes it, it is still the tensor that it was.
    if (after.tensor() != nullptr) {
      after.tensor()->perhaps_share(*variable.tensor());
      after.tensor()->layout = Tensor::Layout::unknown;
    }
    variable = after;
  }
  return !results.empty();
}

void Interpreter::loop(const Statement& statement, Frame& frame) {
  const bool counted = statement.kind == Statement::Kind::for_loop;
  const Expression& range = statement.value;
  require(
      !counted || (range.kind == Form::call && range.parts[0].is_name("range") && range.parts.size() == 2),
      "a for loop runs through something else than range(count)");
  const Datum count = counted ? evaluate(range.parts[1], frame) : Datum();
  if (counted && !count.is_unknown() && (varies(count) || count.integer() > most_unrolled_turns) &&
      loop_as_subprogram(statement, count, frame)) {
    return;
  }
  const int64_t turns = counted && !count.is_unknown() ? count.integer() : INT64_MAX;
  bool may_detach = !counted;
  for (int64_t turn = 0; turn < turns && !frame.result; ++turn) {
    const Datum condition = counted ? count : evaluate(statement.value, frame);
    if (counted) assign(statement.target, count.is_unknown() ? count : Item(turn), frame);
    const bool has_seen_enough = exploring && turn == most_unrolled_turns && !Usage(statement).has_effects;
    if (condition.is_unknown() || has_seen_enough) return explore(statement.body, {}, frame);
    if (may_detach && (varies(condition) || turn == most_unrolled_turns)) {
      if (loop_as_subprogram(statement, condition, frame)) return;
      may_detach = false;
    }
    if (!counted && !is_true(heap, condition)) return;
    execute(statement.body, frame);
  }
}

}  // namespace sprat::torchscript
