// Runs TorchScript's code on graph values, or explores it on Unknowns.
//
// Exploring is how a method is described before any input is known. It takes both sides of a branch on an
// Unknown, and notes the operators that it meets and what they show of the inputs.
#pragma once

#include <set>

#include "import/torchscript/archive.h"
#include "import/torchscript/datum.h"
#include "import/torchscript/usage.h"

namespace sprat::torchscript {

// A variable of the running function, or an attribute of the module with this path.
struct Place {
  std::optional<std::string> module;
  std::string name;

  auto operator<=>(const Place&) const = default;
};

struct Frame {
  const Function* function = nullptr;
  std::map<std::string_view, Datum> variables = {};
  std::optional<Datum> result = {};
};

// What exploring shows of the attributes that are state (state.h).
struct StateClues {
  std::set<Place> state() const;

  std::set<Place> surely_set;  // In this call so far.
  std::set<Place> read;        // Before that.
  std::set<Place> replaced;
  std::map<const void*, std::set<Place>> owners;  // Of lists, and of tensors' memory.
  std::set<const void*> written;
};

struct Findings {
  std::map<std::string, int64_t> operators;
  bool drops_out = false;
  std::set<std::string> unsupported;          // On the way of every call.
  std::set<std::string> perhaps_unsupported;  // In a branch that some inputs may take.
  std::set<int> indices;                      // The inputs that an embedding looks up,
  std::set<int> amounts;                      // unless a layer has taken them first.
  std::map<int, TensorType> images;           // The inputs that go straight into a convolution.
};

class Interpreter {
 public:
  Interpreter(const Archive& archive, Graph& graph);

  const Class& top_class() const { return class_of(*top_); }
  // Calls a method of the top module. Parameters beyond `args` take their defaults.
  Datum run(const std::string& method, std::vector<Datum> args);

  Object& module_at(std::string_view path);
  // A variable that has no value is unset. Writing an attribute lets the code set it too.
  Datum read(const Place& place, const Frame& frame);
  void write(const Place& place, Frame& frame, const Datum& value);

  Heap heap;
  bool exploring = false;  // An unsupported operator then gives an Unknown.
  Findings findings;
  StateClues clues;
  std::set<Place> unknown_attributes;  // While exploring: those that are known to be state.

 private:
  using Keywords = std::vector<std::pair<std::string_view, Datum>>;
  class Nesting;
  friend class Detached;

  const Usage& usage_of(const Function& function);
  void note_owner(const Datum& value, const Place& place, int depth = 0);
  const Class& class_of(const Object& object) const;
  void restore(Object& object);
  Datum attribute(const Datum& owner, const std::string& name);
  Datum member_of_global(const std::string& owner, const std::string& name);
  void set_attribute(const Datum& owner, const std::string& name, const Datum& value);

  void execute(const std::vector<Statement>& block, Frame& frame);
  void execute(const Statement& statement, Frame& frame);
  void explore(const std::vector<Statement>& one, const std::vector<Statement>& other, Frame& frame);
  void branch(const Statement& statement, const Datum& condition, Frame& frame);
  void branch_as_subprogram(const Statement& statement, Value condition, Frame& frame);
  void loop(const Statement& statement, Frame& frame);
  void loop_as_subprogram(const Statement& statement, const Datum& count_or_condition, Frame& frame);
  // Appends what a sub-program has.
  static void add_rows(Frame& frame, std::string_view list, const Datum& rows);
  void assign(const Expression& target, const Datum& value, Frame& frame);

  Datum evaluate(const Expression& expression, Frame& frame);
  Datum evaluate_name(const std::string& name, const Frame& frame);
  Datum evaluate_call(const Expression& call, Frame& frame);
  std::optional<Datum> evaluate_special_form(const Expression& call, Frame& frame);

  Datum call_function(const Function& function, std::vector<Datum> args, const Keywords& keywords);
  Datum call_method(Object& object, const std::string& name, std::vector<Datum> args,
                    const Keywords& keywords = {});
  Datum call_global(const std::string& name, std::vector<Datum> args, const Keywords& keywords);
  Datum call_operator(const std::string& name, const std::vector<Datum>& args, const Keywords& keywords);
  Datum explore_operator(const std::string& name, const std::vector<Datum>& args, Unknown first);
  std::optional<Unknown> first_unknown(const Datum& datum, int depth = 0);
  void check_change(const Datum& container);
  void begin_layer(std::string_view operator_name);

  const Archive& archive_;
  Object* top_ = nullptr;
  Datum constants_;
  const Object* module_ = nullptr;  // Whose method is running.
  int depth_ = 0;
  int uncertain_branches_ = 0;
  int restoring_ = 0;
  std::set<Place> set_attributes_;  // Those that are no longer as in the file, and so go along into bodies.
  bool has_changed_nameless_module_ = false;
  bool is_body_ = false;  // It may then set no others.
  std::map<const Function*, Usage> usages_;
  std::set<const Statement*> inseparable_;  // Branches and loops that have failed to become sub-programs.
};

}  // namespace sprat::torchscript
