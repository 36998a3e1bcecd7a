// One heat of tools/web/race.py. It takes a Request as JSON, and prints each runtime's times.

import { readFileSync } from "node:fs";
import { cpus } from "node:os";

import type * as Sprat from "../sprat/index.js";
import { type Feed, liteRt, onnxRuntime, type Run } from "./rivals.js";

interface Request {
  files: { onnx: string; tflite: string };
  rounds: number;
  tokens: number;
}

const callsInTurn = 3;
const request = JSON.parse(process.argv[2] ?? "") as Request;
const { load } = (await import(new URL("../../web/index.js", import.meta.url).href)) as typeof Sprat;

/** A smooth picture, or a sentence of arbitrary words. */
function inputFor({ name, dtype, shape: declared }: Sprat.TensorInfo): Required<Sprat.Tensor> {
  const shape = declared.map((size, axis) => (size >= 0 ? size : axis === 0 ? 1 : request.tokens));
  const like = { length: shape.reduce((count, size) => count * size) };
  if (dtype === "float32") return { dtype, shape, data: Float32Array.from(like, (_, i) => Math.sin(i / 37)) };
  const word = (i: number): number => (name.includes("mask") ? 1 : name.includes("type") ? 0 : 2000 + 97 * i);
  const words = Int32Array.from(like, (_, i) => word(i));
  return { dtype, shape, data: dtype === "int32" ? words : BigInt64Array.from([...words], BigInt) };
}

function decibels(wanted: Float32Array, got: Float32Array): number {
  const signal = wanted.reduce((sum, value) => sum + value ** 2, 0);
  const noise = wanted.reduce((sum, value, i) => sum + (value - (got[i] ?? NaN)) ** 2, 0);
  return Math.min(10 * Math.log10(signal / noise), 999);
}

/** Processor time leaves out what other programs take. */
async function timeTurn(run: Run, times: number[]): Promise<void> {
  for (let call = 0; call < callsInTurn; ++call) {
    const before = process.cpuUsage();
    await run();
    const { user, system } = process.cpuUsage(before);
    times.push((user + system) / 1000);
  }
}

async function prepare(path: string, open: (bytes: Uint8Array, feed: Feed) => Promise<Run>) {
  const bytes = new Uint8Array(readFileSync(path));
  const model = await load(bytes, { threads: 1 });
  const feed = Object.fromEntries(model.inputs.map((info) => [info.name, inputFor(info)]));
  const sprat: Run = async () => (await model.run(feed))[0]?.data as Float32Array;
  const rival = await open(bytes, feed);
  const agreementDb = decibels(await rival(), await sprat());
  return { sprat, rival, isa: model.isa, agreementDb, spratMs: [] as number[], rivalMs: [] as number[] };
}

const onnx = await prepare(request.files.onnx, onnxRuntime);
const tflite = await prepare(request.files.tflite, liteRt);
for (let round = 0; round < request.rounds; ++round) {
  for (const pair of [onnx, tflite]) {
    await timeTurn(pair.sprat, pair.spratMs);
    await timeTurn(pair.rival, pair.rivalMs);
  }
}
const machine = `${cpus()[0]?.model ?? "unknown CPU"}, Node ${process.versions.node}, ${onnx.isa}`;
console.log(JSON.stringify({ onnx, tflite, machine }));
