#include "measure/workload.h"

#include <algorithm>
#include <numeric>

#include "base/failure.h"
#include "measure/seeded_inputs.h"
#include "measure/shape_ranges.h"
#include "measure/text.h"

namespace sprat::measure {
namespace {

constexpr size_t most_inputs = 128;
constexpr size_t most_bytes = size_t{256} << 20;

// Gives a subject back its ranges, once the inputs have been made in the shapes that were drawn from them.
class KeptChoices {
 public:
  explicit KeptChoices(Subject& subject) : subject_(subject), choices_(subject.options().shapes) {}
  KeptChoices(const KeptChoices&) = delete;
  KeptChoices& operator=(const KeptChoices&) = delete;
  ~KeptChoices() { subject_.choose_shapes(std::move(choices_)); }

 private:
  Subject& subject_;
  std::vector<ShapeChoice> choices_;
};

// Written out, since std::shuffle differs between libraries.
std::vector<size_t> sample_order(size_t count) {
  std::vector<size_t> order(count);
  std::iota(order.begin(), order.end(), size_t{0});
  std::mt19937 random(0);
  for (size_t i = count; i-- > 2;) std::swap(order[i], order[1 + random() % i]);
  return order;
}

// Whether other values of the same shapes make the session plan or bind.
bool data_decides_sizes(Subject& subject, Seeder& seeder) {
  const Preparation before = subject.session().preparation();
  const bool ran = subject.run(seeder.next()).ok();
  const Preparation after = subject.session().preparation();
  return ran && (after.plans > before.plans || after.bindings > before.bindings);
}

}  // namespace

Workload::Workload(Subject& subject, const Samples& samples) : given_(samples.count > 0) {
  if (const Result<void> runnable = subject.check_runnable(); !runnable) throw Failure(runnable.error());
  const bool ranged = has_ranges(subject);
  const std::vector<std::vector<ShapeChoice>> draws = draw_shapes(subject, most_inputs);
  const std::vector<size_t> order = sample_order(samples.count);
  const KeptChoices kept(subject);
  std::optional<Seeder> seeder;
  const auto make = [&](size_t index) -> std::vector<Tensor> {
    subject.choose_shapes(draws[index % draws.size()]);
    if (given_) return unwrap(samples.read(order[index % order.size()], subject));
    if (uses_bundled_inputs(subject)) return unwrap(seeded_inputs(subject));
    return seeder ? seeder->next() : seeder.emplace(subject).first();
  };

  unwrap(subject.run(inputs_.emplace_back(make(0))));
  size_t count = std::max(draws.size(), samples.count);
  const bool redrawn = seeder && !ranged && data_decides_sizes(subject, *seeder);
  if (redrawn) count = most_inputs;
  for (size_t held = bytes(0); size() < std::min(count, most_inputs) && (held < most_bytes || size() < 2);) {
    inputs_.push_back(make(size()));
    held += bytes(size() - 1);
  }
  if (!redrawn && size() < count)
    warnings_.push_back(
        fmt::format("the times are for {} of the {} inputs, picked at random", size(), count));
  if (draws.size() > 1 && !shapes_vary())
    warnings_.emplace_back(
        "the range in --shape has no effect, since the arrays given have their own shapes");
}

std::vector<Shape> Workload::shapes(size_t index) const {
  std::vector<Shape> shapes;
  for (const Tensor& input : inputs_[index]) shapes.push_back(input.shape());
  return shapes;
}

bool Workload::shapes_vary() const {
  return std::ranges::any_of(inputs_, [&](const std::vector<Tensor>& inputs) {
    return !std::ranges::equal(inputs, inputs_[0], {}, &Tensor::shape, &Tensor::shape);
  });
}

size_t Workload::bytes(size_t index) const {
  size_t sum = 0;
  for (const Tensor& input : inputs_[index]) sum += input.bytes();
  return sum;
}

size_t Workload::total_bytes() const {
  size_t sum = 0;
  for (size_t i = 0; i < size(); ++i) sum += bytes(i);
  return sum;
}

size_t Workload::nearest(size_t wanted_bytes) const {
  const auto distance = [&](size_t i) {
    return std::max(bytes(i), wanted_bytes) - std::min(bytes(i), wanted_bytes);
  };
  size_t best = 0;
  for (size_t i = 1; i < size(); ++i) {
    if (distance(i) < distance(best)) best = i;
  }
  return best;
}

std::vector<std::string> Workload::shape_ranges() const {
  std::vector<std::string> texts;
  for (const Shape& shape : shapes(typical())) {
    Shape least = shape, most = shape;
    for (const std::vector<Tensor>& inputs : inputs_) {
      const Shape& other = inputs[texts.size()].shape();
      for (int axis = 0; other.rank() == shape.rank() && axis < shape.rank(); ++axis) {
        least[axis] = std::min(least[axis], other[axis]);
        most[axis] = std::max(most[axis], other[axis]);
      }
    }
    std::vector<std::string> sizes;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      sizes.push_back(least[axis] == most[axis] ? std::to_string(most[axis])
                                                : fmt::format("{}..{}", least[axis], most[axis]));
    }
    texts.push_back(sizes.empty() ? to_string(shape) : join(sizes, "x"));
  }
  return texts;
}

Setup Workload::setup(Subject& subject, const PlanInfo& plan) const {
  return {.path = subject.path(),
          .method = subject.method().name,
          .precision = plan.precision,
          .cpu = this_cpu().name,
          .isa = subject.session().isa(),
          .threads = subject.session().threads(),
          .input_shapes = shapes(typical()),
          .given_inputs = given_,
          .macs = plan.macs,
          .file_bytes = subject.model().info().file_bytes,
          .arena_bytes = plan.arena_bytes,
          .input_count = size(),
          .shape_ranges = shapes_vary() ? shape_ranges() : std::vector<std::string>()};
}

}  // namespace sprat::measure
