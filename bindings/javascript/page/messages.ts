// What the page and its worker tell each other.

import type { Report, ToolOptions } from "../sprat/tools.js";

export type Work =
  { tool: "inspect" | "profile"; models: [File] } | { tool: "compare"; models: [File, File] };

export type Settings = Pick<ToolOptions, "threads" | "seconds" | "shapes" | "mean" | "std">;

export type Job = Work & { samples: File[]; dataFiles: File[]; settings: Settings };

export type Reply = { activity: string; fraction: number } | { report: Report } | { error: string };
