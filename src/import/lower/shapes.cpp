#include "import/lower/shapes.h"

namespace sprat::lower {

Dims part_of(const Dims& shape, int64_t first, int64_t last) {
  require(first >= 0 && first <= last && last <= shape.rank(), "shape {} has too few dimensions", shape);
  return Dims(std::span(shape.begin() + first, shape.begin() + last));
}

Dims joined(Dims front, const Dims& back) {
  for (const Dim dim : back) front.push_back(dim);
  return front;
}

Dims spliced(const Dims& shape, int64_t first, int64_t last, const Dims& dims) {
  return joined(joined(part_of(shape, 0, first), dims), part_of(shape, last, shape.rank()));
}

Shape part_of(const Shape& shape, int64_t first, int64_t last) {
  return part_of(Dims(shape), first, last).pinned();
}
Shape joined(const Shape& front, const Shape& back) { return joined(Dims(front), Dims(back)).pinned(); }
Shape spliced(const Shape& shape, int64_t first, int64_t last, const Shape& dims) {
  return spliced(Dims(shape), first, last, Dims(dims)).pinned();
}

}  // namespace sprat::lower
