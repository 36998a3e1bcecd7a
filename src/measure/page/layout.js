
// Lays a graph out from top to bottom. A node's row is below all of its inputs'. A value that skips rows runs
// down one shared wire, which takes a thin place in each row, so that no edge passes behind a node.

const nodeWidth = 232, nodeHeight = 44, rowPitch = 66, placeGap = 14;

// Spreads a sorted row so that nothing overlaps, moving heavy places least. Pools adjacent violators.
function spreadRow(places) {
  const blocks = [];
  let edge = 0;
  for (const place of places) {
    place.offset = edge + place.width / 2;
    edge += place.width + placeGap;
    const weight = place.width > 0 ? 1000 : 1;
    blocks.push({shift: place.x - place.offset, weight, size: 1});
    while (blocks.length > 1 && blocks.at(-2).shift > blocks.at(-1).shift) {
      const right = blocks.pop(), left = blocks.at(-1);
      left.shift = (left.shift * left.weight + right.shift * right.weight) / (left.weight + right.weight);
      left.weight += right.weight;
      left.size += right.size;
    }
  }
  let next = 0;
  for (const {shift, size} of blocks) {
    for (const place of places.slice(next, next += size)) place.x = shift + place.offset;
  }
}

function assignRows(nodes) {
  const boxes = new Map();
  nodes.forEach((node, id) => {
    if (node.constant) return;
    const sources = [...new Set(node.inputs)].map((input) => boxes.get(input)).filter(Boolean);
    const box = {id, sources, readers: [], width: nodeWidth, row: largest(sources.map((source) => source.row + 1))};
    for (const source of sources) source.readers.push(box);
    boxes.set(id, box);
  });
  // An input sits just above its first reader, and not at the top of the page.
  for (const box of boxes.values()) {
    if (box.sources.length > 0 || box.readers.length === 0) continue;
    box.row = box.readers.reduce((first, reader) => Math.min(first, reader.row), Infinity) - 1;
  }
  return [...boxes.values()];
}

// Each box gets `x`, `y` and `wire`, the x of its value in its own row and in each row that it passes.
function layOut(nodes) {
  const boxes = assignRows(nodes);
  const rows = Array.from({length: largest(boxes.map((box) => box.row + 1))}, () => []);
  for (const box of boxes) {
    rows[box.row].push(box);
    box.lastReader = largest(box.readers.map((reader) => reader.row));
  }
  let live = [], left = 0, right = 0;
  rows.forEach((row, index) => {
    for (const box of row) {
      const above = box.sources.filter((source) => source.row === index - 1);
      box.x = above.length > 0 ? sum(above.map((source) => source.x)) / above.length : 0;
      // After a fork, the line of work drifts back to the middle.
      if (row.length === 1) box.x = Math.abs(box.x) < nodeWidth ? 0 : box.x / 2;
      box.y = 16 + index * rowPitch;
    }
    live = live.filter((box) => box.lastReader > index);
    const wires = live.map((box) => ({owner: box, width: 0, x: box.wire.at(-1)}));
    const places = [...row, ...wires].sort((first, second) => first.x - second.x);
    spreadRow(places);
    for (const wire of wires) wire.owner.wire.push(wire.x);
    for (const box of row) box.wire = [box.x];
    left = Math.min(left, places[0]?.x - nodeWidth / 2 || 0);
    right = Math.max(right, places.at(-1)?.x + nodeWidth / 2 || 0);
    live = live.concat(row);
  });
  return {boxes, left: left - 16, width: right - left + 32, height: rows.length * rowPitch + 12};
}

// From the bottom of one row at `from` to the top of the next at `to`.
function curve(from, to, row) {
  const top = 16 + row * rowPitch + nodeHeight, bottom = 16 + (row + 1) * rowPitch, middle = (top + bottom) / 2;
  return `M${from.toFixed(1)} ${top}C${from.toFixed(1)} ${middle} ${to.toFixed(1)} ${middle} ${to.toFixed(1)} ${bottom}`;
}

const wirePath = (box) =>
  box.wire.slice(1).map((x, i) => `${curve(box.wire[i], x, box.row + i)}v${nodeHeight}`).join("");
const edgePath = (source, reader) => curve(source.wire[reader.row - 1 - source.row], reader.x, reader.row - 1);
