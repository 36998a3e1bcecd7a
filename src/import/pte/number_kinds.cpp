#include "import/pte/number_kinds.h"

#include <algorithm>

namespace sprat::pte {
namespace {

// `slots` are the arguments and then the result. None for an operator that gives no number.
Slot result_of(const Method& method, std::string_view name, std::span<const int32_t> slots) {
  if (name == "aten::_local_scalar_dense" && method.tensor(slots[0]) != nullptr) {
    const DType dtype = method.tensor(slots[0])->type.dtype;
    return is_float(dtype) ? Slot(0.0) : dtype == DType::boolean ? Slot(false) : Slot(int64_t{0});
  }
  constexpr std::string_view prefix = "executorch_prim::";
  if (!name.starts_with(prefix)) return {};
  name = name.substr(prefix.size(), name.find('.') - prefix.size());
  const auto is_one_of = [name](std::initializer_list<std::string_view> names) {
    return std::ranges::count(names, name) != 0;
  };
  if (is_one_of({"eq", "ge", "gt", "le", "lt", "sym_not"})) return false;
  if (is_one_of({"sym_float", "truediv"})) return 0.0;
  if (is_one_of({"ceil", "round", "sym_int", "trunc"})) return {};
  const auto is_real = [&](int32_t slot) { return method.get<double>(slot) != nullptr; };
  return std::ranges::any_of(slots.first(slots.size() - 1), is_real) ? Slot(0.0) : Slot();
}

}  // namespace

void settle_number_kinds(Method& method) {
  for (const Instruction& instruction : method.instructions) {
    const SlotList& slots = instruction.slots;
    if (slots.size() < 2 || method.get<int64_t>(slots.back()) == nullptr) continue;
    Slot kind;
    if (instruction.kind == Instruction::Kind::kernel) {
      kind = result_of(method, method.operators[instruction.target], slots);
    } else if (instruction.kind == Instruction::Kind::move && method.get<double>(slots[0]) != nullptr) {
      kind = 0.0;
    }
    if (!std::holds_alternative<std::monostate>(kind)) method.slots[slots.back()] = std::move(kind);
  }
}

}  // namespace sprat::pte
