// A sparse tensor is a tree with a level for each axis, and one more for each axis that is cut into blocks. A
// level has all of an axis's places under each node, or lists some of them as a compressed row does.
#include "base/checked.h"
#include "import/tflite/file.h"
#include "ops/layout.h"

namespace sprat::tflite {
namespace {

// A vector of int32, uint16 or uint8, from the union in these two fields.
class IndexVector {
 public:
  IndexVector(const Table& level, int field) : kind_(level.byte(field)), values_(level.table(field + 1)) {}

  int64_t operator[](size_t index) const {
    if (kind_ == 1) return values_.numbers<int32_t>(0)[index];
    return kind_ == 2 ? values_.numbers<uint16_t>(0)[index] : values_.numbers<uint8_t>(0)[index];
  }

 private:
  int kind_;
  Table values_;
};

struct Step {
  int64_t size = 0;
  int64_t stride = 0;
};

// For the tensor's axes, counted in blocks, and then for the axes within a block.
std::vector<Step> steps_of(const Table& sparsity, const Shape& shape) {
  const Numbers<int32_t> order = sparsity.numbers<int32_t>(0);
  const Numbers<int32_t> blocked = sparsity.numbers<int32_t>(1);
  const auto rank = static_cast<size_t>(shape.rank());
  require(
      blocked.size() <= rank && order.size() == rank + blocked.size() && sparsity.count(2) == order.size(),
      "its sparse layout does not fit its shape {}", shape);
  const Shape strides = dense_strides(shape);
  std::vector<Step> steps(order.size());
  for (int axis = 0; axis < shape.rank(); ++axis) steps[axis] = {shape[axis], strides[axis]};
  std::vector<bool> seen(order.size());
  for (size_t level = 0; level < order.size(); ++level) {
    const auto axis = static_cast<size_t>(order[level]);
    require(axis < seen.size() && !seen[axis], "its sparse layout's order of axes is damaged");
    seen[axis] = true;
    if (axis < rank) continue;
    const auto outer = static_cast<size_t>(blocked[axis - rank]);
    const int64_t size = sparsity.element(2, level).integer(1);
    require(outer < rank && size > 0 && steps[outer].size > 0 && steps[outer].size % size == 0,
            "its shape {} does not divide into its sparse blocks", shape);
    steps[axis] = {size, steps[outer].stride};
    steps[outer] = {steps[outer].size / size, steps[outer].stride * size};
  }
  return steps;
}

}  // namespace

std::vector<int32_t> sparse_positions(const Table& sparsity, const Shape& shape, size_t stored,
                                      size_t& allowance) {
  const std::vector<Step> steps = steps_of(sparsity, shape);
  std::vector<int32_t> nodes = {0};
  size_t work = 0;
  for (size_t level = 0; level < steps.size(); ++level) {
    const Table table = sparsity.element(2, level);
    const auto [size, stride] = steps[sparsity.numbers<int32_t>(0)[level]];
    const bool is_dense = table.byte(0) == 0;
    const IndexVector starts(table, 2);
    const IndexVector places(table, 4);
    std::vector<int32_t> children;
    for (size_t node = 0; node < nodes.size(); ++node) {
      for (int64_t i = is_dense ? 0 : starts[node], end = is_dense ? size : starts[node + 1]; i < end; ++i) {
        const int64_t place = is_dense ? i : places[static_cast<size_t>(i)];
        require(place >= 0 && place < size && ++work / 4 <= allowance, "its sparse indices are damaged");
        children.push_back(static_cast<int32_t>(nodes[node] + place * stride));
      }
    }
    nodes = std::move(children);
  }
  allowance -= work / 4;
  require(nodes.size() == stored, "its sparse layout has {} elements, and its data {}", nodes.size(), stored);
  return nodes;
}

}  // namespace sprat::tflite
