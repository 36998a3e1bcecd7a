// The numbers in calls on tables are those of the schema's fields.
#include "import/tflite/file.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/checked.h"
#include "import/names.h"

namespace sprat::tflite {
namespace {

// In the order of their codes.
constexpr std::string_view builtin_names =
    "ADD AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEPTH_TO_SPACE DEQUANTIZE EMBEDDING_LOOKUP "
    "FLOOR FULLY_CONNECTED HASHTABLE_LOOKUP L2_NORMALIZATION L2_POOL_2D LOCAL_RESPONSE_NORMALIZATION "
    "LOGISTIC LSH_PROJECTION LSTM MAX_POOL_2D MUL RELU RELU_N1_TO_1 RELU6 RESHAPE RESIZE_BILINEAR RNN "
    "SOFTMAX SPACE_TO_DEPTH SVDF TANH CONCAT_EMBEDDINGS SKIP_GRAM CALL CUSTOM EMBEDDING_LOOKUP_SPARSE PAD "
    "UNIDIRECTIONAL_SEQUENCE_RNN GATHER BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND TRANSPOSE MEAN SUB DIV SQUEEZE "
    "UNIDIRECTIONAL_SEQUENCE_LSTM STRIDED_SLICE BIDIRECTIONAL_SEQUENCE_RNN EXP TOPK_V2 SPLIT LOG_SOFTMAX "
    "DELEGATE BIDIRECTIONAL_SEQUENCE_LSTM CAST PRELU MAXIMUM ARG_MAX MINIMUM LESS NEG PADV2 GREATER "
    "GREATER_EQUAL LESS_EQUAL SELECT SLICE SIN TRANSPOSE_CONV SPARSE_TO_DENSE TILE EXPAND_DIMS EQUAL "
    "NOT_EQUAL LOG SUM SQRT RSQRT SHAPE POW ARG_MIN FAKE_QUANT REDUCE_PROD REDUCE_MAX PACK LOGICAL_OR "
    "ONE_HOT LOGICAL_AND LOGICAL_NOT UNPACK REDUCE_MIN FLOOR_DIV REDUCE_ANY SQUARE ZEROS_LIKE FILL "
    "FLOOR_MOD RANGE RESIZE_NEAREST_NEIGHBOR LEAKY_RELU SQUARED_DIFFERENCE MIRROR_PAD ABS SPLIT_V UNIQUE "
    "CEIL REVERSE_V2 ADD_N GATHER_ND COS WHERE RANK ELU REVERSE_SEQUENCE MATRIX_DIAG QUANTIZE "
    "MATRIX_SET_DIAG ROUND HARD_SWISH IF WHILE NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 SCATTER_ND "
    "SELECT_V2 DENSIFY SEGMENT_SUM BATCH_MATMUL PLACEHOLDER_FOR_GREATER_OP_CODES CUMSUM CALL_ONCE "
    "BROADCAST_TO RFFT2D CONV_3D IMAG REAL COMPLEX_ABS HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT "
    "HASHTABLE_SIZE REDUCE_ALL CONV_3D_TRANSPOSE VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE BROADCAST_ARGS "
    "RANDOM_STANDARD_NORMAL BUCKETIZE RANDOM_UNIFORM MULTINOMIAL GELU DYNAMIC_UPDATE_SLICE RELU_0_TO_1 "
    "UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_SUM ATAN2 UNSORTED_SEGMENT_MIN SIGN "
    "BITCAST BITWISE_XOR RIGHT_SHIFT STABLEHLO_LOGISTIC STABLEHLO_ADD STABLEHLO_DIVIDE STABLEHLO_MULTIPLY "
    "STABLEHLO_MAXIMUM STABLEHLO_RESHAPE STABLEHLO_CLAMP STABLEHLO_CONCATENATE STABLEHLO_BROADCAST_IN_DIM "
    "STABLEHLO_CONVOLUTION STABLEHLO_SLICE STABLEHLO_CUSTOM_CALL STABLEHLO_REDUCE STABLEHLO_ABS "
    "STABLEHLO_AND STABLEHLO_COSINE STABLEHLO_EXPONENTIAL STABLEHLO_FLOOR STABLEHLO_LOG STABLEHLO_MINIMUM "
    "STABLEHLO_NEGATE STABLEHLO_OR STABLEHLO_POWER STABLEHLO_REMAINDER STABLEHLO_RSQRT STABLEHLO_SELECT "
    "STABLEHLO_SUBTRACT STABLEHLO_TANH STABLEHLO_SCATTER STABLEHLO_COMPARE STABLEHLO_CONVERT "
    "STABLEHLO_DYNAMIC_SLICE STABLEHLO_DYNAMIC_UPDATE_SLICE STABLEHLO_PAD STABLEHLO_IOTA "
    "STABLEHLO_DOT_GENERAL STABLEHLO_REDUCE_WINDOW STABLEHLO_SORT STABLEHLO_WHILE STABLEHLO_GATHER "
    "STABLEHLO_TRANSPOSE DILATE STABLEHLO_RNG_BIT_GENERATOR REDUCE_WINDOW STABLEHLO_COMPOSITE "
    "STABLEHLO_SHIFT_LEFT STABLEHLO_CBRT STABLEHLO_CASE";

constexpr std::string_view element_names =
    "float32 float16 int32 uint8 int64 string bool int16 complex64 int8 float64 complex128 uint64 resource "
    "variant uint32 uint16 int4 bfloat16 int2 uint4 float8_e4m3fn float8_e5m2";

Shape shape_from(const Numbers<int32_t>& dims) {
  if (dims.size() > Shape::max_rank)
    fail(Code::limit_exceeded, "it has {} dimensions, and sprat's limit is {}", dims.size(), Shape::max_rank);
  Shape shape;
  for (size_t axis = 0; axis < dims.size(); ++axis) shape.push_back(dims[axis]);
  return shape;
}

class FileReader {
 public:
  explicit FileReader(const ImportRequest& request)
      : limits_(request.limits),
        file_{.bytes = request.file, .follows_micro = request.rounding == TfliteRounding::tflite_micro},
        model_(Table::root_of(request.file.text())),
        allowance_(2 * request.file.size()) {}

  File read() {
    constexpr int32_t schema_version = 3;
    if (model_.integer(0) != schema_version) {
      fail(Code::unsupported, "its schema has version {}, and sprat reads version {}", model_.integer(0),
           schema_version);
    }
    require(model_.count(2) > 0, "the file has no graph");
    for (size_t i = 0; i < model_.count(2); ++i)
      file_.subgraphs.push_back(read_subgraph(entry(model_, 2, i)));
    file_.description = model_.text(3);
    for (size_t i = 0; i < model_.count(6); ++i) {
      const Table item = entry(model_, 6, i);
      file_.metadata.emplace_back(item.text(0), buffer(item.number<uint32_t>(1)));
    }
    for (size_t i = 0; i < model_.count(7); ++i)
      file_.signatures.push_back(read_signature(entry(model_, 7, i)));
    // LiteRT runs the first subgraph when no signature is named.
    const auto is_main = [](const Signature& signature) { return signature.subgraph == 0; };
    if (std::ranges::none_of(file_.signatures, is_main)) file_.signatures.push_back({"forward"});
    const auto main = std::ranges::find_if(file_.signatures, is_main);
    std::rotate(file_.signatures.begin(), main, main + 1);
    return std::move(file_);
  }

 private:
  // Offsets can lead to the same bytes any number of times, and each visit makes a copy.
  void spend(size_t bytes) {
    require(bytes <= allowance_, "the file is damaged: it describes more than its bytes could hold");
    allowance_ -= bytes;
  }

  Table entry(const Table& table, int field, size_t index) {
    spend(16);
    return table.element(field, index);
  }

  // A large file keeps its buffers after the flatbuffer.
  Bytes buffer(uint32_t index) const {
    if (index == 0 && model_.count(4) == 0) return {};
    const Table table = model_.element(4, index);
    if (const auto offset = table.number<uint64_t>(1); offset > 1)
      return file_.bytes.slice(offset, table.number<uint64_t>(2), "a buffer");
    const std::string_view data = table.text(0);
    if (data.empty()) return {};
    return file_.bytes.slice(static_cast<uint64_t>(data.data() - file_.bytes.text().data()), data.size(),
                             "a buffer");
  }

  static void read_quantization(const Table& table, TensorSpec& tensor) {
    constexpr int blockwise = 2;
    const std::optional<DType> dtype = dtype_of_element(tensor.element);
    if (!dtype || is_float(*dtype) || dtype == DType::boolean) return;
    tensor.scales = table.numbers<float>(2);
    tensor.zero_points = table.numbers<int64_t>(3);
    tensor.axis = table.integer(6);
    if (table.byte(4) == blockwise) {
      const Table blocks = table.table(5);
      tensor.blocks = {blocks.integer(0), blocks.integer(1), blocks.integer(2)};
    } else if (table.byte(4) != 0) {
      tensor.obstacle = "custom or multi-axis quantization";
    } else if (tensor.scales.size() == 1 && std::isnormal(tensor.scales[0]) && tensor.scales[0] > 0 &&
               *dtype <= DType::int32) {
      const int64_t zero_point = tensor.zero_points.size() == 0 ? 0 : tensor.zero_points[0];
      const CodeRange range = code_range(*dtype);
      require(zero_point > INT32_MIN && zero_point >= range.min && zero_point <= range.max,
              "its zero point {} is no {}", zero_point, *dtype);
      tensor.quant = {tensor.scales[0], static_cast<int32_t>(zero_point)};
    }
  }

  TensorSpec read_tensor(const Table& table) {
    TensorSpec tensor = {.name = table.text(3),
                         .element = static_cast<Element>(table.byte(1)),
                         .shape = shape_from(table.numbers<int32_t>(0)),
                         .signature = shape_from(table.numbers<int32_t>(7)),
                         .is_variable = table.flag(5),
                         .data = buffer(table.number<uint32_t>(2))};
    checked_elements(tensor.shape);
    if (tensor.signature.rank() != tensor.shape.rank()) tensor.signature = tensor.shape;
    for (int axis = 0; axis < tensor.shape.rank(); ++axis)
      tensor.signature[axis] = tensor.signature[axis] < 0 ? -1 : tensor.shape[axis];
    read_quantization(table.table(4), tensor);
    if (table.integer(10) != 0) tensor.obstacle = "weights in another file";
    if (const Table sparsity = table.table(6); sparsity && dtype_of_element(tensor.element)) {
      const size_t stored = tensor.data.size() / byte_size(tensor.dtype());
      const std::vector<int32_t> positions = sparse_positions(sparsity, tensor.shape, stored, allowance_);
      tensor.positions = Bytes::copy_of(positions.data(), positions.size() * sizeof(int32_t));
    }
    return tensor;
  }

  std::vector<int32_t> tensors_in(const Table& table, int field, const Subgraph& subgraph,
                                  int32_t least = 0) {
    spend(table.numbers<int32_t>(field).bytes.size());
    std::vector<int32_t> indices = table.numbers<int32_t>(field).copy();
    for (const int32_t index : indices) {
      require(index >= least && index < std::ssize(subgraph.tensors),
              "tensor {} does not exist; there are {}", index, subgraph.tensors.size());
    }
    return indices;
  }

  int32_t checked_subgraph(int32_t index) const {
    require(index >= 0 && static_cast<size_t>(index) < model_.count(2), "subgraph {} does not exist", index);
    return index;
  }

  Operation read_operation(const Table& table, const Subgraph& subgraph) {
    const Table code = model_.element(1, table.number<uint32_t>(0));
    // Codes outgrew their first field, and many writers set only one of the two.
    const auto builtin = static_cast<size_t>(std::max(code.integer(3), code.byte(0)));
    Operation operation = {.name = builtin < names_.size() ? names_[builtin] : "a newer builtin",
                           .inputs = tensors_in(table, 1, subgraph, -1),
                           .outputs = tensors_in(table, 2, subgraph),
                           .options = table.byte(11) != 0  ? table.table(12)
                                      : table.byte(3) != 0 ? table.table(4)
                                                           : Table(),
                           .custom_options = table.text(5)};
    const auto calls = [&](int field) {
      operation.callees.push_back(checked_subgraph(operation.options.integer(field)));
    };
    const std::string_view name = operation.name;
    if (name == "IF" || name == "WHILE" || name == "CALL_ONCE") calls(0);
    if (name == "IF" || name == "WHILE" || name == "STABLEHLO_COMPOSITE") calls(1);
    if (name != "CUSTOM") return operation;
    operation.is_custom = true;
    operation.name = code.text(1);
    if (const auto offset = table.number<uint64_t>(9); offset > 1)
      operation.custom_options = bytes_at(file_.bytes.text(), offset, table.number<uint64_t>(10));
    return operation;
  }

  Subgraph read_subgraph(const Table& table) {
    if (std::max(table.count(0) / 4, table.count(3)) > limits_.max_nodes)
      fail(Code::limit_exceeded, "the graph has more than {} nodes, the limit", limits_.max_nodes);
    Subgraph subgraph;
    for (size_t i = 0; i < table.count(0); ++i) {
      const Table tensor = entry(table, 0, i);
      try {
        subgraph.tensors.push_back(read_tensor(tensor));
      } catch (Failure& failure) {
        failure.add_place(fmt::format("tensor {}", i));
        throw;
      }
      subgraph.has_state |= tensor.flag(5) || subgraph.tensors.back().element == Element::resource;
    }
    subgraph.inputs = tensors_in(table, 1, subgraph);
    subgraph.outputs = tensors_in(table, 2, subgraph);
    for (size_t i = 0; i < table.count(3); ++i)
      subgraph.operations.push_back(read_operation(entry(table, 3, i), subgraph));
    return subgraph;
  }

  Signature read_signature(const Table& table) {
    Signature signature = {
        .name = table.text(2), .subgraph = checked_subgraph(table.integer(4)), .inputs = table.count(0)};
    for (const int side : {0, 1}) {
      for (size_t i = 0; i < table.count(side); ++i) {
        const Table pair = entry(table, side, i);
        signature.tensor_names.emplace_back(pair.integer(1), pair.text(0));
      }
    }
    return signature;
  }

  const Limits& limits_;
  File file_;
  Table model_;
  size_t allowance_;
  std::vector<std::string_view> names_ = words_of(builtin_names);
};

}  // namespace

std::optional<DType> dtype_of_element(Element element) {
  using enum DType;
  constexpr std::optional<DType> dtypes[] = {float32, float16, int32,  uint8,   int64,    {},     boolean,
                                             int16,   float32, int8,   float64, {},       uint64, int32,
                                             {},      uint32,  uint16, int8,    bfloat16, int8,   int8};
  const auto index = static_cast<size_t>(element);
  return index < std::size(dtypes) ? dtypes[index] : std::nullopt;
}

std::string name_of_element(Element element) {
  const std::vector<std::string_view> names = words_of(element_names);
  const auto index = static_cast<size_t>(element);
  return index < names.size() ? std::string(names[index]) : fmt::format("type {}", index);
}

DType TensorSpec::dtype() const {
  const std::optional<DType> held = dtype_of_element(element);
  if (!held) fail(Code::unsupported, "tensors of {} are not supported", name_of_element(element));
  return *held;
}

std::vector<int32_t> File::reachable_from(int32_t subgraph, StepBudget& budget) const {
  std::vector<int32_t> found = {subgraph};
  std::set<int32_t> seen = {subgraph};
  for (size_t i = 0; i < found.size(); ++i) {
    const Subgraph& own = subgraphs[found[i]];
    budget.spend(1 + own.operations.size() + own.tensors.size() + own.inputs.size() + own.outputs.size());
    for (const Operation& operation : own.operations) {
      for (const int32_t callee : operation.callees) {
        if (seen.insert(callee).second) found.push_back(callee);
      }
    }
  }
  return found;
}

File read_file(const ImportRequest& request) { return FileReader(request).read(); }

}  // namespace sprat::tflite
