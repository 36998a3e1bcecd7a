// Benchmarks, profiles and comparisons as text.
#include <algorithm>
#include <cmath>

#include "base/failure.h"
#include "measure/text.h"
#include "sprat/measure/report.h"

namespace sprat::measure {
namespace {

std::string percent(double share) { return fmt::format("{:.0f}%", 100 * share); }

std::string decibels(double snr) { return snr == INFINITY ? "equal" : fmt::format("{:.1f} dB", snr); }

std::string machine_text(const Setup& setup) {
  return fmt::format("{}, {}, {}", setup.cpu, name_of(setup.isa),
                     plural(static_cast<size_t>(setup.threads), "thread"));
}

std::string inputs_text(const Setup& setup) {
  std::vector<std::string> shapes;
  for (const Shape& shape : setup.input_shapes) shapes.push_back(to_string(shape));
  if (shapes.empty()) return "no inputs";
  const char* source = setup.given_inputs ? "your" : "seeded";
  if (setup.input_count == 1) return fmt::format("{} input {}", source, join(shapes));
  return fmt::format("{} {}inputs of {}", setup.input_count, setup.given_inputs ? "of your " : "seeded ",
                     join(setup.shape_ranges.empty() ? shapes : setup.shape_ranges));
}

// The shapes that the multiply-adds and a profile's columns are for, if they vary.
std::string typical_text(const Setup& setup) {
  if (setup.shape_ranges.empty()) return {};
  std::vector<std::string> shapes;
  for (const Shape& shape : setup.input_shapes) shapes.push_back(to_string(shape));
  return " at " + join_some(shapes, 3);
}

bool has_overhead(const Setup& setup, const Overhead& overhead) {
  return !setup.shape_ranges.empty() || overhead.plans + overhead.bindings > 0;
}

std::string events_text(int64_t count, std::string_view noun, const Overhead& overhead) {
  return fmt::format("{} in {}", plural(static_cast<size_t>(count), noun),
                     plural(static_cast<size_t>(overhead.calls), "call"));
}

std::string heading(const Setup& setup) {
  return fmt::format("{}: {}, {} multiply-adds{}, {}\n{}\n\n", printable(setup.path.string()),
                     setup.precision, format_count(setup.macs), typical_text(setup), inputs_text(setup),
                     machine_text(setup));
}

std::string findings_text(const std::vector<Finding>& findings, const char* none = "No findings.") {
  std::string text = findings.empty() ? fmt::format("\n{}\n", none) : "\nFindings, the costliest first\n";
  for (size_t i = 0; i < findings.size(); ++i) {
    const Finding& finding = findings[i];
    const std::string owner = finding.side.empty() ? "" : finding.side == "a" ? "A: " : "B: ";
    const std::string cost = finding.kind == Finding::Kind::speed ? " (" + format_ms(finding.cost) + ")" : "";
    text += "\n" + wrap(fmt::format("{:>2}. ", i + 1), owner + finding.title + cost);
    text += wrap("    ", finding.detail);
    std::vector<std::string> layers;
    for (const std::string& layer : finding.layers) layers.push_back(shortened(layer, 80));
    if (!layers.empty()) text += wrap("    Layers: ", join_some(layers, 6));
    text += wrap("    Fix: ", finding.fix);
    // Code is never wrapped, so that it can be pasted.
    for (std::string_view code = finding.fix_code; !code.empty();) {
      const size_t end = std::min(code.find('\n'), code.size());
      text += fmt::format("         {}\n", code.substr(0, end));
      code.remove_prefix(std::min(end + 1, code.size()));
    }
  }
  return text;
}

std::string loss_headline(const Finding& loss) {
  return wrap("", fmt::format("{}: {}.\nThe first finding below says what to do, with `sprat quantize`.\n",
                              loss.side == "a" ? "A" : "B", loss.title));
}

std::string verdict_text(const Comparison& comparison) {
  const auto [low, high] = comparison.interval;
  switch (comparison.verdict) {
    case Verdict::b_faster:
      return fmt::format("B ({}) is {:.2f}x as fast as A ({}); 95% interval {:.2f}x to {:.2f}x.\n",
                         comparison.b.setup.precision, comparison.speedup, comparison.a.setup.precision, low,
                         high);
    case Verdict::a_faster:
      return fmt::format("A ({}) is {:.2f}x as fast as B ({}); 95% interval {:.2f}x to {:.2f}x.\n",
                         comparison.a.setup.precision, 1 / comparison.speedup, comparison.b.setup.precision,
                         1 / high, 1 / low);
    case Verdict::inconclusive:
      return "No verdict on speed: these times cannot be compared, for the reason in the warning.\n";
    case Verdict::no_difference:
      break;
  }
  return fmt::format(
      "No difference in speed was found: B is {:.2f}x to {:.2f}x as fast as A (95% interval).\n", low, high);
}

std::string accuracy_text(const Comparison& comparison) {
  const Accuracy& accuracy = comparison.accuracy;
  std::string text = accuracy.assessed ? fmt::format("Accuracy on {}:\n", plural(accuracy.samples, "sample"))
                     : comparison.a.setup.given_inputs
                         ? "Accuracy was not assessed.\n"
                         : "Accuracy was not assessed: give real inputs with -i FILE or -i FOLDER.\n";
  if (accuracy.top1_agreement) {
    text += fmt::format("  top-1 agreement {:.1f}% (95% interval {:.1f} to {:.1f})\n",
                        100 * *accuracy.top1_agreement, 100 * accuracy.top1_interval[0],
                        100 * accuracy.top1_interval[1]);
  }
  if (const std::optional<Top1Accuracy>& top1 = accuracy.top1_accuracy) {
    text += fmt::format("  top-1 accuracy {:.1f}%, from the reference's {:.1f}%, on {}\n",
                        100 * top1->candidate, 100 * top1->reference, plural(top1->inputs, "label"));
  }
  if (const std::string figures = to_string(accuracy.likeness); !figures.empty())
    text += "  " + figures + "\n";
  for (size_t i = 0; i < accuracy.outputs.size(); ++i) {
    const Closeness& output = accuracy.outputs[i];
    text += fmt::format("  {}output {}: ", accuracy.assessed ? "" : "on seeded noise, ", i);
    text += output.max_difference() == 0 ? "identical\n"
                                         : fmt::format("signal-to-noise {}, largest difference {:.3g}\n",
                                                       decibels(output.snr_db()), output.max_difference());
  }
  if (accuracy.collapse_layer) {
    const LayerPair& layer = comparison.layers[*accuracy.collapse_layer];
    text += wrap(
        "  ", fmt::format("accuracy collapses first at {} (B's {}), a {} with {} weights: {}", layer.a->name,
                          layer.b->name, layer.op, layer.weight_shape, decibels(*layer.snr_db)));
  }
  return text;
}

// The layers that take longest in the faster model, which is where the next gain is. The JSON and the page
// have them all.
std::string layers_text(const Comparison& comparison) {
  constexpr size_t most = 8;
  const auto side = comparison.speedup < 1 ? &LayerPair::a : &LayerPair::b;
  std::vector<const LayerPair*> layers;
  for (const LayerPair& layer : comparison.layers) layers.push_back(&layer);
  const auto cost = [&](const LayerPair* layer) { return layer->*side ? (layer->*side)->ms : 0; };
  std::stable_sort(layers.begin(), layers.end(), [&](auto* x, auto* y) { return cost(x) > cost(y); });
  layers.resize(std::min(layers.size(), most));
  std::sort(layers.begin(), layers.end());

  const bool rated =
      std::ranges::any_of(layers, [](const LayerPair* layer) { return layer->snr_db.has_value(); });
  bool rescaled = false;
  Table table("nnlrrrr");
  table.add({"in A", "in B", "weights", "A ms", "B ms", "A/B", rated ? "signal/noise" : ""});
  for (const LayerPair* layer : layers) {
    const auto &a = layer->a, &b = layer->b;
    table.add({a ? a->name : "-", b ? b->name : "-",
               layer->op == "input" ? "" : to_string(layer->weight_shape),
               a ? fmt::format("{:.3f}", a->ms) : "-", b ? fmt::format("{:.3f}", b->ms) : "-",
               a && b && a->ms > 0 && b->ms > 0 ? fmt::format("{:.1f}x", a->ms / b->ms) : "",
               layer->snr_db ? (layer->rescaled ? "* " : "") + decibels(*layer->snr_db) : ""});
    rescaled |= layer->rescaled;
  }
  if (layers.empty()) return {};
  const std::string title = layers.size() == comparison.layers.size()
                                ? "Layers"
                                : fmt::format("The {} slowest of {} layers", most, comparison.layers.size());
  return fmt::format(
      "\n{}\n{}{}", title, table.text("  "),
      rescaled ? "  * Apart from a factor for each channel, which a later layer undoes.\n" : "");
}

std::string overhead_text(const Comparison& comparison) {
  const Overhead &a = comparison.a.overhead, &b = comparison.b.overhead;
  if (!has_overhead(comparison.a.setup, a) && !has_overhead(comparison.b.setup, b)) return {};
  Table table("lrrrr");
  table.add({"", "A ms", "B ms", "A count", "B count"});
  const auto add_row = [&](const char* name, double Overhead::* ms, int64_t Overhead::* count) {
    table.add({name, fmt::format("{:.3f}", a.*ms), fmt::format("{:.3f}", b.*ms), std::to_string(a.*count),
               std::to_string(b.*count)});
  };
  add_row("planning", &Overhead::planning_ms, &Overhead::plans);
  add_row("binding", &Overhead::binding_ms, &Overhead::bindings);
  return fmt::format("\nGetting ready, as the mean of {}\n{}", plural(static_cast<size_t>(a.calls), "call"),
                     table.text("  "));
}

void add_step_rows(const Profile& profile, size_t index, double all_ms, Table& table) {
  const StepInfo& step = profile.plan.steps[index];
  const StepTime& time = profile.steps[index];
  const std::vector<NodeInfo>& nodes = profile.plan.optimized.nodes;
  const auto shapes = [&](const StageInfo& first, const StageInfo& last) {
    const std::vector<int>& inputs = nodes[first.node].inputs;
    return fmt::format("{} > {}", inputs.empty() ? Shape{} : nodes[inputs[0]].shape, nodes[last.node].shape);
  };
  const auto macs = [](int64_t count) { return count > 0 ? format_count(count) : ""; };
  const bool fused = step.stages.size() > 1;
  table.add({step.name, fused ? fmt::format("{} fused", step.stages.size()) : step.kernel,
             step.stages.empty() ? "" : shapes(step.stages.front(), step.stages.back()),
             fmt::format("{:.4f}", time.ms), fmt::format("{:.1f}%", 100 * time.ms / all_ms), macs(step.macs),
             format_bytes(step.bytes), time.peak_share > 0 ? percent(time.peak_share) : ""});
  if (!fused) return;
  for (const StageInfo& stage : step.stages) {
    table.add({"  " + nodes[stage.node].name, "  " + stage.kernel, shapes(stage, stage),
               fmt::format("({:.4f})", profile.node_ms[stage.node]), "", macs(nodes[stage.node].macs)});
  }
}

}  // namespace

std::string to_text(const Benchmark& benchmark) {
  const Latency& ms = benchmark.latency_ms;
  Table table("ll");
  table.add({"Latency", fmt::format("{} median (min {}, mean {}, p90 {}, p99 {})", format_ms(ms.median),
                                    format_number(ms.min), format_number(ms.mean), format_number(ms.p90),
                                    format_number(ms.p99))});
  table.add(
      {"Runs", fmt::format("{}, after {} to warm up{}", benchmark.runs, benchmark.warmup_runs,
                           benchmark.pace_ms > 0 ? ", one every " + format_ms(benchmark.pace_ms) : "")});
  if (const Overhead& overhead = benchmark.overhead; has_overhead(benchmark.setup, overhead)) {
    table.add({"Planning", fmt::format("{} of a mean call; {}", format_ms(overhead.planning_ms),
                                       events_text(overhead.plans, "plan", overhead))});
    table.add({"Binding", fmt::format("{} of a mean call; {}", format_ms(overhead.binding_ms),
                                      events_text(overhead.bindings, "binding", overhead))});
  }
  if (const auto& shapes = benchmark.new_shapes) {
    table.add({benchmark.setup.shape_ranges.empty() ? "New data" : "New shape",
               fmt::format("{:.2f}x a repeated call ({} against {}, over {}; the median pair {:.2f}x)",
                           shapes->ratio(), format_ms(shapes->new_ms), format_ms(shapes->repeated_ms),
                           plural(static_cast<size_t>(shapes->count), "pair"), shapes->median_ratio)});
  }
  table.add({"Load", format_ms(benchmark.startup.load_ms)});
  table.add({"First run", format_ms(benchmark.startup.first_ms) + ", with planning and packing"});
  table.add({"Memory", fmt::format("{} at peak, {} of it for the model; an arena of {}",
                                   format_bytes(benchmark.peak_rss_bytes),
                                   format_bytes(benchmark.startup.memory_added_bytes),
                                   format_bytes(benchmark.setup.arena_bytes))});
  return terminal_safe(heading(benchmark.setup) + table.text() +
                       (benchmark.findings.empty() ? "" : findings_text(benchmark.findings)));
}

std::string to_text(std::span<const BenchEntry> entries) {
  Table table("llrrrrr");
  table.add({"model", "precision", "median ms", "p90 ms", "load ms", "first ms", "memory"});
  std::string machine;
  for (const BenchEntry& entry : entries) {
    if (!entry.result) {
      table.add({entry.path.filename().string(), "failed"});
      continue;
    }
    const Benchmark& benchmark = *entry.result;
    machine = machine_text(benchmark.setup) + "\n\n";
    table.add({entry.path.filename().string(), benchmark.setup.precision,
               format_number(benchmark.latency_ms.median), format_number(benchmark.latency_ms.p90),
               format_number(benchmark.startup.load_ms), format_number(benchmark.startup.first_ms),
               format_bytes(benchmark.startup.memory_added_bytes)});
  }
  return terminal_safe(machine + table.text());
}

std::string to_text(const Profile& profile) {
  const double all_ms = std::max(profile.total_ms, 1e-9);
  Table table("nllrrrrr");
  table.add({"step", "kernel", "shapes", "ms", "share", "MACs", "bytes", "of peak"});
  for (size_t i = 0; i < profile.steps.size(); ++i) add_step_rows(profile, i, all_ms, table);
  const auto add_row = [&](const char* name, const std::string& note, double ms) {
    table.add({name, note, "", fmt::format("{:.4f}", ms), fmt::format("{:.1f}%", 100 * ms / all_ms)});
  };
  const Overhead& overhead = profile.overhead;
  if (profile.other_steps_ms > 0) add_row("(other steps)", "in other inputs' plans", profile.other_steps_ms);
  if (has_overhead(profile.setup, overhead)) {
    add_row("(planning)", events_text(overhead.plans, "plan", overhead), overhead.planning_ms);
    add_row("(binding)", events_text(overhead.bindings, "binding", overhead), overhead.binding_ms);
  }
  add_row("(rest of the call)", "", profile.rest_ms);
  std::string text = heading(profile.setup) + table.text();
  text += fmt::format("\nThe rows add up to {}, the {} call without the profiler. The steps take {} of it.\n",
                      format_ms(profile.total_ms), has_overhead(profile.setup, overhead) ? "mean" : "median",
                      format_ms(profile.steps_ms() + profile.other_steps_ms));
  if (profile.peak.fp32_macs_per_s > 0) {
    text += fmt::format("One core peaks at {:.0f} G multiply-adds a second in fp32, and {:.0f} G in int8.\n",
                        profile.peak.fp32_macs_per_s / 1e9, profile.peak.int8_macs_per_s / 1e9);
  }
  if (!profile.plan.declined.empty()) text += "\nRewrites declined\n";
  for (const Declined& declined : profile.plan.declined) {
    text += wrap("  - ", fmt::format("{} ({}): {}", declined.layer, declined.pass, declined.reason));
  }
  return terminal_safe(text + findings_text(profile.findings));
}

std::string to_text(const Comparison& comparison) {
  Table table("lllrrrrr");
  table.add({"", "model", "precision", "median ms", "p90 ms", "load + first", "memory", "file"});
  for (const Benchmark* side : {&comparison.a, &comparison.b}) {
    table.add({side == &comparison.a ? "A" : "B", side->setup.path.string(), side->setup.precision,
               format_number(side->latency_ms.median), format_number(side->latency_ms.p90),
               format_ms(side->startup.load_ms + side->startup.first_ms),
               format_bytes(side->startup.memory_added_bytes), format_bytes(side->setup.file_bytes)});
  }
  const Accuracy& accuracy = comparison.accuracy;
  std::string text = accuracy.lost ? loss_headline(comparison.findings.at(0)) : "";
  text += fmt::format("{}; {} interleaved runs each; {}\n\n{}\n", machine_text(comparison.a.setup),
                      comparison.a.runs, inputs_text(comparison.a.setup), table.text());
  text += accuracy.lost ? accuracy_text(comparison) + verdict_text(comparison)
                        : verdict_text(comparison) + accuracy_text(comparison);
  const char* none = !accuracy.assessed            ? "No findings in speed."
                     : comparison.warnings.empty() ? "No findings."
                                                   : "No findings, but see the warnings.";
  return terminal_safe(text + overhead_text(comparison) + layers_text(comparison) +
                       findings_text(comparison.findings, none));
}

}  // namespace sprat::measure
