// A method as a graph of few primitives. Each node yields one tensor, so a Value is a handle to a node.
// Operators are free functions in ops/ that add a node to their operands' graph. Dimensions may be open
// (dim.h): `dims` and `open_type` keep them so, while `shape`, `type` and `attrs` pin them.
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
#include <vector>

#include "base/bytes.h"
#include "graph/observation.h"
#include "graph/op.h"
#include "sprat/model_info.h"
#include "sprat/plan_info.h"

namespace sprat {

class Graph;
struct InlineBodies;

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

// A TensorType whose dimensions may be open.
struct OpenType {
  DType dtype;
  Dims shape;
  Quant quant;

  OpenType(DType element, const Dims& dims = {}, const Quant& codes = {})
      : dtype(element), shape(dims), quant(codes) {}
  OpenType(const TensorType& fixed) : OpenType(fixed.dtype, fixed.shape, fixed.quant) {}

  OpenType with_shape(const Dims& other) const { return {dtype, other, quant}; }
  TensorType hint() const { return {dtype, shape.hint(), quant}; }
  friend bool operator==(const OpenType& a, const OpenType& b) {
    return a.dtype == b.dtype && a.quant == b.quant && a.shape == b.shape;
  }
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
  DType dtype() const;
  const Quant& quant() const;
  const Dims& dims() const;
  int rank() const { return dims().rank(); }
  Dim elements() const { return dims().elements(); }
  bool is_empty() const;  // This puts a guard on a count.
  OpenType open_type() const { return {dtype(), dims(), quant()}; }
  const TensorType& type() const;
  const Shape& shape() const { return type().shape; }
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
  std::vector<int64_t> attributes;   // The bytes of the operator's attribute struct.
  std::vector<Dim> open_attributes;  // The same words if any is open, and otherwise empty.
  TensorType type;                   // This and `attributes` hold the sizes that the node was last bound to.
  Dims dims;
  bool open = false;    // Whether a dimension or an attribute is.
  size_t revision = 0;  // Counts the changes that binding has made.
  size_t id = 0;        // Position in order of creation.
  size_t layer = 0;     // Index of the name of the layer that it came from.
  int uses = 0;         // Readers, graph results included: exact after `schedule`, then an upper bound.
  bool constant = false;
  std::optional<size_t> observation;  // The one that looks at its contents.
  bool from_sizes = false;            // It would be constant if no dimension were open.
  Fingerprint fingerprint;            // Of the recipe of either kind.
  std::optional<Bytes> bytes;         // Of a constant leaf, and of a computed constant once it is known.

  template <class Attrs>
  const Attrs& attrs() const {
    for (const Dim word : open_attributes) word.pinned();
    return *reinterpret_cast<const Attrs*>(attributes.data());
  }
  Dim word(size_t index) const {
    return open_attributes.empty() ? attributes[index] : open_attributes[index];
  }
};

inline Graph& Value::graph() const { return *node_->graph; }
inline DType Value::dtype() const { return node_->type.dtype; }
inline const Quant& Value::quant() const { return node_->type.quant; }
inline const Dims& Value::dims() const { return node_->dims; }
inline bool Value::is_empty() const {
  if (node_->type.elements() == 0) return true;
  for (const Dim dim : node_->dims) {
    if (dim.is_open() && dim == 0) return true;
  }
  return false;
}
inline const TensorType& Value::type() const {
  if (node_->open) node_->dims.pinned();
  return node_->type;
}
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
extern const Op result_op;  // Of a sub-program.

// A tensor that a session keeps between calls. Methods that use the same key share it.
struct State {
  std::string key;
  Value before;   // What this call finds.
  Value after;    // What it leaves for the next; none if it only reads.
  Bytes initial;  // Empty means zeros.
  // It is one 64-bit word, which starts as the session's seed.
  bool starts_at_random = false;
};

// Thrown where tracing cannot go on without an observation, which is then the graph's last and has no
// contents. The session catches it, runs the graph that far, and traces again.
struct NeedsValue {
  Value value;
};

// What tracing may make up, where it has not been told what it observes. Guards catch a guess that mattered.
enum class Guesses {
  none,
  sizes,       // Counts, and the types of a sub-program's results.
  lists,       // Counts and short lists of integers, unlike each other. For a graph that is to be written.
  everything,  // For a graph that is not to run.
};

// What a trace is told besides its inputs' types. The same premises give the same graph.
struct Premises {
  std::vector<Bytes> observed;  // The contents of the values that it observes, in order.
  std::vector<bool> fixed;      // For the first symbols, whether each is to be pinned from the start.
  Guesses guesses = Guesses::none;
  size_t first_guess = 0;      // Each number gives other `lists`.
  bool raises_counts = false;  // Whether an observed count below 2 is traced as 2, and so stays open.
  bool subprograms = false;    // Without them, each branch is chosen and each loop unrolled.
};

// The longest list of integers whose elements may be open.
inline constexpr int64_t most_sizes = 64;

class Graph {
 public:
  explicit Graph(const Limits& limits = {}, Premises premises = {});
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  // The next symbol, with this size for now.
  Dim symbol(int64_t size);
  const std::shared_ptr<Symbols>& symbols() const { return symbols_; }

  Value input(const OpenType& type);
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
  Value add(const Op& op, std::vector<Value> operands, const OpenType& type, const Attrs& attrs = {}) {
    static_assert(std::has_unique_object_representations_v<Attrs> && sizeof(Attrs) % sizeof(int64_t) == 0);
    std::vector<int64_t> words(sizeof(Attrs) / sizeof(int64_t));
    std::memcpy(words.data(), &attrs, sizeof attrs);
    return add_node(op, std::move(operands), type, std::move(words));
  }
  // The same with attributes that may be open, given word by word.
  Value add_open(const Op& op, std::vector<Value> operands, const OpenType& type, std::vector<Dim> words);
  // For passes: the same operator and attributes as `like`, on other operands. Nothing is checked.
  Value add_like(Value like, std::vector<Value> operands, const OpenType& type);

  // The contents of a value that decides a shape or a branch. The graph is then good only for those
  // contents: sizes that they come from are pinned, and a value that comes from data is observed.
  Bytes read(Value value);
  // For a value that comes from data. A program stops to look at it, and then binds what follows.
  const Observation& observe(Value value);
  // The same for an int64 scalar that says how many of `most` things the data selects.
  Dim observe_count(Value count, Dim most);
  // For ops/control.h: stops to run a sub-program, and gives its results.
  std::vector<Value> call(Subprogram subprogram, const std::vector<Value>& operands,
                          const std::optional<std::vector<TensorType>>& likely_results);
  // Whether an observation was traced with other contents than it was told.
  bool has_guessed() const { return has_guessed_; }
  // Counts nodes that are traced besides this graph's own against the limit on nodes.
  void count_tracing(size_t nodes);
  size_t tracing_cost() const { return nodes_.size() + nodes_traced_again_; }

  // Brings an open node up to the symbols' values. Fails if it is then beyond a limit.
  void bind(Value node) const;
  bool has_open_nodes() const { return has_open_nodes_; }

  // Nodes added from now on belong to a new layer. Without a name from the file, give a stem such as "conv"
  // and `numbered`, and it becomes `conv_12`.
  void begin_layer(std::string name, bool numbered = false);
  void continue_layer(Value of) { layer_ = of->layer; }
  const std::string& layer_name(Value value) const { return layer_names_[value->layer]; }

  // The inputs, then every node that the observed values, the outputs and the states depend on, in
  // that order and operands first. Recounts `uses`.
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
  std::vector<Value> observed;  // Those of each observation in turn.
  std::vector<Observation> observations;
  bool allows_subprograms = false;
  bool is_body = false;  // Of a sub-program.
  // If set, the bodies of sub-programs are traced into this graph (ops/inline_bodies.h).
  std::shared_ptr<InlineBodies> inline_bodies;
  std::vector<Declined> declined;

 private:
  Value add_node(const Op& op, std::vector<Value> operands, const OpenType& type, std::vector<int64_t> words,
                 std::vector<Dim> open_words = {});
  // Makes a constant of a value that comes from sizes, by pinning them.
  static void close(Value value);
  // Adds an observation of these values. Its contents are told, or else `guess`.
  Observation& stop_at(Observation stop, const std::vector<Value>& values, const std::optional<Bytes>& guess);
  bool next_symbol_is_open() const;
  void count_operations(double count, const char* activity);

  Limits limits_;
  std::deque<Node> nodes_;
  std::vector<std::string> layer_names_ = {"input"};
  size_t layer_ = 0;
  Premises premises_;
  std::shared_ptr<Symbols> symbols_ = std::make_shared<Symbols>();
  bool has_open_nodes_ = false;
  bool has_guessed_ = false;
  size_t nodes_traced_again_ = 0;
  double operations_on_constants_ = 0;
  double table_bytes_ = 0;
};

// The multiply-adds and the elements that computing a node visits.
double operations_of(const Node& node);
// Fails if a run of so many is beyond the limit.
void check_operations(double count, const Limits& limits);

// The bytes of a constant, computed with the references if it is not a leaf. Small results are remembered.
Bytes evaluate(Value constant);

}  // namespace sprat
