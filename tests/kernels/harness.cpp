#include "kernels/harness.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "base/cpu.h"
#include "runtime/parallel.h"

// The source of the kernels for AVX-VNNI, built with other instructions. A program may lack some or all.
#ifdef SPRAT_HAS_TWINS
namespace sprat::kernels::twin {
#define SPRAT_DECLARE(name) [[gnu::weak]] Status name(const Work&);
SPRAT_DOT_KERNELS(SPRAT_DECLARE)
}  // namespace sprat::kernels::twin
#endif

namespace sprat::test {
namespace {

// Under an emulator, sweeps take a third of their seeds, and leave out the portable kernels.
const bool quick_sweeps = std::getenv("SPRAT_QUICK_SWEEPS") != nullptr;

bool cpu_has(Isa isa) { return std::ranges::count(this_cpu().isas, isa) != 0; }

void use_twins([[maybe_unused]] Plan& plan, [[maybe_unused]] Isa isa) {
#ifdef SPRAT_HAS_TWINS
  for (Stage& stage : plan.stages) {
#define SPRAT_SWAP(name)                                                                         \
  if (kernels::twin::name != nullptr && stage.kernel == find_kernel(KernelId::name, isa, false)) \
    stage.kernel = kernels::twin::name;
    SPRAT_DOT_KERNELS(SPRAT_SWAP)
  }
#endif
}

// Memory between two pages that fault. It touches the later one, or with `at_start` the earlier.
Bytes fenced(size_t size, bool at_start, const void* contents = nullptr) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t inner = (size + page - 1) / page * page;
  auto* start =
      static_cast<std::byte*>(mmap(nullptr, inner + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(start + page, inner, PROT_READ | PROT_WRITE);
  std::memset(start + page, 0xff, inner);
  std::byte* data = start + page + (at_start ? 0 : inner - size);
  if (contents != nullptr && size != 0) std::memcpy(data, contents, size);
  return {data, size,
          std::shared_ptr<void>(start, [=](void* mapping) { munmap(mapping, inner + 2 * page); })};
}

void expect_same(DType dtype, const Bytes& actual, const Bytes& expected, float tolerance, float largest) {
  if (dtype != DType::float32) {
    const auto a = actual.as<uint8_t>();
    const auto [got, wanted] = std::ranges::mismatch(a, expected.as<uint8_t>());
    ASSERT_TRUE(got == a.end()) << "byte " << got - a.begin() << " is " << int{*got} << ", not "
                                << int{*wanted};
    return;
  }
  const auto wanted = expected.as<float>();
  const auto got = actual.as<float>();
  for (const float value : wanted)
    largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  for (size_t i = 0; i < wanted.size(); ++i) {
    const bool same = got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]));
    if (same || std::abs(got[i] - wanted[i]) <= tolerance * largest) continue;
    FAIL() << "element " << i << " is " << got[i] << ", not " << wanted[i];
  }
}

}  // namespace

Execution execute_sample(const Build& build, unsigned seed, const Target& target) {
  Sample sample(seed);
  const Value result = build(sample);
  sample.graph.outputs.insert(sample.graph.outputs.begin(), result);
  std::vector<TensorType> types;
  for (const Value output : sample.graph.outputs) types.push_back(output.type());
  WeightCache weights;
  Plan plan = make_plan(sample.graph, target, weights);

  if ((target.isa == Isa::avxvnni || target.isa == Isa::relaxed_vnni) && !cpu_has(target.isa))
    use_twins(plan, target.isa);

  const bool at_start = seed % 4 == 3;
  std::vector<Bytes> blocks = {fenced(plan.arena_bytes, at_start)};
  for (const TensorType& type : types) blocks.push_back(fenced(type.bytes(), at_start));
  std::vector<Bytes> outputs(blocks.begin() + first_output_slot, blocks.end());
  for (const Bytes& input : sample.inputs) blocks.push_back(fenced(input.size(), at_start, input.data()));
  for (const State& state : sample.graph.states)
    blocks.push_back(fenced(state.initial.size(), at_start, state.initial.data()));
  for (const Bytes& constant : plan.constants)
    blocks.push_back(fenced(constant.size(), at_start, constant.data()));
  blocks.push_back(fenced(plan.scratch_bytes * target.threads, at_start));
  std::vector<std::byte*> slots;
  slots.reserve(blocks.size());
  for (const Bytes& block : blocks) slots.push_back(const_cast<std::byte*>(block.data()));

  const Memory memory = {slots.data(), slots.back()};
  Status status = Status::ok;
  if (seed % 2 == 0) {
    ThreadPool pool(target.threads);
    std::vector<SharedCounter> counters(shared_counters(plan.program(), target.threads));
    status = execute(plan.program(), memory, nullptr, pool, counters.data()).status;
  } else {
    // Backwards, as a thread that takes another's tasks goes: no strip can build on the one before.
    for (int step = 0; step < static_cast<int>(plan.steps.size()); ++step) {
      const Program program = plan.program();
      StepRunner runner(program, memory, step, target.threads - 1, nullptr);
      for (int32_t task = plan.steps[step].tasks(); status == Status::ok && task-- > 0;)
        status = runner.run(task);
    }
  }
  return {std::move(types), std::move(outputs), std::move(plan), status};
}

std::vector<Target> tuned_targets() {
  std::vector<Target> targets;
  if (cpu_has(Isa::avx512vnni) && !cpu_has(Isa::avxvnni)) targets.push_back({.isa = Isa::avxvnni});
  if (cpu_has(Isa::relaxed) && !cpu_has(Isa::relaxed_vnni)) targets.push_back({.isa = Isa::relaxed_vnni});
  for (const Isa isa : this_cpu().isas) {
    if (isa != Isa::reference) targets.push_back({.isa = isa, .byte_permute = cpu_has_byte_permute()});
  }
  if (quick_sweeps) std::erase_if(targets, [](const Target& target) { return target.isa == Isa::scalar; });
  return targets;
}

void expect_out_of_range(const Build& build, unsigned count) {
  std::vector<Target> targets = tuned_targets();
  targets.push_back({.isa = Isa::reference});
  for (unsigned seed = 0; seed < count; ++seed) {
    for (Target target : targets) {
      target.threads = static_cast<int>(1 + seed % 3);
      EXPECT_EQ(execute_sample(build, seed, target).status, Status::index_out_of_range)
          << "seed " << seed << ", " << name_of(target.isa);
    }
  }
}

Names expect_matches_reference(const Build& build, unsigned count, float tolerance, float least_magnitude) {
  Names kernels;
  if (quick_sweeps) count = std::max(count / 3, std::min(count, 12U));
  for (unsigned seed = 0; seed < count; ++seed) {
    const Execution expected = execute_sample(build, seed, {.isa = Isa::reference});
    EXPECT_EQ(expected.status, Status::ok);
    for (Target target : tuned_targets()) {
      target.threads = static_cast<int>(1 + seed % 3);
      // Tiny caches make small tensors take the paths of large ones.
      if (seed % 5 < 3) {
        target.l1_bytes = size_t{256} << (seed % 5);
        target.l2_bytes = size_t{2048} << (2 * (seed % 5));
      }
      const Execution actual = execute_sample(build, seed, target);
      std::string trace = fmt::format("seed {}, {}, {} threads, result {}:", seed, name_of(target.isa),
                                      target.threads, actual.types[0].shape);
      for (const StepInfo& step : actual.plan.step_infos) {
        trace += fmt::format(" [{}, {} tasks]", step.kernel, step.tasks);
        for (const StageInfo& stage : step.stages) kernels.insert(stage.kernel);
      }
      SCOPED_TRACE(trace);
      EXPECT_EQ(actual.status, Status::ok);
      for (size_t i = 0; i < actual.types.size(); ++i)
        expect_same(actual.types[i].dtype, actual.output(i), expected.output(i), tolerance, least_magnitude);
      if (::testing::Test::HasFailure()) return kernels;
    }
  }
  return kernels;
}

}  // namespace sprat::test
