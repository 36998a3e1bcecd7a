
function breakdownCard(stages, total) {
  const byKernel = new Map();
  for (const stage of stages) {
    const group = byKernel.get(stage.kernel) ?? {kernel: stage.kernel, role: stage.role, ms: 0, layers: 0};
    byKernel.set(stage.kernel, {...group, ms: group.ms + stage.ms, layers: group.layers + 1});
  }
  const groups = [...byKernel.values()].sort((x, y) => y.ms - x.ms);
  const segment = (stage) => fill(bar(stage.role, stage.ms / total), {title: `${stage.name}: ${ms(stage.ms)}`}, []);
  return card("Where the time goes",
    el("div", "stack", stages.filter((stage) => stage.ms > total / 1000).map(segment)),
    el("div", "row", roleKeys(stages.map((stage) => stage.role))),
    table([["Kernel"], ["Layers", "right"], ["ms", "right"], ["Share", "right"], ["", "wide"]],
      groups.map((group) => [group.kernel, `${group.layers}`, group.ms.toFixed(3), percent(group.ms / total, 1),
        bar(group.role, group.ms / groups[0].ms)])));
}

function stepsCard(steps, total) {
  const slowest = largest(steps.map((step) => step.ms));
  const flow = (first, last) => (first ? `${shape(first.input_shape)} → ${shape(last.shape)}` : "");
  const macs = (work) => (work.macs ? count(work.macs) : "");
  const stageRow = (stage) => Object.assign(
    [stage.name, stage.kernel, flow(stage, stage), stage.ms.toFixed(4), "", "", macs(stage), "", ""], {kind: "minor"});
  const stepRows = (step) => {
    const fused = step.stages.length > 1;
    return [
      [step.name, fused ? `${step.stages.length} fused` : step.kernel, flow(step.stages[0], step.stages.at(-1)),
        step.ms.toFixed(4), percent(step.ms / total, 1), bar(step.stages.at(-1)?.role, step.ms / slowest), macs(step),
        bytes(step.bytes), step.peak_share ? percent(step.peak_share) : ""],
      ...(fused ? step.stages.map(stageRow) : []),
    ];
  };
  const columns = [["Step"], ["Kernel"], ["Shapes"], ["ms", "right"], ["Share", "right"], ["", "wide"],
    ["MACs", "right"], ["Bytes", "right"], ["Of peak", "right"]];
  const body = el("div", {}, table(columns, steps.flatMap(stepRows)));
  const sort = (event) => {
    const sorted = event.target.getAttribute("aria-pressed") !== "true";
    event.target.setAttribute("aria-pressed", sorted);
    body.replaceChildren(table(columns, (sorted ? [...steps].sort((x, y) => y.ms - x.ms) : steps).flatMap(stepRows)));
  };
  return card(null, el("div", "row", el("h2", {}, "Steps"), el("button", {onclick: sort}, "Slowest first")), body);
}

function callCard(report, stepsTime) {
  const rows = [["steps", "", stepsTime],
    ...(report.other_steps_ms > 0 ? [["other steps", "in other inputs' plans", report.other_steps_ms]] : []),
    ...overheadRows(report), ["rest of the call", "", report.rest_ms]];
  return card("One call", table([["Part"], [""], ["ms", "right"], ["Share", "right"], ["", "wide"]],
    rows.map(([name, note, time]) =>
      [name, note, time.toFixed(4), percent(time / report.total_ms, 1), bar("data", time / report.total_ms)])));
}

function profileView(report) {
  const total = report.total_ms;
  const stepsTime = sum(report.steps.map((step) => step.ms));
  const peak = (rate) => (rate ? `${count(rate)}/s` : null);
  return [
    header("profile", `${fileName(report.model)} takes ${ms(report.total_ms)}`, machine(report), inputsOf(report)),
    card(null, figures({
      precision: report.precision,
      "sum of the steps": ms(stepsTime),
      "multiply-adds": count(report.macs),
      arena: bytes(report.arena_bytes),
      "one core's fp32 peak": peak(report.peak_macs_per_s.fp32),
      "one core's int8 peak": peak(report.peak_macs_per_s.int8),
    })),
    findingsCard(report.findings),
    warningsCard(report.warnings),
    callCard(report, stepsTime),
    breakdownCard(report.steps.flatMap((step) => step.stages), total),
    stepsCard(report.steps, total),
    declinedCard(report.declined),
  ];
}
