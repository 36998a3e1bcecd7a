// The page's side of the worker. A busy worker reads no messages, so a job is stopped by ending its worker.

import type { Job, Reply } from "./messages.js";

export class Runner {
  #worker: Worker | undefined;
  #busy = false;

  constructor(private readonly onReply: (reply: Reply) => void) {}

  /** Stops the job before, if there is one. */
  start(job: Job): void {
    this.stop();
    this.#busy = true;
    (this.#worker ??= this.#newWorker()).postMessage(job);
  }

  stop(): void {
    if (!this.#busy) return;
    this.#worker?.terminate();
    this.#worker = undefined;
    this.#busy = false;
  }

  #newWorker(): Worker {
    const worker = new Worker(new URL("./worker.js", import.meta.url), { type: "module" });
    worker.addEventListener("message", ({ data }: MessageEvent<Reply>) => {
      if (worker !== this.#worker) return;
      this.#busy = "activity" in data;
      this.onReply(data);
    });
    worker.addEventListener("error", (event: Event) => {
      if (worker !== this.#worker) return;
      this.#busy = true;
      this.stop();
      const cause = event instanceof ErrorEvent ? event.message : "its script could not be loaded";
      this.onReply({ error: `The page's worker stopped: ${cause}. Please try again.` });
    });
    return worker;
  }
}
