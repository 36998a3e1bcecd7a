#include "sprat/measure/inspect.h"

#include <algorithm>

#include "base/failure.h"
#include "measure/findings.h"

namespace sprat::measure {
namespace {

// Shows what the plan has found for outputs that the file does not declare.
void add_output_types(const GraphInfo& graph, std::vector<TensorInfo>& outputs) {
  for (size_t i = 0; i < std::min(outputs.size(), graph.outputs.size()); ++i) {
    const NodeInfo& node = graph.nodes[graph.outputs[i]];
    if (outputs[i].undeclared()) outputs[i] = {outputs[i].name, node.dtype, node.shape};
  }
}

void add_plan(Subject& subject, Inspection& result) {
  const std::vector<Shape> shapes = unwrap(input_shapes(subject));
  std::vector<Tensor> inputs;
  for (size_t i = 0; i < shapes.size(); ++i) {
    const TensorInfo& info = result.method.inputs[i];
    if (std::count(shapes[i].begin(), shapes[i].end(), -1) > 0) {
      result.warnings.push_back(fmt::format(
          "input '{0}' has an open shape, so nothing was planned; add --shape {0}=...", info.name));
      return;
    }
    inputs.push_back(unwrap(Tensor::zeros(info.dtype, shapes[i])));
  }
  Result<PlanInfo> plan = subject.session().describe(inputs, result.method.name);
  // A shape that depends on data may need likelier values than zeros.
  if (!plan && plan.error().code == Code::invalid_input) {
    if (const auto seeded = seeded_inputs(subject)) plan = subject.describe(*seeded);
  }
  if (plan) {
    result.plan = *std::move(plan);
    add_output_types(result.plan->imported, result.method.outputs);
    if (result.plan->depends_on_data) {
      result.warnings.emplace_back(
          "some sizes or branches depend on the data, so the work, the memory and the graph are those of "
          "made-up inputs. `sprat profile -i` shows the steps for yours");
    }
  } else if (plan.error().code != Code::invalid_input) {
    result.blocker = plan.error();
  } else if (subject.options().shapes.empty()) {
    result.warnings.push_back("nothing was planned, as made-up inputs were refused: " + plan.error().message);
  } else {
    throw Failure(plan.error());
  }
}

}  // namespace

Result<Inspection> inspect(Subject& subject) {
  return guarded({}, [&] {
    Inspection result{.model = subject.model().info(),
                      .method = subject.method(),
                      .isa = subject.session().isa(),
                      .threads = subject.session().threads(),
                      .blocker = subject.method().blocker,
                      .warnings = subject.model().info().warnings};
    if (!result.blocker) add_plan(subject, result);
    for (const auto* tensors : {&result.method.inputs, &result.method.outputs}) {
      for (const TensorInfo& info : *tensors) {
        if (info.quantization || info.quantization_note.empty()) continue;
        result.warnings.push_back(fmt::format("{}: {}", info.name, info.quantization_note));
      }
    }
    if (!result.plan) return result;
    if (const auto finding = find_misleading_name(subject, result.plan->precision)) {
      result.warnings.push_back(finding->title);
    }
    return result;
  });
}

}  // namespace sprat::measure
