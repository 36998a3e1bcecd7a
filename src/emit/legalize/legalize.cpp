#include "emit/legalize/legalize.h"

#include "emit/formats.h"
#include "emit/legalize/steps.h"
#include "emit/unroll.h"
#include "import/lower/fourier.h"
#include "ops/fourier.h"
#include "passes/optimize.h"
#include "passes/passes.h"

namespace sprat::emit {
namespace {

template <class Attrs>
Value unbounded(Value node) {
  Attrs attrs = node.attrs<Attrs>();
  attrs.bounds = {};
  return passes::with_attrs(node, attrs);
}

bool is_pool(Value node) { return node.is(ops::max_pool_op) || node.is(ops::avg_pool_op); }

Value with_clamp_apart(Value node) {
  const Bounds bounds = bounds_of(node);
  if (bounds.unbounded()) return {};
  const Value y = passes::is_layer(node)    ? unbounded<ConvAttrs>(node)
                  : node.is(ops::binary_op) ? unbounded<BinaryAttrs>(node)
                  : is_pool(node)           ? unbounded<PoolAttrs>(node)
                                            : unbounded<DynamicLinearAttrs>(node);
  return y.quant() ? coded_clamp(y, bounds) : ops::clamp(y, bounds);
}

// Every rule keeps the meaning, so one that was not needed costs only a node.
Value simpler(Legalizer& legalizer, Value node) {
  if (node.is_empty())
    return ops::reshape(node.graph().constant({node.dtype(), {0}, node.quant()}, {}), node.dims());
  const bool has_many_axes = std::max(node.rank(), node.input(0).rank()) > legalizer.dialect.usual_rank;
  if (const Value merged = has_many_axes ? with_fewer_axes(node) : Value()) return merged;
  if (legalizer.dialect.has_operator(node)) return {};
  for (const auto rule :
       {composed_image_operator, with_clamp_apart, composed_movement, composed_arithmetic}) {
    if (const Value composed = rule(node)) return composed;
  }
  if (const Value composed = composed_conversion(legalizer, node)) return composed;
  if (const Value reals = spelled_out(node)) return reals;
  return in_wider_dtype(legalizer, node);
}

std::string kind_of(Value node) {
  if (node.is(ops::unary_op)) return sprat::name_of(node.attrs<UnaryAttrs>().kind);
  if (node.is(ops::binary_op)) return sprat::name_of(node.attrs<BinaryAttrs>().kind);
  return node->op->name;
}

void refuse_what_is_left(const Legalizer& legalizer) {
  const std::vector<Value> order = legalizer.graph.schedule();
  const auto place = [&](Value node) { return printable(legalizer.graph.layer_name(node)); };
  for (const Value node : order) {
    if (node.is_constant() || node.is(input_op) || legalizer.dialect.has_operator(node)) continue;
    const Value shown = node->inputs.empty() ? node : node.input(0);
    fail(Code::unsupported,
         "{}: {} has no operator for this {} of {} {}. Write ONNX, or export the model without it",
         place(node), name_of(legalizer.options.format), kind_of(node), shown.dtype(), shown.dims());
  }
  if (!legalizer.options.integers_only) return;
  std::vector<Value> floats;
  std::ranges::copy_if(order, std::back_inserter(floats),
                       [](Value node) { return !node.is_constant() && is_float(node.dtype()); });
  if (floats.empty()) return;
  // A dequantize is only the way to the cause.
  const auto computes = [](Value node) { return !node.is(ops::dequantize_op) && !node.is(input_op); };
  const auto found = std::ranges::find_if(floats, computes);
  const Value culprit = found == floats.end() ? floats[0] : *found;
  fail(
      Code::unsupported,
      "{}: a .tflite has no integer form of this {}, and with --int8-io nothing may stay in float. Leave out "
      "--int8-io, or export the model without that layer",
      place(culprit), kind_of(culprit));
}

std::vector<TensorInfo> described(const std::vector<Value>& ports, const std::vector<TensorInfo>& declared,
                                  const std::function<Shape(const Dims&)>& shape_of) {
  std::vector<TensorInfo> infos;
  for (size_t i = 0; i < ports.size(); ++i) {
    const Value port = ports[i];
    TensorInfo info = {i < declared.size() ? declared[i].name : "output", port.dtype(), shape_of(port.dims()),
                       !is_fixed(port.dims())};
    if (i < declared.size() && declared[i].dtype == port.dtype())
      info.quantization = declared[i].quantization;
    if (const Quant quant = port.quant(); quant && !info.quantization) {
      const CodeRange range = code_range(port.dtype());
      info.quantization = {quant.scale, quant.zero_point, range.min, range.max};
    }
    infos.push_back(std::move(info));
  }
  return infos;
}

}  // namespace

void Legalizer::warn(Value node, std::string_view text) {
  if (std::ranges::none_of(warnings, [&](const std::string& known) { return known.ends_with(text); }))
    warnings.push_back(
        fmt::format("'{}', and any layer like it: {}", printable(graph.layer_name(node)), text));
}

Bounds bounds_of(Value node) {
  if (passes::is_layer(node)) return node.attrs<ConvAttrs>().bounds;
  if (node.is(ops::binary_op)) return node.attrs<BinaryAttrs>().bounds;
  if (is_pool(node)) return node.attrs<PoolAttrs>().bounds;
  return node.is(ops::dynamic_linear_op) ? node.attrs<DynamicLinearAttrs>().bounds : Bounds();
}

void refuse_decisions(const Graph& graph, Format format) {
  if (graph.observations.empty()) return;
  fail(Code::unsupported,
       "{}: sprat writes no {} into {}. Write ONNX, or export the parts before and after that place as two "
       "models",
       printable(name_of_observation(graph, 0)),
       graph.observations[0].subprogram ? "branch or loop" : "size that comes from data", name_of(format));
}

ModelFile legalize(const WriteJob& job, const Dialect& dialect,
                   const std::function<Shape(const Dims&)>& shape_of) {
  Graph& graph = job.graph;
  refuse_decisions(graph, job.options.format);
  Legalizer legalizer = {graph, job.options, dialect};
  ModelFile file = {.input_orders = std::vector<Shape>(graph.inputs.size()),
                    .output_orders = std::vector<Shape>(graph.outputs.size())};
  unroll_recurrent_layers(graph);
  passes::rewrite(graph, [](Value node) {
    return node.is(ops::fourier_op) ? lower::fourier_as_product(node) : spelled_out(node);
  });
  if (legalizer.is_tflite()) make_images_channels_last(graph, file);
  optimize_floats(graph);
  passes::move_codes(graph);
  passes::simplify(graph);
  if (passes::choose_signedness(graph, DType::int8)) passes::simplify(graph);
  tag_ports(graph);
  fuse_codes(legalizer);
  keep_weights_small(legalizer);
  // No composition is nested deeper than this.
  constexpr int most_sweeps = 16;
  for (int sweep = 0; sweep < most_sweeps; ++sweep) {
    const auto rule = [&](Value node) {
      return at_place(printable(graph.layer_name(node)), [&] { return simpler(legalizer, node); });
    };
    if (!passes::rewrite(graph, rule)) break;
  }
  refuse_what_is_left(legalizer);
  file.inputs = described(graph.inputs, job.method.inputs, shape_of);
  file.outputs = described(graph.outputs, job.method.outputs, shape_of);
  file.warnings = std::move(legalizer.warnings);
  return file;
}

}  // namespace sprat::emit
