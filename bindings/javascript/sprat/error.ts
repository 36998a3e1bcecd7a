/** In the order of the C API's codes, which start at 1. */
export const errorCodes = [
  "not_found",
  "io_error",
  "unknown_format",
  "invalid_model",
  "unsupported",
  "invalid_input",
  "invalid_option",
  "limit_exceeded",
  "out_of_memory",
  "internal",
] as const;

export type ErrorCode = (typeof errorCodes)[number];

/** Every failure. The message names the place, the cause and, where there is one, the fix. */
export class SpratError extends Error {
  override readonly name = "SpratError";

  constructor(
    readonly code: ErrorCode,
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}
