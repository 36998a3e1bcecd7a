// sprat in WebAssembly, for Node and browsers. `sprat/tools` has inspect, profile and compare.

export type { Bytes } from "./bytes.js";
export { type ErrorCode, SpratError } from "./error.js";
export { hasThreads } from "./features.js";
export { type Inputs, load, type LoadOptions, type Method, type Model } from "./model.js";
export type { DType, Quantization, Tensor, TensorData, TensorInfo } from "./tensor.js";
