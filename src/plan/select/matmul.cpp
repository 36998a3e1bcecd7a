// Products of run-time matrices.
#include "ops/matmul.h"

#include "kernels/product_params.h"
#include "plan/select/select.h"

namespace sprat {

Candidates select_matmul(const Request& request) {
  const Value node = request.node;
  if (!node.is(ops::matmul_op)) return {};
  const Value a = node.input(0);
  const Value b = node.input(1);
  const int axes = node.rank() - 2;
  const int64_t rows = node.shape()[axes];
  const int64_t depth = a.shape().back();
  if (node.dtype() != DType::float32 || 4 * rows * depth > INT32_MAX) return {};

  StagePlan stage = {.node = node, .operands = {b}, .out = Image::of(node.type())};
  const bool streams_a = a.shape().product(0, axes) == node.shape().product(0, axes);
  if (streams_a) {
    stage.input = a;
    stage.in = Image::of(a.type());
  } else {
    stage.operands.push_back(a);
  }
  MatmulParams params = {stage.out.extent(), narrow(rows), narrow(depth),
                         node.attrs<MatmulAttrs>().transposed_b != 0 ? 1 : 0, streams_a ? 1 : 0};
  for (int axis = 0; axis < axes; ++axis) {
    const auto stride = [&](Value x) {
      return narrow(x.shape()[axis] == 1 ? 0 : x.shape().product(axis + 1, axes));
    };
    params.batch[axes - 1 - axis] = narrow(node.shape()[axis]);
    params.a_strides[axes - 1 - axis] = stride(a);
    params.b_strides[axes - 1 - axis] = stride(b);
  }
  stage.set_kernel(KernelId::matmul_f32, params);

  const IsaGeometry geometry = request.target.geometry();
  stage.channel_step = int64_t{geometry.panel_vectors()} * geometry.lanes();
  stage.scratch = {.fixed = real(4 * (rows + 32 + depth * stage.channel_step))};
  const double products = real(depth + 4) * request.target.vector_cycles() / geometry.lanes();
  // b is packed for each matrix that a strip touches.
  const double packing = real(depth) / (params.transposed_b != 0 ? 3 : 10);
  stage.cycles = {.fixed = 150,
                  .per_channel = stage.out.columns == rows ? 0 : packing,
                  .per_row_and_channel = real(stage.out.columns) * (products + packing / real(rows))};
  return {stage};
}

}  // namespace sprat
