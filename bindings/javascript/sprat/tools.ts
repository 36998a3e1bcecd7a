// The command's inspect, profile and compare. They have a larger module of their own, and keep the calling
// thread busy for seconds, so a page calls them in a worker.

import { type Bytes, read } from "./bytes.js";
import { type ErrorCode, SpratError } from "./error.js";
import { SharedRuntime } from "./shared_runtime.js";

/** A browser's `File`, or any content with a name. */
export type NamedFile = File | { name: string; bytes: Bytes };

export interface ToolOptions {
  /** JPEG, PNG, `.npy` or `.npz` files, one for each call. The default is seeded noise. */
  samples?: readonly NamedFile[];
  /** `.ptd` files, or an ONNX file's external data. */
  dataFiles?: readonly NamedFile[];
  /** For the inputs that the file leaves open, in order. */
  shapes?: readonly (readonly number[])[];
  /** For photos: (pixel / 255 - mean) / std, with one number or one for each channel. */
  mean?: readonly number[];
  std?: readonly number[];
  method?: string;
  /** As for `load`. */
  threads?: number;
  /** How long to measure. */
  seconds?: number;
  /** Called between runs, with a fraction of the activity from 0 to 1. */
  onProgress?: (activity: string, fraction: number) => void;
}

export interface Report {
  /** What the command prints with `--json`. */
  json: Record<string, unknown>;
  /** What it writes with `--html`: a page that needs no other file. */
  html: string;
  /** How the samples were prepared. */
  notes: string[];
}

interface Exports {
  /** Takes and gives JSON, as tools.cpp describes it. The caller frees the answer. */
  _sprat_tool(request: number): number;
  onProgress?: (activity: string, fraction: number) => void;
}

type Answer = { error: { code: ErrorCode; message: string } } | (Omit<Report, "json"> & { json: string });

const tools = new SharedRuntime<Exports>((relaxed) =>
  relaxed ? import("./wasm/tools_relaxed.mjs") : import("./wasm/tools.mjs"),
);

// `compare` loads both models again for each trial.
const sessionsAtOnce = { inspect: 1, profile: 1, compare: 4 };

async function report(
  tool: keyof typeof sessionsAtOnce,
  models: NamedFile[],
  options: ToolOptions,
): Promise<Report> {
  const { samples = [], dataFiles = [], onProgress, ...settings } = options;
  const files = await Promise.all(
    [...models, ...dataFiles, ...samples].map((file) =>
      read(file.name, "arrayBuffer" in file ? file : file.bytes),
    ),
  );
  const runtime = await tools.acquire();
  const { instance } = runtime;
  const ask = (paths: string[], threads: number): Answer => {
    const lists = { models: paths.splice(0, models.length), dataFiles: paths.splice(0, dataFiles.length) };
    const request = JSON.stringify({ ...settings, ...lists, samples: paths, tool, threads });
    instance.onProgress = onProgress;
    const address = instance._sprat_tool(runtime.copyText(request));
    if (address === 0) throw new SpratError("out_of_memory", "out of memory");
    const answer = instance.UTF8ToString(address);
    instance._free(address);
    return JSON.parse(answer) as Answer;
  };
  try {
    const answer = await runtime.withThreads(options.threads, sessionsAtOnce[tool], (threads) =>
      runtime.withFiles(files, (paths) => ask(paths, threads)),
    );
    if ("error" in answer) throw new SpratError(answer.error.code, answer.error.message);
    return { ...answer, json: JSON.parse(answer.json) as Report["json"] };
  } finally {
    tools.release();
  }
}

/** What is in the file, and the plan that sprat makes of it. */
export const inspect = (model: NamedFile, options: ToolOptions = {}): Promise<Report> =>
  report("inspect", [model], options);

/** Where the time goes, and what to do about it. */
export const profile = (model: NamedFile, options: ToolOptions = {}): Promise<Report> =>
  report("profile", [model], options);

/** Which of two models is faster, and with samples, how close their outputs are. */
export const compare = (a: NamedFile, b: NamedFile, options: ToolOptions = {}): Promise<Report> =>
  report("compare", [a, b], options);
