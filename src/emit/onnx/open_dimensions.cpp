#include "emit/onnx/open_dimensions.h"

#include <algorithm>

#include "api/check_inputs.h"
#include "api/model_impl.h"
#include "base/failure.h"
#include "emit/onnx/writer.h"
#include "passes/optimize.h"
#include "passes/passes.h"

namespace sprat::emit {
namespace {

constexpr size_t probes = 6;
constexpr size_t least_probes = 4;
constexpr int64_t largest_granule = 64;

struct Axis {
  size_t input;
  int axis;
  bool operator==(const Axis&) const = default;
};

// Axes that must have one size.
struct Dimension {
  std::vector<Axis> axes;
  int64_t example = 0;
  int64_t bound = -1;
  int64_t granule = 1;  // The sizes that the model takes seem to lie this far apart.

  // Of mixed parity and far apart, so that different roundings of a size show as different. No size is 1, or
  // the bound, where there is room: a transpose or a slice would vanish there. `turn` keeps dimensions
  // unlike.
  int64_t size(size_t probe, size_t turn, bool first_axis) const {
    constexpr int64_t near[probes] = {1, 2, 5, 4, 7, 10};
    constexpr int64_t far[probes] = {1, 6, 19, 40, 67, 102};
    const size_t own = (probe + turn) % probes;
    if (bound < 0)
      return example + granule * ((first_axis || granule > 1 ? near : far)[own] + static_cast<int64_t>(turn));
    const int64_t room = (example - 2) / granule;
    if (room < 3) return example - granule * static_cast<int64_t>(own % static_cast<size_t>(room + 1));
    constexpr int64_t sixteenths[probes] = {0, 2, 5, 7, 10, 12};
    const int64_t steps = (room - 1) * sixteenths[own] / 16;
    return example - granule * (1 + std::min(steps + (steps + static_cast<int64_t>(own)) % 2, room - 1));
  }
};

class Prober {
 public:
  Prober(const MethodInfo& method, const std::vector<Shape>& example, const GraphSource& source)
      : method_(method), example_(example), source_(source) {}

  OnnxFile write() {
    std::vector<Dimension> open = find_dimensions();
    if (open.empty()) return write_fixed();
    if (const std::vector<Dimension> finer = split(open); finer.size() > open.size()) {
      if (std::optional<OnnxFile> file = try_writing(finer)) return *std::move(file);
    }
    if (std::optional<OnnxFile> file = try_writing(open)) return *std::move(file);
    std::vector<Dimension> kept;
    std::vector<std::string> warnings;
    std::optional<OnnxFile> best;
    for (const Dimension& dimension : open) {
      kept.push_back(dimension);
      if (std::optional<OnnxFile> file = open.size() == 1 ? std::nullopt : try_writing(kept)) {
        best = std::move(file);
        continue;
      }
      kept.pop_back();
      const Axis& first = dimension.axes[0];
      warnings.push_back(fmt::format("axis {} of '{}' is fixed at {}, because {}", first.axis,
                                     printable(method_.inputs[first.input].name), dimension.example,
                                     obstacle_));
    }
    OnnxFile file = best ? *std::move(best) : write_fixed();
    file.warnings.insert(file.warnings.end(), warnings.begin(), warnings.end());
    return file;
  }

  OnnxFile write_fixed() const {
    std::vector<std::unique_ptr<Graph>> graphs;
    graphs.push_back(source_(example_));
    return Writer(Traces(std::move(graphs))).write(method_);
  }

 private:
  // Null if the model does not take these shapes.
  std::unique_ptr<Graph> try_tracing(const std::vector<Shape>& shapes) const {
    try {
      return source_(shapes);
    } catch (const Failure& failure) {
      if (failure.error().code == Code::internal) throw;
      return nullptr;
    }
  }

  int64_t size_of(const Axis& axis) const { return example_[axis.input][axis.axis]; }

  int64_t bound_of(const Axis& axis) const {
    const TensorInfo& info = method_.inputs[axis.input];
    return info.undeclared() ? -1 : info.shape[axis.axis];
  }

  static void set(std::vector<Shape>& shapes, const std::vector<Axis>& axes, int64_t size) {
    for (const Axis& axis : axes) shapes[axis.input][axis.axis] = size;
  }

  bool takes(const std::vector<Shape>& shapes) const {
    try {
      return try_tracing(shapes) != nullptr;
    } catch (const VariesWithSize&) {
      return true;
    }
  }

  // Whether the axes can change together. `others` have their size, and are moved off 1, which would
  // broadcast.
  bool find_granule(Dimension& dimension, const std::vector<Axis>& others,
                    int64_t largest = largest_granule) const {
    std::vector<Shape> shapes = example_;
    const bool from_one = dimension.example == 1;
    if (from_one) set(shapes, others, 2);
    for (dimension.granule = 1; dimension.granule <= std::min(largest, dimension.example);
         dimension.granule *= 2) {
      const int64_t size =
          from_one ? 3 : dimension.example + (dimension.bound < 0 ? dimension.granule : -dimension.granule);
      set(shapes, dimension.axes, size);
      if (size > 1 && (dimension.bound < 0 || size <= dimension.bound) && takes(shapes)) return true;
    }
    return false;
  }

  // Files do not say which axes are tied, or which of a bounded input's are fixed. An axis that cannot change
  // alone is tried with its like in the other inputs, and then with every axis of its size.
  std::vector<Dimension> find_dimensions() const {
    std::vector<Axis> left;
    for (size_t input = 0; input < example_.size(); ++input) {
      for (int axis = 0; method_.inputs[input].dynamic && axis < example_[input].rank(); ++axis)
        left.push_back({input, axis});
    }
    std::vector<Dimension> found;
    while (!left.empty()) {
      const Axis first = left[0];
      std::vector<Axis> alike;
      std::vector<Axis> equal;
      for (const Axis& other : left) {
        if (size_of(other) == size_of(first)) equal.push_back(other);
        if (size_of(other) == size_of(first) && other.axis == first.axis) alike.push_back(other);
      }
      std::vector<std::vector<Axis>> choices = {{first}, alike, equal};
      choices.erase(std::unique(choices.begin(), choices.end()), choices.end());
      left.erase(left.begin());
      for (const std::vector<Axis>& axes : choices) {
        Dimension dimension = {axes, size_of(first), bound_of(first)};
        if (!find_granule(dimension, alike)) continue;
        found.push_back(dimension);
        std::erase_if(left, [&](const Axis& axis) { return std::ranges::count(axes, axis) != 0; });
        break;
      }
    }
    return found;
  }

  // Axes that changed together may only have had the same size in the example, as a decoder's length and its
  // encoder's. Those that can do without the rest, alone or with a neighbour (a key and its value, or a
  // sequence and its mask), get a dimension of their own.
  std::vector<Dimension> split(const std::vector<Dimension>& joint) const {
    std::vector<Dimension> finer;
    for (Dimension rest : joint) {
      const std::vector<Axis> all = rest.axes;
      for (const std::ptrdiff_t count : {1, 2}) {
        for (std::ptrdiff_t first = 0;
             first + count <= std::ssize(rest.axes) && count + 2 <= std::ssize(rest.axes);) {
          Dimension part = rest;
          Dimension others = rest;
          part.axes.assign(rest.axes.begin() + first, rest.axes.begin() + first + count);
          others.axes.erase(others.axes.begin() + first, others.axes.begin() + first + count);
          if (find_granule(part, all, rest.granule) && find_granule(others, all, rest.granule)) {
            finer.push_back(part);
            rest = others;
          } else {
            ++first;
          }
        }
      }
      finer.push_back(rest);
    }
    return finer;
  }

  std::optional<OnnxFile> try_writing(const std::vector<Dimension>& open) {
    try {
      std::vector<std::unique_ptr<Graph>> graphs;
      for (size_t probe = 0; probe < probes; ++probe) {
        std::vector<Shape> shapes = example_;
        for (size_t i = 0; i < open.size(); ++i)
          set(shapes, open[i].axes, open[i].size(probe, i, open[i].axes[0].axis == 0));
        if (std::unique_ptr<Graph> graph = try_tracing(shapes)) graphs.push_back(std::move(graph));
      }
      obstacle_ = "the model takes few other sizes";
      if (graphs.size() < least_probes) return {};
      return Writer(Traces(std::move(graphs))).write(method_);
    } catch (const VariesWithSize& varies) {
      obstacle_ = fmt::format("the work of '{}' changes with it", printable(varies.layer));
      return {};
    }
  }

  const MethodInfo& method_;
  const std::vector<Shape>& example_;
  const GraphSource& source_;
  std::string obstacle_;
};

}  // namespace

OnnxFile write_onnx(const MethodInfo& method, const std::vector<Shape>& example, bool keep_open,
                    const GraphSource& source) {
  Prober prober(method, example, source);
  return keep_open ? prober.write() : prober.write_fixed();
}

std::vector<Shape> example_shapes(const MethodInfo& method, const std::vector<Shape>& given) {
  std::vector<Shape> shapes = given.empty() ? method.default_shapes : given;
  if (shapes.size() != method.inputs.size())
    fail(Code::invalid_option, "there are {} shapes for {} inputs", shapes.size(), method.inputs.size());
  for (size_t i = 0; i < shapes.size(); ++i) {
    const TensorInfo& input = method.inputs[i];
    Shape& shape = shapes[i];
    if (std::ranges::count(shape, -1) != 0 && (!given.empty() || input.undeclared()))
      fail(Code::invalid_option, "the file gives no shape for input '{0}'. Add --shape {0}=...",
           printable(input.name));
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] < 0) shape[axis] = axis == 0 && shape.rank() > 1 ? 1 : shape.rank() == 4 ? 224 : 64;
    }
    check_input_shape(input, shape);
  }
  return shapes;
}

void trace_to_write(const Model& model, const MethodInfo& method, Graph& graph) {
  if (method.blocker) throw Failure(*method.blocker);
  if (std::ranges::any_of(method.operators,
                          [](const auto& used) { return used.first.starts_with("cortex_m::"); })) {
    fail(Code::unsupported,
         "its cortex_m operators hold fixed-point multipliers and have lost the scales that ONNX needs. "
         "Convert the same model as exported for XNNPACK, or with no backend");
  }
  const Model::Impl& impl = Model::Impl::of(model);
  try {
    impl.imported.tracers[impl.method_index(method.name)](graph);
  } catch (const NeedsValue& needs) {
    fail(Code::unsupported,
         "a shape or a branch depends on the values of '{}', so no one graph stands for the model",
         printable(graph.layer_name(needs.value)));
  }
  if (!graph.states.empty()) {
    fail(Code::unsupported,
         "the model keeps state between calls ({}), and ONNX has none. Export it with the state as inputs "
         "and outputs",
         printable(graph.states[0].key));
  }
  optimize_floats(graph);
  passes::use_dynamic_layers(graph);
}

}  // namespace sprat::emit
