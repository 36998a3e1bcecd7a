// The package's API, in Node.

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { gzipSync } from "node:zlib";

import { load, SpratError } from "../../build/web/index.js";
import { compare, inspect, profile } from "../../build/web/tools.js";

const at = (path) => new URL(`../../${path}`, import.meta.url);
const read = (path) => readFileSync(at(path));
const named = (path) => ({ name: path.split("/").pop(), bytes: read(path) });
const [fp32, int8] = ["fp32", "int8"].map((precision) => named(`examples/mobilenet_v2_${precision}.pte`));
const shape = [1, 3, 128, 128];
const picture = { data: Float32Array.from({ length: 3 * 128 * 128 }, (_, i) => Math.sin(i)), shape };
const zerosFor = ({ shape }) => ({ data: new Float32Array(shape.reduce((a, b) => a * b, 1)), shape });
const refusal = (code, message) => ({ name: "SpratError", code, message });

/** Every memory that a module is given, without keeping it alive. */
const memories = [];
WebAssembly.Memory = new Proxy(WebAssembly.Memory, {
  construct(Memory, [limits]) {
    const memory = new Memory(limits);
    memories.push(new WeakRef(memory));
    return memory;
  },
});
setFlagsFromString("--expose-gc");
const collectGarbage = runInNewContext("gc");

test("the engine's modules are under 1 MB gzipped", () => {
  for (const name of ["engine", "engine_relaxed"]) {
    const { length } = gzipSync(read(`build/web/wasm/${name}.wasm`));
    assert.ok(length < 1e6, `${name} has ${length} bytes`);
  }
});

test("a model describes itself, and loads from any kind of bytes", async () => {
  const padded = Buffer.concat([Buffer.from("abc"), int8.bytes]).subarray(3);
  const blob = new Blob([padded]);
  for (const bytes of [padded, await blob.arrayBuffer(), blob, new Response(blob)]) {
    const model = await load(bytes);
    assert.deepEqual([model.format, model.inputs[0].shape, model.outputs[0].shape], ["pte", shape, [1, 4]]);
    model.dispose();
  }
});

test("outputs are the caller's own, and inputs may go by name", async () => {
  const model = await load(int8.bytes);
  const [first] = await model.run([picture]);
  const kept = first.data.slice();
  assert.notDeepEqual((await model.run([zerosFor(picture)]))[0].data, kept);
  assert.deepEqual(first.data, kept);
  assert.deepEqual((await model.run({ [model.inputs[0].name]: picture }))[0].data, kept);
  model.dispose();
  model.dispose();
  await assert.rejects(model.run([picture]), refusal("invalid_option", /disposed/));
});

test("weights may come in files of their own", async () => {
  const bytes = read("tests/cli/data/external.pte");
  const without = await load(bytes);
  const inputs = without.inputs.map(zerosFor);
  await assert.rejects(without.run(inputs), /\.ptd/);
  const model = await load(bytes, { dataFiles: { "external.ptd": read("tests/cli/data/external.ptd") } });
  assert.deepEqual((await model.run(inputs))[0].shape, model.outputs[0].shape);
  for (const each of [model, without]) each.dispose();
});

test("a bad input gets its message, and the model goes on", async () => {
  const model = await load(int8.bytes);
  const before = await model.run([picture]);
  for (const [inputs, message] of [
    [[], /takes a list of 1/],
    [undefined, /takes a list of 1/],
    [picture.data, /takes a list of 1/],
    [{ other: picture }, /keys \[/],
    [[null], /`data` and `shape`/],
    [[{ shape, data: [1, 2] }], /Float32Array, not a value of type Array/],
    [[{ shape, data: picture.data.subarray(1) }], /has 49151 elements/],
    [[{ ...picture, shape: [-1, -3, 128, 128] }], /none negative/],
    [[{ ...picture, shape: [1, 128, 128, 3] }], /channels-last/],
    [[{ shape, data: new Int32Array(picture.data.length) }], /must be float32, but is int32/],
  ]) {
    await assert.rejects(model.run(inputs), refusal("invalid_input", message));
  }
  await assert.rejects(model.run([picture], { method: "other" }), refusal("not_found", /forward/));
  assert.deepEqual(await model.run([picture]), before);
  model.dispose();
});

test("a bad file or option gets its message", async () => {
  const cutOff = int8.bytes.subarray(0, 99999);
  await assert.rejects(load(cutOff, { name: "a/b.pte" }), refusal("invalid_model", /^b\.pte: .*cut off/));
  await assert.rejects(load(read("README.md")), refusal("unknown_format", /^model: /));
  await assert.rejects(load(new Uint8Array()), /empty/);
  await assert.rejects(load("model.pte"), refusal("invalid_option", /file's content/));
  await assert.rejects(load(new Response("", { status: 404 })), refusal("not_found", /404/));
  await assert.rejects(load(int8.bytes, { threads: 1.5 }), refusal("invalid_option", /threads/));
  await assert.rejects(load(int8.bytes, { isa: "avx2" }), refusal("invalid_option", /cannot run avx2/));
});

test("damaged files leave another model as it was", async () => {
  const bystander = await load(int8.bytes, { threads: 1 });
  const before = await bystander.run([picture]);
  let seed = 1;
  const below = (limit) => (seed = (seed * 48271) % 2147483647) % limit;
  for (const path of [
    "cli/data/small_int8.pte",
    "onnx/data/network_qdq_u8s8.onnx",
    "tflite/data/float_layers.tflite",
    "torchscript/data/classifier.traced.pt",
  ]) {
    for (let copy = 0; copy < 150; ++copy) {
      const bytes = read(`tests/${path}`);
      for (let count = 0; count < 4; ++count) bytes[below(bytes.length)] = [0, 127, 255, below(256)][below(4)];
      let model;
      try {
        model = await load(bytes, { threads: 1 });
        const small = model.inputs.map(({ shape }) => shape.map((size) => (size < 0 ? 16 : size % 256)));
        await model.run(small.map((shape) => zerosFor({ shape })));
      } catch (error) {
        assert.ok(error instanceof SpratError && error.code !== "internal", `${path}, copy ${copy}: ${error}`);
      }
      model?.dispose();
    }
  }
  assert.deepEqual(await bystander.run([picture]), before);
  bystander.dispose();
});

test("models that load at the same time each get their threads", async () => {
  const models = await Promise.all([2, 3].map((threads) => load(int8.bytes, { threads })));
  assert.deepEqual([models[0].threads, models[1].threads], [2, 3]);
  assert.deepEqual(await models[0].run([picture]), await models[1].run([picture]));
  for (const model of models) model.dispose();
});

test("memory is used again, and given back once no model is left", async () => {
  const sizeAfter = async (rounds) => {
    for (let round = 0; round < rounds; ++round) {
      const model = await load(fp32.bytes, { threads: 2 });
      await model.run([picture]);
      await assert.rejects(load(fp32.bytes.subarray(0, -999)));
      model.dispose();
    }
    return memories.at(-1).deref().buffer.byteLength;
  };
  await sleep(2500);
  const first = await sizeAfter(3);
  assert.ok((await sizeAfter(40)) <= 1.25 * first);

  await load(fp32.bytes); // Never disposed of.
  for (let tries = 0; memories.some((memory) => memory.deref()); ++tries) {
    assert.ok(tries < 30, "a memory is still held");
    await sleep(500);
    collectGarbage();
  }
});

test("the tools give the command's reports", async () => {
  const samples = readdirSync(at("examples/images")).map((name) => named(`examples/images/${name}`));
  const activities = new Set();
  const options = { samples, seconds: 0.2, threads: 2, onProgress: (activity) => activities.add(activity) };
  const { json, html, notes } = await compare(fp32, { ...int8, name: fp32.name }, options);
  assert.deepEqual([json.a.precision, json.b.precision, json.b.threads], ["fp32", "int8", 2]);
  assert.deepEqual([json.accuracy.samples, json.accuracy.top1_agreement], [8, 1]);
  assert.match(html, /^<!doctype html>/);
  assert.match(notes[0], /circle1\.png/);
  assert.ok(activities.has("comparing"));

  await assert.rejects(profile(int8, { samples: [named("README.md")] }), refusal("invalid_input", /README/));
  await assert.rejects(profile(int8, { seconds: "1" }), refusal("invalid_option", /seconds/));
  assert.equal((await inspect(int8)).json.bit_exact, true);
  assert.ok((await profile(int8, { seconds: 0.1 })).json.steps.length > 10);
});
