#include "ops/nonzero.h"

#include <algorithm>

#include "base/failure.h"

namespace sprat {
namespace {

Status run_count_nonzero(const Call& call) {
  const std::span mask(call.in[0].as<const uint8_t>(), static_cast<size_t>(call.in[0].elements()));
  *call.out.as<int64_t>() = std::ranges::count_if(mask, [](uint8_t flag) { return flag != 0; });
  return Status::ok;
}

Status run_nonzero(const Call& call) {
  int64_t* next = call.out.as<int64_t>();
  int64_t* end = next + call.out.elements();
  const int64_t length = call.in[0].elements();
  for (int64_t i = 0; i < length && next != end; ++i) {
    if (call.in[0].as<uint8_t>()[i] != 0) *next++ = i;
  }
  std::fill(next, end, -1);
  return Status::ok;
}

void require_mask(Value mask) {
  require(mask.dtype() == DType::boolean, "a mask must be boolean, not {}", mask.dtype());
}

}  // namespace

namespace ops {

constinit const Op count_nonzero_op{.name = "count_nonzero", .reference = run_count_nonzero};
constinit const Op nonzero_op{.name = "nonzero", .reference = run_nonzero};

Value count_nonzero(Value mask) {
  require_mask(mask);
  return mask.graph().add(count_nonzero_op, {mask}, DType::int64);
}

Value nonzero(Value mask, Dim count) {
  require_mask(mask);
  return mask.graph().add(nonzero_op, {mask}, {DType::int64, {count}});
}

}  // namespace ops
}  // namespace sprat
