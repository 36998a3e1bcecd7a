// What this browser, or this Node, lets a module use.

/** Whether a module is valid whose one function applies this vector instruction to its two arguments. */
function hasInstruction(...opcode: number[]): boolean {
  const v128 = 0x7b;
  const sized = (...bytes: number[]): number[] => [bytes.length, ...bytes];
  const [noLocals, getLocal, vectorPrefix, end] = [0, 0x20, 0xfd, 0x0b];
  const header = [0, 0x61, 0x73, 0x6d, 1, 0, 0, 0];
  const types = [1, ...sized(1, 0x60, ...sized(v128, v128), ...sized(v128))];
  const functions = [3, ...sized(1, 0)];
  const code = [10, ...sized(1, ...sized(noLocals, getLocal, 0, getLocal, 1, vectorPrefix, ...opcode, end))];
  return WebAssembly.validate(new Uint8Array([...header, ...types, ...functions, ...code]));
}

/** By `i8x16.swizzle`. */
export const hasSimd = (): boolean => typeof WebAssembly === "object" && hasInstruction(0x0e);

/** By `i16x8.relaxed_dot_i8x16_i7x16_s`. */
export const hasRelaxedSimd = (): boolean => hasInstruction(0x92, 0x02);

/** Threads share memory, which a browser allows only to a page that is cross-origin isolated. */
export function hasThreads(): boolean {
  const { crossOriginIsolated } = globalThis as { crossOriginIsolated?: boolean };
  return typeof SharedArrayBuffer === "function" && crossOriginIsolated !== false;
}
