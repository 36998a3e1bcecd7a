#include "emit/open_dimensions.h"

#include <algorithm>

#include "api/check_inputs.h"
#include "api/model_impl.h"
#include "base/failure.h"
#include "import/onnx/file.h"
#include "ops/inline_bodies.h"

namespace sprat::emit {
namespace {

// A model may take only multiples of a power of two, up to this.
constexpr int64_t largest_granule = 64;

// The positions that BERT and its kin have.
constexpr int64_t usual_length = 512;

// Axes that have one size.
struct Dimension {
  std::vector<Axis> axes;
  std::string name;  // The file's, if it has one.
  int64_t example = 0;
  int64_t bound = -1;
  int64_t size = 0;  // To trace with.
  bool bound_is_assumed = false;
  bool moved = false;  // Whether that was changed to get away from a coincidence.
};

DimensionNames names_in_file([[maybe_unused]] const Model& model) {
  DimensionNames names;
#ifndef SPRAT_WITHOUT_ONNX
  if (model.info().format != "onnx") return names;
  const onnx::File file = onnx::read_file(Model::Impl::of(model).request);
  for (const onnx::ValueInfo& input : file.graph.inputs)
    names.inputs.emplace_back(input.dim_names.begin(), input.dim_names.end());
  for (const onnx::ValueInfo& output : file.graph.outputs)
    names.outputs.emplace_back(output.dim_names.begin(), output.dim_names.end());
#endif
  return names;
}

// The first two symbols that the guards make equal.
std::optional<std::pair<size_t, size_t>> find_tie(const Symbols& symbols, size_t count) {
  // The first expressions are the inputs' symbols.
  const auto is_input = [&](const Term& term) {
    return term.factors.size() == 1 && term.factors[0]->id <= count;
  };
  for (const Expression& each : symbols.expressions()) {
    if (each.least == 0 && each.most == 0 && each.terms.size() == 2 &&
        std::ranges::all_of(each.terms, is_input) && each.terms[0].coefficient == -each.terms[1].coefficient)
      return std::pair(each.terms[0].factors[0]->last_symbol, each.terms[1].factors[0]->last_symbol);
  }
  return {};
}

size_t failing_sides(const Graph& graph) {
  const auto fails = [](const Mark& mark) { return !mark.failure.empty(); };
  return static_cast<size_t>(std::ranges::count_if(graph.inline_bodies->taken.marks, fails));
}

// A file is of no use if it refuses a loop's first turn, or all that one side of a branch gives.
void check_sure_sizes(const Graph& graph, std::span<const Guard> checks) {
  const Symbols& symbols = *graph.symbols();
  for (const Mark& mark : graph.inline_bodies->taken.marks) {
    for (const std::vector<int64_t>& sizes : mark.sure_sizes) {
      std::vector<int64_t> point;
      while (point.size() < mark.symbols) point.push_back(symbols.value(point.size()));
      point.insert(point.end(), sizes.begin(), sizes.end());
      std::vector<Guard> known;
      std::ranges::copy_if(checks, std::back_inserter(known), [&](const Guard& guard) {
        return symbols.expressions()[guard.expression - 1].last_symbol < point.size();
      });
      if (!passes_checks(symbols, known, point)) refuse_data_dependence(graph, mark.observations);
    }
  }
}

class OpenWriter {
 public:
  OpenWriter(const Model& model, const MethodInfo& method, const InputSizes& example,
             const WriteOptions& options, const GraphChange& change)
      : model_(model),
        method_(method),
        example_(example.types),
        counts_vary_(example.counts_vary),
        options_(options),
        change_(change) {}

  std::unique_ptr<Graph> trace() const { return trace_method(model_, method_, sizes_for(open_)); }

  void open_dimensions() {
    names_ = names_in_file(model_);
    for (size_t input = 0; input < example_.size(); ++input) {
      for (int axis = 0; method_.inputs[input].dynamic && axis < example_[input].shape.rank(); ++axis)
        add({input, axis});
    }
    if (open_.empty()) return;
    failing_sides_ = failing_sides(*trace_method(model_, method_, sizes_for({})));
    if (options_.format == Format::pte) find_bounds();
    for (size_t i = 0; i < open_.size(); ++i) {
      if (open_[i].size < 2) raise(i);
    }
    std::erase_if(open_, [](const Dimension& dimension) { return dimension.size < 2; });
  }

  InputSizes settled_sizes() {
    while (!is_settled(*trace())) {
    }
    return sizes_for(open_);
  }

  // Each round that gives no file moves, joins or fixes a dimension.
  ModelFile write() {
    for (;;) {
      try {
        if (std::optional<ModelFile> file = try_writing()) return *std::move(file);
      } catch (const VariesWithSize&) {
        if (open_.empty()) fail(Code::internal, "tracing a method again took another course");
        size_t culprit = 0;
        while (culprit < open_.size() && !changes_without(culprit)) ++culprit;
        fix(culprit % open_.size(), "the model's layers change with it");
      } catch (const Failure& failure) {
        // A constant index may be out of range at another size, which shows only when it is computed.
        const auto away =
            std::ranges::find_if(open_, [](const Dimension& each) { return each.size != each.example; });
        if (failure.error().code != Code::invalid_model || away == open_.end()) throw;
        fix(static_cast<size_t>(away - open_.begin()), "the model's work changes with it");
      }
    }
  }

 private:
  void add(const Axis& axis) {
    const TensorInfo& info = method_.inputs[axis.input];
    const int64_t bound = info.undeclared() ? -1 : info.shape[axis.axis];
    // ONNX has no bounds: a size that it gives is fixed.
    if (bound >= 0 && (bound < 2 || model_.info().format == "onnx")) return;
    const int64_t size = example_[axis.input].shape[axis.axis];
    const std::string name = name_at(names_.inputs, axis.input, axis.axis);
    const auto known = std::ranges::find_if(open_, [&](const Dimension& each) {
      return !name.empty() && each.name == name && each.example == size;
    });
    if (known != open_.end()) return known->axes.push_back(axis);
    open_.push_back({{axis}, name, size, bound, size});
  }

  // A .pte plans its memory for the largest sizes. Where the model has none, they are the example's; and
  // unless the user chose that, a sequence may be as long as the model takes, up to a usual length.
  void find_bounds() {
    const auto is_sequence = [&](const Dimension& each) {
      const int rank = example_[each.axes[0].input].shape.rank();
      return each.bound < 0 && rank < 4 && (each.axes[0].axis > 0 || rank == 1);
    };
    std::vector<Dimension> largest = open_;
    for (int64_t length = usual_length; length > 1 && !options_.example_is_chosen; length /= 2) {
      std::vector<Dimension> longer = open_;
      for (Dimension& each : longer) each.size = is_sequence(each) ? std::max(each.size, length) : each.size;
      if (!takes(longer)) continue;
      largest = std::move(longer);
      break;
    }
    for (size_t i = 0; i < open_.size(); ++i) {
      open_[i].bound_is_assumed = open_[i].bound < 0 && !options_.example_is_chosen;
      if (open_[i].bound < 0) open_[i].bound = largest[i].size;
      if (open_[i].bound < 2) note_assumed_bound(open_[i]);
    }
    std::erase_if(open_, [](const Dimension& each) { return each.bound < 2; });
  }

  void note_assumed_bound(const Dimension& dimension) {
    if (!dimension.bound_is_assumed) return;
    warnings_.push_back(fmt::format(
        "{} can be at most {}, since a .pte needs a bound. For another, give the largest shape with --shape "
        "and --keep-open",
        describe(dimension), dimension.bound));
  }

  InputSizes sizes_for(const std::vector<Dimension>& open) const {
    InputSizes sizes = {example_, {}, counts_vary_};
    for (const Dimension& dimension : open) {
      for (const auto& [input, axis] : dimension.axes) sizes.types[input].shape[axis] = dimension.size;
      sizes.open.push_back(dimension.axes);
    }
    return sizes;
  }

  bool takes(const std::vector<Dimension>& open) const {
    if (std::ranges::any_of(open,
                            [](const Dimension& each) { return each.bound >= 0 && each.size > each.bound; }))
      return false;
    try {
      return failing_sides(*trace_method(model_, method_, {sizes_for(open).types, {}, counts_vary_})) <=
             failing_sides_;
    } catch (const Failure& failure) {
      if (failure.error().code == Code::internal) throw;
      return false;
    }
  }

  // Files need not say which axes are tied. So one that cannot change alone is tried with its like in the
  // other inputs, and then with every axis of its size.
  std::vector<std::vector<size_t>> companies_of(size_t index) const {
    std::vector<std::vector<size_t>> companies = {{index}, {}, {}};
    for (size_t i = 0; i < open_.size(); ++i) {
      if (open_[i].size != open_[index].size) continue;
      if (open_[i].axes[0].axis == open_[index].axes[0].axis) companies[1].push_back(i);
      companies[2].push_back(i);
    }
    companies.erase(std::unique(companies.begin(), companies.end()), companies.end());
    return companies;
  }

  bool try_adding(const std::vector<size_t>& company, int64_t amount) {
    std::vector<Dimension> changed = open_;
    for (const size_t i : company) changed[i].size += amount;
    if (changed[company[0]].size < 2 || !takes(changed)) return false;
    open_ = std::move(changed);
    return true;
  }

  // Sizes of 0 and 1 are never open. The last resort is for a total, such as the length of a decoder's mask.
  void raise(size_t index) {
    std::vector<std::vector<size_t>> companies = companies_of(index);
    for (size_t i = 0; i < open_.size(); ++i) {
      if (i != index && !open_[i].name.empty()) companies.push_back({index, i});
    }
    for (const std::vector<size_t>& company : companies) {
      if (try_adding(company, 2 - open_[index].size)) return;
    }
  }

  // To a size that the model takes too. The step differs between dimensions, so that they do not meet again.
  bool move(const std::vector<size_t>& company) {
    const Dimension first = open_[company[0]];
    const auto own_steps = static_cast<int64_t>(2 * (moves_ % 4) + 3);
    for (int64_t granule = 1; granule <= std::min(largest_granule, first.size); granule *= 2) {
      for (const int64_t steps : {first.bound < 0 ? own_steps : -own_steps, int64_t{-1}, int64_t{1}}) {
        if (!try_adding(company, steps * granule)) continue;
        for (const size_t i : company) open_[i].moved = true;
        ++moves_;
        return true;
      }
    }
    return false;
  }

  std::string describe(const Dimension& dimension) const {
    const Axis& first = dimension.axes[0];
    return fmt::format("axis {} of '{}'", first.axis, printable(method_.inputs[first.input].name));
  }

  // Dimensions that moved with it return to their example too, if the model needs that.
  void fix(size_t index, const std::string& reason) {
    const Dimension fixed = open_[index];
    if (!reason.empty())
      warnings_.push_back(
          fmt::format("{} is fixed at {}, because {}", describe(fixed), fixed.example, reason));
    open_.erase(open_.begin() + static_cast<std::ptrdiff_t>(index));
    if (fixed.size == fixed.example || takes(open_)) return;
    std::vector<Dimension> rest = open_;
    std::erase_if(rest, [&](const Dimension& each) {
      return each.size == fixed.size && each.example == fixed.example;
    });
    if (!takes(rest)) std::erase_if(rest, [](const Dimension& each) { return each.size != each.example; });
    open_ = std::move(rest);
  }

  // Returns whether the graph has a symbol for each dimension that no guard pins or ties to another. If not,
  // it mends one. A guard may stem from a coincidence, such as a length that equals the number of heads.
  bool is_settled(const Graph& graph) {
    const Symbols& symbols = *graph.symbols();
    if (const auto tie = find_tie(symbols, open_.size())) {
      const auto [first, second] = std::minmax(tie->first, tie->second);
      if (!open_[second].moved && move({second})) return false;
      Dimension& kept = open_[first];
      const Dimension& other = open_[second];
      if (kept.example != other.example) {
        fix(second, "the model's work changes with it");
        return false;
      }
      kept.axes.insert(kept.axes.end(), other.axes.begin(), other.axes.end());
      if (kept.name.empty()) kept.name = other.name;
      if (other.bound >= 0) kept.bound = kept.bound < 0 ? other.bound : std::min(kept.bound, other.bound);
      open_.erase(open_.begin() + static_cast<std::ptrdiff_t>(second));
      return false;
    }
    for (size_t i = 0; i < open_.size(); ++i) {
      if (!symbols.is_pinned(i)) continue;
      if (open_[i].moved ||
          std::ranges::none_of(companies_of(i), [&](const auto& company) { return move(company); }))
        fix(i, open_[i].size == open_[i].example ? "" : "the model's work changes with it");
      return false;
    }
    check_observations(graph);
    return true;
  }

  std::unique_ptr<Graph> changed_graph(const InputSizes& sizes) const {
    std::unique_ptr<Graph> graph = trace_method(model_, method_, sizes);
    optimize_for_writing(*graph);
    if (change_) change_(*graph);
    return graph;
  }

  bool changes_without(size_t index) const {
    std::vector<Dimension> rest = open_;
    rest.erase(rest.begin() + static_cast<std::ptrdiff_t>(index));
    try {
      return takes(rest) && changed_graph(sizes_for(rest)) != nullptr;
    } catch (const VariesWithSize&) {
      return false;
    }
  }

  static std::string reason_for(const Gap& gap) {
    return gap.layer.empty() ? "the model's work changes with it"
                             : fmt::format("the work of '{}' changes with it", printable(gap.layer));
  }

  // Returns whether the checks leave the file fit for use. If not, it fixes a dimension.
  bool is_usable(const Graph& graph, const Coverage& coverage) {
    for (const Gap& gap : coverage.gaps) {
      // Nobody can choose a size that comes from data. Only an upper limit is let pass, as on the end of a
      // slice.
      if (const std::optional<size_t> stop = observation_of(graph, gap.symbol)) {
        const bool is_lower = gap.size < graph.symbols()->value(gap.symbol);
        if (!graph.observations[*stop].subprogram && (gap.is_wide || is_lower))
          refuse_data_dependence(graph, *stop, fmt::format("at {}, {}", gap.size, reason_for(gap)));
      } else if (gap.is_wide) {
        fix(gap.symbol, reason_for(gap));
        return false;
      }
    }
    check_sure_sizes(graph, coverage.checks);
    std::vector<int64_t> example;
    for (const Dimension& dimension : open_) example.push_back(dimension.example);
    if (passes_checks(*graph.symbols(), coverage.checks, example)) return true;
    const auto is_away = [&](size_t i) { return i < open_.size() && open_[i].size != open_[i].example; };
    const auto gap = std::ranges::find_if(coverage.gaps, is_away, &Gap::symbol);
    size_t culprit = gap == coverage.gaps.end() ? 0 : gap->symbol;
    while (!is_away(culprit)) ++culprit;
    fix(culprit, reason_for(gap == coverage.gaps.end() ? Gap() : *gap));
    return false;
  }

  std::optional<ModelFile> try_writing() {
    const InputSizes sizes = sizes_for(open_);
    const std::unique_ptr<Graph> imported = trace();
    if (!is_settled(*imported)) return {};
    const std::unique_ptr<Graph> graph = changed_graph(sizes);
    if (!is_settled(*graph)) return {};
    WriteJob job = {*graph, method_, names_, options_, {}, {}};
    for (const Dimension& dimension : open_) {
      job.example.push_back(dimension.example);
      job.bounds.push_back(dimension.bound);
    }
    const std::unique_ptr<FileWriter> writer = writer_for(job);
    writer->write_nodes();
    if (!is_settled(*graph)) return {};
    const Coverage coverage =
        find_coverage({*imported, *graph, job.bounds, [&](std::span<const int64_t> symbols) {
                         return trace_at(model_, method_, sizes, *graph, symbols);
                       }});
    if (!is_usable(*graph, coverage)) return {};
    ModelFile file = writer->finish_file(coverage.checks);
    for (const Dimension& dimension : open_) note_assumed_bound(dimension);
    file.warnings.insert(file.warnings.end(), warnings_.begin(), warnings_.end());
    for (const Gap& gap : coverage.gaps) {
      const std::optional<size_t> stop = observation_of(*graph, gap.symbol);
      const std::string what =
          !stop ? "sizes of " + describe(open_[gap.symbol])
                : fmt::format("{} '{}'", graph->observations[*stop].subprogram ? "sizes in" : "values of",
                              printable(name_of_observation(*graph, *stop)));
      file.warnings.push_back(
          fmt::format("the file refuses some {}, such as {}, because {}", what, gap.size, reason_for(gap)));
    }
    return file;
  }

  const Model& model_;
  const MethodInfo& method_;
  const std::vector<TensorType>& example_;
  const std::vector<bool>& counts_vary_;
  const WriteOptions& options_;
  const GraphChange& change_;
  DimensionNames names_;
  std::vector<Dimension> open_;  // Each is the symbol of its position.
  size_t moves_ = 0;
  size_t failing_sides_ = 0;  // Of branches, at the example's sizes.
  std::vector<std::string> warnings_;
};

}  // namespace

std::vector<bool> counts_that_vary(const Model& model, const MethodInfo& method,
                                   const std::vector<TensorType>& example) {
  const InputSizes sizes = {example};
  const GraphChange none;
  const WriteOptions options;
  OpenWriter writer(model, method, sizes, options, none);
  writer.open_dimensions();
  return writer.trace()->inline_bodies->taken.counts_vary;
}

InputSizes open_sizes(const Model& model, const MethodInfo& method, const InputSizes& example) {
  const GraphChange none;
  const WriteOptions options;
  OpenWriter writer(model, method, example, options, none);
  writer.open_dimensions();
  return writer.settled_sizes();
}

ModelFile write_with_open_dimensions(const Model& model, const MethodInfo& method, const InputSizes& example,
                                     const WriteOptions& options, const GraphChange& change) {
  OpenWriter writer(model, method, example, options, change);
  if (options.keep_open && !options.integers_only) writer.open_dimensions();
  return writer.write();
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

}  // namespace sprat::emit
