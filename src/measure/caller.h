// Calls a model with a workload's inputs in turn, and keeps account of what the calls spend on getting ready.
#pragma once

#include "measure/workload.h"
#include "sprat/measure/bench.h"

namespace sprat::measure {

class Caller {
 public:
  // A session's first call with one of the inputs. Each session starts with input 0.
  struct Visit {
    size_t input = 0;
    bool planned = false;
  };

  // The workload must outlive this, and the subject its calls. The subject has run the first input.
  Caller(Subject& subject, const Workload& workload);
  // Goes on with another load of the model.
  void switch_to(Subject& subject);

  // The input that the next call takes.
  size_t next() const { return static_cast<size_t>(calls_ + 1) % workload_.size(); }
  void call();

  Overhead overhead() const;
  // Whether the calls so far have differed in their work, so that their times say nothing about noise.
  bool sizes_vary() const { return spent_.plans + spent_.bindings > 0 || workload_.shapes_vary(); }
  const Workload& workload() const { return workload_; }
  const std::vector<Visit>& visits() const { return visits_; }

 private:
  Subject* subject_;
  const Workload& workload_;
  int64_t calls_ = 0;
  Preparation spent_;
  std::vector<bool> visited_;
  std::vector<Visit> visits_;
};

}  // namespace sprat::measure
