// The rivals, each on one thread and with its defaults. Only the race installs them, so their types are here.

import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname } from "node:path";
import { fileURLToPath } from "node:url";
import { runInThisContext } from "node:vm";

import type { Tensor } from "../sprat/index.js";

export type Feed = Record<string, Required<Tensor>>;
/** Takes arrays and gives the first output, as an app's call does. */
export type Run = () => Promise<Float32Array>;

interface OnnxRuntime {
  env: { wasm: { numThreads: number } };
  Tensor: new (dtype: string, data: unknown, shape: readonly number[]) => unknown;
  InferenceSession: {
    create(bytes: Uint8Array): Promise<{
      outputNames: [string];
      run(feed: object): Promise<Record<string, { data: Float32Array }>>;
    }>;
  };
}

interface LiteRtTensor {
  toTypedArray(): Float32Array;
  delete(): void;
}

interface LiteRt {
  loadLiteRt(folder: string): Promise<unknown>;
  Tensor: new (data: unknown, shape: readonly number[]) => LiteRtTensor;
  loadAndCompile(
    bytes: Uint8Array,
    options: { accelerator: "wasm" },
  ): Promise<{ run(feed: object): Promise<Record<string, LiteRtTensor>> }>;
}

const importRival = async <T>(name: string): Promise<T> => (await import(name)) as T;

const mapFeed = <T>(feed: Feed, convert: (tensor: Required<Tensor>) => T): Record<string, T> =>
  Object.fromEntries(Object.entries(feed).map(([name, tensor]) => [name, convert(tensor)]));

export async function onnxRuntime(bytes: Uint8Array, feed: Feed): Promise<Run> {
  const ort = await importRival<OnnxRuntime>("onnxruntime-web");
  ort.env.wasm.numThreads = 1;
  const session = await ort.InferenceSession.create(bytes);
  return async () => {
    const outputs = await session.run(
      mapFeed(feed, ({ dtype, data, shape }) => new ort.Tensor(dtype, data, shape)),
    );
    return outputs[session.outputNames[0]]?.data ?? new Float32Array();
  };
}

export async function liteRt(bytes: Uint8Array, feed: Feed): Promise<Run> {
  // It expects a browser's worker.
  const importScripts = (path: string): void => {
    Object.assign(globalThis, { __filename: path, __dirname: dirname(path) });
    runInThisContext(readFileSync(path, "utf8"));
  };
  Object.assign(globalThis, { self: globalThis, require: createRequire(import.meta.url), importScripts });
  const litert = await importRival<LiteRt>("@litertjs/core");
  await litert.loadLiteRt(fileURLToPath(new URL("../wasm", import.meta.resolve("@litertjs/core"))));
  const model = await litert.loadAndCompile(bytes, { accelerator: "wasm" });
  return async () => {
    const inputs = mapFeed(feed, ({ data, shape }) => new litert.Tensor(data, shape));
    const outputs = Object.values(await model.run(inputs));
    const result = outputs[0]?.toTypedArray() ?? new Float32Array();
    for (const tensor of [...Object.values(inputs), ...outputs]) tensor.delete();
    return result;
  };
}
