// A .pte file as plain data. Reading it checks every index, so its users need not.
#pragma once

#include <compare>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

#include "base/bytes.h"
#include "graph/graph.h"
#include "sprat/model_info.h"

namespace sprat::pte {

// Where ExecuTorch's memory plan puts a tensor.
struct Address {
  uint32_t arena = 0;
  uint64_t offset = 0;

  auto operator<=>(const Address&) const = default;
};

struct TensorSlot {
  TensorType type;  // The logical shape; upper bounds if `dynamic`.
  Shape order;      // The axes as they lie in memory, outermost first.
  bool dynamic = false;
  bool complex = false;  // `type` and `order` then have one more axis, for the two parts.
  std::optional<Address> address;
  std::optional<Bytes> data;  // A constant's, or with an address, a state's first value.
  std::string name;           // Only some states and external constants have one.
};

inline constexpr int32_t no_slot = -1;

// Lists of integers and of tensors name other slots, which are never lists.
using SlotList = std::vector<int32_t>;

// One entry of a method's table of values, which its instructions read and overwrite.
using Slot = std::variant<std::monostate, bool, int64_t, double, std::string, SlotList, std::vector<double>,
                          std::vector<bool>, std::unique_ptr<TensorSlot>>;

struct Instruction {
  enum class Kind { kernel, delegate, move, jump_if_false, nothing };
  Kind kind = Kind::nothing;
  size_t target = 0;  // The operator, the delegate, or the instruction to jump to.
  SlotList slots;     // A call's arguments, a move's source and destination, or a jump's condition.
};

class XnnpackPayload;

struct Delegate {
  std::string backend;
  Bytes payload;
  std::vector<std::pair<std::string, Bytes>> specs;
  std::shared_ptr<const XnnpackPayload> xnnpack;  // Null for other backends.
};

struct Method {
  std::string name;
  std::vector<Slot> slots;
  SlotList inputs;
  SlotList outputs;
  std::vector<Instruction> instructions;
  std::vector<std::string> operators;  // Such as `aten::add.out`.
  std::vector<Delegate> delegates;
  std::vector<int64_t> arena_sizes;
  std::optional<uint32_t> shared_arena;   // The one whose state all methods have in common.
  std::vector<std::string> missing_data;  // Names of constants that no data file holds.
  std::vector<std::string> unsupported_types;

  template <class T>
  const T* get(int32_t slot) const {
    return slot == no_slot ? nullptr : std::get_if<T>(&slots[static_cast<size_t>(slot)]);
  }
  // Null if the slot holds something else.
  const TensorSlot* tensor(int32_t slot) const {
    const auto* held = get<std::unique_ptr<TensorSlot>>(slot);
    return held == nullptr ? nullptr : held->get();
  }
};

// Blobs by key, from the program and its .ptd files.
using NamedData = std::unordered_map<std::string, Bytes>;

struct Program {
  std::vector<Method> methods;
  NamedData named_data;
};

Program read_program(const Bytes& file, const std::vector<Bytes>& data_files);

// A .bpte file: a whole .pte, and test cases by method name.
struct Bundle {
  Bytes program;
  std::vector<std::pair<std::string, std::vector<TestCase>>> suites;
};

Bundle read_bundle(const Bytes& file);

// A constant whose bytes lie in `order`, as a value of its logical shape.
Value constant_in_order(Graph& graph, const TensorType& type, const Shape& order, const Bytes& bytes);

}  // namespace sprat::pte
