import { type Bytes, kindOf, read } from "./bytes.js";
import { CApi, type Exports } from "./c_api.js";
import { SpratError } from "./error.js";
import { SharedRuntime } from "./shared_runtime.js";
import { checkedType, type Tensor, type TensorInfo } from "./tensor.js";

export interface LoadOptions {
  /** What messages call the model. */
  name?: string;
  /** Files with the model's weights, by name: `.ptd` files, or an ONNX file's external data. */
  dataFiles?: Record<string, Bytes>;
  /** The default is half of the processors, up to 4. A page that does not allow threads gets 1. */
  threads?: number;
  /** The kernels to use. The default is the best that `model.isa` can be here. */
  isa?: "reference" | "simd128" | "relaxed" | "relaxed_dot" | "relaxed_vnni";
  /** Whose bits the integer layers of a `.tflite` file give. */
  rounding?: "litert" | "tflite-micro";
  /** The items of a TorchScript parameter that is a list, each of which is one input. */
  listLength?: number;
}

export interface Method {
  readonly name: string;
  readonly inputs: readonly TensorInfo[];
  readonly outputs: readonly TensorInfo[];
}

/** In the model's order, or by name. */
export type Inputs = readonly Tensor[] | Readonly<Record<string, Tensor>>;

/** A loaded model, with its threads, its working memory and its state. */
export interface Model {
  /** "pte", "onnx", "tflite" and so on. */
  readonly format: string;
  readonly methods: readonly Method[];
  /** Those of the default method: `forward`, or else the first. */
  readonly inputs: readonly TensorInfo[];
  readonly outputs: readonly TensorInfo[];
  readonly isa: string;
  readonly threads: number;
  /** Keeps the calling thread busy until it is done. The outputs are the caller's own. */
  run(inputs: Inputs, options?: { method?: string }): Promise<Required<Tensor>[]>;
  /** Puts the model's state, such as a key-value cache, back to its initial values. */
  resetState(): void;
  /** Frees the memory and the threads now, and not when the garbage collector comes. */
  dispose(): void;
}

interface Handles {
  api: CApi;
  model: number;
  session: number;
}

const engine = new SharedRuntime<Exports>((relaxed) =>
  relaxed ? import("./wasm/engine_relaxed.mjs") : import("./wasm/engine.mjs"),
);

function free({ api, model, session }: Handles): void {
  engine.release();
  if (api.runtime.fault) return;
  api.runtime.call(() => {
    api.plain("session_free", session);
    api.plain("model_free", model);
  });
}

const forgotten = new FinalizationRegistry(free);

function inOrder(inputs: Inputs, { name, inputs: infos }: Method): Required<Tensor>[] {
  const names = infos.map((info) => info.name);
  const isList = kindOf(inputs) === "Array";
  const byName = Object(inputs) as Record<string, Tensor>;
  const keys = isList ? names.map((_, index) => `${index}`) : names;
  if (
    ArrayBuffer.isView(inputs) ||
    Object.keys(byName).length !== keys.length ||
    !keys.every((key) => key in byName)
  ) {
    const given = isList ? `a list of ${Object.keys(byName).length}` : "neither";
    throw new SpratError(
      "invalid_input",
      `method '${name}' takes a list of ${names.length} {data, shape}, or an object of them with the keys ` +
        `[${names.join(", ")}], but got ${given}`,
    );
  }
  return infos.map((info, index) => {
    const tensor = byName[keys[index] ?? ""] as Tensor;
    const dtype = checkedType(tensor, info);
    return { data: tensor.data, shape: tensor.shape, dtype };
  });
}

class LoadedModel implements Model {
  readonly format: string;
  readonly methods: Method[] = [];
  readonly inputs: TensorInfo[];
  readonly outputs: TensorInfo[];
  readonly isa: string;
  #handles: Handles | undefined;

  constructor(
    handles: Handles,
    readonly threads: number,
  ) {
    const { api, model, session } = handles;
    this.format = api.text("model_format", model) ?? "";
    this.isa = api.text("session_isa", session) ?? "";
    this.inputs = api.describe(model, 0, "input");
    this.outputs = api.describe(model, 0, "output");
    for (let name; (name = api.plain("model_method_name", model, this.methods.length)) !== 0;) {
      this.methods.push({
        name: api.runtime.instance.UTF8ToString(name),
        inputs: api.describe(model, name, "input"),
        outputs: api.describe(model, name, "output"),
      });
    }
    this.#handles = handles;
    forgotten.register(this, handles, this);
  }

  run(inputs: Inputs, options: { method?: string } = {}): Promise<Required<Tensor>[]> {
    return new Promise((resolve) => {
      const { api, model, session } = this.#open();
      const index = this.#methodIndex(options.method);
      const tensors = inOrder(inputs, this.methods[index] as Method);
      resolve(
        api.runtime.call(() => api.run(session, api.plain("model_method_name", model, index), tensors)),
      );
    });
  }

  resetState(): void {
    const { api, session } = this.#open();
    api.runtime.call(() => api.plain("session_reset_state", session));
  }

  dispose(): void {
    const handles = this.#handles;
    this.#handles = undefined;
    forgotten.unregister(this);
    if (handles) free(handles);
  }

  #open(): Handles {
    if (!this.#handles)
      throw new SpratError("invalid_option", "the model has been disposed of. Load it again");
    return this.#handles;
  }

  #methodIndex(name: string | undefined): number {
    const names = this.methods.map((method) => method.name);
    const index = names.indexOf(name ?? "forward");
    if (index >= 0 || name === undefined) return Math.max(index, 0);
    throw new SpratError("not_found", `there is no method '${name}'. The model has: ${names.join(", ")}`);
  }
}

function openModel(
  api: CApi,
  [path = "", ...dataPaths]: string[],
  { rounding, listLength }: LoadOptions,
): number {
  return api.withOptions("load", (options) => {
    for (const each of dataPaths)
      api.check("load_options_add_data_file", options, api.runtime.copyText(each));
    if (rounding !== undefined)
      api.check("load_options_set_rounding", options, api.runtime.copyText(rounding));
    if (listLength !== undefined) api.check("load_options_set_list_length", options, listLength);
    return api.get("model_load", api.runtime.copyText(path), options);
  });
}

function openSession(api: CApi, model: number, threads: number, { isa }: LoadOptions): number {
  return api.withOptions("session", (options) => {
    api.check("session_options_set_threads", options, threads);
    if (isa !== undefined) api.check("session_options_set_isa", options, api.runtime.copyText(isa));
    return api.get("session_create", model, options);
  });
}

/** Loads a `.pte`, ONNX, `.tflite` or TorchScript file. The format is told from the content. */
export async function load(bytes: Bytes, options: LoadOptions = {}): Promise<Model> {
  const files = await Promise.all([
    read(options.name ?? (kindOf(bytes) === "File" ? (bytes as File).name : "model"), bytes),
    ...Object.entries(options.dataFiles ?? {}).map(([name, data]) => read(name, data)),
  ]);
  const api = new CApi(await engine.acquire());
  const handles = { api, model: 0, session: 0 };
  try {
    return await api.runtime.withThreads(options.threads, 1, (threads) => {
      handles.model = api.runtime.withFiles(files, (paths) => openModel(api, paths, options));
      handles.session = openSession(api, handles.model, threads, options);
      return new LoadedModel(handles, threads);
    });
  } catch (error) {
    free(handles);
    throw error;
  }
}
