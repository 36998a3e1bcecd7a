// Products of run-time matrices.
#include "kernels/product_params.h"
#include "ops/coded_matmul.h"
#include "plan/select/select.h"

namespace sprat {

Candidates select_matmul(const Request& request) {
  const Value node = request.node;
  const bool coded = node.is(ops::coded_matmul_op);
  if (!coded && !node.is(ops::matmul_op)) return {};
  const Value a = node.input(0);
  const Value b = node.input(1);
  const int axes = node.rank() - 2;
  const int64_t rows = node.shape()[axes];
  const int64_t depth = a.shape().back();
  if (node.dtype() != DType::float32 || 4 * (rows + 1) * (depth + 16) > INT32_MAX) return {};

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
  if (coded) {
    params.flips[0] = a.dtype() == DType::int8 ? 128 : 0;
    params.flips[1] = b.dtype() == DType::uint8 ? 128 : 0;
    params.zero_points[0] = a.quant().zero_point + params.flips[0];
    params.zero_points[1] = b.quant().zero_point - params.flips[1];
    params.scale = a.quant().scale * b.quant().scale;
  }
  stage.set_kernel(coded ? KernelId::matmul_u8 : KernelId::matmul_f32, params);

  const IsaGeometry geometry = request.target.geometry();
  stage.channel_step = int64_t{geometry.panel_vectors()} * geometry.lanes();
  stage.scratch = {.fixed = real(4 * (rows + 32 + depth * stage.channel_step))};
  if (coded)
    stage.scratch.fixed = real(256 + (2 * stage.channel_step * (depth + 8)) +
                               (rows + 1) * (4 * stage.channel_step + 2 * depth + 48));
  const double steps = coded ? real(depth / geometry.int8_depth() + 8) * request.target.dot_cycles()
                             : real(depth + 4) * request.target.vector_cycles();
  const double products = steps / geometry.lanes();
  // b is packed for each matrix that a strip touches.
  const double packing = real(depth) / (params.transposed_b != 0 ? 3 : 10);
  stage.cycles = {.fixed = 150,
                  .per_channel = stage.out.columns == rows ? 0 : packing,
                  .per_row_and_channel = real(stage.out.columns) * (products + packing / real(rows))};
  return {stage};
}

}  // namespace sprat
