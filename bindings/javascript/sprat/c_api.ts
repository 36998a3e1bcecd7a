// include/sprat/c_api.h, as a module exports it: addresses are numbers, and structs are read by their offsets.

import { bytesOf } from "./bytes.js";
import { errorCodes, SpratError } from "./error.js";
import type { Runtime } from "./runtime.js";
import {
  arrayTypes,
  type DType,
  dtypes,
  elementsOf,
  maxRank,
  type Tensor,
  type TensorInfo,
} from "./tensor.js";

type Name =
  | `error_${"code" | "message" | "free"}`
  | `load_options_${"create" | "free" | "add_data_file" | "set_rounding" | "set_list_length"}`
  | `model_${"load" | "free" | "format" | "method_name" | "input" | "output" | "input_count" | "output_count"}`
  | `session_options_${"create" | "free" | "set_threads" | "set_isa"}`
  | `session_${"create" | "free" | "isa" | "run" | "reset_state"}`;

export type Exports = Record<`_sprat_${Name}`, (...numbers: number[]) => number>;

// Offsets in sprat_tensor and sprat_tensor_info.
const tensorAt = { dtype: 0, rank: 4, shape: 8, data: 8 + 8 * maxRank, end: 16 + 8 * maxRank };
const infoAt = { name: 0, dtype: 4, rank: 8, shape: 16, dynamic: 80, scale: 84, codes: 88, end: 104 };

export class CApi {
  constructor(readonly runtime: Runtime<Exports>) {}

  /** For a function that cannot fail. */
  plain(name: Name, ...numbers: number[]): number {
    return this.runtime.instance[`_sprat_${name}`](...numbers);
  }

  text(name: Name, ...numbers: number[]): string | undefined {
    const address = this.plain(name, ...numbers);
    return address === 0 ? undefined : this.runtime.instance.UTF8ToString(address);
  }

  /** For a function that returns an error. */
  check(name: Name, ...numbers: number[]): void {
    const error = this.plain(name, ...numbers);
    if (error === 0) return;
    const code = errorCodes[this.plain("error_code", error) - 1] ?? "internal";
    const message = this.text("error_message", error) ?? code;
    this.plain("error_free", error);
    throw new SpratError(code, message);
  }

  /** The same, where a last parameter receives an address or a count. */
  get(name: Name, ...numbers: number[]): number {
    const result = this.runtime.allocate(4);
    this.check(name, ...numbers, result);
    return this.#word(result);
  }

  withOptions<T>(kind: "load" | "session", work: (options: number) => T): T {
    const options = this.get(`${kind}_options_create`);
    try {
      return work(options);
    } finally {
      this.plain(`${kind}_options_free`, options);
    }
  }

  describe(model: number, method: number, side: "input" | "output"): TensorInfo[] {
    const at = this.runtime.allocate(infoAt.end);
    return Array.from({ length: this.get(`model_${side}_count`, model, method) }, (_, index) => {
      this.check(`model_${side}`, model, method, index, at);
      const scale = this.runtime.view.getFloat32(at + infoAt.scale, true);
      const code = (place: number): number => this.#word(at + infoAt.codes + 4 * place);
      return {
        name: this.runtime.instance.UTF8ToString(this.#word(at + infoAt.name)),
        ...this.#type(at, infoAt),
        dynamic: this.#word(at + infoAt.dynamic) !== 0,
        ...(scale !== 0 && { quantization: { scale, zeroPoint: code(0), min: code(1), max: code(2) } }),
      };
    });
  }

  /** Copies the inputs in, and the outputs out. */
  run(session: number, method: number, inputs: readonly Required<Tensor>[]): Required<Tensor>[] {
    const list = this.runtime.allocate(inputs.length * tensorAt.end);
    for (const [index, { data, shape, dtype }] of inputs.entries()) {
      const address = this.runtime.copy(data.length === 0 ? new Uint8Array() : bytesOf(data));
      const view = this.runtime.view;
      const at = list + index * tensorAt.end;
      view.setInt32(at + tensorAt.dtype, dtypes.indexOf(dtype), true);
      view.setInt32(at + tensorAt.rank, shape.length, true);
      for (const [axis, size] of shape.entries())
        view.setBigInt64(at + tensorAt.shape + 8 * axis, BigInt(size), true);
      view.setInt32(at + tensorAt.data, address, true);
    }
    const outputs = this.runtime.allocate(4);
    const length = this.get("session_run", session, method, list, inputs.length, outputs);
    return Array.from({ length }, (_, index) => {
      const at = this.#word(outputs) + index * tensorAt.end;
      const { dtype, shape } = this.#type(at, tensorAt);
      const data = new arrayTypes[dtype](elementsOf(shape));
      bytesOf(data).set(this.runtime.bytesAt(this.#word(at + tensorAt.data), data.byteLength));
      return { data, shape, dtype };
    });
  }

  #word(address: number): number {
    return this.runtime.view.getInt32(address, true);
  }

  #type(at: number, offsets: typeof tensorAt | typeof infoAt): { dtype: DType; shape: number[] } {
    const dtype = dtypes[this.#word(at + offsets.dtype)];
    if (!dtype) throw new SpratError("unsupported", "the model has a tensor that no typed array can hold");
    const size = (axis: number): bigint => this.runtime.view.getBigInt64(at + offsets.shape + 8 * axis, true);
    return {
      dtype,
      shape: Array.from({ length: this.#word(at + offsets.rank) }, (_, axis) => Number(size(axis))),
    };
  }
}
