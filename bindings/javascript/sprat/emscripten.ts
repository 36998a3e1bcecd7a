// What Emscripten's loader of a module takes and gives, as far as this package uses it.

export interface Settings {
  wasmMemory: WebAssembly.Memory;
}

/** A browser's worker, or Node's. */
export interface PoolWorker {
  onerror: (event: { preventDefault?: () => void }) => void;
  terminate(): unknown;
  unref?(): void;
}

export interface WorkerPool {
  unusedWorkers: PoolWorker[];
  allocateUnusedWorker(): void;
  loadWasmModuleToWorker(worker: PoolWorker): Promise<unknown>;
  terminateAllThreads(): void;
}

export interface Instance {
  _malloc(bytes: number): number;
  _free(address: number): void;
  _emscripten_num_logical_cores(): number;
  _pthread_self(): number;
  __emscripten_thread_init(thread: number): void;
  UTF8ToString(address: number): string;
  FS: {
    mkdirTree(path: string): void;
    chdir(path: string): void;
    writeFile(path: string, bytes: Uint8Array, options: { canOwn: boolean }): void;
    unlink(path: string): void;
  };
  PThread: WorkerPool;
}

export type Loader<Exports> = Promise<{ default: (settings: Settings) => Promise<Instance & Exports> }>;
