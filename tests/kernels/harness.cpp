#include "kernels/harness.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "base/cpu.h"
#include "runtime/parallel.h"

namespace sprat::test {
namespace {

// Memory between two pages that fault. It touches the later one, or with `at_start` the earlier.
Bytes fenced(size_t size, bool at_start, const void* contents = nullptr) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t inner = (size + page - 1) / page * page;
  auto* start =
      static_cast<std::byte*>(mmap(nullptr, inner + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(start + page, inner, PROT_READ | PROT_WRITE);
  std::memset(start + page, 0xff, inner);
  std::byte* data = start + page + (at_start ? 0 : inner - size);
  if (contents != nullptr) std::memcpy(data, contents, size);
  return {data, size,
          std::shared_ptr<void>(start, [=](void* mapping) { munmap(mapping, inner + 2 * page); })};
}

void expect_same(const Execution& actual, const Execution& expected, float tolerance) {
  if (expected.type.dtype != DType::float32) {
    const auto a = actual.output.as<uint8_t>();
    const auto [got, wanted] = std::ranges::mismatch(a, expected.output.as<uint8_t>());
    ASSERT_TRUE(got == a.end()) << "byte " << got - a.begin() << " is " << int{*got} << ", not "
                                << int{*wanted};
    return;
  }
  const auto wanted = expected.output.as<float>();
  const auto got = actual.output.as<float>();
  float largest = 0;
  for (const float value : wanted)
    largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  for (size_t i = 0; i < wanted.size(); ++i) {
    const bool same = got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]));
    if (same || std::abs(got[i] - wanted[i]) <= tolerance * largest) continue;
    FAIL() << "element " << i << " is " << got[i] << ", not " << wanted[i];
  }
}

}  // namespace

int64_t Sample::number(int64_t low, int64_t high) {
  return low + static_cast<int64_t>(random_() % (high - low + 1));
}
int64_t Sample::one_of(std::initializer_list<int64_t> choices) {
  return choices.begin()[random_() % choices.size()];
}
bool Sample::chance(double probability) { return real(0, 1) < probability; }
float Sample::real(float low, float high) {
  return low + (high - low) * static_cast<float>(random_() >> 8) * 0x1p-24F;
}
Quant Sample::quant() {
  return {real(0.01F, 0.04F), static_cast<int32_t>(one_of({0, 255, 128, number(0, 255)}))};
}

Bytes Sample::data(const TensorType& type, float magnitude) {
  const Buffer buffer(type.bytes());
  // A cheap generator, since this file is compiled without optimisation.
  uint64_t state = random_();
  const auto next = [&] {
    return static_cast<uint32_t>((state = state * 6364136223846793005U + 1442695040888963407U) >> 32);
  };
  if (type.dtype == DType::float32 || type.dtype == DType::int32) {
    auto* floats = buffer.as<float>();
    auto* integers = buffer.as<int32_t>();
    for (int64_t i = type.elements(); i-- > 0;) {
      const float value = static_cast<float>(static_cast<int32_t>(next())) * 0x1p-31F * magnitude;
      if (type.dtype == DType::float32) {
        floats[i] = value;
      } else {
        integers[i] = static_cast<int32_t>(value);
      }
    }
    return buffer;
  }
  auto* bytes = buffer.as<uint8_t>();
  const uint32_t lowest = type.dtype == DType::int8 ? 0x80 : 0;
  for (size_t i = buffer.size(); i-- > 0;) {
    const uint32_t bits = next();
    bytes[i] = static_cast<uint8_t>(bits >> 30 == 0 ? lowest - (bits >> 29) : bits >> 16);
  }
  return buffer;
}

Value Sample::input(const TensorType& type, Bytes bytes) {
  inputs.push_back(std::move(bytes));
  return graph.input(type);
}

Value Sample::activations(const Shape& shape, bool codes) {
  return input(codes ? TensorType{DType::uint8, shape, quant()} : TensorType{DType::float32, shape});
}

Layer Sample::layer(Value x, const Shape& weights) {
  const int64_t outputs = weights[0];
  const float spread = std::sqrt(static_cast<float>(weights.product(1, weights.rank())));
  if (x.dtype() == DType::float32) {
    return {constant({DType::float32, weights}, 2 / spread), constant({DType::float32, {outputs}})};
  }
  std::vector<float> scales(chance(0.3) ? 1 : outputs);
  for (float& scale : scales) scale = real(0.5F, 1.5F) / (150 * spread);
  return {constant({DType::int8, weights}), constant({DType::int32, {outputs}}, 3000),
          graph.constant({static_cast<int64_t>(scales.size())}, scales), DType::uint8, quant()};
}

Execution execute_sample(const Build& build, unsigned seed, const Target& target) {
  Sample sample(seed);
  const Value result = build(sample);
  sample.graph.outputs = {result};
  WeightCache weights;
  Plan plan = make_plan(sample.graph, target, weights);

  const bool at_start = seed % 4 == 3;
  std::vector<Bytes> blocks = {fenced(plan.arena_bytes, at_start), fenced(result.type().bytes(), at_start)};
  for (const Bytes& input : sample.inputs) blocks.push_back(fenced(input.size(), at_start, input.data()));
  for (const Bytes& constant : plan.constants)
    blocks.push_back(fenced(constant.size(), at_start, constant.data()));
  blocks.push_back(fenced(plan.scratch_bytes * target.threads, at_start));
  std::vector<std::byte*> slots;
  slots.reserve(blocks.size());
  for (const Bytes& block : blocks) slots.push_back(const_cast<std::byte*>(block.data()));

  const Memory memory = {slots.data(), slots.back()};
  if (seed % 2 == 0) {
    ThreadPool pool(target.threads);
    std::vector<SharedCounter> counters(shared_counters(plan.program(), target.threads));
    EXPECT_EQ(execute(plan.program(), memory, nullptr, pool, counters.data()).status, Status::ok);
  } else {
    // Backwards, as a thread that takes another's tasks goes: no strip can build on the one before.
    for (int step = 0; step < static_cast<int>(plan.steps.size()); ++step) {
      const Program program = plan.program();
      StepRunner runner(program, memory, step, target.threads - 1, nullptr);
      for (int32_t task = plan.steps[step].tasks(); task-- > 0;) EXPECT_EQ(runner.run(task), Status::ok);
    }
  }
  return {result.type(), blocks[Plan::output_slot], std::move(plan)};
}

std::vector<Target> tuned_targets() {
  std::vector<Target> targets;
  for (const Isa isa : this_cpu().isas) {
    if (isa != Isa::reference) targets.push_back({.isa = isa, .byte_permute = cpu_has_byte_permute()});
  }
  return targets;
}

Names expect_matches_reference(const Build& build, unsigned count, float tolerance) {
  Names kernels;
  for (unsigned seed = 0; seed < count; ++seed) {
    const Execution expected = execute_sample(build, seed, {.isa = Isa::reference});
    for (Target target : tuned_targets()) {
      target.threads = static_cast<int>(1 + seed % 3);
      // Tiny caches make small tensors take the paths of large ones.
      if (seed % 5 < 3) {
        target.l1_bytes = size_t{256} << (seed % 5);
        target.l2_bytes = size_t{2048} << (2 * (seed % 5));
      }
      const Execution actual = execute_sample(build, seed, target);
      std::string trace = fmt::format("seed {}, {}, {} threads, result {}:", seed, name_of(target.isa),
                                      target.threads, actual.type.shape);
      for (const StepInfo& step : actual.plan.step_infos) {
        trace += fmt::format(" [{}, {} tasks]", step.kernel, step.tasks);
        for (const StageInfo& stage : step.stages) kernels.insert(stage.kernel);
      }
      SCOPED_TRACE(trace);
      expect_same(actual, expected, tolerance);
      if (testing::Test::HasFailure()) return kernels;
    }
  }
  return kernels;
}

}  // namespace sprat::test
