#pragma once

#include <algorithm>

#include "ops/graph_tools.h"
#include "session/plan_cache.h"

namespace sprat::testing {

// A session for a method that a test writes. -1 marks an open dimension.
class Bench final : public Runner {
 public:
  Bench(Tracer tracer, const std::vector<Shape>& shapes, Isa isa = this_cpu().isas.back(), int threads = 1)
      : tracer_(std::move(tracer)),
        machine_(threads),
        plans_({&tracer_, 1}, {{.isa = isa, .threads = threads}, weights_, machine_, limits, spent}) {
    std::vector<TensorInfo> inputs;
    for (const Shape& shape : shapes) inputs.push_back({.shape = shape});
    plans_.declare(0, inputs);
  }

  // Each output, and then its shape.
  std::vector<Numbers> call(const std::vector<Tensor>& inputs) {
    std::vector<Numbers> results;
    for (const Tensor& output : plans_.prepare(0, inputs, *this).finish(inputs, *this)) {
      results.push_back(
          numbers_in({output.dtype(), output.shape()}, Bytes(output.data(), output.bytes(), {})));
      results.emplace_back(output.shape().begin(), output.shape().end());
    }
    plans_.trim();
    return results;
  }

  void run(LoadedPlan& loaded, std::span<const Tensor> inputs, Outputs& outputs) override {
    convolutions += std::ranges::count(*loaded.plan.step_names, "conv");
    machine_.run(loaded, inputs, outputs, nullptr);
  }

  size_t graphs() const { return plans_.graphs(); }
  int64_t convolutions = 0;
  Limits limits;
  Preparation spent;

 private:
  Tracer tracer_;
  WeightCache weights_;
  Machine machine_;
  PlanCache plans_;
};

inline Tensor any_tensor(Random& random, const Shape& shape) {
  const Tensor tensor = *Tensor::zeros(DType::float32, shape);
  for (float& value : tensor.values<float>()) value = static_cast<float>(random.real(-1, 1));
  return tensor;
}

}  // namespace sprat::testing
