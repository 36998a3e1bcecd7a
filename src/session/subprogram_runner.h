// Runs a branch or a loop between two segments.
#pragma once

#include "session/plan_cache.h"

namespace sprat {

class SubprogramRunner {
 public:
  SubprogramRunner(std::shared_ptr<const Subprogram> subprogram, const Workshop& workshop,
                   const std::string& scope);

  // Returns the operations that it counts as. Fails once those are beyond the limit.
  double run(std::span<const Tensor> operands);

  // Of the last run. The results may be its operands.
  std::span<const Tensor> results() const { return results_; }
  std::span<const std::byte> result_types() const { return std::as_bytes(std::span(result_types_)); }

 private:
  // The rows that a loop has gathered for one result.
  struct Stack {
    TensorType row;
    int64_t count = 0;
    bool has_type = false;  // From a turn of this run.
    Buffer bytes;
  };

  std::span<const Tensor> run_body(size_t body, std::span<const Tensor> arguments);
  void run_loop(std::span<const Tensor> operands);
  bool is_joined(size_t stack) const { return stack + subprogram_->joined >= stacks_.size(); }
  void push(size_t index, const Tensor& given);

  std::shared_ptr<const Subprogram> subprogram_;
  Workshop workshop_;
  PlanCache plans_;
  double operations_ = 0;
  int64_t turn_ = 0;
  std::vector<Tensor> arguments_;
  std::vector<Stack> stacks_;
  std::vector<Tensor> results_;
  std::vector<int64_t> result_types_;
};

}  // namespace sprat
