// Runs TorchScript's code on graph values, or explores it on Unknowns.
//
// Exploring is how a method is described before any input is known. It takes both sides of a branch on an
// Unknown, and notes the operators that it meets and what they show of the inputs.
#pragma once

#include <set>

#include "import/torchscript/archive.h"
#include "import/torchscript/datum.h"

namespace sprat::torchscript {

struct Findings {
  std::map<std::string, int64_t> operators;
  bool drops_out = false;
  std::set<std::string> unsupported;          // On the way of every call.
  std::set<std::string> perhaps_unsupported;  // In a branch that some inputs may take.
  std::set<int> indices;                      // The inputs that an embedding looks up.
  std::map<int, TensorType> images;           // The inputs that go straight into a convolution.
};

class Interpreter {
 public:
  Interpreter(const Archive& archive, Graph& graph);

  const Class& top_class() const { return class_of(*top_); }
  // Calls a method of the top module. Parameters beyond `args` take their defaults.
  Datum run(const std::string& method, std::vector<Datum> args);

  Heap heap;
  bool exploring = false;  // An unsupported operator then gives an Unknown.
  Findings findings;

 private:
  using Variables = std::map<std::string_view, Datum>;
  using Keywords = std::vector<std::pair<std::string_view, Datum>>;
  struct Frame {
    Variables variables;
    std::optional<Datum> result;
  };
  class Nesting;
  struct LoopBody;

  const Class& class_of(const Object& object) const;
  void restore(Object& object);
  Datum attribute(const Datum& owner, const std::string& name);
  Datum member_of_global(const std::string& owner, const std::string& name);
  void set_attribute(const Datum& owner, const std::string& name, const Datum& value);

  void execute(const std::vector<Statement>& block, Frame& frame);
  void execute(const Statement& statement, Frame& frame);
  void explore(const std::vector<Statement>& one, const std::vector<Statement>& other, Frame& frame);
  void loop(const Statement& statement, Frame& frame);
  bool loop_as_subprogram(const Statement& statement, const Datum& count_or_condition, Frame& frame);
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
  bool has_set_attribute_ = false;  // Of a module.
};

}  // namespace sprat::torchscript
