#include "emit/pte/writer.h"

#include "emit/legalize/legalize.h"
#include "emit/pte/portable.h"
#include "emit/pte/xnnpack.h"

namespace sprat::emit::pte {
namespace {

constexpr Dialect dialect = {[](Value node) { return xnnpack_takes(node) || portable_takes(node); }, 6};

// ExecuTorch's limit on a delegate's inputs and outputs.
constexpr size_t most_arguments = 4096;

// Portable operators run in the even phases, and a delegate in each odd one. Every node is in the first phase
// that has its operands.
std::vector<std::vector<Value>> phases_of(Graph& graph) {
  std::vector<std::vector<Value>> phases;
  std::vector<size_t> phase_by_id(graph.node_count());
  for (const Value node : graph.schedule()) {
    if (node.is_constant() || node.is(input_op)) continue;
    size_t& phase = phase_by_id[node->id];
    for (const Value operand : node->inputs) phase = std::max(phase, phase_by_id[operand->id]);
    // A view costs nothing outside a delegate.
    const bool is_delegated = xnnpack_takes(node) && (!node.is(ops::view_op) || phase % 2 == 1);
    if (is_delegated != (phase % 2 == 1)) ++phase;
    phases.resize(std::max(phases.size(), phase + 1));
    phases[phase].push_back(node);
  }
  return phases;
}

class ProgramWriter final : public FileWriter {
 public:
  explicit ProgramWriter(const WriteJob& job)
      : job_(job), bounds_(*job.graph.symbols(), job.bounds), portable_(job.graph, bounds_, program_) {}

  void write_nodes() override {
    Graph& graph = job_.graph;
    file_ = legalize(job_, dialect, [&](const Dims& dims) { return bounds_(dims); });
    const std::vector<std::vector<Value>> phases = phases_of(graph);
    readers_.resize(graph.node_count());
    for (const Value node : graph.schedule()) readers_[node->id] = node->uses;
    for (const Value input : graph.inputs) program_.inputs.push_back(portable_.new_slot(input));
    for (const Value input : graph.inputs) {
      if (!is_fixed(input.dims())) portable_.check_shape(input);
    }
    for (size_t phase = 0; phase < phases.size(); ++phase) {
      if (phase % 2 == 1) {
        write_delegate(phases[phase]);
      } else {
        for (const Value node : phases[phase]) portable_.slot(node);
      }
    }
    for (const Value output : graph.outputs) {
      const Slot slot = portable_.slot(output);
      const bool is_shared = !program_.owns_memory(slot) || std::ranges::count(program_.inputs, slot) != 0 ||
                             std::ranges::count(program_.outputs, slot) != 0;
      program_.outputs.push_back(is_shared ? portable_.copy_of(output) : slot);
    }
  }

  ModelFile finish_file(std::span<const Guard> checks) override {
    portable_.check(checks);
    describe(file_.inputs, "input");
    describe(file_.outputs, "output");
    file_.bytes = program_.serialize();
    return std::move(file_);
  }

 private:
  void write_delegate(std::span<const Value> nodes) {
    Partition partition = {{nodes.begin(), nodes.end()}, {}, {}};
    std::map<size_t, int> reads;  // Within the delegate, by id.
    for (const Value node : nodes) {
      for (const Value operand : run_time_operands(node)) {
        if (!reads.contains(operand->id)) partition.inputs.push_back(operand);
        ++reads[operand->id];
      }
      reads[node->id] = 0;
    }
    std::ranges::copy_if(nodes, std::back_inserter(partition.outputs),
                         [&](Value node) { return reads[node->id] < readers_[node->id]; });
    if (partition.inputs.size() + partition.outputs.size() > most_arguments) {
      write_delegate(nodes.first(nodes.size() / 2));
      return write_delegate(nodes.subspan(nodes.size() / 2));
    }
    std::vector<Slot> arguments;
    for (const Value input : partition.inputs) arguments.push_back(portable_.slot(input));
    for (const Value output : partition.outputs) arguments.push_back(portable_.new_slot(output));
    program_.call_xnnpack(xnnpack_payload(partition, bounds_), std::move(arguments));
  }

  // A program has no names for its tensors. Their scales become the methods that ExecuTorch's own passes add.
  void describe(std::vector<TensorInfo>& tensors, std::string_view side) {
    for (size_t i = 0; i < tensors.size(); ++i) {
      const std::string name = tensors[i].name = fmt::format("{}{}", side, i);
      const std::optional<Quantization>& codes = tensors[i].quantization;
      if (!codes) continue;
      program_.add_constant_method(name + "_scale", double{codes->scale});
      program_.add_constant_method(name + "_zp", int64_t{codes->zero_point});
      program_.add_constant_method(name + "_quant_min", int64_t{codes->quant_min});
      program_.add_constant_method(name + "_quant_max", int64_t{codes->quant_max});
      program_.add_constant_method(name + "_dtype", int64_t{scalar_type_of(tensors[i].dtype)});
    }
  }

  const WriteJob& job_;
  ModelFile file_;
  Program program_;
  UpperBounds bounds_;
  PortableWriter portable_;
  std::vector<int> readers_;  // By id, before writing adds any.
};

}  // namespace

std::unique_ptr<FileWriter> make_writer(const WriteJob& job) { return std::make_unique<ProgramWriter>(job); }

}  // namespace sprat::emit::pte
