// What a .tflite file holds, checked as far as it can be without tracing. Views point into the file.
#pragma once

#include "import/import.h"
#include "import/step_budget.h"
#include "import/tflite/table.h"

namespace sprat::tflite {

// The schema's numbers for the element types that are no plain DType.
enum class Element { complex64 = 8, resource = 13, int4 = 17, int2 = 19, uint4 = 20 };

// What holds such elements: float32 for complex numbers, which get a last axis of 2; int8 for fewer bits;
// and int32 for the number of a resource variable. None if sprat has nothing for them.
std::optional<DType> dtype_of_element(Element element);
std::string name_of_element(Element element);

struct TensorSpec {
  std::string_view name;
  Element element = {};
  Shape shape;
  Shape signature;  // With -1 for an open dimension.
  bool is_variable = false;
  Bytes data;
  std::optional<Bytes> positions;  // If it is sparse, an int32 for each element of `data`.

  // Either one pair for all, or for each place along `axis`; or other tensors with a pair for each block.
  Numbers<float> scales;
  Numbers<int64_t> zero_points;
  int32_t axis = 0;
  struct Blocks {
    int32_t scales;
    int32_t zero_points;  // May be -1.
    int32_t size;
  };
  std::optional<Blocks> blocks;
  Quant quant;  // If it holds integers with one pair.

  std::string_view obstacle;  // What it has that sprat does not support.

  DType dtype() const;
};

struct Operation {
  std::string_view name;  // The builtin's, or the custom operator's.
  bool is_custom = false;
  std::vector<int32_t> inputs;  // -1 is an absent one.
  std::vector<int32_t> outputs;
  Table options;
  std::string_view custom_options;
  std::vector<int32_t> callees;  // The subgraphs that it runs.
};

struct Subgraph {
  std::vector<TensorSpec> tensors;
  std::vector<int32_t> inputs;
  std::vector<int32_t> outputs;
  std::vector<Operation> operations;
  bool has_state = false;  // A variable tensor or a resource of its own.
};

struct Signature {
  std::string_view name;
  int32_t subgraph = 0;
  std::vector<std::pair<int32_t, std::string_view>> tensor_names;  // Inputs first.
  size_t inputs = 0;
};

struct File {
  Bytes bytes;
  std::vector<Subgraph> subgraphs;
  std::vector<Signature> signatures;  // At least one.
  std::vector<std::pair<std::string_view, Bytes>> metadata;
  std::string_view description;
  bool follows_micro = false;  // Integers round as in TFLite Micro.

  // The subgraph and all that it may run, each once.
  std::vector<int32_t> reachable_from(int32_t subgraph, StepBudget& budget) const;
};

File read_file(const ImportRequest& request);

// Where each stored element of a sparse tensor lies in the dense one. The work comes out of `allowance`.
std::vector<int32_t> sparse_positions(const Table& sparsity, const Shape& shape, size_t stored,
                                      size_t& allowance);

// Gives the inputs and outputs of the first subgraph, in its order, what the file's metadata says of them.
void apply_metadata(const File& file, MethodInfo& method);

}  // namespace sprat::tflite
