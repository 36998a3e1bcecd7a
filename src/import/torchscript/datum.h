// The values of TorchScript's code and of its pickles.
#pragma once

#include <deque>
#include <map>

#include "import/aten/arguments.h"
#include "import/step_budget.h"
#include "import/torchscript/tensors.h"

namespace sprat::torchscript {

using aten::Item;

struct Collection;
struct Object;

// A dotted name that is no variable, such as `torch.add` or a class.
struct Global {
  const std::string* name;
};

// What follows from the inputs while a method is explored without any.
struct Unknown {
  int input = -1;           // The first input that it was computed from.
  bool same_shape = false;  // As that input's.
  bool may_be_none = false;
  const void* memory = nullptr;  // Of the module's tensor that it may be a view of.
};

// Cheap to copy: what is large or can change lives in the Heap. Its Item is None or a number.
class Datum {
 public:
  Datum() = default;
  Datum(Item scalar) : held_(std::move(scalar)) {}
  Datum(const std::string* text) : held_(text) {}
  Datum(Tensor* tensor) : held_(tensor) {}
  Datum(Collection* collection) : held_(collection) {}
  Datum(Object* object) : held_(object) {}
  Datum(Global global) : held_(global) {}
  Datum(Unknown unknown) : held_(unknown) {}

  // What stands in a variable that no way through the code reads.
  static Datum unset();
  bool is_unset() const { return global() != nullptr && global()->name == unset().global()->name; }

  // Each is null for a value of another kind.
  const Item* scalar() const { return std::get_if<Item>(&held_); }
  const Global* global() const { return std::get_if<Global>(&held_); }
  const Unknown* unknown() const { return std::get_if<Unknown>(&held_); }
  const std::string* text() const { return pointer<const std::string>(); }
  Tensor* tensor() const { return pointer<Tensor>(); }
  Collection* collection() const { return pointer<Collection>(); }
  Object* object() const { return pointer<Object>(); }

  bool is_none() const { return scalar() != nullptr && scalar()->is_none(); }
  bool is_number() const { return scalar() != nullptr && scalar()->is_number(); }
  // The same, but a number from data that the graph has looked at already is a size or a plain number. What
  // is decided by it then needs no further stop.
  Datum as_known() const;
  // Whether it is a tensor, or a number that may differ between calls.
  bool varies() const {
    return tensor() != nullptr || (is_number() && (scalar()->symbol() != nullptr || scalar()->is_open()));
  }
  // Also if it is a collection that was changed in a branch on an Unknown.
  bool is_unknown() const;
  // Python's `is`, but equal numbers and strings are the same.
  bool is(const Datum& other) const;

  // These fail for a value of another kind.
  int64_t integer() const;
  const std::string& as_text() const;
  Tensor& as_tensor() const;
  Collection& as_collection() const;

 private:
  template <class T>
  T* pointer() const {
    T* const* found = std::get_if<T*>(&held_);
    return found == nullptr ? nullptr : *found;
  }

  std::variant<Item, const std::string*, Tensor*, Collection*, Object*, Global, Unknown> held_;
};

struct Collection {
  enum class Kind { tuple, list, dict };

  // Fails if there is no such position. A negative one counts from the end.
  Datum& at(int64_t position);

  Kind kind = Kind::tuple;
  std::vector<Datum> items;
  std::vector<Datum> keys;  // One for each item of a dict or of a named tuple.
  bool stored = false;      // It belongs to the module, and so outlives the call.
  bool uncertain = false;   // It was changed in a branch on an Unknown.
};

struct Object {
  struct Attribute {
    Datum value;
    bool was_read = false;
  };

  const std::string* type = nullptr;
  std::optional<std::string>
      path;  // From the top module, such as `layer1.0.conv1`, once it has been reached.
  std::map<std::string, Attribute, std::less<>> attributes;
  std::optional<Datum> state;  // As pickled, until it has been turned into attributes.
  bool stored = false;
};

// Owns the values of one trace, so that they may form cycles, and bounds the work and memory that it takes.
class Heap {
 public:
  explicit Heap(Graph& target) : graph(target) {}

  // Fails once the steps are used up. A step stands for some tens of bytes or nanoseconds.
  void spend(size_t steps) { budget_.spend(steps); }

  const std::string* text(std::string text);
  // For a text that shows the present values of open sizes. Most are messages of errors that are never
  // raised, so those are pinned only once `settled` looks at it.
  const std::string* text(std::string text, std::vector<Dim> shown);
  const std::string& settled(const Datum& text);
  Tensor* tensor(Value value);
  Object* object(const std::string* type);
  Collection* collection(Collection::Kind kind, std::vector<Datum> items = {});

  // Python's `==`.
  bool equal(const Datum& a, const Datum& b, int depth = 0);
  // Where a key is among `keys`, or their count.
  size_t position_of(const Datum& key, const std::vector<Datum>& keys);
  void set_item(Collection& dict, const Datum& key, const Datum& value);

  // As an operator's argument. Packed weights are the tuple that was pickled for them.
  Item item_of(const Datum& datum, int depth = 0);
  // A tensor's, or a number's of rank 0.
  Value value_of(const Datum& datum);

  Graph& graph;

 private:
  StepBudget budget_{graph.limits(), 8, "the code runs for the steps of"};
  std::deque<std::string> texts_;
  std::map<const std::string*, std::vector<Dim>> shown_sizes_;
  std::deque<Tensor> tensors_;
  std::deque<Object> objects_;
  std::deque<Collection> collections_;
};

}  // namespace sprat::torchscript
