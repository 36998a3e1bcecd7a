#include "import/torchscript/pickle.h"

#include <algorithm>
#include <unordered_map>

#include "import/aten/compose.h"
#include "import/torchscript/complex.h"

namespace sprat::torchscript {
namespace {

using Kind = Collection::Kind;

constexpr std::pair<std::string_view, DType> storage_types[] = {
    {"torch.FloatStorage", DType::float32},        {"torch.DoubleStorage", DType::float64},
    {"torch.HalfStorage", DType::float16},         {"torch.BFloat16Storage", DType::bfloat16},
    {"torch.LongStorage", DType::int64},           {"torch.IntStorage", DType::int32},
    {"torch.ShortStorage", DType::int16},          {"torch.CharStorage", DType::int8},
    {"torch.ByteStorage", DType::uint8},           {"torch.BoolStorage", DType::boolean},
    {"torch.QInt8Storage", DType::int8},           {"torch.QUInt8Storage", DType::uint8},
    {"torch.QInt32Storage", DType::int32},         {"torch.ComplexFloatStorage", DType::float32},
    {"torch.ComplexDoubleStorage", DType::float64}};

// Each only tells Python the type of its first argument.
constexpr std::string_view type_tags[] = {
    "torch.jit._pickle.build_intlist",    "torch.jit._pickle.build_doublelist",
    "torch.jit._pickle.build_boollist",   "torch.jit._pickle.build_tensorlist",
    "torch.jit._pickle.restore_type_tag", "torch.device"};

constexpr std::string_view other_names[] = {
    "torch._utils._rebuild_tensor_v2", "torch._utils._rebuild_qtensor",
    "collections.OrderedDict",         "torch.per_tensor_affine",
    "torch.per_channel_affine",        "torch.per_channel_affine_float_qparams"};

const DType* storage_dtype(std::string_view name) {
  for (const auto& [known, dtype] : storage_types) {
    if (known == name) return &dtype;
  }
  return nullptr;
}

const std::string& name_in(const Datum& datum) {
  require(datum.global() != nullptr, "a value stands where a class or a function must");
  return *datum.global()->name;
}

class Unpickler {
 public:
  Unpickler(const Archive& archive, const std::string& name, Heap& heap, bool only_types)
      : archive_(archive),
        folder_(name + "/"),
        bytes_(archive.entry(name + ".pkl")),
        heap_(heap),
        only_types_(only_types) {}

  Datum run() {
    for (auto opcode = read<uint8_t>(); opcode != '.'; opcode = read<uint8_t>()) {
      heap_.spend(1);
      step(opcode);
    }
    return pop();
  }

 private:
  // Protocol 2, as far as PyTorch writes it.
  void step(uint8_t opcode) {
    switch (opcode) {
        // clang-format off
      case 0x80: read<uint8_t>(); return;
      case 'N': return push({});
      case 0x88: return push(Item(true));
      case 0x89: return push(Item(false));
      case 'K': return push(Item(int64_t{read<uint8_t>()}));
      case 'M': return push(Item(int64_t{read<uint16_t>()}));
      case 'J': return push(Item(int64_t{read<int32_t>()}));
      case 0x8a: return push(Item(read_long()));
      case 'G': return push(Item(std::bit_cast<double>(__builtin_bswap64(read<uint64_t>()))));
      case 'X': return push(heap_.text(std::string(read_text(read<uint32_t>()))));
      case '(': return marks_.push_back(stack_.size());
      case ')': return push(collection(Kind::tuple, {}));
      case 0x85: case 0x86: case 0x87: return push(collection(Kind::tuple, pop_several(opcode - 0x84U)));
      case 't': return push(collection(Kind::tuple, pop_to_mark()));
      case ']': return push(collection(Kind::list, {}));
      case '}': return push(collection(Kind::dict, {}));
      case 'a': return append(pop_several(1));
      case 'e': return append(pop_to_mark());
      case 's': return set_items(pop_several(2));
      case 'u': return set_items(pop_to_mark());
      case 'q': return remember(read<uint8_t>());
      case 'r': return remember(read<uint32_t>());
      case 'h': return recall(read<uint8_t>());
      case 'j': return recall(read<uint32_t>());
      case 'c': return push(read_global());
      case 'Q': return;  // A storage stays the tuple that names it.
      case 'R': return push(reduce(pop_several(2)));
      case 0x81: return push(new_object(pop_several(2)[0]));
      case 'b': return build(pop());
      // clang-format on
      default:
        fail(Code::invalid_model, "it has the opcode {:#04x}, which TorchScript never writes", opcode);
    }
  }

  std::string_view read_text(uint64_t size) {
    const std::string_view text = bytes_.slice(at_, size, "the pickle").text();
    at_ += size;
    return text;
  }

  template <class T>
  T read() {
    T value;
    std::memcpy(&value, read_text(sizeof value).data(), sizeof value);
    return value;
  }

  int64_t read_long() {
    const std::string_view digits = read_text(read<uint8_t>());
    require(digits.size() <= sizeof(int64_t), "it has an integer of {} bytes", digits.size());
    int64_t value = !digits.empty() && (digits.back() & 0x80) != 0 ? -1 : 0;
    std::memcpy(&value, digits.data(), digits.size());
    return value;
  }

  std::string read_line() {
    std::string line;
    for (char letter = read<char>(); letter != '\n'; letter = read<char>()) line += letter;
    return line;
  }

  Global read_global() {
    std::string name = read_line();
    name += "." + read_line();
    const bool known = name.starts_with("__torch__.") || storage_dtype(name) != nullptr ||
                       std::ranges::count(type_tags, name) != 0 || std::ranges::count(other_names, name) != 0;
    if (!known)
      fail(Code::unsupported, "it names '{}', which is not among the types that sprat reads",
           printable(name));
    return {heap_.text(std::move(name))};
  }

  void push(const Datum& datum) { stack_.push_back(datum); }

  Datum& top() {
    require(!stack_.empty(), "it takes a value from an empty stack");
    return stack_.back();
  }

  std::vector<Datum> pop_several(size_t count) {
    require(count <= stack_.size(), "it takes a value from an empty stack");
    std::vector<Datum> taken(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return taken;
  }

  Datum pop() { return pop_several(1)[0]; }

  std::vector<Datum> pop_to_mark() {
    require(!marks_.empty(), "it closes a list that it never opened");
    const size_t mark = marks_.back();
    marks_.pop_back();
    return pop_several(stack_.size() - mark);
  }

  void remember(uint32_t slot) { memo_[slot] = top(); }

  void recall(uint32_t slot) {
    require(memo_.contains(slot), "it recalls value {}, which it never stored", slot);
    push(memo_[slot]);
  }

  Collection* collection(Kind kind, std::vector<Datum> items) {
    Collection* made = heap_.collection(kind, std::move(items));
    made->stored = true;
    return made;
  }

  void append(const std::vector<Datum>& items) {
    Collection& list = top().as_collection();
    require(list.kind == Kind::list, "it appends to what is no list");
    list.items.insert(list.items.end(), items.begin(), items.end());
  }

  // A pickled dict has no key twice.
  void set_items(const std::vector<Datum>& pairs) {
    Collection& dict = top().as_collection();
    require(dict.kind == Kind::dict && pairs.size() % 2 == 0, "it sets keys of what is no dict");
    for (size_t i = 0; i < pairs.size(); ++i) (i % 2 == 0 ? dict.keys : dict.items).push_back(pairs[i]);
  }

  Object* new_object(const Datum& type) {
    require(name_in(type).starts_with("__torch__."), "'{}' is not a class of the archive", name_in(type));
    Object* object = heap_.object(type.global()->name);
    object->stored = true;
    return object;
  }

  void build(const Datum& state) {
    require(top().object() != nullptr, "it gives a state to what is no object");
    top().object()->state = state;
  }

  Datum reduce(const std::vector<Datum>& call) {
    const std::string& name = name_in(call[0]);
    if (name.starts_with("__torch__.")) {
      // A member of an enumeration, made from its value.
      Object* member = new_object(call[0]);
      member->attributes["value"] = {call[1].collection() != nullptr ? call[1].collection()->at(0) : call[1]};
      return member;
    }
    Collection& args = call[1].as_collection();
    if (std::ranges::count(type_tags, name) != 0) return args.at(0);
    if (name == "collections.OrderedDict") return collection(Kind::dict, {});
    require(name.starts_with("torch._utils._rebuild_"), "it calls '{}'", name);
    return rebuild_tensor(args, name.ends_with("qtensor"));
  }

  static Shape shape_in(const Datum& tuple) {
    std::vector<int64_t> dims;
    for (const Datum& dim : tuple.as_collection().items) dims.push_back(dim.integer());
    return aten::shape_from(dims);
  }

  // (storage, offset, shape, strides, ...), where the storage is ("storage", type, key, device, elements).
  Tensor* rebuild_tensor(Collection& args, bool quantized) {
    Collection& storage = args.at(0).as_collection();
    const DType* dtype = storage_dtype(name_in(storage.at(1)));
    require(dtype != nullptr, "'{}' is no storage", name_in(storage.at(1)));
    const int64_t parts = name_in(storage.at(1)).starts_with("torch.Complex") ? 2 : 1;
    TensorType type = {*dtype, shape_in(args.at(2))};
    Shape strides = shape_in(args.at(3));
    if (parts == 2) {
      for (int64_t& stride : strides) stride = checked_mul(stride, 2);
      type.shape = aten::joined(type.shape, Shape{2});
      strides = aten::joined(strides, Shape{1});
    }
    checked_elements(type.shape);
    require(strides.rank() == type.shape.rank(), "shape {} has {} strides", type.shape, strides.rank());
    bool dense = true;
    for (int axis = 0; axis < strides.rank(); ++axis)
      dense &= type.shape[axis] == 1 || strides[axis] == dense_strides(type.shape)[axis];

    Value value;
    if (only_types_ || type.elements() == 0) {
      value = ops::full(heap_.graph, type, 0);
    } else {
      const auto width = static_cast<int64_t>(byte_size(*dtype));
      const Bytes bytes = storage_bytes(storage, width * parts);
      const int64_t offset = checked_mul(args.at(1).integer(), parts);
      const TensorType whole = {*dtype, {static_cast<int64_t>(bytes.size()) / width}};
      value = dense ? heap_.graph.constant(type,
                                           bytes.slice(checked_mul(offset, width), type.bytes(), "a tensor"))
                    : ops::strided(heap_.graph.constant(whole, bytes), type.shape, strides, offset);
    }
    Tensor* tensor = quantized    ? with_scales(value, args.at(4).as_collection())
                     : parts == 2 ? tensor_of(heap_, Complex::from_pairs(value))
                                  : heap_.tensor(value);
    tensor->layout = dense ? Tensor::Layout::row_major : Tensor::Layout::unknown;
    tensor->stored = true;
    if (!only_types_ && type.elements() > 0) {
      const auto [first, added] = storages_.emplace(storage.at(2).as_text(), tensor);
      if (!added) tensor->perhaps_share(*first->second);
    }
    return tensor;
  }

  Bytes storage_bytes(Collection& storage, int64_t width) {
    const std::string name = folder_ + storage.at(2).as_text();
    const Bytes& bytes = archive_.entry(name);
    const int64_t size = checked_mul(storage.at(4).integer(), width);
    require(static_cast<uint64_t>(size) == bytes.size(), "the storage '{}' should have {} bytes, but has {}",
            printable(name), size, bytes.size());
    return bytes;
  }

  // (scheme, scale, zero point), or (scheme, scales, zero points, axis).
  Tensor* with_scales(Value codes, Collection& parameters) {
    if (name_in(parameters.at(0)) == "torch.per_tensor_affine") {
      const Quant quant =
          aten::checked_quant(heap_.item_of(parameters.at(1)).real(), parameters.at(2).integer());
      const Value tagged = ops::retag(codes, quant);
      Tensor* tensor = heap_.tensor(ops::dequantize(tagged));
      tensor->codes = tagged.type();
      return tensor;
    }
    const auto per_channel = [&](int64_t position) {
      return aten::along_axis(parameters.at(position).as_tensor().read(),
                              aten::wrap_axis(parameters.at(3).integer(), codes.rank()), codes.rank());
    };
    const Value scales = ops::cast(per_channel(1), DType::float32);
    const Value zero_points = per_channel(2);
    if (!is_float(zero_points.dtype())) return heap_.tensor(ops::dequantize_axis(codes, scales, zero_points));
    // Embedding tables have zero points that are not whole.
    const Value steps = ops::binary(Binary::subtract, ops::cast(codes, DType::float32),
                                    ops::cast(zero_points, DType::float32));
    return heap_.tensor(ops::binary(Binary::multiply, steps, scales));
  }

  const Archive& archive_;
  std::string folder_;
  const Bytes& bytes_;
  Heap& heap_;
  bool only_types_;
  uint64_t at_ = 0;
  std::vector<Datum> stack_;
  std::vector<size_t> marks_;
  std::unordered_map<uint32_t, Datum> memo_;
  std::unordered_map<std::string, Tensor*> storages_;  // The first tensor in each.
};

}  // namespace

Datum unpickle(const Archive& archive, const std::string& name, Heap& heap, bool only_types) {
  return at_place(name + ".pkl", [&] { return Unpickler(archive, name, heap, only_types).run(); });
}

}  // namespace sprat::torchscript
