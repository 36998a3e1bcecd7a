#include "ops/inline_bodies.h"

#include <algorithm>

#include "ops/ops.h"
#include "ops/sizes.h"

namespace sprat {
namespace {

using Kind = Mark::Kind;
using Values = std::vector<Value>;

constexpr int64_t least_open_size = 2;
constexpr int64_t likely_turns = 3;

bool is_same(Dim a, Dim b) { return a.settled().identity() == b.settled().identity(); }
bool is_true(Value flag) { return flag.is_constant() && evaluate(flag).as<uint8_t>()[0] != 0; }

Values untagged(Values values) {
  for (Value& value : values) value = ops::retag(value, {});
  return values;
}

// The types of a mark's results. An axis either follows from the sizes so far, or needs a symbol.
struct Results {
  void add(DType dtype) { types.emplace_back(dtype); }
  void add_axis(Dim size, bool follows, bool is_count = false) {
    counts.push_back(is_count);
    types.back().shape.push_back(size);
    sizes.push_back(follows ? Mark::follows : std::max(size.hint(), least_open_size));
  }

  std::vector<OpenType> types;
  std::vector<int64_t> sizes;
  std::vector<bool> counts;  // Whether each symbol is to be one.
};

class Inliner {
 public:
  explicit Inliner(Graph& graph)
      : graph_(graph),
        bodies_(*graph.inline_bodies),
        marks_(bodies_.taken.marks),
        name_(graph.layer_name(graph.scalar(0.0F))) {}

  Values branch(const ops::Branch& branch) {
    Values operands = {branch.condition};
    operands.insert(operands.end(), branch.captured.begin(), branch.captured.end());
    const size_t first = place(Kind::if_true, operands);
    std::optional<Values> one = side(first, branch.if_true, branch.captured);
    const size_t second = place(Kind::if_false, one.value_or(Values()));
    std::optional<Values> other = side(second, branch.if_false, branch.captured);
    if (!one && !other) fail(Code::invalid_input, "{}", marks_[first].failure);
    const size_t last = place(Kind::after_branch, other.value_or(Values()));
    marks_[last].joined = branch.joined;
    if (!one) one = other;
    if (!other) other = one;
    require(one->size() == other->size(), "one side of a branch gives {} values, and the other {}",
            one->size(), other->size());

    Results results;
    std::vector<std::vector<int64_t>> sure(2);
    for (size_t i = 0; i < one->size(); ++i) {
      OpenType a = (*one)[i].open_type();
      OpenType b = (*other)[i].open_type();
      if (i + branch.joined >= one->size()) {
        if (ops::has_no_rows((*one)[i])) a = b.with_shape(with_dim(b.shape, 0, 0));
        if (ops::has_no_rows((*other)[i])) b = a.with_shape(with_dim(a.shape, 0, 0));
      }
      check_alike(a, b, "the sides of the branch give");
      results.add(a.dtype);
      for (int axis = 0; axis < a.shape.rank(); ++axis) {
        const Dim left = a.shape[axis];
        const Dim right = b.shape[axis];
        const bool follows = is_same(left, right) && !is_inside(left, first);
        results.add_axis(left.hint() >= right.hint() ? left : right, follows,
                         comes_from_count(graph_, left) || comes_from_count(graph_, right));
        if (follows) continue;
        sure[0].push_back(left.hint());
        sure[1].push_back(right.hint());
      }
    }
    marks_[last].sure_sizes = std::move(sure);
    return give(last, results);
  }

  Values loop(const ops::Loop& loop) {
    Values operands = {loop.count, loop.condition};
    const Values initial = untagged(loop.carried);
    for (const Values& part : {initial, loop.captured})
      operands.insert(operands.end(), part.begin(), part.end());
    const size_t first = place(Kind::loop, operands);
    Results entering;
    entering.add(DType::int64);
    for (const Value value : initial) {
      entering.add(value.dtype());
      for (const Dim size : value.dims()) entering.add_axis(size, true);
    }
    Values arguments = give(first, entering);
    const Values carried(arguments.begin() + 1, arguments.end());
    for (const Value value : loop.captured) arguments.push_back(enter(value, first));
    const Values given = untagged(loop.body(graph_, arguments));

    Results results = carried_results(first, initial, carried, std::span(given).subspan(1));
    // A body may pass its condition on as one of the carried values.
    const auto flag = std::ranges::find(carried, given[0]) - carried.begin();
    const bool goes_on = flag == std::ssize(carried) ? is_true(given[0])
                                                     : is_true(initial[flag]) && given[1 + flag] == given[0];
    std::optional<Dim> turns;
    if (goes_on && is_true(loop.condition) && (loop.count.is_constant() || loop.count.is(ops::sizes_op)))
      turns = std::max<Dim>(ops::read_sizes(loop.count)[0], 0);
    for (size_t i = 1 + carried.size(); i < given.size(); ++i)
      add_gathered(results, given[i], i + loop.joined >= given.size(), turns, first);
    const size_t last = place(Kind::after_loop, given);
    marks_[last].joined = loop.joined;
    return give(last, results);
  }

 private:
  const Mark* told(size_t index) const {
    const std::vector<Mark>& marks = bodies_.told.marks;
    return index < marks.size() ? &marks[index] : nullptr;
  }

  [[noreturn]] void lose_course() const { throw NeedsValue{graph_.scalar(0.0F)}; }

  // With the marks up to this one as they now are.
  [[noreturn]] void trace_again(size_t index) {
    if (bodies_.is_second_trace) lose_course();
    marks_.resize(index + 1);
    throw TraceAgain{{bodies_.told.counts_vary, marks_}};
  }

  size_t layers() const { return graph_.scalar(0.0F)->layer + 1; }
  bool is_inside(Dim size, size_t mark) const {
    return depends_on_symbols_from(graph_, size, marks_[mark].symbols);
  }

  size_t place(Kind kind, const Values& operands) {
    const Mark* wanted = told(marks_.size());
    if (wanted != nullptr ? wanted->kind != kind : bodies_.is_second_trace) lose_course();
    graph_.begin_layer(name_);
    marks_.push_back({kind, graph_.observations.size(), graph_.symbols()->count(), layers() - 1,
                      bodies_.taken.counts_vary.size()});
    graph_.observations.push_back(
        {.first_symbol = graph_.symbols()->count(),
         .operands = operands.size(),
         .subprogram = std::make_shared<const Subprogram>(Subprogram{.name = name_})});
    graph_.observed.insert(graph_.observed.end(), operands.begin(), operands.end());
    return marks_.size() - 1;
  }

  Values give(size_t index, Results results) {
    if (const Mark* wanted = told(index)) {
      const auto allows = [](int64_t theirs, int64_t ours) {
        return theirs != Mark::follows || ours == Mark::follows;
      };
      if (!std::ranges::equal(wanted->sizes, results.sizes, allows)) lose_course();
      results.sizes = wanted->sizes;
    }
    Observation& stop = graph_.observations[marks_[index].observations];
    Values leaves;
    auto own = results.sizes.begin();
    for (OpenType& type : results.types) {
      for (Dim& size : type.shape) {
        const bool is_count = results.counts[own - results.sizes.begin()] && !bodies_.is_second_trace;
        if (*own != Mark::follows)
          size = stop.sizes.emplace_back(is_count ? graph_.symbols()->add_count(*own, true)
                                                  : graph_.symbol(*own));
        ++own;
      }
      stop.results.push_back(&*leaves.emplace_back(graph_.add(result_op, {}, type)));
    }
    marks_[index].sizes = std::move(results.sizes);
    return leaves;
  }

  Value enter(Value value, size_t mark) {
    if (value.is_constant() || value->from_sizes) return value;
    return graph_.add(ops::enter_op, {value}, value.open_type(),
                      ops::EnterAttrs{static_cast<int64_t>(marks_[mark].observations)});
  }

  // None for a side that these sizes do not suit. The model may well be meant to take the other.
  std::optional<Values> side(size_t mark, const ops::Body& body, Values captured) {
    if (told(mark) != nullptr && !(marks_[mark].failure = told(mark)->failure).empty()) return {};
    for (Value& value : captured) value = enter(value, mark);
    try {
      return untagged(body(graph_, captured));
    } catch (const Failure& failure) {
      if (failure.error().code != Code::invalid_input && failure.error().code != Code::invalid_model) throw;
      const auto inside = std::span(graph_.observations).subspan(marks_[mark].observations);
      const auto is_guessed = [](const Observation& stop) { return !stop.subprogram; };
      if (!bodies_.is_second_trace && std::ranges::any_of(inside, is_guessed)) throw;
      marks_[mark].failure = failure.error().message;
    }
    if (!bodies_.is_second_trace) trace_again(mark);
    skip_to_end_of(mark);
    return {};
  }

  // So that what follows a side has the same numbers as in the trace that got through it.
  void skip_to_end_of(size_t mark) {
    size_t end = mark + 1;
    for (int depth = 0; depth > 0 || told(end)->opens(); ++end)
      depth += told(end)->opens() ? 1 : told(end)->closes() ? -1 : 0;
    const Mark& next = *told(end);
    if (marks_.size() > end || graph_.observations.size() > next.observations ||
        graph_.symbols()->count() > next.symbols)
      lose_course();
    while (marks_.size() < end) marks_.push_back(*told(marks_.size()));
    graph_.observations.resize(next.observations, {.operands = 0});
    while (graph_.symbols()->count() < next.symbols) graph_.symbol(0);
    graph_.begin_layer(name_);
    while (layers() < next.layers) graph_.begin_layer(name_);
    bodies_.taken.counts_vary.resize(next.counts);
  }

  static void check_alike(const OpenType& a, const OpenType& b, const char* what) {
    if (a.dtype == b.dtype && a.shape.rank() == b.shape.rank()) return;
    fail(
        Code::unsupported,
        "{} {} {} and {} {}, and a file has one dtype and rank for each tensor. Make them alike in the model",
        what, a.dtype, a.shape, b.dtype, b.shape);
  }

  // Starts the trace again if a turn changes a size that has no symbol yet.
  Results carried_results(size_t first, const Values& initial, const Values& carried,
                          std::span<const Value> next) {
    Mark& mark = marks_[first];
    mark.sure_sizes.resize(1);
    Results results;
    bool has_changed = false;
    auto own = mark.sizes.begin();
    for (size_t i = 0; i < carried.size(); ++i) {
      check_alike(carried[i].open_type(), next[i].open_type(), "the iterations of the loop carry");
      results.add(carried[i].dtype());
      for (int axis = 0; axis < carried[i].rank(); ++axis, ++own) {
        const Dim size = carried[i].dims()[axis];
        results.add_axis(size, *own == Mark::follows);
        if (*own != Mark::follows) mark.sure_sizes[0].push_back(initial[i].dims()[axis].hint());
        if (*own != Mark::follows || is_same(size, next[i].dims()[axis])) continue;
        // Two turns on, sizes that grow together still fit each other, and none is 0 or 1.
        const int64_t growth = std::max<int64_t>(next[i].dims()[axis].hint() - size.hint(), 0);
        *own = std::max(size.hint() + 2 * growth, least_open_size);
        has_changed = true;
      }
    }
    if (has_changed) trace_again(first);
    return results;
  }

  void add_gathered(Results& results, Value row, bool is_joined, std::optional<Dim> turns,
                    size_t first) const {
    const Dims& dims = row.dims();
    require(!is_joined || row.rank() > 0, "a loop cannot join scalars");
    const Dim each = is_joined ? dims[0] : Dim(1);
    const bool is_known = turns && !is_inside(each, first);
    results.add(row.dtype());
    results.add_axis(is_known ? *turns * each : Dim(likely_turns * each.hint()), is_known,
                     comes_from_count(graph_, each));
    for (int axis = is_joined ? 1 : 0; axis < dims.rank(); ++axis) {
      const bool varies = is_inside(dims[axis], first);
      if (varies && is_joined)
        fail(Code::unsupported, "the loop makes a list of tensors whose sizes vary along several axes");
      results.add_axis(dims[axis], !varies);
    }
  }

  Graph& graph_;
  InlineBodies& bodies_;
  std::vector<Mark>& marks_;
  const std::string name_;
};

}  // namespace

const Mark* InlineBodies::mark_at(size_t observation) const {
  const auto found = std::ranges::lower_bound(taken.marks, observation, {}, &Mark::observations);
  return found != taken.marks.end() && found->observations == observation ? &*found : nullptr;
}

bool comes_from_count(const Graph& graph, Dim size) {
  return size.is_open() && graph.symbols()->expressions()[size.identity().second - 1].from_count;
}

bool depends_on_symbols_from(const Graph& graph, Dim size, size_t first_symbol) {
  return size.is_open() &&
         graph.symbols()->expressions()[size.identity().second - 1].last_symbol >= first_symbol;
}

namespace ops {

constinit const Op enter_op{.name = "enter"};

std::vector<Value> inline_branch(const Branch& branch) {
  return Inliner(branch.condition.graph()).branch(branch);
}

std::vector<Value> inline_loop(Graph& graph, const Loop& loop) { return Inliner(graph).loop(loop); }

}  // namespace ops
}  // namespace sprat
