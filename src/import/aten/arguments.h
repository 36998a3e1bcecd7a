// The values that PyTorch's operators take and return.
#pragma once

#include <functional>
#include <variant>

#include "graph/graph.h"
#include "import/aten/types.h"
#include "ops/scalar.h"

namespace sprat::aten {

// A number that comes from a tensor's data: a value of rank 0, plus `offset`. Keeping the offset apart shows
// that a slice from `position` to `position + 4` has length 4 wherever it lies.
struct Symbol {
  Value value;  // int64, float64 or boolean.
  int64_t offset = 0;
};

// None, a number, a string, a tensor or a list. Asking for the wrong kind is a Failure.
class Item {
 public:
  using List = std::vector<Item>;

  Item() = default;
  Item(bool flag) : held_(flag) {}
  Item(int64_t integer) : held_(Dim(integer)) {}
  Item(Dim size) : held_(size) {}
  Item(double real) : held_(real) {}
  Item(Symbol symbol) : held_(symbol) {}
  Item(std::string text) : held_(std::move(text)) {}
  Item(Value tensor) : held_(tensor) {}
  Item(List items) : held_(std::move(items)) {}
  // GCC 12's copy constructor of this variant destroys garbage when an allocation fails. Its assignment is
  // sound.
  Item(const Item& other) { *this = other; }
  Item(Item&&) noexcept = default;
  Item& operator=(const Item&) = default;
  Item& operator=(Item&&) noexcept = default;
  ~Item() = default;

  bool is_none() const { return std::holds_alternative<std::monostate>(held_); }
  bool is_tensor() const { return std::holds_alternative<Value>(held_); }
  bool is_list() const { return std::holds_alternative<List>(held_); }
  bool is_number() const {
    return !is_none() && !is_tensor() && !is_list() && !std::holds_alternative<std::string>(held_);
  }
  const Symbol* symbol() const { return std::get_if<Symbol>(&held_); }
  // Whether it is an integer that comes from an open dimension.
  bool is_open() const { return std::holds_alternative<Dim>(held_) && std::get<Dim>(held_).is_open(); }
  // Whether it is this number, whatever the inputs' contents.
  bool equals(double number) const;

  // A tensor's dtype, or the widest of a number's kind.
  DType dtype() const;
  Value tensor() const;
  const List& list() const;
  const std::string& text() const;
  // A tensor or a number as a tensor, without reading any data.
  Value as_tensor(Graph& graph, DType dtype) const;

  // An integer that is to be a size or a position. It stays open, also if it is a Symbol.
  Dim size() const;
  // These four pin a size and read a Symbol, which makes the graph depend on its value.
  Item resolved() const;
  int64_t integer() const;
  double real() const;
  Scalar scalar() const;

 private:
  [[noreturn]] void fail_to_be(const char* wanted) const;

  std::variant<std::monostate, bool, Dim, double, Symbol, std::string, Value, List> held_;
};

// `torch.result_type`: a tensor with dimensions outranks one without, and that a number, unless the lower is
// of a higher kind (boolean, integer, float). Nones do not count.
DType result_type(const Item::List& operands);

// One call's arguments, in the order of the operator's schema and without `out`. Each is fetched when it is
// asked for, so one that a lowering ignores, such as scratch memory, is never read.
class Arguments {
 public:
  Arguments(Graph& target, size_t count, std::function<Item(size_t)> fetch)
      : graph(target), count_(count), fetch_(std::move(fetch)) {}

  size_t size() const { return count_; }
  // None beyond the last.
  Item operator[](size_t index) const { return index < count_ ? fetch_(index) : Item(); }
  bool has(size_t index) const { return !(*this)[index].is_none(); }

  Value tensor(size_t index) const { return (*this)[index].tensor(); }
  Value tensor_or_none(size_t index) const { return has(index) ? tensor(index) : Value(); }
  int64_t integer(size_t index) const { return (*this)[index].integer(); }
  int64_t integer(size_t index, int64_t absent) const { return has(index) ? integer(index) : absent; }
  Dim dim(size_t index) const { return (*this)[index].size(); }
  Dim dim(size_t index, Dim absent) const { return has(index) ? dim(index) : absent; }
  double real(size_t index) const { return (*this)[index].real(); }
  double real(size_t index, double absent) const { return has(index) ? real(index) : absent; }
  bool flag(size_t index, bool absent = false) const { return has(index) ? integer(index) != 0 : absent; }
  int64_t axis(size_t index, Value of) const { return wrap_axis(integer(index, 0), of.rank()); }
  // A list of integers. None is an empty list, and one integer a list of one.
  std::vector<int64_t> integers(size_t index) const;
  Shape shape(size_t index) const;
  // The same for sizes, which stay open.
  std::vector<Dim> sizes(size_t index) const;
  Dims dims(size_t index) const { return dims_from(sizes(index)); }
  // One integer for each of `count` spatial axes, from a list of that many, of one for all, or of none.
  Shape per_axis(size_t index, int count, const std::optional<Shape>& absent = {}) const;
  // A `dtype` argument, or else `result_dtype`, or else `absent`.
  DType dtype(size_t index, DType absent) const;

  Graph& graph;
  // Of the first result, where the file says. `out` variants have no other way to name a dtype.
  std::optional<DType> result_dtype;
  // Whether the first argument lies channels-last in the source runtime's memory.
  bool first_is_channels_last = false;
  bool first_has_known_layout = true;
  // Whether it is the real values of an eager-quantized tensor.
  bool first_is_quantized = false;

 private:
  size_t count_;
  std::function<Item(size_t)> fetch_;
};

}  // namespace sprat::aten
