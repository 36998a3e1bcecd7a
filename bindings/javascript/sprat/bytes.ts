import { SpratError } from "./error.js";

/** A file's content, as `readFile`, `fetch` or a file input gives it. */
export type Bytes = ArrayBufferLike | ArrayBufferView | Blob | Response;

export interface NamedBytes {
  name: string;
  bytes: Uint8Array;
}

/** Such as "Float32Array". Unlike `instanceof`, it also works for a value from another frame. */
export const kindOf = (value: unknown): string => Object.prototype.toString.call(value).slice(8, -1);

export const bytesOf = (view: ArrayBufferView): Uint8Array =>
  new Uint8Array(view.buffer, view.byteOffset, view.byteLength);

export async function read(name: string, source: Bytes): Promise<NamedBytes> {
  if (ArrayBuffer.isView(source)) return { name, bytes: bytesOf(source) };
  const kind = kindOf(source);
  if (kind.endsWith("ArrayBuffer")) return { name, bytes: new Uint8Array(source as ArrayBufferLike) };
  if (!["Blob", "File", "Response"].includes(kind)) {
    throw new SpratError(
      "invalid_option",
      `${name}: give the file's content, as readFile or fetch returns it, not a value of type ${kind}`,
    );
  }
  const stream = source as Blob | Response;
  if ("ok" in stream && !stream.ok) {
    throw new SpratError("not_found", `${stream.url}: the server answered ${stream.status}`);
  }
  try {
    return { name, bytes: new Uint8Array(await stream.arrayBuffer()) };
  } catch (cause) {
    throw new SpratError("io_error", `${name}: cannot read the file: ${String(cause)}`, { cause });
  }
}
