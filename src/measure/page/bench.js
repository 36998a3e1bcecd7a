
function benchCard(benchmark, slowest) {
  const name = fileName(benchmark.model);
  if (benchmark.error) return card(name, el("p", "bad", benchmark.error.message));
  const latency = benchmark.latency_ms;
  return card(null,
    el("div", "row", el("h2", {}, name), el("span", "tag", benchmark.precision),
      el("span", "faint", `${plural(benchmark.runs, "run")} · ${inputsOf(benchmark)}`)),
    slowest !== null && bar("b", latency.median / slowest),
    figures({
      median: ms(latency.median),
      min: ms(latency.min),
      p90: ms(latency.p90),
      p99: ms(latency.p99),
      ...overheadFigures(benchmark),
      "a new shape against a repeated one": benchmark.new_shapes && times(benchmark.new_shapes.ratio),
      load: ms(benchmark.load_ms),
      "first run": ms(benchmark.first_ms),
      "peak memory": bytes(benchmark.peak_rss_bytes),
      "multiply-adds": count(benchmark.macs),
    }),
    runsChart([["b", benchmark]], 1040),
    benchmark.warnings.map((warning) => el("p", "warn", warning)));
}

function benchView({models}) {
  const measured = models.filter((model) => !model.error);
  const alone = models.length === 1 && measured[0];
  const title = alone ? `${fileName(alone.model)} takes ${ms(alone.latency_ms.median)}` : plural(models.length, "model");
  const slowest = alone ? null : largest(measured.map((model) => model.latency_ms.median));
  return [header("bench", title, measured[0] && machine(measured[0])),
    models.map((model) => [benchCard(model, slowest), findingsCard(model.findings ?? [])])];
}
