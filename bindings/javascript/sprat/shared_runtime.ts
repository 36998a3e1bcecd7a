// Models share one instance, and reuse each other's memory. That memory cannot shrink, so the instance is
// dropped once nobody has used it for a moment.

import type { Loader } from "./emscripten.js";
import { SpratError } from "./error.js";
import { Runtime } from "./runtime.js";

const idleMs = 2000;

export class SharedRuntime<Exports> {
  #current: Promise<Runtime<Exports>> | undefined;
  #users = 0;
  #timer: ReturnType<typeof setTimeout> | undefined;

  constructor(private readonly open: (relaxed: boolean) => Loader<Exports>) {}

  /** Each success needs a `release`. */
  async acquire(): Promise<Runtime<Exports>> {
    clearTimeout(this.#timer);
    this.#users += 1;
    for (;;) {
      const starting = (this.#current ??= Runtime.start(this.open));
      try {
        const runtime = await starting;
        if (!runtime.fault) return runtime;
        this.#forget(starting);
      } catch (error) {
        this.#forget(starting);
        this.#users -= 1;
        throw error;
      }
    }
  }

  release(): void {
    this.#users -= 1;
    if (this.#users > 0) return;
    this.#timer = setTimeout(() => {
      void this.#current?.then((runtime) =>
        runtime.stop(new SpratError("internal", "the module was unloaded")),
      );
      this.#current = undefined;
    }, idleMs);
    // Node would wait for the timer before it exits.
    (this.#timer as { unref?: () => void }).unref?.();
  }

  #forget(runtime: Promise<Runtime<Exports>>): void {
    if (this.#current === runtime) this.#current = undefined;
  }
}
