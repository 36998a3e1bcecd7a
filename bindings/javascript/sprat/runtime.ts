// One instance of a WebAssembly module, with its memory, its files and the workers behind its threads.

import type { NamedBytes } from "./bytes.js";
import type { Instance, Loader } from "./emscripten.js";
import { SpratError } from "./error.js";
import { hasRelaxedSimd, hasSimd, hasThreads } from "./features.js";
import { fillPool } from "./workers.js";

// In pages of 64 KiB. The first and the largest are those of the link, in CMakeLists.txt.
const firstPages = 256;
const mostPages = 32768;
const mostThreads = 64;

/** Shared memory reserves its largest size at once, and a phone may refuse that much. */
function reserveMemory(): WebAssembly.Memory {
  for (let maximum = mostPages; ; maximum /= 2) {
    try {
      return new WebAssembly.Memory({ initial: firstPages, maximum, shared: true });
    } catch (cause) {
      if (maximum === firstPages) throw new SpratError("out_of_memory", "out of memory", { cause });
    }
  }
}

export class Runtime<Exports> {
  /** Why the instance cannot be called any more. Its memory may be in any state then. */
  fault: SpratError | undefined;
  #turn: Promise<unknown> = Promise.resolve();
  #temporaries: number[] = [];

  private constructor(
    readonly instance: Instance & Exports,
    private readonly memory: WebAssembly.Memory,
  ) {}

  static async start<Exports>(open: (relaxed: boolean) => Loader<Exports>): Promise<Runtime<Exports>> {
    if (!hasSimd()) {
      throw new SpratError(
        "unsupported",
        "sprat needs WebAssembly with SIMD, as in Chrome 95, Firefox 114, Safari 16.4 and Node 18",
      );
    }
    const wasmMemory = reserveMemory();
    try {
      const instance = await (await open(hasRelaxedSimd())).default({ wasmMemory });
      instance.FS.mkdirTree("/files");
      instance.FS.chdir("/files");
      return new Runtime(instance, wasmMemory);
    } catch (cause) {
      const advice = "The package's wasm/ folder must be served beside its scripts";
      throw new SpratError("io_error", `cannot start sprat's module: ${String(cause)}. ${advice}`, { cause });
    }
  }

  /**
   * Calls `work` once it can open `sessions` sessions of the threads that it is given. Their workers come first,
   * since none can load while the module keeps the caller busy.
   */
  withThreads<T>(wanted: number | undefined, sessions: number, work: (threads: number) => T): Promise<T> {
    const result = this.#turn.then(async () => {
      const threads = this.#threadsFor(wanted);
      const ready = !this.fault && (await fillPool(this.instance.PThread, sessions * (threads - 1)));
      return this.call(() => work(ready ? threads : 1));
    });
    // Without the result, which would keep a forgotten model alive.
    this.#turn = Promise.allSettled([result]).then(() => undefined);
    return result;
  }

  /** Every call into the module goes through here. What `work` allocates is freed after it. */
  call<T>(work: () => T): T {
    if (this.fault) throw this.fault;
    try {
      return work();
    } catch (cause) {
      if (cause instanceof SpratError) throw cause;
      const advice = "Load the models again, and please report it";
      throw this.stop(new SpratError("internal", `sprat stopped: ${String(cause)}. ${advice}`, { cause }));
    } finally {
      this.#freeTemporaries();
    }
  }

  stop(reason: SpratError): SpratError {
    this.fault = reason;
    this.instance.PThread.terminateAllThreads();
    // Emscripten waits for this thread's messages for as long as it is a thread, and that holds the memory.
    const thread = this.instance._pthread_self();
    this.instance.__emscripten_thread_init(0);
    Atomics.notify(new Int32Array(this.memory.buffer), thread / 4);
    return reason;
  }

  /** The view and the bytes are valid until the memory grows. */
  get view(): DataView {
    return new DataView(this.memory.buffer);
  }

  bytesAt(address: number, length: number): Uint8Array {
    return new Uint8Array(this.memory.buffer, address, length);
  }

  allocate(bytes: number): number {
    const address = bytes < 2 ** 31 ? this.instance._malloc(Math.max(bytes, 1)) : 0;
    if (address === 0) throw new SpratError("out_of_memory", `out of memory for ${bytes} bytes`);
    this.#temporaries.push(address);
    return address;
  }

  copy(bytes: Uint8Array): number {
    const address = this.allocate(bytes.length);
    this.bytesAt(address, bytes.length).set(bytes);
    return address;
  }

  copyText(text: string): number {
    return this.copy(new TextEncoder().encode(`${text}\0`));
  }

  /** Shows the files to the module, uncopied, while `work` runs. Messages name a file by its path. */
  withFiles<T>(files: readonly NamedBytes[], work: (paths: string[]) => T): T {
    const { FS } = this.instance;
    const paths = new Set<string>();
    try {
      for (const { name, bytes } of files) {
        const plain = name.replace(/^.*\//s, "").replace(/\0|^\.{0,2}$/g, "_");
        // Files of one name are told apart by folders, and so are those with the name of such a folder.
        const folder = paths.has(plain) || /^\d+$/.test(plain) ? `${paths.size + 1}/` : "";
        FS.mkdirTree(`/files/${folder}`);
        FS.writeFile(folder + plain, bytes, { canOwn: true });
        paths.add(folder + plain);
      }
      return work([...paths]);
    } finally {
      for (const path of paths) FS.unlink(path);
    }
  }

  /** By default half of the processors, since the others are often little cores or second threads of a core. */
  #threadsFor(wanted: number | undefined): number {
    if (wanted !== undefined && !(Number.isInteger(wanted) && wanted >= 1 && wanted <= mostThreads)) {
      throw new SpratError("invalid_option", `threads must be from 1 to ${mostThreads}, not ${wanted}`);
    }
    if (!hasThreads()) return 1;
    const processors = this.instance._emscripten_num_logical_cores() || 1;
    return wanted ?? (processors <= 2 ? processors : Math.min(4, Math.ceil(processors / 2)));
  }

  #freeTemporaries(): void {
    for (const address of this.#temporaries.splice(0)) if (!this.fault) this.instance._free(address);
  }
}
