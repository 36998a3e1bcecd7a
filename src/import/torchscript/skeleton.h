// A body of a sub-program has a graph and a heap of its own, and only tensors pass between graphs. So a value
// crosses as a skeleton, which owns all but its tensors and varying numbers, and as a list of those.
#pragma once

#include <set>

#include "import/torchscript/datum.h"

namespace sprat::torchscript {

// What a tensor or a number is, besides its value.
struct Traits {
  static Traits of(Heap& heap, const Datum& leaf);
  Datum with_value(Heap& heap, Value value) const;

  bool is_tensor = false;
  TensorType type;  // Its likely sizes.
  std::optional<TensorType> codes = {};
  Tensor::Layout layout = Tensor::Layout::row_major;
  bool may_overlap = false;
};

struct Skeleton {
  enum class Kind { unset, fixed, text, global, module, collection, object, leaf };

  Kind kind = Kind::unset;
  Item fixed = {};        // None, or a number.
  std::string text = {};  // Also a global's name, a module's path or an object's class.
  Collection::Kind container = Collection::Kind::tuple;
  std::vector<Skeleton> parts = {};
  std::vector<Skeleton> keys = {};  // Or the names of an object's attributes.
  size_t leaf = 0;                  // The position in the list.
};

// Thrown for a value that cannot cross, and for two that differ in more than their leaves.
struct CannotCross {};

class Packer {
 public:
  explicit Packer(Heap& heap) : heap_(heap) {}

  // A tensor that it has met is the same leaf again. With `apart` it is not, and each number is a leaf too.
  Skeleton pack(const Datum& value, bool apart = false, int depth = 0);

  std::vector<Datum> leaves;

 private:
  Heap& heap_;
  std::map<const Tensor*, size_t> known_;
};

// `module_at` finds a module by its path. Lists and objects come back `stored` if they must not be changed.
struct Unpacker {
  Datum unpack(const Skeleton& skeleton) const;

  Heap& heap;
  std::function<Datum(const std::string& path)> module_at;
  std::span<const Datum> leaves;
  bool stored = false;
};

// Whether they are alike, but for what lies within them.
bool is_same_constant(const Skeleton& a, const Skeleton& b);
// Whether two values are one object, or the same number whatever the inputs are.
bool is_identical(const Datum& a, const Datum& b);

}  // namespace sprat::torchscript
