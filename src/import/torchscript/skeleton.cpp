#include "import/torchscript/skeleton.h"

#include "import/aten/compose.h"

namespace sprat::torchscript {

using PartKind = Skeleton::Kind;

Traits Traits::of(Heap& heap, const Datum& leaf) {
  const Tensor* tensor = leaf.tensor();
  if (tensor == nullptr) return {false, {leaf.scalar()->dtype()}};
  const Value value = heap.value_of(leaf);
  return {true, {value.dtype(), value.dims().hint()}, tensor->codes, tensor->layout, tensor->may_overlap};
}

Datum Traits::with_value(Heap& heap, Value value) const {
  if (!is_tensor) return aten::number_of(value);
  Tensor* tensor = heap.tensor(value);
  tensor->codes = codes;
  tensor->layout = layout;
  tensor->may_overlap = may_overlap;
  return tensor;
}

Skeleton Packer::pack(const Datum& value, bool apart, int depth) {
  constexpr int deepest = 8;
  heap_.spend(1);
  if (depth > deepest || value.is_unknown()) throw CannotCross();
  if (value.is_unset()) return {};
  if (value.text() != nullptr) return {.kind = PartKind::text, .text = heap_.settled(value)};
  if (value.global() != nullptr) return {.kind = PartKind::global, .text = *value.global()->name};
  if (const Collection* whole = value.collection()) {
    Skeleton made = {.kind = PartKind::collection, .container = whole->kind};
    for (const Datum& item : whole->items) made.parts.push_back(pack(item, apart, depth + 1));
    for (const Datum& key : whole->keys) {
      if (made.keys.emplace_back(pack(key, false, depth + 1)).kind == PartKind::leaf) throw CannotCross();
    }
    return made;
  }
  if (const Object* object = value.object()) {
    if (object->stored && object->path) return {.kind = PartKind::module, .text = *object->path};
    if (object->state) throw CannotCross();
    Skeleton made = {.kind = PartKind::object, .text = *object->type};
    for (const auto& [name, attribute] : object->attributes) {
      made.keys.push_back({.kind = PartKind::text, .text = name});
      made.parts.push_back(pack(attribute.value, apart, depth + 1));
    }
    return made;
  }
  if (const Item* scalar = value.scalar()) {
    if (scalar->is_none() || (!apart && !value.varies())) return {PartKind::fixed, *scalar};
  } else if (value.tensor()->imaginary) {
    throw CannotCross();
  } else if (!apart) {
    const auto [known, added] = known_.emplace(value.tensor(), leaves.size());
    if (!added) return {.kind = PartKind::leaf, .leaf = known->second};
  }
  leaves.push_back(value);
  return {.kind = PartKind::leaf, .leaf = leaves.size() - 1};
}

Datum Unpacker::unpack(const Skeleton& skeleton) const {
  switch (skeleton.kind) {
    case PartKind::unset:
      return Datum::unset();
    case PartKind::fixed:
      return skeleton.fixed;
    case PartKind::text:
      return heap.text(skeleton.text);
    case PartKind::global:
      return Global{heap.text(skeleton.text)};
    case PartKind::module:
      return module_at(skeleton.text);
    case PartKind::leaf:
      return leaves[skeleton.leaf];
    case PartKind::object: {
      Object* object = heap.object(heap.text(skeleton.text));
      object->stored = stored;
      for (size_t i = 0; i < skeleton.parts.size(); ++i)
        object->attributes[skeleton.keys[i].text] = {unpack(skeleton.parts[i])};
      return object;
    }
    default: {
      Collection* whole = heap.collection(skeleton.container);
      whole->stored = stored;
      for (const Skeleton& part : skeleton.parts) whole->items.push_back(unpack(part));
      for (const Skeleton& key : skeleton.keys) whole->keys.push_back(unpack(key));
      return whole;
    }
  }
}

bool is_same_constant(const Skeleton& a, const Skeleton& b) {
  return a.kind == b.kind && a.text == b.text && is_identical(a.fixed, b.fixed);
}

bool is_identical(const Datum& a, const Datum& b) {
  if (!a.is_number() || !b.is_number()) return !a.is_number() && !b.is_number() && a.is(b);
  const Item& x = *a.scalar();
  const Item& y = *b.scalar();
  if (x.symbol() != nullptr && y.symbol() != nullptr)
    return x.symbol()->value == y.symbol()->value && x.symbol()->offset == y.symbol()->offset;
  if (x.symbol() != nullptr || y.symbol() != nullptr || x.dtype() != y.dtype()) return false;
  return is_float(x.dtype()) ? std::bit_cast<uint64_t>(x.real()) == std::bit_cast<uint64_t>(y.real())
                             : x.size().identity() == y.size().identity();
}

}  // namespace sprat::torchscript
