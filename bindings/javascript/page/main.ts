// The page. Names of files and layers enter it only as text nodes, through `el`.

import { hasThreads } from "../sprat/index.js";
import type { Report } from "../sprat/tools.js";
import type { Work } from "./messages.js";
import { Runner } from "./runner.js";
import { add, blame, fetchDemo, type Selection } from "./selection.js";
import { readSettings } from "./settings.js";

const byId = (id: string): HTMLElement => document.getElementById(id) as HTMLElement;
const progress = document.querySelector("progress") as HTMLProgressElement;
const picker = byId("files") as HTMLInputElement;
const save = byId("save") as HTMLAnchorElement;
const mostThumbnails = 8;

let selection: Selection = { models: [], samples: [], dataFiles: [] };
let tool: Work["tool"] = "compare";

/** Clears the last report and the last error. */
function setState(state: "running" | "idle"): void {
  byId("running").hidden = state !== "running";
  byId("error").hidden = true;
  byId("result").replaceChildren();
  save.hidden = true;
}

function showError(error: unknown): void {
  runner.stop();
  setState("idle");
  byId("error").textContent = error instanceof Error ? error.message : String(error);
  byId("error").hidden = false;
}

function showReport({ html, notes }: Report): void {
  setState("idle");
  // The saved page has more data than the command's JSON, such as the graph.
  const data = new DOMParser().parseFromString(html, "text/html").getElementById("report")?.textContent;
  const view = { inspect: inspectView, profile: profileView, compare: compareView }[tool];
  const prepared = notes.map((note) => el("p", "faint", note));
  fill(byId("result"), {}, [
    view(JSON.parse(data ?? "")),
    notes.length > 0 && card("Inputs as prepared", prepared),
  ]);
  URL.revokeObjectURL(save.href);
  save.href = URL.createObjectURL(new Blob([html], { type: "text/html" }));
  save.download = `sprat-${tool}.html`;
  save.hidden = false;
  byId("result").querySelector("header")?.scrollIntoView({ block: "nearest" });
}

const runner = new Runner((reply) => {
  if ("error" in reply) {
    blame(selection, reply.error);
    showError(reply.error);
  } else if ("report" in reply) {
    showReport(reply.report);
  } else {
    progress.value = reply.fraction;
    byId("activity").textContent = `${reply.activity}…`;
  }
});

function showWaiting(activity: string): void {
  setState("running");
  progress.removeAttribute("value");
  byId("activity").textContent = `${activity}…`;
}

function start(work: Work): void {
  try {
    const settings = readSettings((field) => (byId(field) as HTMLInputElement).value);
    runner.start({ ...selection, ...work, settings });
    tool = work.tool;
    showWaiting("loading");
  } catch (error) {
    showError(error);
  }
}

function stop(): void {
  runner.stop();
  setState("idle");
}

/** Two models are compared, and one is inspected, which needs no inputs. */
function startDefault(): void {
  const [a, b] = selection.models;
  if (a) start(b ? { tool: "compare", models: [a, b] } : { tool: "inspect", models: [a] });
}

function row(label: Child, buttons: Record<string, () => void>): HTMLElement {
  const actions = Object.entries(buttons).map(([text, onclick]) => el("button", { onclick }, text));
  return el("li", "row", el("span", "name", label), el("span", "actions", actions));
}

function remover(role: keyof Selection, files: File[]): () => void {
  return () => {
    stop();
    choose({ ...selection, [role]: selection[role].filter((file) => !files.includes(file)) });
  };
}

function modelRow(model: File, index: number): HTMLElement {
  const side = index === 0 ? "a" : "b";
  const starter = (wanted: "inspect" | "profile") => (): void => {
    start({ tool: wanted, models: [model] });
  };
  return row(
    [
      el("span", `tag ${side}`, side.toUpperCase()),
      ` ${model.name} `,
      el("span", "faint", bytes(model.size)),
    ],
    { Inspect: starter("inspect"), Profile: starter("profile"), Remove: remover("models", [model]) },
  );
}

function thumbnail(photo: File): HTMLElement {
  const src = URL.createObjectURL(photo);
  const onload = (): void => {
    URL.revokeObjectURL(src);
  };
  const onerror = (): void => {
    onload();
    image.remove();
  };
  const image = el("img", { src, alt: photo.name, onload, onerror });
  return image;
}

function choose(chosen: Selection): void {
  selection = chosen;
  const { models, samples, dataFiles } = chosen;
  const photos = samples.filter((file) => file.type.startsWith("image/")).slice(0, mostThumbnails);
  byId("chosen").replaceChildren();
  fill(byId("chosen"), {}, [
    models.map(modelRow),
    dataFiles.map((file) => row(`Weights: ${file.name}`, { Remove: remover("dataFiles", [file]) })),
    samples.length > 0 &&
      row([`${plural(samples.length, "input")} `, photos.map(thumbnail)], {
        Remove: remover("samples", samples),
      }),
  ]);
  (byId("compare") as HTMLButtonElement).disabled = models.length < 2;
}

function take(files: FileList | null | undefined): void {
  if (!files?.length) return;
  try {
    choose(add(selection, [...files]));
    startDefault();
  } catch (error) {
    showError(error);
  }
}

function startDemo(): void {
  const before = selection;
  runner.stop();
  showWaiting("fetching the demo");
  fetchDemo().then((demo) => {
    // The user may have been quicker.
    if (selection !== before) return;
    choose(demo);
    if (!byId("running").hidden) startDefault();
  }, showError);
}

const processors = hasThreads() ? Math.min(navigator.hardwareConcurrency, 8) : 1;
for (let count = 1; count <= processors; ++count) byId("threads").append(el("option", {}, `${count}`));
byId("limits").hidden = hasThreads();

byId("compare").addEventListener("click", startDefault);
byId("demo").addEventListener("click", startDemo);
byId("stop").addEventListener("click", stop);
picker.addEventListener("change", () => {
  take(picker.files);
  picker.value = ""; // Or the same file could not be chosen again.
});
for (const type of ["dragover", "dragleave", "drop"] as const) {
  document.addEventListener(type, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", type === "dragover");
    if (type === "drop") take(event.dataTransfer?.files);
  });
}
startDemo();
