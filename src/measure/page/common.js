// What every page is made of. Text enters a page only as text nodes, so a name in a model stays a name.
"use strict";

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(typeof attributes === "string" ? {class: attributes} : attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) {
    if (child !== null && child !== undefined && child !== false) element.append(child);
  }
  return element;
}

// `attributes` may be just a class. Children may be nested in arrays; null and false are left out.
const el = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const sum = (values) => values.reduce((total, value) => total + value, 0);
const largest = (values) => values.reduce((most, value) => Math.max(most, value), 0);

const number = (value) => (value >= 100 ? value.toFixed(0) : value.toPrecision(3));
const ms = (value) => `${number(value)} ms`;
const times = (ratio) => `${ratio.toFixed(2)}×`;
const percent = (share, digits = 0) => `${(100 * share).toFixed(digits)}%`;
const shape = (dims) => dims.map((dim) => (dim < 0 ? "?" : dim)).join("×") || "scalar";
const plural = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const fileName = (path) => path.split("/").pop();
const machine = (setup) => `${setup.cpu} · ${setup.isa} · ${plural(setup.threads, "thread")}`;

function inputsOf({input_source: source, input_count: inputs, input_shapes: shapes, shape_ranges: ranges}) {
  const typical = shapes.map(shape).join(", ");
  if (inputs === 1) return `${source === "given" ? "your" : "seeded"} input ${typical}`;
  const all = ranges.length > 0 ? `${ranges.join(", ").replaceAll("x", "×")}, typically ${typical}` : typical;
  return `${inputs} ${source === "given" ? "of your" : "seeded"} inputs of ${all}`;
}

// Planning and binding as [name, how often, milliseconds of a mean call], unless every call was alike.
function overheadRows({shape_ranges: ranges, overhead}) {
  if (ranges.length + overhead.plans + overhead.bindings === 0) return [];
  const often = (count, noun) => `${plural(count, noun)} in ${plural(overhead.calls, "call")}`;
  return [["planning", often(overhead.plans, "plan"), overhead.planning_ms],
    ["binding", often(overhead.bindings, "binding"), overhead.binding_ms]];
}
const overheadFigures = (report) =>
  Object.fromEntries(overheadRows(report).map(([name, often, time]) => [`${name}: ${often}`, ms(time)]));

function withUnit(value, base, units) {
  const power = Math.min(units.length - 1, Math.floor(Math.log(Math.max(value, 1)) / Math.log(base)));
  return `${power ? number(value / base ** power) : value} ${units[power]}`.trim();
}
const bytes = (value) => withUnit(value, 1024, ["B", "KiB", "MiB", "GiB"]);
const count = (value) => withUnit(value, 1000, ["", "k", "M", "G", "T"]);

const roleNames = {
  integer: "int8",
  real: "float",
  island: "float island",
  crossing: "conversion inside",
  boundary: "conversion at an end",
  data: "data",
};

const card = (title, ...children) => el("section", "card", title && el("h2", {}, title), children);
const key = (tint, label) => el("span", `key ${tint}`, label);
const bar = (tint, share) => el("div", {class: `bar ${tint}`, style: `width:${100 * share}%`});
const roleKeys = (roles) =>
  Object.entries(roleNames).map(([role, name]) => roles.includes(role) && key(role, name));

function header(command, title, ...notes) {
  document.title = `${title} · sprat ${command}`;
  return el("header", {}, el("p", "brand", `sprat ${command}`), el("h1", {}, title),
    el("p", "faint", notes.filter(Boolean).join(" · ")));
}

function figures(byLabel) {
  const shown = Object.entries(byLabel).filter(([, value]) => value !== null);
  return el("div", "figures", shown.map(([label, value]) => el("div", {}, el("b", {}, value), el("span", {}, label))));
}

// A column is [heading, class]. A row is an array of cells, and may have a class in its `kind`.
function table(columns, rows) {
  const line = (tag, cells) => el("tr", cells.kind ?? "", cells.map((cell, i) => el(tag, columns[i][1] ?? "", cell)));
  const headings = columns.map(([heading]) => heading);
  return el("div", "scroll", el("table", {}, headings.some(Boolean) && el("thead", {}, line("th", headings)),
    el("tbody", {}, rows.map((cells) => line("td", cells)))));
}

// Axes from zero to a round number at or above `top`. `y` maps a value to its height on the chart.
function chart({width: widest, height, top, label, format = (value) => `${+value.toPrecision(3)}`}) {
  // A phone gets a narrower chart, since a shrunken one could not be read.
  const width = Math.min(widest, Math.max(document.documentElement.clientWidth - 78, 260));
  const magnitude = 10 ** Math.floor(Math.log10(top || 1));
  const ceiling = magnitude * [1, 1.5, 2, 3, 4, 5, 6, 8, 10].find((step) => step * magnitude >= top);
  const left = 58;
  const y = (value) => 8 + (height - 16) * (1 - Math.max(0, Math.min(value, ceiling)) / ceiling);
  const grid = [0, ceiling / 2, ceiling].map((value) => [
    svg("line", {x1: left, x2: width, y1: y(value), y2: y(value)}),
    svg("text", {x: left - 6, y: y(value) + 4, "text-anchor": "end"}, format(value)),
  ]);
  const frame = svg("svg", {class: "chart", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label}, grid);
  return {y, x: (share) => left + share * (width - left), draw: (...marks) => fill(frame, {}, marks)};
}

// Every run in order of time, for each [tint, benchmark]. Outliers sit on the top line.
function runsChart(series, width) {
  const top = largest(series.map(([, {latency_ms: {p90, median}}]) => Math.min(1.15 * p90, 3 * median)));
  const {x, y, draw} = chart({width, height: 110, top, label: "Each run's time", format: (v) => `${+v.toPrecision(3)} ms`});
  return draw(series.map(([tint, {samples_ms: samples}]) => samples.map((sample, i) =>
    svg("circle", {class: `mark ${tint}`, cx: x((i + 0.5) / samples.length), cy: y(sample), r: 1.7}))));
}

function findingsCard(findings) {
  const item = (finding) => el("div", `finding ${finding.kind}`,
    el("div", "row", finding.side && el("span", `tag ${finding.side}`, finding.side.toUpperCase()),
      el("h3", {}, finding.title), el("span", "tag", finding.cost_ms ? ms(finding.cost_ms) : finding.kind)),
    el("p", {}, finding.detail),
    finding.layers.length > 0 && el("p", "faint", `Layers: ${finding.layers.slice(0, 12).join(", ")}`,
      finding.layers.length > 12 && ` and ${finding.layers.length - 12} more`),
    el("p", {}, el("b", {}, "Fix: "), finding.fix),
    finding.fix_code !== "" && el("pre", {}, finding.fix_code));
  return findings.length > 0 && card("Findings, the costliest first", findings.map(item));
}

const warningsCard = (warnings) =>
  warnings.length > 0 && card("Warnings", warnings.map((warning) => el("p", "warn", warning)));

const declinedCard = (declined) => declined.length > 0 && card("Rewrites declined",
  table([["Layer"], ["Pass"], ["Reason", "wraps"]], declined.map(({layer, pass, reason}) => [layer, pass, reason])));

function show(view) {
  fill(document.querySelector("main"), {}, view(JSON.parse(document.getElementById("report").textContent)));
}
