
const decibels = (snr) => (snr >= 999 ? "equal" : `${snr.toFixed(1)} dB`);

function verdictOf({a, b, verdict, speedup, interval: [low, high]}) {
  const name = (side, label) => (a.precision === b.precision ? label : `${side.precision} (${label})`);
  const range = (from, to) => `95% interval ${times(from)} to ${times(to)}`;
  if (verdict === "inconclusive") return ["No verdict on speed", "see the warning"];
  if (verdict === "b_faster") return [`${name(b, "B")} is ${times(speedup)} as fast as ${name(a, "A")}`, range(low, high)];
  if (verdict === "a_faster") {
    return [`${name(a, "A")} is ${times(1 / speedup)} as fast as ${name(b, "B")}`, range(1 / high, 1 / low)];
  }
  return ["No difference in speed was found", range(low, high)];
}

function sideCard(report, tint) {
  const side = report[tint];
  const slower = Math.max(report.a.latency_ms.median, report.b.latency_ms.median);
  return card(null,
    el("div", "row", el("span", `tag ${tint}`, tint.toUpperCase()), el("h2", {title: side.model}, fileName(side.model)),
      el("span", "tag", side.precision)),
    el("p", {}, el("span", "large", ms(side.latency_ms.median)), el("span", "faint", " median")),
    bar(tint, side.latency_ms.median / slower),
    figures({
      p90: ms(side.latency_ms.p90),
      ...overheadFigures(side),
      "load + first run": ms(side.load_ms + side.first_ms),
      memory: bytes(side.memory_added_bytes),
      file: bytes(side.file_bytes),
    }));
}

function accuracyCard({accuracy, layers, findings, warnings}) {
  const [worst] = [...accuracy.outputs].sort((x, y) => x.snr_db - y.snr_db);
  if (!accuracy.assessed) {
    return card("Accuracy was not assessed",
      el("p", {}, "It needs real inputs, as in ", el("code", {}, "-i photos/"), ", and outputs of equal size."),
      worst && el("p", "faint", `On seeded noise, the outputs' signal-to-noise is: ${decibels(worst.snr_db)}.`));
  }
  const collapsed = layers[accuracy.collapse_layer];
  return card(`Accuracy on ${plural(accuracy.samples, "sample")}`,
    figures({
      "top-1 agreement": accuracy.top1_agreement === null ? null : percent(accuracy.top1_agreement, 1),
      "its 95% interval": accuracy.top1_agreement_interval?.map((share) => percent(share)).join(" to ") ?? null,
      "output signal-to-noise": worst ? decibels(worst.snr_db) : null,
      "largest difference": worst ? worst.max_difference?.toPrecision(3) ?? "not finite" : null,
    }),
    collapsed && el("p", "bad", `Accuracy collapses first at ${collapsed.a.name} (B's ${collapsed.b.name}), a `,
      `${collapsed.op} with ${shape(collapsed.weight_shape)} weights: ${decibels(collapsed.snr_db)}.`),
    findings.length + warnings.length === 0 && el("p", "good", "No findings, in speed or in accuracy."));
}

function layerCharts({layers, accuracy}) {
  const name = (layer) => `${(layer.b ?? layer.a).name} ${layer.op === "input" ? "" : shape(layer.weight_shape)}`;
  // `series` is a list of [tint, value, text], each a function of the layer and its position.
  const columns = (axes, series) => {
    const {x, y, draw} = chart({width: 1040, ...axes});
    const pitch = (x(1) - x(0)) / layers.length, width = Math.min(0.8 * pitch / series.length, 28);
    return draw(layers.map((layer, i) => series.map(([tint, value, text], place) => value(layer) !== null &&
      svg("rect", {
        class: `mark ${tint(i)}`, x: x((i + 0.5) / layers.length) + (place - series.length / 2) * width,
        y: y(value(layer)), width, height: Math.max(1, y(0) - y(value(layer))),
      }, svg("title", {}, `${name(layer)}: ${text(value(layer))}`)))));
  };
  const slowest = largest(layers.flatMap((layer) => [layer.a?.ms ?? 0, layer.b?.ms ?? 0]));
  const charts = [
    el("div", "row", el("span", "faint", "Time, from the first layer to the last"), key("a", "A"), key("b", "B")),
    columns({height: 140, top: slowest, label: "Time by layer", format: (v) => `${+v.toPrecision(3)} ms`},
      ["a", "b"].map((side) => [() => side, (layer) => layer[side]?.ms ?? null, ms])),
  ];
  if (!layers.some((layer) => layer.snr_db !== null)) return charts;
  const lost = (i) => accuracy.collapse_layer !== null && i >= accuracy.collapse_layer;
  return [charts, el("p", "faint", "Signal-to-noise after each layer; higher is closer"),
    columns({height: 90, top: 60, label: "Signal-to-noise by layer", format: (v) => `${v} dB`},
      [[(i) => (lost(i) ? "accuracy" : "data"), (layer) => layer.snr_db, decibels]])];
}

function layersCard(report) {
  const row = ({a, b, op, weight_shape: weights, snr_db: snr, rescaled}, i) => [
    a?.name ?? "–", b?.name ?? "–", op === "input" ? "" : `${op} ${shape(weights)}`,
    [a?.precision, b?.precision].filter(Boolean).join(" → "), a?.ms.toFixed(3) ?? "–", b?.ms.toFixed(3) ?? "–",
    a?.ms && b?.ms ? times(a.ms / b.ms) : "",
    snr === null ? "" : el("span", i === report.accuracy.collapse_layer ? "bad" : "", rescaled && "* ", decibels(snr)),
  ];
  const columns = [["In A"], ["In B"], ["Weights"], ["Precision"], ["A ms", "right"], ["B ms", "right"],
    ["A/B", "right"], [report.layers.some((layer) => layer.snr_db !== null) ? "Signal-to-noise" : "", "right"]];
  return report.layers.length > 0 && card("Layers", layerCharts(report),
    el("details", report.layers.length <= 16 ? {open: ""} : {},
      el("summary", {}, `All ${report.layers.length}, each with the weightless work that follows it`),
      table(columns, report.layers.map(row)),
      report.layers.some((layer) => layer.rescaled) &&
        el("p", "faint", "* Apart from a factor for each channel, which a later layer undoes.")));
}

function compareView(report) {
  const [verdict, interval] = verdictOf(report);
  const sides = el("div", "columns", sideCard(report, "a"), sideCard(report, "b"));
  const findings = findingsCard(report.findings);
  const notes = [interval, machine(report.a), inputsOf(report.a)];
  // A model that is wrong has no speed to boast of.
  const loss = report.accuracy.lost && report.findings[0];
  const top = header("compare", ...(loss ? [`${loss.side.toUpperCase()}: ${loss.title}`] : []), verdict, ...notes);
  if (loss) top.querySelector("h1").classList.add("bad");
  return [
    top,
    loss ? [findings, sides] : [sides, findings],
    warningsCard(report.warnings),
    el("div", "columns", accuracyCard(report),
      card(`${report.a.runs} interleaved runs each`, runsChart([["a", report.a], ["b", report.b]], 490))),
    layersCard(report),
  ];
}
