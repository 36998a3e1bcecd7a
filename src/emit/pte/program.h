// An ExecuTorch program as it is built up instruction by instruction, its memory plan, and its bytes.
#pragma once

#include <map>
#include <variant>

#include "graph/graph.h"

namespace sprat::emit::pte {

// A position in the method's table of values.
using Slot = int32_t;

// ExecuTorch's number for a dtype.
int8_t scalar_type_of(DType dtype);

// Pads with zeros up to a multiple.
void align(std::string& bytes, size_t multiple);

template <class Integer>
void append_number(std::string& bytes, Integer number) {
  bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
}

class Program {
 public:
  using Literal = std::variant<std::monostate, int64_t, double, bool, std::string>;

  // `type` has the upper bounds of a dynamic tensor. A view takes the memory of the tensor that it is of.
  Slot tensor(const TensorType& type, bool is_dynamic, std::optional<Slot> view_of = {});
  Slot constant(const TensorType& type, const Bytes& bytes);
  // Whether a tensor is neither a view nor a constant.
  bool owns_memory(Slot slot) const;
  // Equal literals share a slot. A variable is an integer that an instruction writes.
  Slot literal(const Literal& value);
  Slot variable() { return add(Literal(int64_t{0})); }
  Slot integer_list(std::vector<Slot> items) { return add(List{std::move(items), false}); }
  Slot tensor_list(std::vector<Slot> items) { return add(List{std::move(items), true}); }

  // `name` is such as "aten::add.out".
  void call_kernel(const std::string& name, std::vector<Slot> arguments);
  void call_xnnpack(std::string payload, std::vector<Slot> arguments);

  // A method that only gives a number.
  void add_constant_method(std::string name, Literal value) {
    constant_methods_.emplace_back(std::move(name), std::move(value));
  }

  // The method is `forward`. The payloads are used up.
  std::string serialize();

  std::vector<Slot> inputs;
  std::vector<Slot> outputs;

 private:
  struct Tensor {
    TensorType type;
    bool is_dynamic;
    Slot owner;         // Of its memory.
    uint32_t constant;  // From 1.
    std::optional<uint64_t> offset;
  };
  struct List {
    std::vector<Slot> items;
    bool holds_tensors;
  };
  using Entry = std::variant<Literal, Tensor, List>;
  struct Instruction {
    bool is_delegate;
    int32_t target;
    std::vector<Slot> arguments;
  };
  class Serializer;

  Slot add(Entry entry);
  // Gives each tensor that owns memory its offset, and returns the arena's size.
  size_t plan_memory();

  std::vector<Entry> values_;
  std::map<Literal, Slot> literals_;
  std::vector<Instruction> instructions_;
  std::vector<std::string> operators_;
  std::vector<std::string> payloads_;
  std::string constants_;
  std::vector<uint64_t> constant_offsets_ = {0};
  std::vector<std::pair<std::string, Literal>> constant_methods_;
};

}  // namespace sprat::emit::pte
