// What an operator is: a name and a plain reference that defines its result. Its shape rule is the function
// that adds it to a graph, which checks the operands and works out the result's type.
#pragma once

#include <bit>
#include <span>
#include <string>

#include "base/status.h"
#include "graph/tensor_type.h"

namespace sprat {

// Attributes are plain structs without padding, so that they can be hashed, compared and stored in a program
// as bytes. Their fields are int64_t, Real, Shape and enums based on int64_t.
class Real {
 public:
  constexpr Real(double value = 0) : bits_(std::bit_cast<uint64_t>(value)) {}
  constexpr operator double() const { return std::bit_cast<double>(bits_); }
  constexpr float f32() const { return static_cast<float>(std::bit_cast<double>(bits_)); }

 private:
  uint64_t bits_;
};

struct NoAttrs {
  int64_t unused = 0;
};

inline constexpr size_t max_node_inputs = 16;

struct TensorView : TensorType {
  void* data = nullptr;

  template <class T>
  T* as() const {
    return static_cast<T*>(data);
  }
};

// The operands of a reference. The output overlaps no input, holds stale bytes, and has at least one element.
struct Call {
  const void* attributes;
  std::span<const TensorView> in;
  TensorView out;

  template <class Attrs>
  const Attrs& attrs() const {
    return *static_cast<const Attrs*>(attributes);
  }
};

struct Node;

struct Op {
  const char* name = nullptr;
  // Runs inside a session, so it allocates nothing and throws nothing. Null for a leaf, and for a view, whose
  // result is its input's bytes under another type.
  Status (*reference)(const Call&) = nullptr;
  // The attributes as text, and the multiply-adds. Both are optional.
  std::string (*describe)(const Node&) = nullptr;
  int64_t (*macs)(const Node&) = nullptr;
  // Elements that the reference visits, where that can far exceed the multiply-adds and the tensors' sizes.
  double (*visits)(const Node&) = nullptr;
};

}  // namespace sprat
