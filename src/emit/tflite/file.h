// A .tflite file as it is built up operator by operator, and its bytes.
#pragma once

#include <map>
#include <variant>

#include "graph/graph.h"

namespace sprat::emit::tflite {

// A position in the subgraph's list of tensors.
using Index = int32_t;

// The schema's number for a dtype. uint4 stands for its INT4.
int8_t element_of(DType dtype);

struct Builtin {
  int32_t code;
  uint8_t options;  // The kind of its table of options.
  int32_t version = 1;
};

// The fields of a table of options, from the first. An empty one is left out.
using Options = std::vector<std::variant<std::monostate, int8_t, int32_t, float>>;

struct Tensor {
  std::string name;
  DType dtype = DType::float32;
  Shape shape;
  Shape signature = {};  // With -1 for each open dimension. Empty if none is open.
  // One pair for all, or a scale for each place along `axis` and no zero point.
  std::vector<float> scales = {};
  int32_t zero_point = 0;
  int32_t axis = 0;
  // Or the tensor that has a scale for each block of a row, and the blocks' size.
  std::optional<std::pair<Index, int32_t>> blocks = {};
  uint32_t buffer = 0;
};

class File {
 public:
  // A name that is taken gets a number.
  Index add_tensor(Tensor tensor);
  // Equal contents are stored once.
  uint32_t add_buffer(const Bytes& bytes);
  void add_operator(const Builtin& builtin, std::vector<Index> operands, std::vector<Index> results,
                    Options options = {});
  Tensor& tensor(Index index) { return tensors_[static_cast<size_t>(index)]; }
  std::string unique_name(const std::string& wanted);

  // The inputs and outputs also make up its one signature.
  std::string serialize() const;

  std::vector<Index> inputs;
  std::vector<Index> outputs;

 private:
  struct Operator {
    Builtin builtin;
    std::vector<Index> operands;
    std::vector<Index> results;
    Options options;
  };

  std::vector<Tensor> tensors_;
  std::vector<Operator> operators_;
  std::vector<Bytes> buffers_ = std::vector<Bytes>(1);
  std::map<Fingerprint, uint32_t> buffer_positions_;
  std::map<std::string, int> taken_;  // With the last number that was tried after each.
};

}  // namespace sprat::emit::tflite
