#include "emit/pte/program.h"

#include <algorithm>
#include <numeric>

#include "plan/arena.h"
#include "program_generated.h"

namespace sprat::emit::pte {
namespace {

namespace wire = sprat::pte::wire;
using flatbuffers::Offset;

constexpr size_t segment_alignment = 128;
// XNNPACK's kernels read up to this far past a tensor's end.
constexpr size_t overread = 128;

constexpr size_t next_multiple(size_t size, size_t of) { return (size + of - 1) / of * of; }

// ExecuTorch's spelling of a flat tuple of so many tensors.
std::string tuple_of(size_t count) {
  std::string sizes;
  std::string leaves;
  for (size_t i = 0; i < count; ++i) {
    sizes += "#1";
    leaves += i == 0 ? "$" : ",$";
  }
  return fmt::format("T{}{}({})", count, sizes, leaves);
}

}  // namespace

int8_t scalar_type_of(DType dtype) {
  constexpr int8_t numbers[] = {6, 5, 15, 7, 1, 0, 2, 27, 3, 28, 4, 29, 11};
  if (dtype == DType::uint4) fail(Code::unsupported, "a .pte has no tensors of uint4");
  return numbers[static_cast<size_t>(dtype)];
}

void align(std::string& bytes, size_t multiple) { bytes.resize(next_multiple(bytes.size(), multiple)); }

Slot Program::add(Entry entry) {
  values_.push_back(std::move(entry));
  return static_cast<Slot>(values_.size() - 1);
}

Slot Program::tensor(const TensorType& type, bool is_dynamic, std::optional<Slot> view_of) {
  double elements = 1;
  for (const int64_t dim : type.shape) elements *= static_cast<double>(std::max<int64_t>(dim, 1));
  if (elements > INT32_MAX) {
    fail(Code::limit_exceeded,
         "a tensor could be as large as {}, which ExecuTorch does not take. Give smaller sizes with --shape",
         type.shape);
  }
  const Slot owner = view_of ? std::get<Tensor>(values_[static_cast<size_t>(*view_of)]).owner
                             : static_cast<Slot>(values_.size());
  return add(Tensor{type, is_dynamic, owner, 0, {}});
}

Slot Program::constant(const TensorType& type, const Bytes& bytes) {
  const Slot slot = tensor(type, false);
  align(constants_, 16);
  std::get<Tensor>(values_.back()).constant = static_cast<uint32_t>(constant_offsets_.size());
  constant_offsets_.push_back(constants_.size());
  constants_ += bytes.text();
  return slot;
}

bool Program::owns_memory(Slot slot) const {
  const auto& tensor = std::get<Tensor>(values_[static_cast<size_t>(slot)]);
  return tensor.owner == slot && tensor.constant == 0;
}

Slot Program::literal(const Literal& value) {
  // No order holds a NaN, and -0 is not 0.
  if (std::holds_alternative<double>(value)) return add(value);
  const auto found = literals_.find(value);
  return found != literals_.end() ? found->second : literals_[value] = add(value);
}

void Program::call_kernel(const std::string& name, std::vector<Slot> arguments) {
  const auto index = static_cast<int32_t>(std::ranges::find(operators_, name) - operators_.begin());
  if (index == std::ssize(operators_)) operators_.push_back(name);
  instructions_.push_back({false, index, std::move(arguments)});
}

void Program::call_xnnpack(std::string payload, std::vector<Slot> arguments) {
  instructions_.push_back({true, static_cast<int32_t>(payloads_.size()), std::move(arguments)});
  payloads_.push_back(std::move(payload));
}

// The inputs are the first step's, and the outputs the last's.
size_t Program::plan_memory() {
  std::vector<std::vector<Slot>> steps = {inputs};
  for (const Instruction& instruction : instructions_) steps.push_back(instruction.arguments);
  steps.push_back(outputs);
  std::vector<size_t> last_step(values_.size());
  for (size_t step = 0; step < steps.size(); ++step) {
    std::vector<Slot> owners;
    for (const Slot argument : steps[step]) {
      const auto* list = std::get_if<List>(&values_[static_cast<size_t>(argument)]);
      for (const Slot slot : list != nullptr ? list->items : std::vector{argument}) {
        const auto* tensor = std::get_if<Tensor>(&values_[static_cast<size_t>(slot)]);
        if (tensor == nullptr || !owns_memory(tensor->owner)) continue;
        if (std::ranges::count(owners, tensor->owner) == 0) owners.push_back(tensor->owner);
        last_step[static_cast<size_t>(tensor->owner)] = step;
      }
    }
    steps[step] = std::move(owners);
  }
  ArenaLayout arena;
  const auto room = [](const Tensor& tensor) { return std::max<size_t>(tensor.type.bytes(), 1); };
  for (size_t step = 0; step < steps.size(); ++step) {
    for (const Slot slot : steps[step]) {
      Tensor& tensor = std::get<Tensor>(values_[static_cast<size_t>(slot)]);
      if (!tensor.offset) tensor.offset = arena.take(room(tensor));
    }
    for (const Slot slot : steps[step]) {
      const Tensor& tensor = std::get<Tensor>(values_[static_cast<size_t>(slot)]);
      if (last_step[static_cast<size_t>(slot)] == step)
        arena.give_back(static_cast<size_t>(*tensor.offset), room(tensor));
    }
  }
  return arena.bytes() + overread;
}

class Program::Serializer {
 public:
  // `segments` are the offsets and sizes of the constants and then of each payload.
  std::string tables(const Program& program, size_t arena_bytes,
                     const std::vector<std::pair<size_t, size_t>>& segments) {
    std::vector<Offset<wire::Plan>> plans = {
        plan("forward", program, {0, static_cast<int64_t>(arena_bytes)})};
    for (const auto& [name, value] : program.constant_methods_) {
      Program constant;
      constant.outputs = {constant.literal(value)};
      plans.push_back(plan(name, constant, {0}));
    }
    std::vector<Offset<wire::Segment>> places;
    for (const auto& [offset, size] : segments) places.push_back(wire::CreateSegment(out_, offset, size));
    const std::vector<Offset<wire::Blob>> no_blobs;
    const auto constants = wire::CreateSegmentPartsDirect(out_, 0, &program.constant_offsets_);
    out_.Finish(wire::CreateProgramFileDirect(out_, 0, &plans, &no_blobs, &no_blobs, &places, constants),
                "ET12");
    return {reinterpret_cast<const char*>(out_.GetBufferPointer()), out_.GetSize()};
  }

 private:
  template <class Table>
  Offset<wire::Slot> slot(wire::AnyValue kind, Offset<Table> table) {
    return wire::CreateSlot(out_, kind, table.Union());
  }

  Offset<wire::Slot> value(const Literal& literal) {
    using wire::AnyValue;
    if (const auto* integer = std::get_if<int64_t>(&literal))
      return slot(AnyValue::IntValue, wire::CreateIntValue(out_, *integer));
    if (const auto* real = std::get_if<double>(&literal))
      return slot(AnyValue::DoubleValue, wire::CreateDoubleValue(out_, *real));
    if (const auto* flag = std::get_if<bool>(&literal))
      return slot(AnyValue::BoolValue, wire::CreateBoolValue(out_, *flag));
    if (const auto* text = std::get_if<std::string>(&literal))
      return slot(AnyValue::StringValue, wire::CreateStringValueDirect(out_, text->c_str()));
    return slot(AnyValue::NoneValue, wire::CreateNoneValue(out_));
  }

  Offset<wire::Slot> value(const List& list) {
    if (list.holds_tensors)
      return slot(wire::AnyValue::TensorListValue, wire::CreateTensorListValueDirect(out_, &list.items));
    const std::vector<int64_t> items(list.items.begin(), list.items.end());
    return slot(wire::AnyValue::IntListValue, wire::CreateIntListValueDirect(out_, &items));
  }

  Offset<wire::Slot> value(const Tensor& tensor) {
    const std::vector<int32_t> sizes(tensor.type.shape.begin(), tensor.type.shape.end());
    std::vector<uint8_t> order(sizes.size());
    std::iota(order.begin(), order.end(), uint8_t{0});
    Offset<wire::Allocation> place;
    if (tensor.offset)
      place = wire::CreateAllocation(out_, 1, static_cast<uint32_t>(*tensor.offset),
                                     static_cast<uint32_t>(*tensor.offset >> 32));
    return slot(wire::AnyValue::TensorValue,
                wire::CreateTensorValueDirect(out_, scalar_type_of(tensor.type.dtype), 0, &sizes, &order,
                                              tensor.constant, place, 0, tensor.is_dynamic ? 1 : 0));
  }

  Offset<wire::Plan> plan(const std::string& name, const Program& program,
                          const std::vector<int64_t>& arenas) {
    std::vector<Offset<wire::Slot>> slots;
    for (const Entry& entry : program.values_)
      slots.push_back(std::visit([&](const auto& each) { return value(each); }, entry));
    std::vector<Offset<wire::Instruction>> instructions;
    for (const auto& [is_delegate, target, arguments] : program.instructions_) {
      const auto kind = is_delegate ? wire::AnyInstruction::Delegate : wire::AnyInstruction::Kernel;
      instructions.push_back(
          wire::CreateInstruction(out_, kind, wire::CreateCallDirect(out_, target, &arguments).Union()));
    }
    const std::vector chains = {
        wire::CreateChainDirect(out_, &program.inputs, &program.outputs, &instructions)};
    std::vector<Offset<wire::OperatorName>> operators;
    for (const std::string& full : program.operators_) {
      const size_t dot = full.find('.');
      operators.push_back(
          wire::CreateOperatorNameDirect(out_, full.substr(0, dot).c_str(), full.c_str() + dot + 1));
    }
    std::vector<Offset<wire::Backend>> backends;
    const std::vector<Offset<wire::CompileSpec>> no_specs;
    for (uint32_t i = 0; i < program.payloads_.size(); ++i)
      backends.push_back(wire::CreateBackendDirect(out_, "XnnpackBackend",
                                                   wire::CreatePayloadReference(out_, 1, i + 1), &no_specs));
    // The arguments are a tuple, and then no keywords.
    const std::string arguments =
        fmt::format("T2#{}#0({},D0())", program.inputs.size(), tuple_of(program.inputs.size()));
    const std::string results = program.outputs.size() == 1 ? "$" : tuple_of(program.outputs.size());
    return wire::CreatePlanDirect(
        out_, name.c_str(), wire::CreateContainersDirect(out_, arguments.c_str(), results.c_str()), &slots,
        &program.inputs, &program.outputs, &chains, &operators, &backends, &arenas);
  }

  flatbuffers::FlatBufferBuilder out_;
};

std::string Program::serialize() {
  constants_.append(overread, '\0');
  std::vector<std::string*> contents = {&constants_};
  for (std::string& payload : payloads_) contents.push_back(&payload);
  std::vector<std::pair<size_t, size_t>> segments;
  size_t end = 0;
  for (const std::string* segment : contents) {
    segments.emplace_back(next_multiple(end, segment_alignment), segment->size());
    end = segments.back().first + segment->size();
  }
  const std::string tables = Serializer().tables(*this, plan_memory(), segments);

  // The header lies inside the flatbuffer, after the offset of its root and its identifier.
  constexpr uint32_t header_size = 32;
  const size_t program_size = tables.size() + header_size;
  const size_t base = next_multiple(program_size, segment_alignment);
  std::string file;
  file.reserve(base + end);
  append_number(file, flatbuffers::ReadScalar<uint32_t>(tables.data()) + header_size);
  file += "ET12eh00";
  append_number(file, header_size);
  for (const uint64_t number : {program_size, base, end}) append_number(file, number);
  file.append(tables, 8);
  for (std::string* segment : contents) {
    align(file, segment_alignment);
    file += std::exchange(*segment, {});
  }
  return file;
}

}  // namespace sprat::emit::pte
