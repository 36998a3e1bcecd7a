import { kindOf } from "./bytes.js";
import { SpratError } from "./error.js";

/** The array that holds each element type, in the order of the C API. 16-bit floats are held as their bits. */
export const arrayTypes = {
  float32: Float32Array,
  float16: Uint16Array,
  bfloat16: Uint16Array,
  float64: Float64Array,
  int8: Int8Array,
  uint8: Uint8Array,
  int16: Int16Array,
  uint16: Uint16Array,
  int32: Int32Array,
  uint32: Uint32Array,
  int64: BigInt64Array,
  uint64: BigUint64Array,
  bool: Uint8Array,
} as const;

export type DType = keyof typeof arrayTypes;
export const dtypes = Object.keys(arrayTypes) as DType[];
export const maxRank = 8;

export type TensorData =
  | Float32Array
  | Float64Array
  | Int8Array
  | Uint8Array
  | Uint8ClampedArray
  | Int16Array
  | Uint16Array
  | Int32Array
  | Uint32Array
  | BigInt64Array
  | BigUint64Array;

/** A dense row-major array. */
export interface Tensor {
  data: TensorData;
  shape: readonly number[];
  /** Only needed where neither the array nor the model tells, as for a TorchScript input of booleans. */
  dtype?: DType;
}

/** real = (code - zeroPoint) * scale, for codes from `min` to `max`. */
export interface Quantization {
  scale: number;
  zeroPoint: number;
  min: number;
  max: number;
}

export interface TensorInfo {
  name: string;
  dtype: DType;
  /** If `dynamic`, each dimension is an upper bound, or -1 where the file gives none. */
  shape: number[];
  dynamic: boolean;
  quantization?: Quantization;
}

export const elementsOf = (shape: readonly number[]): number =>
  shape.reduce((count, size) => count * size, 1);

const isSize = (size: unknown): boolean => Number.isSafeInteger(size) && (size as number) >= 0;

/** Checks that the shape describes the array, which the engine cannot see, and returns the element type. */
export function checkedType(tensor: Tensor, info: TensorInfo): DType {
  const refuse = (cause: string): never => {
    throw new SpratError("invalid_input", `input '${info.name}' ${cause}`);
  };
  const { data, shape, dtype } = (tensor as Partial<Tensor> | null | undefined) ?? {};
  if (data === undefined || shape === undefined) return refuse("must be an object with `data` and `shape`");
  const kind = kindOf(data).replace("Clamped", "");
  const holds = (type: DType): boolean => dtypes.includes(type) && arrayTypes[type].name === kind;
  const type = (dtype ? [dtype] : [info.dtype, "uint16" as const, ...dtypes]).find(holds);
  if (!type) return refuse(`needs its data in a ${arrayTypes[info.dtype].name}, not a value of type ${kind}`);
  if (kindOf(shape) !== "Array" || shape.length > maxRank || !shape.every(isSize)) {
    refuse(`needs as its shape a list of up to ${maxRank} sizes, none negative, not [${String(shape)}]`);
  }
  if (elementsOf(shape) !== data.length) {
    refuse(`has ${data.length} elements, but its shape [${String(shape)}] needs ${elementsOf(shape)}`);
  }
  return type;
}
