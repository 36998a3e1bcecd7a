#include "import/torchscript/interpreter.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "import/torchscript/builtins.h"
#include "import/torchscript/operators.h"
#include "import/torchscript/pickle.h"
#include "import/torchscript/skeleton.h"

namespace sprat::torchscript {
namespace {

using Form = Expression::Kind;

constexpr Unknown anything = {.may_be_none = true};

// Sets a variable until the end of the scope.
template <class T>
class Setting {
 public:
  Setting(T& variable, T value) : variable_(variable), outer_(std::exchange(variable, value)) {}
  Setting(const Setting&) = delete;
  ~Setting() { variable_ = outer_; }

 private:
  T& variable_;
  T outer_;
};

// `torch.add` is `aten::add`, and `ops.quantized.add` is `quantized::add`.
std::string operator_name(const std::string& global) {
  if (global.starts_with("torch.")) return "aten::" + global.substr(6);
  const size_t dot = global.find('.', 4);
  if (!global.starts_with("ops.") || dot == std::string::npos) return global;
  return global.substr(4, dot - 4) + "::" + global.substr(dot + 1);
}

// Null unless it may be a tensor of the model's, or a view of one.
const void* memory_of(const Datum& value) {
  if (value.unknown() != nullptr) return value.unknown()->memory;
  return value.tensor() != nullptr && value.tensor()->is_read_only() ? value.tensor()->memory() : nullptr;
}

Datum merged(const Datum& a, const Datum& b) {
  if (a.is(b) || b.is_unset()) return a;
  if (a.is_unset()) return b;
  const auto may_be_none = [](const Datum& each) {
    return each.is_none() || (each.unknown() != nullptr && each.unknown()->may_be_none);
  };
  const Unknown left = a.unknown() != nullptr ? *a.unknown() : Unknown();
  const Unknown right = b.unknown() != nullptr ? *b.unknown() : Unknown();
  return Unknown{std::max(left.input, right.input),
                 left.same_shape && right.same_shape && left.input == right.input,
                 may_be_none(a) || may_be_none(b), memory_of(a) != nullptr ? memory_of(a) : memory_of(b)};
}

bool has_type(const Datum& value, const Expression& type) {
  const auto is_of = [&](const Expression& each) { return has_type(value, each); };
  if (type.kind == Form::tuple) return std::ranges::any_of(type.parts, is_of);
  if (type.is_generic("Optional")) return value.is_none() || is_of(type.parts.back());
  if (type.is_name("Tensor")) return value.tensor() != nullptr;
  if (type.is_name("str")) return value.text() != nullptr;
  if (type.is_name("NoneType") || type.is_name("None")) return value.is_none();
  for (const auto& [name, dtype] :
       {std::pair{"int", DType::int64}, {"float", DType::float64}, {"bool", DType::boolean}}) {
    if (type.is_name(name)) return value.is_number() && value.scalar()->dtype() == dtype;
  }
  const Collection* whole = value.collection();
  if (type.is_name("list")) return whole != nullptr && whole->kind == Collection::Kind::list;
  if (type.is_name("tuple")) return whole != nullptr && whole->kind == Collection::Kind::tuple;
  if (type.is_generic("List") && (whole == nullptr || whole->kind != Collection::Kind::list)) return false;
  if (type.is_generic("List") && !whole->items.empty()) return has_type(whole->items[0], type.parts.back());
  fail(Code::unsupported, "isinstance is supported for tensors, numbers, strings and lists only");
}

}  // namespace

std::set<Place> StateClues::state() const {
  std::set<Place> changed = replaced;
  for (const auto& [memory, places] : owners) {
    // A batch norm that counts its batches was left in training mode. And two names would not stay one
    // tensor.
    if (written.contains(memory) && places.size() == 1 && places.begin()->name != "num_batches_tracked")
      changed.insert(*places.begin());
  }
  std::erase_if(changed, [&](const Place& place) { return !read.contains(place); });
  return changed;
}

class Interpreter::Nesting : Setting<int> {
 public:
  explicit Nesting(Interpreter& interpreter) : Setting(interpreter.depth_, interpreter.depth_ + 1) {
    interpreter.heap.spend(1);
    check_depth(interpreter.depth_, interpreter.heap.graph.limits());
  }
};

Interpreter::Interpreter(const Archive& archive, Graph& graph) : heap(graph), archive_(archive) {
  constants_ = unpickle(archive, "constants", heap);
  top_ = unpickle(archive, "data", heap).object();
  require(top_ != nullptr, "data.pkl holds no module");
  top_->path = "";
}

Datum Interpreter::run(const std::string& method, std::vector<Datum> args) {
  module_ = top_;
  clues.surely_set.clear();
  try {
    return call_method(*top_, method, std::move(args));
  } catch (Failure& failure) {
    // A failure leaves `module_` where it happened.
    if (!module_->path->empty()) failure.add_place("module " + printable(*module_->path));
    throw;
  }
}

// Objects

Object& Interpreter::module_at(std::string_view path) {
  Object* object = top_;
  while (!path.empty()) {
    const std::string name(path.substr(0, path.find('.')));
    path.remove_prefix(std::min(path.size(), name.size() + 1));
    object = attribute(object, name).object();
    require(object != nullptr && object->path, "'{}' is no module", printable(name));
  }
  return *object;
}

Datum Interpreter::read(const Place& place, const Frame& frame) {
  if (place.module) return attribute(&module_at(*place.module), place.name);
  const auto found = frame.variables.find(place.name);
  return found == frame.variables.end() ? Datum::unset() : found->second.as_known();
}

void Interpreter::write(const Place& place, Frame& frame, const Datum& value) {
  if (!place.module) {
    frame.variables[*heap.text(place.name)] = value;
    return;
  }
  Object& module = module_at(*place.module);
  restore(module);
  module.attributes[place.name].value = value;
  set_attributes_.insert(place);
}

const Usage& Interpreter::usage_of(const Function& function) {
  const auto [found, added] = usages_.try_emplace(&function, function);
  if (added) heap.spend(found->second.size);
  return found->second;
}

void Interpreter::add_rows(Frame& frame, std::string_view list, const Datum& rows) {
  rows.tensor()->is_rows = true;
  frame.variables.at(list).as_collection().items.push_back(rows);
}

void Interpreter::note_owner(const Datum& value, const Place& place, int depth) {
  constexpr int deepest_state = 4;
  heap.spend(1);
  if (const void* memory = memory_of(value)) clues.owners[memory].insert(place);
  if (value.collection() == nullptr || depth == deepest_state) return;
  clues.owners[value.collection()].insert(place);
  for (const Datum& item : value.collection()->items) note_owner(item, place, depth + 1);
}

const Class& Interpreter::class_of(const Object& object) const {
  const auto found = archive_.definitions.classes.find(*object.type);
  if (found == archive_.definitions.classes.end())
    fail(Code::unsupported, "the class {} has no code in the file", printable(*object.type));
  return found->second;
}

void Interpreter::restore(Object& object) {
  if (!object.state) return;
  const bool has_own_way = class_of(object).methods.contains("__setstate__");
  const Datum state = *std::exchange(object.state, std::nullopt);
  if (has_own_way) {
    const Setting restoring(restoring_, restoring_ + 1);
    // It runs on loading, whichever branch is the first to need the object.
    const Setting certain(uncertain_branches_, 0);
    call_method(object, "__setstate__", {state});
    return;
  }
  const Collection& dict = state.as_collection();
  for (size_t i = 0; i < dict.keys.size(); ++i) {
    heap.spend(1 + dict.keys[i].as_text().size() / 32);
    object.attributes[dict.keys[i].as_text()] = {dict.items[i]};
  }
}

Datum Interpreter::member_of_global(const std::string& owner, const std::string& name) {
  if (owner == "CONSTANTS") {
    int64_t index = INT64_MAX;
    if (name.starts_with('c')) std::from_chars(name.data() + 1, name.data() + name.size(), index);
    return constants_.as_collection().at(index);
  }
  const auto type = archive_.definitions.classes.find(owner);
  if (type == archive_.definitions.classes.end() || !type->second.constants.contains(name))
    return Global{heap.text(owner + "." + name)};
  Frame empty;
  Object* member = heap.object(&type->first);
  member->attributes["value"] = {evaluate(type->second.constants.at(name), empty)};
  return member;
}

Datum Interpreter::attribute(const Datum& owner, const std::string& name) {
  if (owner.unknown() != nullptr) return anything;
  if (owner.global() != nullptr) return member_of_global(*owner.global()->name, name);
  if (Collection* tuple = owner.collection())
    return tuple->at(static_cast<int64_t>(heap.position_of(&name, tuple->keys)));
  require(owner.object() != nullptr, "a value has no attribute '{}'", printable(name));
  Object& object = *owner.object();
  restore(object);
  const auto found = object.attributes.find(name);
  if (found == object.attributes.end()) {
    const auto& constants = class_of(object).constants;
    require(constants.contains(name), "{} has no attribute '{}'", printable(*object.type), printable(name));
    Frame empty;
    return evaluate(constants.at(name), empty);
  }
  found->second.was_read |= restoring_ == 0;
  const Object* inner = found->second.value.object();
  if (exploring && restoring_ == 0 && object.stored && object.path && (inner == nullptr || !inner->stored)) {
    const Place place = {object.path, name};
    if (!clues.surely_set.contains(place)) {
      if (clues.read.insert(place).second) note_owner(found->second.value, place);
      if (unknown_attributes.contains(place)) return anything;
    }
  }
  if (Object* child = found->second.value.object(); child != nullptr && !child->path && object.path)
    child->path = *heap.text(object.path->empty() ? name : *object.path + "." + name);
  return found->second.value;
}

void Interpreter::set_attribute(const Datum& owner, const std::string& name, const Datum& value) {
  if (owner.unknown() != nullptr) return;
  require(owner.object() != nullptr, "a value has no attribute '{}'", printable(name));
  Object& object = *owner.object();
  restore(object);
  Object::Attribute& attribute = object.attributes[name];
  const bool outlives_call = object.stored && restoring_ == 0;
  const Place place = {object.path, name};
  if (outlives_call && exploring && object.path) {
    if (!is_identical(attribute.value, value) || value.is_unknown()) clues.replaced.insert(place);
    clues.surely_set.insert(place);
  } else if (outlives_call && (!object.path || !set_attributes_.contains(place))) {
    if (is_body_ || (attribute.was_read && !is_identical(attribute.value, value))) {
      fail(Code::unsupported,
           "it keeps '{}' from one call to the next, in a way that is not supported. Pass the state in and "
           "out "
           "instead",
           printable(name));
    }
    has_changed_nameless_module_ |= !object.path;
    if (object.path && !attribute.was_read) set_attributes_.insert(place);
  }
  attribute.value = uncertain_branches_ > 0 && object.stored ? merged(attribute.value, value) : value;
}

// Statements

void Interpreter::execute(const std::vector<Statement>& block, Frame& frame) {
  const Nesting nesting(*this);
  for (auto next = block.begin(); next != block.end() && !frame.result; ++next) execute(*next, frame);
}

void Interpreter::execute(const Statement& statement, Frame& frame) {
  using enum Statement::Kind;
  if (statement.kind == for_loop || statement.kind == while_loop) return loop(statement, frame);
  const Datum value = this->evaluate(statement.value, frame);
  if (statement.kind == assign) this->assign(statement.target, value, frame);
  if (statement.kind == give_back) frame.result = value;
  if (statement.kind == branch) this->branch(statement, value, frame);
  if (statement.kind != with) return;
  require(value.object() != nullptr, "`with` needs an object");
  call_method(*value.object(), "__enter__", {});
  execute(statement.body, frame);
  call_method(*value.object(), "__exit__", {{}, {}, {}});
}

// A side that fails is one that the inputs must avoid.
void Interpreter::explore(const std::vector<Statement>& one, const std::vector<Statement>& other,
                          Frame& frame) {
  const Setting uncertain(uncertain_branches_, uncertain_branches_ + 1);
  const auto survives = [&](const std::vector<Statement>& block, Frame& own) {
    const Setting module(module_, module_);
    try {
      execute(block, own);
      return true;
    } catch (const Failure& failure) {
      if (failure.error().code == Code::limit_exceeded) throw;
      constexpr size_t steps_per_exception = 200;
      heap.spend(steps_per_exception);
      return false;
    }
  };
  heap.spend((frame.variables.size() + clues.surely_set.size()) / 4);
  Frame second = frame;
  std::set<Place> set_by_one = clues.surely_set;
  const bool first_survives = survives(one, frame);
  std::swap(set_by_one, clues.surely_set);
  if (!first_survives) {
    frame = std::move(second);
    return execute(other, frame);
  }
  if (!survives(other, second)) {
    clues.surely_set = std::move(set_by_one);
    return;
  }
  std::erase_if(clues.surely_set, [&](const Place& place) { return !set_by_one.contains(place); });
  for (const auto& [name, value] : second.variables) {
    const auto [place, added] = frame.variables.emplace(name, value);
    if (!added) place->second = merged(place->second, value);
  }
  if (frame.result || second.result) frame.result = anything;
}

void Interpreter::assign(const Expression& target, const Datum& value, Frame& frame) {
  heap.spend(1);
  if (target.kind == Form::name) {
    frame.variables[target.text] = value;
    return;
  }
  if (target.kind == Form::attribute)
    return set_attribute(evaluate(target.parts[0], frame), target.text, value);
  require(target.kind == Form::tuple, "the code assigns to what is no variable");
  const std::vector<Datum> items =
      value.is_unknown() ? std::vector<Datum>(target.parts.size(), anything) : value.as_collection().items;
  require(items.size() == target.parts.size(), "{} values are unpacked into {}", items.size(),
          target.parts.size());
  for (size_t i = 0; i < items.size(); ++i) assign(target.parts[i], items[i], frame);
}

// Expressions

Datum Interpreter::evaluate_name(const std::string& name, const Frame& frame) {
  if (const auto found = frame.variables.find(name); found != frame.variables.end())
    return found->second.as_known();
  if (name == "None") return {};
  if (name == "True" || name == "False") return Item(name == "True");
  if (name == "inf" || name == "-inf") return Item(name == "inf" ? HUGE_VAL : -HUGE_VAL);
  if (name == "nan" || name == "-nan") return Item(double{NAN});
  return Global{&name};
}

Datum Interpreter::evaluate(const Expression& expression, Frame& frame) {
  const Nesting nesting(*this);
  if (expression.kind == Form::name) return evaluate_name(expression.text, frame);
  if (expression.kind == Form::integer) return Item(expression.integer);
  if (expression.kind == Form::real) return Item(expression.real);
  if (expression.kind == Form::text) return &expression.text;
  if (expression.kind == Form::call) return evaluate_call(expression, frame);

  std::vector<Datum> parts;
  for (const Expression& part : expression.parts) parts.push_back(evaluate(part, frame));
  if (expression.kind == Form::attribute) return attribute(parts[0], expression.text);
  if (expression.kind == Form::subscript) {
    if (std::ranges::any_of(parts, &Datum::is_unknown)) return anything;
    return subscript(heap, parts[0], parts.back());
  }
  if (expression.kind != Form::dict)
    return heap.collection(expression.kind == Form::list ? Collection::Kind::list : Collection::Kind::tuple,
                           std::move(parts));
  Collection* dict = heap.collection(Collection::Kind::dict);
  for (size_t i = 0; i < parts.size(); i += 2) heap.set_item(*dict, parts[i], parts[i + 1]);
  return dict;
}

// These take a type or a name, which must not be evaluated.
std::optional<Datum> Interpreter::evaluate_special_form(const Expression& call, Frame& frame) {
  const Expression& form = call.parts[0];
  if (form.is_name("uninitialized")) return Datum::unset();
  if (call.parts.size() != 3) return {};
  // This is also how a tensor is turned into a number where an operator takes one.
  const Expression& type = call.parts[1];
  if (form.is_name("annotate") && (type.is_name("number") || type.is_name("int") || type.is_name("float")))
    return call_operator(type.is_name("number") ? "aten::item" : type.text, {evaluate(call.parts[2], frame)},
                         {});
  if (form.is_name("annotate") || form.is_name("unchecked_cast")) return evaluate(call.parts[2], frame);
  if (form.is_name("getattr")) return attribute(evaluate(call.parts[1], frame), call.parts[2].text);
  if (!form.is_name("isinstance")) return {};
  const Datum value = evaluate(call.parts[1], frame);
  return first_unknown(value) ? Datum(Unknown()) : Item(has_type(value, call.parts[2]));
}

Datum Interpreter::evaluate_call(const Expression& call, Frame& frame) {
  if (const std::optional<Datum> result = evaluate_special_form(call, frame)) return *result;
  const Expression& callee = call.parts[0];
  const bool is_member = callee.kind == Form::attribute;
  Datum target = evaluate(is_member ? callee.parts[0] : callee, frame);
  std::vector<Datum> args;
  Keywords keywords;
  for (const Expression& part : std::span(call.parts).subspan(1)) {
    if (part.kind == Form::keyword) {
      keywords.emplace_back(part.text, evaluate(part.parts[0], frame));
    } else {
      args.push_back(evaluate(part, frame));
    }
  }
  if (target.unknown() != nullptr) return anything;
  if (is_member && target.object() != nullptr)
    return call_method(*target.object(), callee.text, std::move(args), keywords);
  if (is_member) target = attribute(target, callee.text);
  require(target.global() != nullptr, "the code calls what is no function");
  return call_global(*target.global()->name, std::move(args), keywords);
}

// Calls

Datum Interpreter::call_function(const Function& function, std::vector<Datum> args,
                                 const Keywords& keywords) {
  const std::vector<Parameter>& parameters = function.parameters;
  require(args.size() <= parameters.size(), "a function of {} parameters gets {}", parameters.size(),
          args.size());
  heap.spend(parameters.size() * (1 + keywords.size()));
  Frame frame = {&function};
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Parameter& parameter = parameters[i];
    const auto named = std::ranges::find(keywords, parameter.name, &Keywords::value_type::first);
    const bool given = i < args.size() || named != keywords.end();
    require(given || parameter.fallback, "the parameter '{}' gets no value", printable(parameter.name));
    const Datum value = !given            ? evaluate(*parameter.fallback, frame)
                        : i < args.size() ? args[i]
                                          : named->second;
    frame.variables[parameter.name] = value;
  }
  execute(function.body, frame);
  return frame.result.value_or(Datum());
}

Datum Interpreter::call_method(Object& object, const std::string& name, std::vector<Datum> args,
                               const Keywords& keywords) {
  const Class& type = class_of(object);
  const auto method = type.methods.find(name);
  require(method != type.methods.end(), "{} has no method '{}'", printable(*object.type), printable(name));
  args.insert(args.begin(), &object);
  const Object* caller = std::exchange(module_, object.path ? &object : module_);
  const Datum result = call_function(method->second, std::move(args), keywords);
  module_ = caller;
  return result;
}

Datum Interpreter::call_global(const std::string& name, std::vector<Datum> args, const Keywords& keywords) {
  if (!name.starts_with("__torch__.")) return call_operator(operator_name(name), args, keywords);
  const Definitions& definitions = archive_.definitions;
  if (const auto function = definitions.functions.find(name); function != definitions.functions.end())
    return call_function(function->second, std::move(args), keywords);
  if (name.ends_with(".__new__")) return heap.object(heap.text(name.substr(0, name.rfind('.'))));
  const auto type = definitions.classes.find(name);
  require(type != definitions.classes.end() && type->second.base == "NamedTuple" &&
              type->second.fields.size() == args.size(),
          "the file has no function {}", printable(name));
  Collection* tuple = heap.collection(Collection::Kind::tuple, std::move(args));
  for (const std::string& field : type->second.fields) tuple->keys.emplace_back(&field);
  return tuple;
}

std::optional<Unknown> Interpreter::first_unknown(const Datum& datum, int depth) {
  constexpr int deepest_argument = 4;
  if (datum.unknown() != nullptr) return *datum.unknown();
  if (datum.collection() == nullptr || depth == deepest_argument) return {};
  if (datum.collection()->uncertain) return Unknown();
  heap.spend(datum.collection()->items.size());
  for (const Datum& each : datum.collection()->items) {
    if (const std::optional<Unknown> found = first_unknown(each, depth + 1)) return Unknown{found->input};
  }
  return {};
}

void Interpreter::check_change(const Datum& container) {
  if (container.collection() == nullptr) return;
  const bool outlives_call = container.collection()->stored && restoring_ == 0;
  if (outlives_call && exploring) clues.written.insert(container.collection());
  if (outlives_call && !exploring) {
    fail(Code::unsupported,
         "it changes a list that the model holds under two names, or as a constant. Change a copy of it");
  }
  container.collection()->uncertain |= uncertain_branches_ > 0 || outlives_call;
}

// One of PyTorch's own layers is named by its path alone.
void Interpreter::begin_layer(std::string_view operator_name) {
  std::string_view stem = operator_name.substr(operator_name.rfind(':') + 1);
  stem = stem.substr(0, stem.find_last_not_of('_') + 1);
  stem.remove_prefix(std::min(stem.find_first_not_of('_'), stem.size()));
  const std::string& path = *module_->path;
  heap.spend(path.size() / 32);
  if (path.empty()) return heap.graph.begin_layer(std::string(stem), true);
  const std::string& type = *module_->type;
  const bool is_layer = type.starts_with("__torch__.torch.") &&
                        type.find("ransformer") == std::string::npos &&
                        !type.starts_with("__torch__.torch.fx");
  heap.graph.begin_layer(is_layer ? path : fmt::format("{}.{}", path, stem));
}

Datum Interpreter::call_operator(const std::string& name, const std::vector<Datum>& args,
                                 const Keywords& keywords) {
  const Builtin* builtin = find_builtin(name);
  if (builtin != nullptr && args.size() < builtin->least_arguments) {
    require(is_supported(name), "{} needs {} arguments, and gets {}", name, builtin->least_arguments,
            args.size());
    builtin = nullptr;
  }
  const bool takes_values = builtin == nullptr || builtin->takes == Builtin::Takes::values ||
                            (name == "aten::add_" && args[0].tensor() != nullptr);
  if (builtin != nullptr && builtin->takes == Builtin::Takes::changes) check_change(args[0]);

  // (x, probability, training)
  if (name.find("dropout") != std::string::npos && args.size() == 3)
    findings.drops_out |= !args[1].is(Item(0.0)) && !args[2].is(Item(false));

  std::optional<Unknown> unknown;
  for (const Datum& each : args) {
    if (!unknown && (takes_values || (&each == args.data() && each.is_unknown())))
      unknown = first_unknown(each);
  }
  for (const auto& [keyword, value] : keywords) unknown = unknown ? unknown : first_unknown(value);
  if (exploring && is_in_place(name) && !args.empty() && memory_of(args[0]) != nullptr && restoring_ == 0) {
    clues.written.insert(memory_of(args[0]));
    unknown = unknown.value_or(Unknown());
  }
  if (unknown) return explore_operator(name, args, *unknown);

  if (builtin != nullptr && keywords.empty()) {
    const auto answer = [&] { return builtin->run(heap, args); };
    const bool raises = name == "prim::RaiseException";
    if (const std::optional<Datum> result = raises ? answer() : at_place(name, answer)) return *result;
  }
  if (!is_supported(name)) {
    if (exploring) return explore_operator(name, args, {});
    fail(Code::unsupported, "the operator {} is not supported", printable(name));
  }
  ++findings.operators[name];
  begin_layer(name);
  return at_place(name, [&] { return apply_operator(heap, name, args, keywords, archive_.version); });
}

Datum Interpreter::explore_operator(const std::string& name, const std::vector<Datum>& args, Unknown first) {
  const Builtin* builtin = find_builtin(name);
  if (name == "aten::__is__" || name == "aten::__isnot__") {
    if (args.back().is_none() && !first.may_be_none) return Item(name == "aten::__isnot__");
  }
  if (builtin != nullptr && builtin->least_arguments == 0 && name != "aten::dict")
    return *builtin->run(heap, {});
  if (builtin != nullptr && !is_supported(name)) return Unknown{.may_be_none = name == "aten::get"};
  ++findings.operators[name];
  if (!is_supported(name))
    (uncertain_branches_ == 0 ? findings.unsupported : findings.perhaps_unsupported).insert(name);

  const auto mentions = [&](std::string_view word) { return name.find(word) != std::string::npos; };
  if (mentions("linear") || mentions("conv") || mentions("matmul")) findings.amounts.insert(first.input);
  if (mentions("embedding") && !findings.amounts.contains(first.input)) findings.indices.insert(first.input);
  const bool convolves =
      name.find("conv") != std::string::npos && args.size() > 1 && args[0].unknown() != nullptr;
  if (convolves && first.same_shape &&
      !first_unknown(heap.collection(Collection::Kind::list, {args.begin() + 1, args.end()}))) {
    Item::List items = {{}};
    for (const Datum& each : std::span(args).subspan(1)) items.push_back(heap.item_of(each));
    if (const std::optional<TensorType> type = convolved_type(heap.graph, name, items))
      findings.images.emplace(first.input, *type);
  }
  const bool keeps_shape = name == "aten::quantize_per_tensor" || name == "aten::contiguous";
  return Unknown{first.input, first.same_shape && keeps_shape, false,
                 !args.empty() && may_give_view(name) ? memory_of(args[0]) : nullptr};
}

}  // namespace sprat::torchscript
