
function realRange({scale, zero_point: zero, quant_min: min, quant_max: max}) {
  return [min, max].map((code) => +((code - zero) * scale).toPrecision(4)).join(" to ");
}

function tensorsCard(title, tensors) {
  const quantization = (tensor) => (tensor.scale
    ? `scale ${+tensor.scale.toPrecision(7)}, zero point ${tensor.zero_point}, so ${realRange(tensor)}`
    : tensor.quantization_note ?? "");
  const type = ({dtype, dynamic, shape: dims}) => (dynamic && dims.length === 0
    ? "the file gives no type or shape"
    : `${dtype} ${dynamic && !dims.includes(-1) ? "up to " : ""}${shape(dims)}`);
  return card(title, table([[""], [""], ["", "wraps faint"]], tensors.map((tensor) =>
    [tensor.name, type(tensor), quantization(tensor)])));
}

function arenaCard(plan, explorer) {
  const top = largest(plan.arena.map((block) => block.offset + block.bytes));
  // In KiB or MiB, so that the axis has round numbers.
  const [unit, unitName] = top >= 2 ** 20 ? [2 ** 20, "MiB"] : [2 ** 10, "KiB"];
  const {x, y, draw} = chart({width: 1040, height: 220, top: top / unit, label: "The arena over time",
    format: (value) => `${+value.toPrecision(3)} ${unitName}`});
  const rectangle = (block) => {
    const node = plan.optimized.nodes[block.node];
    const left = x(block.first_step / plan.steps.length), upper = y((block.offset + block.bytes) / unit);
    const onclick = () => {
      if (explorer.name !== "optimized") explorer.open("optimized");
      explorer.reveal(block.node);
      explorer.element.scrollIntoView({block: "nearest"});
    };
    return svg("rect", {
      class: `block ${node.role}`, x: left, y: upper, width: x((block.last_step + 1) / plan.steps.length) - left,
      height: Math.max(1, y(block.offset / unit) - upper), onclick,
    }, svg("title", {}, `${node.name}: ${bytes(block.bytes)}, steps ${block.first_step} to ${block.last_step}`));
  };
  return plan.arena.length > 0 && card("The arena over time", draw(plan.arena.map(rectangle)),
    el("p", "faint", `Each box is a tensor: its place in memory, over the ${plan.steps.length} steps from left to `,
      "right. The threads' scratch memory comes on top."));
}

function inspectView(report) {
  const {plan} = report;
  const explorer = plan && new GraphExplorer(plan);
  // A model can have hundreds of delegates of one backend. Those that tell the same share a row.
  const delegates = new Map();
  for (const part of report.delegates) {
    const key = JSON.stringify([part.backend, part.details]);
    const {count, size} = delegates.get(key) ?? {count: 0, size: 0};
    delegates.set(key, {...part, count: count + 1, size: size + part.bytes});
  }
  const delegate = ({backend, count, size, details}) =>
    [[backend, `${plural(count, "part")}, ${bytes(size)}`], ...Object.entries(details).map((pair) => Object.assign(pair, {kind: "minor"}))];
  return [
    header("inspect", fileName(report.model), report.format, bytes(report.file_bytes), `method ${report.method}`,
      plan && `planned for ${report.isa} and ${plural(report.threads, "thread")}`),
    report.blocker && card("This model cannot run here", el("p", "bad", report.blocker.message)),
    plan && card(null, figures({
      precision: report.precision,
      "multiply-adds": count(report.macs),
      steps: `${plan.steps.length}`,
      weights: bytes(report.weight_bytes),
      arena: bytes(report.arena_bytes),
      state: report.state_bytes ? bytes(report.state_bytes) : null,
      "same bits on every CPU": report.bit_exact ? "yes" : "no",
    })),
    warningsCard(report.warnings),
    el("div", "columns", tensorsCard("Inputs", report.inputs), tensorsCard("Outputs", report.outputs)),
    plan && [explorer.element, arenaCard(plan, explorer), declinedCard(plan.declined)],
    el("div", "columns",
      card("Operators in the file",
        table([["", "wraps"], ["", "right"]], Object.entries(report.operators).map(([name, uses]) => [name, `${uses}`]))),
      report.delegates.length > 0 && card("Delegates", table([[""], ["", "wraps"]], [...delegates.values()].flatMap(delegate)))),
  ];
}
