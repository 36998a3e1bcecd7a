// The workers that a module's threads run in.

import type { PoolWorker, WorkerPool } from "./emscripten.js";

/** A worker joins the pool only once it has loaded. */
async function startWorker(pool: WorkerPool): Promise<void> {
  pool.allocateUnusedWorker();
  const worker = pool.unusedWorkers.pop() as PoolWorker;
  const loaded = pool.loadWasmModuleToWorker(worker);
  const { onerror } = worker;
  await new Promise((resolve, reject) => {
    worker.onerror = (event) => {
      event.preventDefault?.();
      worker.terminate();
      reject(new Error("a worker could not start"));
    };
    void loaded.then(resolve);
  });
  worker.onerror = onerror;
  worker.unref?.(); // Or Node would never exit.
  pool.unusedWorkers.push(worker);
}

/** Says whether `count` workers are now free. A page may forbid them, as it does for a script of another origin. */
export async function fillPool(pool: WorkerPool, count: number): Promise<boolean> {
  const length = Math.max(count - pool.unusedWorkers.length, 0);
  await Promise.allSettled(Array.from({ length }, () => startWorker(pool)));
  return pool.unusedWorkers.length >= count;
}
