// One way to compute one node: a kernel with its parameters, how it may be cut up, and what it costs.
#pragma once

#include <functional>
#include <optional>

#include "base/checked.h"
#include "graph/graph.h"
#include "kernels/kernels.h"
#include "kernels/params.h"
#include "passes/exposure.h"
#include "plan/target.h"
#include "runtime/program.h"

namespace sprat {

// Costs are estimated in doubles.
inline double real(int64_t count) { return static_cast<double>(count); }

// For the parameters of kernels. No tensor has 2^31 elements.
constexpr int32_t narrow(int64_t count) { return static_cast<int32_t>(count); }

// A tensor as a kernel sees it. Two stages can share a step only if they agree on images, rows and row size.
struct Image {
  int64_t images = 1;
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t channels = 1;
  int64_t element_bytes = 1;

  // [N, H, W, C] as it is, and any other rank as one image with a row for each run of the last axis.
  static Image of(const TensorType& type);
  int64_t row_bytes() const { return columns * channels * element_bytes; }
  int64_t bytes() const { return images * rows * row_bytes(); }
  Extent extent() const;
};

// An amount (cycles or bytes) for one call of a kernel. Rows are rounded up to the stage's `row_step`.
struct PerCall {
  double fixed = 0;
  double per_row = 0;
  double per_channel = 0;
  double per_row_and_channel = 0;

  double operator()(double rows, double channels) const {
    return fixed + per_channel * channels + rows * (per_row + per_row_and_channel * channels);
  }
};

// Weights in a kernel's own layout.
struct Packing {
  Fingerprint key;  // Of everything that decides the bytes.
  size_t bytes = 0;
  // Writes to zeroed memory, aligned to 64 bytes. It runs beside others, so it adds no node, and gets the
  // bytes of any constant but a leaf from `evaluate`.
  std::function<void(std::byte*)> fill;
};

class WeightCache;
struct Request;
struct StagePlan;

// The ways that a family of kernels can compute a node, the one with the least packed weights first.
using Candidates = std::vector<StagePlan>;
using Selector = Candidates (*)(const Request&);

struct StagePlan {
  Value node;
  std::optional<KernelId> kernel;  // None for the operator's reference.
  std::vector<std::byte> params;
  Value input;  // Streamed by rows. May be none.
  std::optional<Packing> packing;
  std::vector<Value> operands;  // Read whole, after the packed weights.
  // A constant that comes last, and is seldom read. It stays where the file has it, at any alignment.
  Value spare;

  Image in;
  Image out;
  RowWindow window;
  int64_t row_step = 1;      // It wastes nothing on strips of a multiple of this.
  int64_t channel_step = 0;  // Slices of channels start at multiples of this; 0 forbids slices.
  int64_t input_blocks = 1;  // It reads the input's channels in so many blocks, each once for all outputs.
  bool channelwise = false;  // Each output channel reads the same channel of `input` and no other.
  bool elementwise = false;  // It may overwrite `input` as it goes.
  PerCall cycles;
  PerCall scratch;
  Selector selector = nullptr;  // The one that made it.

  template <class Params>
  void set_kernel(KernelId id, const Params& values) {
    kernel = id;
    params.resize(sizeof values);
    std::memcpy(params.data(), &values, sizeof values);
  }
  size_t packed_bytes() const { return packing ? packing->bytes : 0; }
};

// What a selector is asked. The node has elements, and so have all its operands.
struct Request {
  Value node;
  Value previous;  // The node computed just before. Where there is a choice, stream this one.
  Target target;
  passes::Exposure exposure = passes::Exposure::none;
  // When only sizes have changed: the stage to make again. What its weights were found to allow still holds.
  const StagePlan* chosen = nullptr;
  WeightCache* weights = nullptr;
};

struct Window;
struct Bounds;

// A stage that streams `input` element for element, at `operations` vector operations for each vector of
// results.
StagePlan elementwise_stage(const Request& request, Value input, double operations);
// A stage that computes all of its result in one call.
StagePlan whole_stage(Value node, std::vector<Value> operands);
// A stage over [N, H, W, C] images with a window of rows.
StagePlan window_stage(Value node, const Window& rows);
// Whether the window's numbers, and the padded input, are small enough for the kernels' 32-bit arithmetic.
bool fits_kernels(const Image& in, const Window& rows, const Window& columns);
Axis axis_of(const Window& window, int64_t input, int64_t output);
// For a float result, or one of codes, which are made unsigned.
OutputRange output_range(const Bounds& bounds, const TensorType& result);

}  // namespace sprat
