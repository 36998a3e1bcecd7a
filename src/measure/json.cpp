// Every JSON document: the reports, the data behind the pages, the trace and Minibench's results. They share
// this file because the JSON library is slow to compile.
#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/failure.h"
#include "base/system.h"
#include "measure/graph_facts.h"
#include "measure/minibench.h"
#include "measure/page.h"
#include "sprat/measure/generation.h"
#include "sprat/measure/report.h"

namespace sprat::measure {
namespace {

using Json = nlohmann::ordered_json;

// Names from a file need not be UTF-8.
std::string dump(const Json& json, int indent = 2) {
  return json.dump(indent, ' ', true, Json::error_handler_t::replace) + "\n";
}

template <class Items, class Convert>
Json list(const Items& items, Convert convert) {
  Json array = Json::array();
  for (const auto& item : items) array.push_back(convert(item));
  return array;
}

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json shape_json(const Shape& shape) { return std::vector<int64_t>(shape.begin(), shape.end()); }

// JSON has no infinity. Equal values get a figure above any that rounding leaves.
double finite_db(double snr) { return std::clamp(snr, -999.0, 999.0); }

Json error_json(const Error& error) { return {{"code", name_of(error.code)}, {"message", error.message}}; }

Json quantization_json(const Quantization& quantization) {
  return {{"scale", quantization.scale},
          {"zero_point", quantization.zero_point},
          {"quant_min", quantization.quant_min},
          {"quant_max", quantization.quant_max}};
}

Json tensor_json(const TensorInfo& info) {
  Json json = {{"name", info.name},
               {"dtype", name_of(info.dtype)},
               {"shape", shape_json(info.shape)},
               {"dynamic", info.dynamic}};
  if (info.quantization) json.update(quantization_json(*info.quantization));
  if (info.normalization) {
    json["pixel_mean"] = info.normalization->mean;
    json["pixel_std"] = info.normalization->deviation;
  }
  if (!info.labels.empty()) json["labels"] = info.labels;
  if (!info.quantization_note.empty()) json["quantization_note"] = info.quantization_note;
  return json;
}

Json delegate_json(const DelegateInfo& delegate) {
  Json details = Json::object();
  for (const auto& [label, text] : delegate.details) details[label] = text;
  return {{"backend", delegate.backend}, {"bytes", delegate.bytes}, {"details", details}};
}

Json declined_json(const Declined& declined) {
  return {{"pass", declined.pass}, {"layer", declined.layer}, {"reason", declined.reason}};
}

Json inspection_json(const Inspection& inspection) {
  const MethodInfo& method = inspection.method;
  const auto& plan = inspection.plan;
  const auto planned = [&](auto field) { return plan ? Json((*plan).*field) : Json(); };
  Json operators = Json::object();
  for (const auto& [name, count] : method.operators) operators[name] = count;
  return {{"model", inspection.model.source},
          {"format", inspection.model.format},
          {"file_bytes", inspection.model.file_bytes},
          {"methods", list(inspection.model.methods, [](const MethodInfo& each) { return each.name; })},
          {"method", method.name},
          {"precision", plan ? plan->precision : "unknown"},
          {"runnable", !inspection.blocker},
          {"blocker", inspection.blocker ? error_json(*inspection.blocker) : Json()},
          {"isa", name_of(inspection.isa)},
          {"threads", inspection.threads},
          {"bit_exact", planned(&PlanInfo::bit_exact)},
          {"macs", planned(&PlanInfo::macs)},
          {"arena_bytes", planned(&PlanInfo::arena_bytes)},
          {"weight_bytes", planned(&PlanInfo::weight_bytes)},
          {"state_bytes", planned(&PlanInfo::state_bytes)},
          {"inputs", list(method.inputs, tensor_json)},
          {"outputs", list(method.outputs, tensor_json)},
          {"operators", operators},
          {"delegates", list(method.delegates, delegate_json)},
          {"test_cases", method.test_cases.size()},
          {"warnings", inspection.warnings}};
}

Json graph_json(const GraphInfo& graph) {
  const std::vector<Role> roles = roles_of(graph);
  const auto node_json = [&](const NodeInfo& node) {
    Json json = {{"name", node.name},
                 {"op", operation_name(node)},
                 {"attributes", node.attributes},
                 {"inputs", node.inputs},
                 {"dtype", name_of(node.dtype)},
                 {"shape", shape_json(node.shape)},
                 {"constant", node.constant},
                 {"macs", node.macs},
                 {"role", name_of(roles[static_cast<size_t>(&node - graph.nodes.data())])}};
    if (node.quantization) json.update(quantization_json(*node.quantization));
    if (has_weights(node)) {
      json.update({{"weight_shape", shape_json(node.weight_shape)}, {"weight_scales", node.weight_scales}});
    }
    return json;
  };
  return {{"nodes", list(graph.nodes, node_json)}, {"outputs", graph.outputs}};
}

Json plan_json(const PlanInfo& plan) {
  const auto stage_json = [](const StageInfo& stage) -> Json {
    return {{"node", stage.node}, {"kernel", stage.kernel}};
  };
  const auto step_json = [&](const StepInfo& step) -> Json {
    return {{"name", step.name}, {"stages", list(step.stages, stage_json)}};
  };
  const auto block_json = [](const ArenaBlock& block) -> Json {
    return {{"node", block.node},
            {"offset", block.offset},
            {"bytes", block.bytes},
            {"first_step", block.first_step},
            {"last_step", block.last_step}};
  };
  return {{"imported", graph_json(plan.imported)},
          {"optimized", graph_json(plan.optimized)},
          {"steps", list(plan.steps, step_json)},
          {"arena", list(plan.arena, block_json)},
          {"declined", list(plan.declined, declined_json)}};
}

Json setup_json(const Setup& setup) {
  return {{"model", setup.path.string()},
          {"method", setup.method},
          {"precision", setup.precision},
          {"cpu", setup.cpu},
          {"isa", name_of(setup.isa)},
          {"threads", setup.threads},
          {"input_source", setup.given_inputs ? "given" : "seeded"},
          {"input_shapes", list(setup.input_shapes, shape_json)},
          {"macs", setup.macs},
          {"file_bytes", setup.file_bytes},
          {"arena_bytes", setup.arena_bytes},
          {"input_count", setup.input_count},
          {"shape_ranges", setup.shape_ranges}};
}

Json overhead_json(const Overhead& overhead) {
  return {{"calls", overhead.calls},
          {"plans", overhead.plans},
          {"planning_ms", overhead.planning_ms},
          {"bindings", overhead.bindings},
          {"binding_ms", overhead.binding_ms}};
}

Json new_shapes_json(const NewShapes& shapes) {
  return {{"count", shapes.count},
          {"new_ms", shapes.new_ms},
          {"repeated_ms", shapes.repeated_ms},
          {"ratio", shapes.ratio()},
          {"median_ratio", shapes.median_ratio}};
}

Json finding_json(const Finding& finding) {
  constexpr const char* kinds[] = {"label", "accuracy", "speed"};
  Json json = {{"id", finding.id},
               {"kind", kinds[static_cast<size_t>(finding.kind)]},
               {"title", finding.title},
               {"detail", finding.detail},
               {"layers", finding.layers},
               {"fix", finding.fix},
               {"fix_code", finding.fix_code}};
  if (!finding.side.empty()) json["side"] = finding.side;
  if (finding.kind == Finding::Kind::speed) json["cost_ms"] = finding.cost;
  return json;
}

Json benchmark_json(const Benchmark& benchmark) {
  const Latency& ms = benchmark.latency_ms;
  Json json = setup_json(benchmark.setup);
  json.update({{"load_ms", benchmark.startup.load_ms},
               {"first_ms", benchmark.startup.first_ms},
               {"latency_ms",
                {{"min", ms.min},
                 {"median", ms.median},
                 {"mean", ms.mean},
                 {"p90", ms.p90},
                 {"p99", ms.p99},
                 {"max", ms.max}}},
               {"runs", benchmark.runs},
               {"warmup_runs", benchmark.warmup_runs},
               {"pace_ms", benchmark.pace_ms},
               {"peak_rss_bytes", benchmark.peak_rss_bytes},
               {"memory_added_bytes", benchmark.startup.memory_added_bytes},
               {"interrupted", benchmark.interrupted},
               {"overhead", overhead_json(benchmark.overhead)},
               {"new_shapes", benchmark.new_shapes ? new_shapes_json(*benchmark.new_shapes) : Json()},
               {"findings", list(benchmark.findings, finding_json)},
               {"warnings", benchmark.warnings}});
  return json;
}

// As many samples as a chart can show.
Json chart_samples(const Benchmark& benchmark) {
  constexpr size_t most = 600;
  const std::vector<double>& samples = benchmark.samples_ms;
  Json json = Json::array();
  for (size_t i = 0; i < samples.size(); i += samples.size() / most + 1) json.push_back(samples[i]);
  return json;
}

Json entry_json(const BenchEntry& entry) {
  if (entry.result) return benchmark_json(*entry.result);
  return {{"model", entry.path.string()}, {"error", error_json(entry.result.error())}};
}

Json profile_json(const Profile& profile) {
  const std::vector<NodeInfo>& nodes = profile.plan.optimized.nodes;
  const std::vector<Role> roles = roles_of(profile.plan.optimized);
  const auto stage_json = [&](const StageInfo& stage) -> Json {
    const NodeInfo& node = nodes[stage.node];
    return {{"name", node.name},
            {"op", operation_name(node)},
            {"kernel", stage.kernel},
            {"reference", stage.reference},
            {"role", name_of(roles[stage.node])},
            {"input_shape", shape_json(node.inputs.empty() ? Shape{} : nodes[node.inputs[0]].shape)},
            {"shape", shape_json(node.shape)},
            {"ms", profile.node_ms[stage.node]},
            {"macs", node.macs}};
  };
  const auto step_json = [&](const StepInfo& step) -> Json {
    const StepTime& time = profile.steps[static_cast<size_t>(&step - profile.plan.steps.data())];
    return {{"name", step.name},
            {"kernel", step.kernel},
            {"ms", time.ms},
            {"macs", step.macs},
            {"bytes", step.bytes},
            {"peak_share", time.peak_share},
            {"stages", list(step.stages, stage_json)}};
  };
  Json json = setup_json(profile.setup);
  json.update(
      {{"total_ms", profile.total_ms},
       {"runs", profile.runs},
       {"peak_macs_per_s", {{"fp32", profile.peak.fp32_macs_per_s}, {"int8", profile.peak.int8_macs_per_s}}},
       {"steps", list(profile.plan.steps, step_json)},
       {"overhead", overhead_json(profile.overhead)},
       {"other_steps_ms", profile.other_steps_ms},
       {"rest_ms", profile.rest_ms},
       {"warnings", profile.warnings},
       {"declined", list(profile.plan.declined, declined_json)},
       {"findings", list(profile.findings, finding_json)}});
  return json;
}

Json layer_json(const LayerPair& layer) {
  const auto side_json = [](const std::optional<LayerSide>& side) -> Json {
    if (!side) return {};
    return {{"name", side->name}, {"precision", side->precision}, {"ms", side->ms}};
  };
  return {{"op", layer.op},
          {"weight_shape", shape_json(layer.weight_shape)},
          {"a", side_json(layer.a)},
          {"b", side_json(layer.b)},
          {"snr_db", layer.snr_db ? Json(finite_db(*layer.snr_db)) : Json()},
          {"rescaled", layer.rescaled}};
}

Json comparison_json(const Comparison& comparison) {
  const Accuracy& accuracy = comparison.accuracy;
  const std::optional<Top1Accuracy>& top1 = accuracy.top1_accuracy;
  const auto output_json = [](const Closeness& output) -> Json {
    return {{"snr_db", finite_db(output.snr_db())},
            {"max_difference", output.max_difference()},
            {"relative_error", output.relative_error()},
            {"equal_share", output.equal_share()}};
  };
  return {
      {"a", benchmark_json(comparison.a)},
      {"b", benchmark_json(comparison.b)},
      {"speedup", comparison.speedup},
      {"interval", comparison.interval},
      {"verdict", name_of(comparison.verdict)},
      {"accuracy",
       {{"assessed", accuracy.assessed},
        {"samples", accuracy.samples},
        {"top1_agreement", or_null(accuracy.top1_agreement)},
        {"top1_agreement_interval", accuracy.top1_agreement ? Json(accuracy.top1_interval) : Json()},
        {"top1_accuracy",
         top1 ? Json{{"inputs", top1->inputs}, {"reference", top1->reference}, {"candidate", top1->candidate}}
              : Json()},
        {"cosine", or_null(accuracy.likeness.cosine)},
        {"overlap", or_null(accuracy.likeness.overlap)},
        {"matched_boxes", or_null(accuracy.likeness.matched_boxes)},
        {"lost", accuracy.lost},
        {"collapse_layer", or_null(accuracy.collapse_layer)},
        {"outputs", list(accuracy.outputs, output_json)}}},
      {"findings", list(comparison.findings, finding_json)},
      {"layers", list(comparison.layers, layer_json)},
      {"warnings", comparison.warnings}};
}

}  // namespace

std::string to_json(const Inspection& inspection) { return dump(inspection_json(inspection)); }
std::string to_json(const Benchmark& benchmark) { return dump(benchmark_json(benchmark)); }
std::string to_json(std::span<const BenchEntry> entries) {
  return dump({{"models", list(entries, entry_json)}});
}
std::string to_json(const Profile& profile) { return dump(profile_json(profile)); }
std::string to_json(const Comparison& comparison) { return dump(comparison_json(comparison)); }

std::string to_html(const Inspection& inspection) {
  Json json = inspection_json(inspection);
  json["plan"] = inspection.plan ? plan_json(*inspection.plan) : Json();
  return make_page("inspect", dump(json, -1));
}

std::string to_html(std::span<const BenchEntry> entries) {
  const auto with_samples = [](const BenchEntry& entry) {
    Json json = entry_json(entry);
    if (entry.result) json["samples_ms"] = chart_samples(*entry.result);
    return json;
  };
  return make_page("bench", dump({{"models", list(entries, with_samples)}}, -1));
}

std::string to_html(const Profile& profile) { return make_page("profile", dump(profile_json(profile), -1)); }

std::string to_html(const Comparison& comparison) {
  Json json = comparison_json(comparison);
  json["a"]["samples_ms"] = chart_samples(comparison.a);
  json["b"]["samples_ms"] = chart_samples(comparison.b);
  return make_page("compare", dump(json, -1));
}

std::string to_trace(const Profile& profile) {
  Json events = Json::array();
  const auto name_track = [&](const char* kind, int thread, const std::string& name) {
    events.push_back(
        {{"ph", "M"}, {"name", kind}, {"pid", 1}, {"tid", thread + 1}, {"args", {{"name", name}}}});
  };
  name_track("process_name", 0, profile.setup.path.filename().string());
  for (int thread = 0; thread < profile.setup.threads; ++thread) {
    name_track("thread_name", thread, thread == 0 ? "caller" : fmt::format("worker {}", thread));
  }
  for (const TaskTime& task : profile.typical_run.tasks) {
    const StepInfo& step = profile.plan.steps[task.step];
    events.push_back({{"ph", "X"},
                      {"name", step.name},
                      {"pid", 1},
                      {"tid", task.thread + 1},
                      {"ts", static_cast<double>(task.start_ns) / 1000},
                      {"dur", static_cast<double>(task.end_ns - task.start_ns) / 1000},
                      {"args", {{"kernel", step.kernel}, {"macs", step.macs}, {"bytes", step.bytes}}}});
  }
  return dump({{"traceEvents", events}, {"displayTimeUnit", "ms"}}, -1);
}

namespace {

using Metrics = std::vector<std::pair<const char*, double>>;

std::string minibench_json(std::span<const BenchEntry> entries, const Metrics& more) {
  // Minibench has the brand in `device` and the product's name in `arch`, and never fills in the memory.
  const Device device = this_device();
  const Json device_json = {{"device", device.architecture},
                            {"arch", this_cpu().name},
                            {"os", device.os},
                            {"totalMem", 0},
                            {"availMem", 0}};
  Json metrics = Json::array();
  for (const BenchEntry& entry : entries) {
    const MinibenchName model = parse_minibench_name(entry.path.stem().string());
    Metrics figures = minibench_metrics(entry);
    figures.insert(figures.end(), more.begin(), more.end());
    for (const auto& [metric, value] : figures) {
      metrics.push_back(
          {{"benchmarkModel",
            {{"name", model.name}, {"backend", model.backend}, {"quantization", model.quantization}}},
           {"metric", metric},
           {"actualValue", value},
           {"targetValue", 0.0},
           {"deviceInfo", device_json}});
    }
  }
  return dump(metrics, -1);
}

}  // namespace

std::string to_minibench(std::span<const BenchEntry> entries) { return minibench_json(entries, {}); }

std::string to_minibench(const BenchEntry& entry, const std::optional<GenerationTimes>& times) {
  if (!times) return minibench_json({&entry, 1}, {{"load_status", std::max(entry.load_status, 1)}});
  return minibench_json({&entry, 1}, {{"load_status", 0},
                                      {"llm_model_load_time(ms)", times->load_ms},
                                      {"generate_time(ms)", times->generate_ms},
                                      {"token_per_sec", times->tokens_per_s}});
}

}  // namespace sprat::measure
