// Reads the three containers that share ExecuTorch's tables: .pte, .ptd and .bpte.
#include "import/pte/program.h"

#include <algorithm>
#include <map>

#include "base/checked.h"
#include "import/aten/types.h"
#include "import/pte/flatbuffer.h"
#include "import/pte/number_kinds.h"
#include "import/pte/xnnpack.h"
#include "ops/layout.h"
#include "program_generated.h"

namespace sprat::pte {
namespace {

using Segments = flatbuffers::Vector<flatbuffers::Offset<wire::Segment>>;
using NamedSegments = flatbuffers::Vector<flatbuffers::Offset<wire::NamedSegment>>;

constexpr const char* damaged =
    "its tables do not verify. The file is cut off or damaged; copy or download it again";

// Many tables may point at one long list, so that a small file would unpack to a huge one. No exporter does
// that, and what is copied out of a file is therefore held to a few times its size.
class Allowance {
 public:
  explicit Allowance(const Bytes& file) : left_(4 * file.size()) {}

  void spend(size_t bytes) {
    require(bytes <= left_, "its tables repeat the same data far more often than an exporter would");
    left_ -= bytes;
  }
  std::string copy(const flatbuffers::String* text) {
    spend(text_of(text).size());
    return std::string(text_of(text));
  }
  template <class To, class From>
  std::vector<To> copy(const flatbuffers::Vector<From>* list, const Bytes& file) {
    spend(count_of(list) * sizeof(From));
    // The verifier does not check that 8-byte elements are aligned.
    const Bytes aligned = bytes_of(list, file).aligned(sizeof(From));
    return {aligned.as<From>().begin(), aligned.as<From>().end()};
  }

 private:
  size_t left_;
};

std::vector<Bytes> read_segments(const Segments* table, const Bytes& file, uint64_t base) {
  std::vector<Bytes> segments;
  for (const wire::Segment* segment : Each(table)) {
    if (segment->size() == 0) {
      segments.emplace_back();
      continue;
    }
    require(base != 0, "it has data segments, but no header that says where they start");
    const uint64_t start = segment->offset() > UINT64_MAX - base ? UINT64_MAX : base + segment->offset();
    segments.push_back(file.slice(start, segment->size(), "a data segment"));
  }
  return segments;
}

const Bytes& segment_at(const std::vector<Bytes>& segments, uint32_t index) {
  require(index < segments.size(), "segment {} does not exist; there are {}", index, segments.size());
  return segments[index];
}

Bytes tail_of(const Bytes& segment, uint64_t offset) {
  return segment.slice(offset, segment.size() - std::min<uint64_t>(offset, segment.size()), "a tensor");
}

void add_named_data(const NamedSegments* table, const std::vector<Bytes>& segments, Allowance& allowance,
                    NamedData& named) {
  for (const wire::NamedSegment* entry : Each(table)) {
    named.emplace(allowance.copy(entry->key()), segment_at(segments, entry->segment()));
  }
}

void read_data_file(const Bytes& file, NamedData& named) {
  if (file.size() < 12 || file.text().substr(4, 8) != "FT01FH01") {
    fail(Code::unknown_format, "this is not a .ptd file, which has FT01 at byte 4");
  }
  const auto base = file.read<uint64_t>(32, "the header");
  Allowance allowance(file);
  // The old layout has a fourth field, which the current one lacks.
  if (const auto* old = verified_root<wire::OldDataFile>(file);
      old != nullptr && old->segments() != nullptr) {
    const std::vector<Bytes> segments = read_segments(old->segments(), file, base);
    for (const wire::OldDataTensor* tensor : Each(old->tensors())) {
      named.emplace(allowance.copy(tensor->name()),
                    tail_of(segment_at(segments, tensor->segment()), tensor->offset()));
    }
    add_named_data(old->named_data(), segments, allowance, named);
    return;
  }
  const auto* root = verified_root<wire::DataFile>(file);
  require(root != nullptr, damaged);
  add_named_data(root->named_data(), read_segments(root->segments(), file, base), allowance, named);
}

// An absent order means row-major.
Shape read_order(const flatbuffers::Vector<uint8_t>* table, const Shape& shape) {
  const Shape natural = identity_order(shape.rank());
  if (count_of(table) == 0 || shape.rank() == 0) return natural;
  const Shape order = shape_of(table);
  require(std::ranges::is_permutation(order, natural), "dimension order {} does not fit shape {}", order,
          shape);
  return order;
}

// Sets the type and the order. Returns whether sprat has such a dtype.
template <class Table>
bool read_layout(const Table& stored, TensorSlot& tensor) {
  // Types 8 to 10 are pairs of types 5 to 7.
  tensor.complex = stored.scalar_type() >= 8 && stored.scalar_type() <= 10;
  const std::optional<DType> dtype =
      aten::dtype_of_scalar_type(stored.scalar_type() - (tensor.complex ? 3 : 0));
  tensor.type = {dtype.value_or(DType::uint8), shape_of(stored.sizes())};
  tensor.order = read_order(stored.dim_order(), tensor.type.shape);
  if (tensor.complex) {
    tensor.order.push_back(tensor.order.rank());
    tensor.type.shape.push_back(2);
  }
  checked_elements(tensor.type.shape);
  return dtype.has_value();
}

// No flag says that a file was exported with `share_mutable_buffers`. It shows as one more arena, which has
// the same size in every method that has instructions.
void mark_shared_arena(std::vector<Method>& methods) {
  constexpr uint32_t arena = 2;
  std::optional<int64_t> size;
  for (const Method& method : methods) {
    if (method.instructions.empty()) continue;
    if (method.arena_sizes.size() != arena + 1) return;
    if (size && *size != method.arena_sizes[arena]) return;
    size = method.arena_sizes[arena];
  }
  for (Method& method : methods) method.shared_arena = arena;
}

class ProgramReader {
 public:
  ProgramReader(const Bytes& file, const std::vector<Bytes>& data_files) : file_(file), allowance_(file) {
    uint64_t segment_base = 0;
    Bytes tables = file;
    if (file.size() >= 12 && file.text().substr(8, 2) == "eh") {
      tables = file.slice(0, file.read<uint64_t>(16, "the header"), "the program");
      segment_base = file.read<uint64_t>(24, "the header");
    }
    root_ = verified_root<wire::ProgramFile>(tables);
    require(root_ != nullptr, damaged);
    segments_ = read_segments(root_->segments(), file, segment_base);
    add_named_data(root_->named_data(), segments_, allowance_, program_.named_data);
    for (size_t i = 0; i < data_files.size(); ++i) {
      at_place(fmt::format("data file {}", i + 1),
               [&] { read_data_file(data_files[i], program_.named_data); });
    }
    if (root_->constants() != nullptr) constant_offsets_ = offsets_of(*root_->constants());
    if (count_of(root_->initial_states()) != 0) state_offsets_ = offsets_of(*root_->initial_states()->Get(0));
  }

  Program read() && {
    for (const wire::Plan* plan : Each(root_->plans())) {
      Method& method = program_.methods.emplace_back();
      method.name = allowance_.copy(plan->name());
      at_place(fmt::format("method '{}'", printable(method.name)), [&] { read_method(*plan, method); });
    }
    require(!program_.methods.empty(), "the program has no methods");
    mark_shared_arena(program_.methods);
    return std::move(program_);
  }

 private:
  std::vector<uint64_t> offsets_of(const wire::SegmentParts& parts) {
    return allowance_.copy<uint64_t>(parts.offsets(), file_);
  }

  void read_method(const wire::Plan& plan, Method& method) {
    slot_count_ = count_of(plan.slots());
    method.arena_sizes = allowance_.copy<int64_t>(plan.arena_sizes(), file_);
    method.slots.reserve(slot_count_);
    for (const wire::Slot* slot : Each(plan.slots())) method.slots.push_back(read_slot(*slot, method));
    for (const Slot& slot : method.slots) {
      if (const auto* list = std::get_if<SlotList>(&slot)) {
        for (const int32_t item : *list) require(!method.get<SlotList>(item), "a list holds a list");
      }
    }
    method.inputs = read_slots(plan.inputs());
    method.outputs = read_slots(plan.outputs());
    for (const wire::OperatorName* name : Each(plan.operators())) {
      const std::string overload = allowance_.copy(name->overload());
      method.operators.push_back(allowance_.copy(name->name()) + (overload.empty() ? "" : ".") + overload);
    }
    for (const wire::Backend* backend : Each(plan.backends()))
      method.delegates.push_back(read_delegate(*backend));
    for (const wire::Chain* chain : Each(plan.chains())) {
      const size_t first = method.instructions.size();
      for (const wire::Instruction* instruction : Each(chain->instructions())) {
        method.instructions.push_back(
            read_instruction(*instruction, method, first, count_of(chain->instructions())));
      }
    }
    settle_number_kinds(method);
  }

  int32_t checked_slot(int64_t slot, int64_t lowest = 0) const {
    require(slot >= lowest && slot < static_cast<int64_t>(slot_count_),
            "value {} does not exist; there are {}", slot, slot_count_);
    return static_cast<int32_t>(slot);
  }

  template <class T>
  SlotList read_slots(const flatbuffers::Vector<T>* table, int64_t lowest = 0) {
    SlotList slots;
    for (const T slot : allowance_.copy<T>(table, file_)) slots.push_back(checked_slot(slot, lowest));
    return slots;
  }

  Slot read_slot(const wire::Slot& slot, Method& method) {
    using enum wire::AnyValue;
    if (slot.value_type() == NONE || slot.value_type() == NoneValue) return {};
    require(slot.value() != nullptr, "a value is empty");
    switch (slot.value_type()) {
      case IntValue:
        return slot.value_as_IntValue()->value();
      case BoolValue:
        return slot.value_as_BoolValue()->value();
      case DoubleValue:
        return slot.value_as_DoubleValue()->value();
      case StringValue:
        return allowance_.copy(slot.value_as_StringValue()->value());
      case IntListValue:
        return read_slots(slot.value_as_IntListValue()->slots());
      case DoubleListValue:
        return allowance_.copy<double>(slot.value_as_DoubleListValue()->values(), file_);
      case BoolListValue:
        return allowance_.copy<bool>(slot.value_as_BoolListValue()->values(), file_);
      case TensorListValue:
        return read_slots(slot.value_as_TensorListValue()->slots());
      case OptionalTensorListValue:
        return read_slots(slot.value_as_OptionalTensorListValue()->slots(), no_slot);
      case TensorValue:
        return read_tensor(*slot.value_as_TensorValue(), method);
      default:
        fail(Code::unsupported, "it has a value of kind {}, which is newer than this version of sprat",
             static_cast<int>(slot.value_type()));
    }
  }

  std::unique_ptr<TensorSlot> read_tensor(const wire::TensorValue& stored, Method& method) {
    auto tensor = std::make_unique<TensorSlot>();
    if (!read_layout(stored, *tensor))
      method.unsupported_types.push_back(aten::name_of_scalar_type(stored.scalar_type()));
    require(stored.storage_offset() == 0 && stored.layout() == 0, "a tensor is not dense");
    tensor->dynamic = stored.dynamism() != 0;
    if (const wire::Allocation* place = stored.allocation(); place != nullptr && tensor->type.bytes() != 0) {
      require(place->offset_high() <= INT32_MAX, "a tensor lies outside its arena");
      tensor->address = {place->arena(), uint64_t{place->offset_high()} << 32 | place->offset_low()};
    }
    if (stored.extras() != nullptr) tensor->name = allowance_.copy(stored.extras()->name());
    if (stored.extras() != nullptr && stored.extras()->external() != 0) {
      const auto found = program_.named_data.find(tensor->name);
      if (found == program_.named_data.end()) {
        method.missing_data.push_back(tensor->name);
      } else {
        tensor->data = found->second;
      }
    } else if (stored.data_index() != 0) {
      tensor->data = tensor_data(stored.data_index(), stored.allocation() != nullptr);
    }
    if (tensor->data) tensor->data = tensor->data->slice(0, tensor->type.bytes(), "a constant tensor");
    return tensor;
  }

  // From the tensor's first byte to the end of whatever holds it: the file stores no length.
  Bytes tensor_data(uint32_t index, bool is_state) const {
    const std::vector<uint64_t>& offsets = is_state ? state_offsets_ : constant_offsets_;
    if (offsets.empty())
      return bytes_of(element(root_->inline_constants(), index, "constant")->bytes(), file_);
    require(index < offsets.size(), "constant {} does not exist; there are {}", index, offsets.size());
    const wire::SegmentParts* parts = is_state ? root_->initial_states()->Get(0) : root_->constants();
    return tail_of(segment_at(segments_, parts->segment()), offsets[index]);
  }

  Delegate read_delegate(const wire::Backend& backend) {
    Delegate delegate = {.backend = allowance_.copy(backend.id())};
    const auto& place = present<wire::PayloadReference>(backend.payload(), "a delegate's payload");
    delegate.payload =
        place.in_segment() != 0
            ? segment_at(segments_, place.index())
            : bytes_of(element(root_->inline_payloads(), place.index(), "payload")->bytes(), file_);
    for (const wire::CompileSpec* spec : Each(backend.specs())) {
      delegate.specs.emplace_back(allowance_.copy(spec->key()), bytes_of(spec->value(), file_));
    }
    if (delegate.backend == "XnnpackBackend") {
      auto& opened = payloads_[{delegate.payload.data(), delegate.payload.size()}];
      if (!opened) {
        opened = std::make_shared<XnnpackPayload>(delegate.payload, program_.named_data);
        allowance_.spend(8 * opened->table_entries());
      }
      delegate.xnnpack = opened;
    }
    return delegate;
  }

  // Jumps count from `first`, the start of their chain.
  Instruction read_instruction(const wire::Instruction& stored, const Method& method, size_t first,
                               size_t chain_length) {
    using Kind = Instruction::Kind;
    const auto call = [&](Kind kind, size_t targets) -> Instruction {
      const auto& table = present<wire::Call>(stored.action(), "a call");
      const auto target = static_cast<size_t>(table.target());
      require(target < targets, "a call names operator or delegate {}; there are {}", table.target(),
              targets);
      return {kind, target, read_slots(table.arguments())};
    };
    switch (stored.action_type()) {
      case wire::AnyInstruction::Kernel:
        return call(Kind::kernel, method.operators.size());
      case wire::AnyInstruction::Delegate:
        return call(Kind::delegate, method.delegates.size());
      case wire::AnyInstruction::Move: {
        const auto& move = present<wire::Move>(stored.action(), "a move");
        return {Kind::move, 0, {checked_slot(move.source()), checked_slot(move.destination())}};
      }
      case wire::AnyInstruction::JumpIfFalse: {
        const auto& jump = present<wire::JumpIfFalse>(stored.action(), "a jump");
        const auto destination = static_cast<size_t>(jump.destination());
        require(destination <= chain_length, "a jump leads to instruction {} of {}", jump.destination(),
                chain_length);
        return {Kind::jump_if_false, first + destination, {checked_slot(jump.condition())}};
      }
      case wire::AnyInstruction::Free:
        return {};
      default:
        fail(Code::unsupported, "it has an instruction of kind {}, which this version of sprat does not know",
             static_cast<int>(stored.action_type()));
    }
  }

  Bytes file_;
  Allowance allowance_;
  const wire::ProgramFile* root_ = nullptr;
  std::vector<Bytes> segments_;
  std::vector<uint64_t> constant_offsets_;
  std::vector<uint64_t> state_offsets_;
  size_t slot_count_ = 0;  // Of the method being read.
  std::map<std::pair<const std::byte*, size_t>, std::shared_ptr<const XnnpackPayload>> payloads_;
  Program program_;
};

Value bundled_value(Graph& graph, const wire::BundledValue& stored, const Bytes& file) {
  require(stored.value() != nullptr, "a test case has an empty value");
  if (const auto* integer = stored.value_as_IntValue()) return graph.scalar(integer->value());
  if (const auto* flag = stored.value_as_BoolValue()) return graph.scalar(flag->value());
  if (const auto* real = stored.value_as_DoubleValue()) return graph.scalar(real->value());
  const auto& tensor = present<wire::BundledTensor>(stored.value_as_BundledTensor(), "a test case's tensor");
  TensorSlot layout;
  if (!read_layout(tensor, layout)) {
    fail(Code::unsupported, "a test case has a {} tensor", aten::name_of_scalar_type(tensor.scalar_type()));
  }
  const Bytes bytes = bytes_of(tensor.bytes(), file).slice(0, layout.type.bytes(), "a test case's tensor");
  return constant_in_order(graph, layout.type, layout.order, bytes);
}

std::vector<Tensor> bundled_tensors(
    const flatbuffers::Vector<flatbuffers::Offset<wire::BundledValue>>* values, const Bytes& file,
    Allowance& allowance) {
  std::vector<Tensor> tensors;
  for (const wire::BundledValue* stored : Each(values)) {
    Graph graph;
    const Value value = bundled_value(graph, *stored, file);
    allowance.spend(value.type().bytes());
    const Buffer copy(value.type().bytes());
    std::ranges::copy(evaluate(value).as<std::byte>(), copy.data());
    tensors.push_back(Tensor::borrow(value.dtype(), value.shape(), copy.data(), copy.owner()));
  }
  return tensors;
}

}  // namespace

Program read_program(const Bytes& file, const std::vector<Bytes>& data_files) {
  return ProgramReader(file, data_files).read();
}

Bundle read_bundle(const Bytes& file) {
  const auto* root = verified_root<wire::BundleFile>(file);
  require(root != nullptr, damaged);
  Allowance allowance(file);
  Bundle bundle = {.program = bytes_of(root->program(), file).aligned(16)};
  for (const wire::BundledSuite* suite : Each(root->suites())) {
    std::vector<TestCase> cases;
    for (const wire::BundledCase* test : Each(suite->cases())) {
      cases.push_back({bundled_tensors(test->inputs(), file, allowance),
                       bundled_tensors(test->outputs(), file, allowance)});
    }
    bundle.suites.emplace_back(allowance.copy(suite->method()), std::move(cases));
  }
  return bundle;
}

Value constant_in_order(Graph& graph, const TensorType& type, const Shape& order, const Bytes& bytes) {
  return ops::transpose(graph.constant(type.with_shape(permuted(type.shape, order)), bytes),
                        inverse_order(order));
}

}  // namespace sprat::pte
