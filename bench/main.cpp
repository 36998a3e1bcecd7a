// engine_bench [kernels|threads|scaling] [ISA]
#include <algorithm>
#include <chrono>

#include "base/cpu.h"
#include "bench.h"

namespace sprat::bench {

Subject::Subject(const test::Build& build, Isa isa, int threads) : machine_(threads) {
  Graph& graph = sample_.graph;
  graph.outputs = {build(sample_)};
  const Target target = {isa, cpu_has_byte_permute(), threads, this_cpu().l1_bytes, this_cpu().l2_bytes};
  loaded_ = machine_.load(make_plan(graph, target, weights_), graph);
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    inputs_.push_back(Tensor::borrow(graph.inputs[i].dtype(), graph.inputs[i].shape(),
                                     const_cast<std::byte*>(sample_.inputs[i].data())));
  }
  run();
}

std::vector<Times> time_by_turns(std::span<Subject* const> subjects, int turns, double turn_seconds) {
  const auto now = [] {
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
  };
  std::vector<Times> times(subjects.size(), {.best = 1e9});
  for (int turn = 0; turn < turns; ++turn) {
    for (size_t i = 0; i < subjects.size(); ++i) {
      const double start = now();
      double last = start;
      int runs = 0;
      for (; last < start + turn_seconds; ++runs) {
        subjects[i]->run();
        const double end = now();
        times[i].best = std::min(times[i].best, end - last);
        last = end;
      }
      times[i].mean += (last - start) / runs / turns;
    }
  }
  return times;
}

}  // namespace sprat::bench

int main(int argc, char** argv) {
  using namespace sprat;
  const std::vector<Isa>& isas = this_cpu().isas;
  Isa isa = isas.back();
  std::string_view part;
  for (const std::string_view word : std::span(argv + 1, argv + argc)) {
    if (word == "kernels" || word == "threads" || word == "scaling") {
      part = word;
    } else if (isa = parse_isa(word).value_or(Isa::reference);
               isa == Isa::reference || std::ranges::count(isas, isa) == 0) {
      fmt::print(stderr, "usage: engine_bench [kernels|threads|scaling] [an instruction set of this CPU]\n");
      return 2;
    }
  }
  fmt::print("{}, {}\n", this_cpu().name, name_of(isa));
  const bool complete = (!part.empty() && part != "kernels") || bench::bench_kernels(isa);
  if (part.empty() || part == "threads") bench::bench_threads(isa);
  if (part.empty() || part == "scaling") bench::bench_scaling(isa);
  return complete ? 0 : 1;
}
