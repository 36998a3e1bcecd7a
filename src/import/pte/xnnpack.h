// A part of a method that was exported for XNNPACK. Its payload is a graph of ordinary layers.
#pragma once

#include <functional>
#include <map>

#include "import/pte/program.h"

namespace sprat::pte {

namespace xnn {
struct PlainValue;
struct QuantizedValue;
struct Subgraph;
}  // namespace xnn

class XnnpackPayload {
 public:
  struct Declaration {
    const xnn::PlainValue* plain = nullptr;
    const xnn::QuantizedValue* quantized = nullptr;  // May be null.
  };

  // Verifies the tables and finds the constants, without reading them.
  XnnpackPayload(const Bytes& payload, const NamedData& named_data);

  static std::vector<std::string> known_nodes();
  // Node kinds such as `XNNConv2d`, with their counts.
  const std::map<std::string, int>& operators() const { return operators_; }
  const std::vector<std::string>& unsupported() const { return unsupported_; }
  const std::vector<std::string>& missing_data() const { return missing_data_; }
  // The least that its tables take in the file.
  size_t table_entries() const;
  bool writes_argument(size_t position) const { return outputs_.contains(position); }
  // The parameters of one of the call's arguments, if it holds codes.
  std::optional<Quant> quant_of_argument(size_t position) const;

  // Adds the nodes to the graph, and returns the arguments that they write, by position. Arguments are plain
  // tensors whose axes are in memory order. Half-precision ones come back as float32.
  using Outputs = std::vector<std::pair<size_t, Value>>;
  Outputs trace(Graph& graph, const std::function<Value(size_t position)>& input) const;

  const Declaration& declaration(uint32_t id) const;
  const Bytes& constant(uint32_t index) const;

 private:
  void find_constants(const Bytes& appended, const NamedData& named_data);

  Bytes tables_;
  const xnn::Subgraph* root_ = nullptr;
  std::unordered_map<uint32_t, Declaration> declarations_;
  std::map<size_t, uint32_t> inputs_;  // Position in the call to value id.
  std::map<size_t, uint32_t> outputs_;
  std::vector<Bytes> constants_;
  std::map<std::string, int> operators_;
  std::vector<std::string> unsupported_;
  std::vector<std::string> missing_data_;
};

}  // namespace sprat::pte
