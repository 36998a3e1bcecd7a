// A method with every shape known, as a graph of few primitives. Each node yields one tensor, so a Value is a
// handle to a node. Operators are free functions in ops/ that add a node to their operands' graph.
//
// Nothing is folded eagerly. A node whose operands are all constant is itself constant and has a fingerprint
// of its recipe; its bytes are computed only when somebody asks. So passes still see how a weight was
// quantized, and a second plan finds packed weights by fingerprint without touching the file.
#pragma once

#include <compare>
#include <cstring>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <unordered_map>
#include <vector>

#include "base/bytes.h"
#include "graph/op.h"
#include "sprat/model_info.h"
#include "sprat/plan_info.h"

namespace sprat {

class Graph;

struct Fingerprint {
  uint64_t low = 0;
  uint64_t high = 0;

  void mix(const void* data, size_t size);
  template <class T>
  void mix(const T& plain) {
    mix(&plain, sizeof plain);
  }
  auto operator<=>(const Fingerprint&) const = default;
};

// A node's result. A default Value is "none", as for an absent bias.
class Value {
 public:
  Value() = default;
  explicit Value(Node* node) : node_(node) {}

  explicit operator bool() const { return node_ != nullptr; }
  Node* operator->() const { return node_; }
  Node& operator*() const { return *node_; }
  bool operator==(const Value&) const = default;

  Graph& graph() const;
  const TensorType& type() const;
  DType dtype() const { return type().dtype; }
  const Shape& shape() const { return type().shape; }
  int rank() const { return shape().rank(); }
  const Quant& quant() const { return type().quant; }
  bool is(const Op& op) const;
  bool is_constant() const;
  Value input(size_t index) const;
  template <class Attrs>
  const Attrs& attrs() const;

 private:
  Node* node_ = nullptr;
};

struct Node {
  Graph* graph = nullptr;
  const Op* op = nullptr;
  std::vector<Value> inputs;
  std::vector<int64_t> attributes;  // The bytes of the operator's attribute struct.
  TensorType type;
  size_t id = 0;     // Position in order of creation.
  size_t layer = 0;  // Index of the name of the layer that it came from.
  int uses = 0;      // Readers, graph results included: exact after `schedule`, then an upper bound.
  bool constant = false;
  Fingerprint fingerprint;     // Of a constant's recipe.
  std::optional<Bytes> bytes;  // Of a constant leaf, and of a computed constant once it is known.

  template <class Attrs>
  const Attrs& attrs() const {
    return *reinterpret_cast<const Attrs*>(attributes.data());
  }
};

inline Graph& Value::graph() const { return *node_->graph; }
inline const TensorType& Value::type() const { return node_->type; }
inline bool Value::is(const Op& op) const { return node_->op == &op; }
inline bool Value::is_constant() const { return node_->constant; }
inline Value Value::input(size_t index) const { return node_->inputs[index]; }
template <class Attrs>
const Attrs& Value::attrs() const {
  return node_->attrs<Attrs>();
}

// The leaves.
extern const Op input_op;
extern const Op constant_op;
extern const Op state_op;

// A tensor that a session keeps between calls. Methods that use the same key share it.
struct State {
  std::string key;
  Value before;   // What this call finds.
  Value after;    // What it leaves for the next; none if it only reads.
  Bytes initial;  // Empty means zeros.
  // It is one 64-bit word, which starts as the session's seed.
  bool starts_at_random = false;
};

// Thrown by `Graph::read`. The session catches it, runs the graph as far as `value`, and traces again.
struct NeedsValue {
  Value value;
};

class Graph {
 public:
  // `observed` answers `read` for the values that are not constant, in the order of their first reading.
  explicit Graph(const Limits& limits = {}, std::vector<Bytes> observed = {});
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  Value input(const TensorType& type);
  // `bytes` must be exactly the type's size. They are not copied unless misaligned.
  Value constant(const TensorType& type, const Bytes& bytes);
  template <class T>
  Value constant(const Shape& shape, const std::vector<T>& values) {
    return constant({dtype_of<T>(), shape}, Bytes::copy_of(values.data(), values.size() * sizeof(T)));
  }
  template <class T>
  Value scalar(T value) {
    return constant({dtype_of<T>(), {}}, Bytes::copy_of(&value, sizeof value));
  }
  // Returns the value that the state has when the call starts. Set `after` in `states` to write it.
  Value state(std::string key, const TensorType& type, Bytes initial = {});

  // For ops/: adds a node whose operands have been checked.
  template <class Attrs = NoAttrs>
  Value add(const Op& op, std::vector<Value> operands, const TensorType& type, const Attrs& attrs = {}) {
    static_assert(std::has_unique_object_representations_v<Attrs> && sizeof(Attrs) % sizeof(int64_t) == 0);
    std::vector<int64_t> words(sizeof(Attrs) / sizeof(int64_t));
    std::memcpy(words.data(), &attrs, sizeof attrs);
    return add_node(op, std::move(operands), type, std::move(words));
  }
  // For passes: the same operator and attributes as `like`, on other operands. Nothing is checked.
  Value add_like(Value like, std::vector<Value> operands, const TensorType& type);

  // The contents of a value that decides a shape or a branch. A constant is computed; anything else depends
  // on the inputs, and costs a run of the graph so far and a plan for each outcome.
  Bytes read(Value value);

  // Nodes added from now on belong to a new layer. Without a name from the file, give a stem such as "conv"
  // and `numbered`, and it becomes `conv_12`.
  void begin_layer(std::string name, bool numbered = false);
  void continue_layer(Value of) { layer_ = of->layer; }
  const std::string& layer_name(Value value) const { return layer_names_[value->layer]; }

  // The inputs, then every node that the outputs and states depend on, operands first. Recounts `uses`.
  std::vector<Value> schedule();
  size_t node_count() const { return nodes_.size(); }
  const Limits& limits() const { return limits_; }
  // Counts a constant that is about to be computed against the limit on operations.
  void charge(Value constant);
  // The same for a table of so many entries that an importer works out itself. The graph keeps those, so they
  // also count against the limit on bytes.
  void charge_table(double entries);

  std::vector<Value> inputs;
  std::vector<Value> outputs;
  std::vector<State> states;
  std::vector<Declined> declined;

 private:
  Value add_node(const Op& op, std::vector<Value> operands, const TensorType& type,
                 std::vector<int64_t> words);

  Limits limits_;
  std::deque<Node> nodes_;
  std::vector<std::string> layer_names_ = {"input"};
  size_t layer_ = 0;
  std::vector<Bytes> observed_;
  std::unordered_map<size_t, size_t> observation_of_;  // From a node's id to its place in `observed_`.
  size_t nodes_traced_again_ = 0;
  double operations_on_constants_ = 0;
  double table_bytes_ = 0;
};

// Fails if computing the nodes among these that are not constant takes more operations than the limit.
void check_operations(std::span<const Value> nodes, const Limits& limits);

// The bytes of a constant, computed with the references if it is not a leaf. Small results are remembered.
Bytes evaluate(Value constant);

}  // namespace sprat
