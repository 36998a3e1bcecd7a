// Which kernel computes which node. Each family of kernels has a selector in this folder, with its
// constraints, costs and packer.
#pragma once

#include "kernels/movement_params.h"
#include "ops/index.h"
#include "plan/stage_plan.h"

namespace sprat {

Candidates select_arithmetic(const Request& request);
Candidates select_attention(const Request& request);
Candidates select_channelwise(const Request& request);
Candidates select_coded_linear(const Request& request);
Candidates select_conv(const Request& request);
Candidates select_conv_f16(const Request& request);
Candidates select_convert(const Request& request);
Candidates select_convert_16(const Request& request);
Candidates select_dynamic_conv(const Request& request);
Candidates select_depthwise(const Request& request);
Candidates select_dynamic_linear(const Request& request);
Candidates select_fourier(const Request& request);
Candidates select_matmul(const Request& request);
Candidates select_movement(const Request& request);
Candidates select_nibble_linear(const Request& request);
Candidates select_pointwise(const Request& request);
Candidates select_pool(const Request& request);
Candidates select_recurrent(const Request& request);
Candidates select_rescale(const Request& request);
Candidates select_resize(const Request& request);
Candidates select_rows(const Request& request);
Candidates select_selection(const Request& request);

// The first selector's candidates that has any, or else the reference.
Candidates select_kernels(const Request& request);

// One selector's.
Candidates select_with(Selector selector, const Request& request);

// Those of a gather or a scatter.
Indices indices_of(Value indices, int64_t extent, const IndexAttrs& attrs);

// Copies a value's bytes.
StagePlan copy_stage(Value source);

// A scatter whose result lies where its first operand does.
StagePlan scatter_in_place(Value node);

// Runs the operator's reference, for a stage without a kernel.
Status run_reference(const Work& work);

}  // namespace sprat
