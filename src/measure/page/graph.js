
// The graph explorer: a drawing, an overview strip that scrolls it, a search box and one node's details.

const shorten = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
const typeOf = (node) => `${node.dtype} ${shape(node.shape)}`;

class GraphExplorer {
  constructor(plan) {
    this.plan = plan;
    this.zoom = 1;
    this.tabs = [["optimized", "As planned"], ["imported", "As imported"]].map(([name, label]) =>
      el("button", {"data-graph": name, onclick: () => this.open(name)}, label));
    this.search = el("input", {
      type: "search", placeholder: "Search names, operators, types and kernels; Enter for the next",
      "aria-label": "Search", oninput: () => this.find(),
      onkeydown: (event) => event.key === "Enter" && this.step(event.shiftKey ? -1 : 1),
    });
    this.tally = el("span", "tally faint");
    this.keys = el("div", "row");
    this.canvas = el("div", {class: "canvas", tabindex: 0, onscroll: () => this.moveWindow()});
    this.overview = svg("svg", {class: "overview", preserveAspectRatio: "none", onclick: (event) => this.jump(event)});
    this.details = el("div", "details");
    const zoom = (label, factor) =>
      el("button", {"aria-label": factor > 1 ? "Zoom in" : "Zoom out", onclick: () => this.scale(factor)}, label);
    this.element = card(null,
      el("div", "row", this.tabs, this.search, this.tally, zoom("−", 1 / 1.5), zoom("+", 1.5)),
      el("div", "explorer", this.overview, this.canvas, this.details), this.keys);
    this.open("optimized");
  }

  open(name) {
    this.name = name;
    this.graph = this.plan[name];
    this.stages = new Map(name === "imported" ? [] : this.plan.steps.flatMap((step, index) =>
      step.stages.map((stage) => [stage.node, {...stage, step: index}])));
    this.layout = layOut(this.graph.nodes);
    this.boxes = new Map(this.layout.boxes.map((box) => [box.id, box]));
    for (const tab of this.tabs) tab.setAttribute("aria-pressed", tab.dataset.graph === name);
    this.draw();
    this.details.replaceChildren(el("p", "faint", "Select a node to see its weights, scale and kernel."));
    this.find();
  }

  draw() {
    const {boxes, left, width, height} = this.layout;
    const stepOf = (box) => this.stages.get(box.id)?.step;
    const edges = {plain: boxes.map(wirePath), fused: []};
    for (const box of boxes) {
      for (const source of box.sources) {
        const fused = stepOf(box) !== undefined && stepOf(box) === stepOf(source) && source.row + 1 === box.row;
        edges[fused ? "fused" : "plain"].push(edgePath(source, box));
      }
    }
    this.drawing = svg("svg", {viewBox: `${left} 0 ${width} ${height}`},
      Object.entries(edges).map(([kind, paths]) => svg("path", {class: `edge ${kind}`, d: paths.join("")})),
      boxes.map((box) => this.drawNode(box)));
    this.canvas.replaceChildren(this.drawing);
    this.canvas.scrollTop = 0;

    // Islands come last and are never thinner than a line, so that one among thousands of nodes still shows.
    const role = (box) => this.graph.nodes[box.id].role;
    const stripe = (box) => svg("rect", {class: role(box), y: box.y, width: 1, height: Math.max(rowPitch, height / 400)});
    this.window = svg("rect", {class: "window", width: 1});
    this.overview.replaceChildren();
    fill(this.overview, {viewBox: `0 0 1 ${height}`},
      [boxes.map(stripe), boxes.filter((box) => role(box) === "island").map(stripe), this.window]);
    this.keys.replaceChildren();
    fill(this.keys, {}, [roleKeys(boxes.map(role)),
      edges.fused.length > 0 && el("span", "faint", "Thick edges join nodes that run as one step.")]);
    this.scale(1);
    requestAnimationFrame(() => {
      this.canvas.scrollLeft = -left * this.zoom - this.canvas.clientWidth / 2;
      this.moveWindow();
    });
  }

  drawNode(box) {
    const node = this.graph.nodes[box.id];
    const operation = shorten(node.weight_shape ? `${node.op} ${shape(node.weight_shape)}` : node.op, 21);
    const scale = node.scale ? ` · ${+node.scale.toPrecision(3)}` : "";
    box.element = svg("g",
      {class: `node ${node.role}`, transform: `translate(${box.x - nodeWidth / 2} ${box.y})`, onclick: () => this.select(box.id)},
      svg("rect", {width: nodeWidth, height: nodeHeight, rx: 7}),
      svg("text", {class: "title", x: 10, y: 18}, operation),
      svg("text", {x: nodeWidth - 10, y: 18, "text-anchor": "end"}, shorten(node.name, 30 - operation.length)),
      svg("text", {x: 10, y: 35}, shorten(typeOf(node) + scale, 36)));
    return box.element;
  }

  scale(factor) {
    const {canvas} = this, before = this.zoom;
    this.zoom = Math.max(0.1, Math.min(2.25, before * factor));
    const middle = (canvas.scrollTop + canvas.clientHeight / 2) * this.zoom / before;
    fill(this.drawing, {width: this.layout.width * this.zoom, height: this.layout.height * this.zoom}, []);
    if (factor !== 1) canvas.scrollTop = middle - canvas.clientHeight / 2;
    this.moveWindow();
  }

  moveWindow() {
    fill(this.window, {y: this.canvas.scrollTop / this.zoom, height: this.canvas.clientHeight / this.zoom}, []);
  }

  jump(event) {
    const {top, height} = this.overview.getBoundingClientRect();
    this.canvas.scrollTop = (event.clientY - top) / height * this.canvas.scrollHeight - this.canvas.clientHeight / 2;
  }

  find() {
    const words = this.search.value.toLowerCase().replaceAll("×", "x").split(" ").filter(Boolean);
    this.matches = this.layout.boxes.filter((box) => {
      const node = this.graph.nodes[box.id];
      const text = [node.name, node.op, node.attributes, typeOf(node), roleNames[node.role], this.stages.get(box.id)?.kernel]
        .join(" ").toLowerCase().replaceAll("×", "x");
      const matches = words.every((word) => text.includes(word));
      box.element.classList.toggle("dimmed", !matches);
      return matches && words.length > 0;
    });
    this.position = -1;
    this.tally.textContent = words.length > 0 ? "no match" : plural(this.layout.boxes.length, "node");
    this.step(1);
  }

  step(direction) {
    if (this.matches.length === 0) return;
    this.position = (this.position + direction + this.matches.length) % this.matches.length;
    this.tally.textContent = `${this.position + 1} of ${this.matches.length}`;
    this.reveal(this.matches[this.position].id);
  }

  reveal(id) {
    const box = this.boxes.get(id);
    if (!box) return;
    this.select(id);
    this.canvas.scrollTo((box.x - this.layout.left) * this.zoom - this.canvas.clientWidth / 2,
      box.y * this.zoom - this.canvas.clientHeight / 2);
  }

  select(id) {
    const {nodes, outputs} = this.graph, node = nodes[id], box = this.boxes.get(id), stage = this.stages.get(id);
    this.selected?.classList.remove("selected");
    this.selected = box.element;
    this.selected.classList.add("selected");
    const links = (boxes) => boxes.length > 0 &&
      boxes.map((other) => el("button", {onclick: () => this.reveal(other.id)}, nodes[other.id].name));
    const scales = node.weight_scales ? plural(node.weight_scales, "scale") : "float";
    const facts = {
      Operator: node.attributes.startsWith(node.op) ? node.attributes : `${node.op} ${node.attributes}`,
      Result: typeOf(node) + (outputs.includes(id) ? `, output ${outputs.indexOf(id)}` : ""),
      Scale: node.scale && `${+node.scale.toPrecision(7)}, zero point ${node.zero_point}`,
      Range: node.scale && realRange(node),
      Weights: node.weight_shape && `${shape(node.weight_shape)}, ${scales}`,
      Constants: node.inputs.filter((input) => nodes[input].constant).map((input) => typeOf(nodes[input])).join("; "),
      MACs: node.macs && count(node.macs),
      Kernel: stage && `${stage.kernel}, in step ${stage.step}`,
      Reads: links(box.sources),
      "Read by": links(box.readers),
    };
    this.details.replaceChildren(el("h2", {}, node.name), key(node.role, roleNames[node.role]),
      table([["", "faint"], ["", "wraps"]], Object.entries(facts).filter(([, value]) => value)));
  }
}
