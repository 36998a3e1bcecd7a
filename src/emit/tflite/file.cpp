// Tables are written by the numbers of their fields, as the importer reads them.
#include "emit/tflite/file.h"

#include <flatbuffers/flatbuffers.h>

#include <algorithm>

namespace sprat::emit::tflite {
namespace {

using Place = flatbuffers::Offset<void>;
using Field = std::variant<std::monostate, int8_t, int32_t, float, Place>;

class TableWriter {
 public:
  TableWriter() { out_.ForceDefaults(true); }

  Place table(const std::vector<Field>& fields) {
    const flatbuffers::uoffset_t start = out_.StartTable();
    for (size_t i = 0; i < fields.size(); ++i) {
      const flatbuffers::voffset_t field =
          flatbuffers::FieldIndexToOffset(static_cast<flatbuffers::voffset_t>(i));
      if (const auto* byte = std::get_if<int8_t>(&fields[i])) out_.AddElement<int8_t>(field, *byte, 0);
      if (const auto* integer = std::get_if<int32_t>(&fields[i]))
        out_.AddElement<int32_t>(field, *integer, 0);
      if (const auto* real = std::get_if<float>(&fields[i])) out_.AddElement<float>(field, *real, 0);
      if (const auto* place = std::get_if<Place>(&fields[i])) out_.AddOffset(field, *place);
    }
    return {out_.EndTable(start)};
  }

  template <class T>
  Place vector(const std::vector<T>& items) {
    return out_.CreateVector(items).Union();
  }
  Place shape(const Shape& sizes) { return vector(std::vector<int32_t>(sizes.begin(), sizes.end())); }
  Place text(const std::string& letters) { return out_.CreateString(letters).Union(); }

  // Kernels read weights where they lie.
  Place buffer(const Bytes& bytes) {
    if (bytes.size() == 0) return table({});
    out_.ForceVectorAlignment(bytes.size(), 1, 16);
    return table({out_.CreateVector(bytes.as<uint8_t>().data(), bytes.size()).Union()});
  }

  Place tensor(const Tensor& own) {
    constexpr int8_t blockwise = 2;
    Place quantization;
    if (own.blocks) {
      quantization = table({{}, {}, {}, {}, blockwise, table({own.blocks->first, -1, own.blocks->second})});
    } else if (!own.scales.empty()) {
      quantization = table({{},
                            {},
                            vector(own.scales),
                            vector(std::vector<int64_t>(own.scales.size(), own.zero_point)),
                            {},
                            {},
                            own.axis});
    }
    const Place signature = own.signature.rank() == 0 ? Place() : shape(own.signature);
    constexpr int8_t has_rank = 1;
    return table({shape(own.shape),
                  element_of(own.dtype),
                  static_cast<int32_t>(own.buffer),
                  text(own.name),
                  quantization,
                  {},
                  {},
                  signature,
                  has_rank});
  }

  std::string finish(Place root) {
    out_.Finish(root, "TFL3");
    return {reinterpret_cast<const char*>(out_.GetBufferPointer()), out_.GetSize()};
  }

 private:
  flatbuffers::FlatBufferBuilder out_;
};

}  // namespace

int8_t element_of(DType dtype) {
  constexpr int8_t numbers[] = {0, 1, 18, 10, 9, 3, 7, 16, 2, 15, 4, 12, 6, 17};
  return numbers[static_cast<size_t>(dtype)];
}

std::string File::unique_name(const std::string& wanted) {
  std::string name = wanted;
  while (!taken_.emplace(name, 0).second) name = fmt::format("{}_{}", wanted, ++taken_[wanted]);
  return name;
}

Index File::add_tensor(Tensor tensor) {
  if (tensor.shape.elements() > INT32_MAX)
    fail(Code::limit_exceeded, "a tensor of shape {} is too large for a .tflite", tensor.shape);
  tensor.name = unique_name(tensor.name);
  tensors_.push_back(std::move(tensor));
  return static_cast<Index>(tensors_.size() - 1);
}

uint32_t File::add_buffer(const Bytes& bytes) {
  Fingerprint contents;
  contents.mix(bytes.data(), bytes.size());
  contents.mix(bytes.size());
  const auto [place, is_new] =
      buffer_positions_.try_emplace(contents, static_cast<uint32_t>(buffers_.size()));
  if (is_new) buffers_.push_back(bytes);
  return place->second;
}

void File::add_operator(const Builtin& builtin, std::vector<Index> operands, std::vector<Index> results,
                        Options options) {
  operators_.push_back({builtin, std::move(operands), std::move(results), std::move(options)});
}

std::string File::serialize() const {
  // A flatbuffer ends at 2 GB, and its tables need some room too.
  uint64_t size = uint64_t{tensors_.size()} * 1024;
  for (const Bytes& bytes : buffers_) size += bytes.size();
  for (const Tensor& each : tensors_)
    size += each.scales.size() * (sizeof(float) + sizeof(int64_t)) + each.name.size();
  if (size > INT32_MAX)
    fail(Code::unsupported, "it has more than the 2 GB that a .tflite holds. Quantize it, or write a .pte");

  TableWriter out;
  std::vector<Place> buffers;
  for (const Bytes& bytes : buffers_) buffers.push_back(out.buffer(bytes));
  std::vector<Place> tensors;
  for (const Tensor& each : tensors_) tensors.push_back(out.tensor(each));
  std::vector<Place> codes;
  std::vector<Place> operators;
  std::map<std::pair<int32_t, int32_t>, int32_t> code_positions;
  for (const auto& [builtin, operands, results, options] : operators_) {
    const auto [position, is_new] =
        code_positions.try_emplace({builtin.code, builtin.version}, static_cast<int32_t>(codes.size()));
    // Older readers know only a byte for the code.
    if (is_new)
      codes.push_back(
          out.table({static_cast<int8_t>(std::min(builtin.code, 127)), {}, builtin.version, builtin.code}));
    std::vector<Field> fields;
    for (const auto& option : options)
      fields.push_back(std::visit([](auto number) { return Field(number); }, option));
    const Place table = builtin.options == 0 ? Place() : out.table(fields);
    operators.push_back(out.table({position->second, out.vector(operands), out.vector(results),
                                   static_cast<int8_t>(builtin.options), table}));
  }
  const auto named = [&](const std::vector<Index>& ports) {
    std::vector<Place> entries;
    for (const Index port : ports)
      entries.push_back(out.table({out.text(tensors_[static_cast<size_t>(port)].name), port}));
    return out.vector(entries);
  };
  const Place signature = out.table({named(inputs), named(outputs), out.text("serving_default")});
  const Place subgraph = out.table({out.vector(tensors), out.vector(inputs), out.vector(outputs),
                                    out.vector(operators), out.text("main")});
  constexpr int32_t version = 3;
  return out.finish(out.table({version,
                               out.vector(codes),
                               out.vector(std::vector{subgraph}),
                               out.text("sprat"),
                               out.vector(buffers),
                               {},
                               {},
                               out.vector(std::vector{signature})}));
}

}  // namespace sprat::emit::tflite
