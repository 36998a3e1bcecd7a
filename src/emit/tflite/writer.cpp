#include "emit/tflite/writer.h"

#include "emit/legalize/legalize.h"
#include "emit/tflite/operators.h"

namespace sprat::emit::tflite {
namespace {

constexpr Dialect dialect = {[](Value node) { return builtin_for(node).has_value(); }, 4};

Shape signature_of(const Dims& dims) {
  Shape shape;
  for (const Dim dim : dims) shape.push_back(is_fixed(dim) ? dim.hint() : -1);
  return shape;
}

class SubgraphWriter final : public FileWriter {
 public:
  explicit SubgraphWriter(const WriteJob& job) : job_(job), operators_(job.graph, job.example, file_) {}

  void write_nodes() override {
    Graph& graph = job_.graph;
    written_ = legalize(job_, dialect, signature_of);
    for (size_t i = 0; i < graph.inputs.size(); ++i) {
      file_.inputs.push_back(operators_.add_input(graph.inputs[i], written_.inputs[i].name));
      written_.inputs[i].name = file_.tensor(file_.inputs.back()).name;
    }
    // The outputs get their names before any layer can take them.
    for (TensorInfo& output : written_.outputs) output.name = file_.unique_name(output.name);
    for (const Value node : graph.schedule()) {
      if (!node.is_constant()) operators_.tensor(node);
    }
    for (size_t i = 0; i < graph.outputs.size(); ++i) {
      const Value output = graph.outputs[i];
      const Index own = operators_.tensor(output);
      const bool is_shared =
          output.is_constant() || output.is(input_op) || std::ranges::count(file_.outputs, own) != 0;
      file_.outputs.push_back(is_shared ? operators_.copy_of(output) : own);
      file_.tensor(file_.outputs.back()).name = written_.outputs[i].name;
    }
    note_scales(file_.inputs, written_.inputs);
    note_scales(file_.outputs, written_.outputs);
  }

  ModelFile finish_file(std::span<const Guard> checks) override {
    operators_.check(checks);
    written_.bytes = file_.serialize();
    return std::move(written_);
  }

 private:
  // Those of the source, for codes that the graph only takes as integers.
  void note_scales(const std::vector<Index>& ports, const std::vector<TensorInfo>& infos) {
    for (size_t i = 0; i < ports.size(); ++i) {
      Tensor& tensor = file_.tensor(ports[i]);
      if (!infos[i].quantization || !tensor.scales.empty()) continue;
      tensor.scales = {infos[i].quantization->scale};
      tensor.zero_point = infos[i].quantization->zero_point;
    }
  }

  const WriteJob& job_;
  ModelFile written_;
  File file_;
  OperatorWriter operators_;
};

}  // namespace

std::unique_ptr<FileWriter> make_writer(const WriteJob& job) { return std::make_unique<SubgraphWriter>(job); }

}  // namespace sprat::emit::tflite
