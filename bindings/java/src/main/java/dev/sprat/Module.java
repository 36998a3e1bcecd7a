package dev.sprat;

import dev.sprat.ExecutorchRuntimeException.ExecutorchInvalidArgumentException;
import java.io.Closeable;
import java.io.File;
import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.Map;

/**
 * A model in any format that sprat reads, with its threads and its state. It serves one caller at a time, and
 * a second waits. A thread count of 0 means the default.
 */
public final class Module implements Closeable {
  // A file is always mapped, whichever of these is given.
  public static final int LOAD_MODE_FILE = 0;
  public static final int LOAD_MODE_MMAP = 1;
  public static final int LOAD_MODE_MMAP_USE_MLOCK = 2;
  public static final int LOAD_MODE_MMAP_USE_MLOCK_IGNORE_ERRORS = 3;

  private final Handle handle;
  private final String source;
  private final String format;
  private final String isa;
  private final int threads;
  private final Map<String, MethodMetadata> methods = new LinkedHashMap<>();

  private Module(long address) {
    handle = new Handle(this, address, Native::freeModule);
    ByteBuffer from = ByteBuffer.wrap(Native.describe(address)).order(ByteOrder.nativeOrder());
    source = Native.text(from);
    format = Native.text(from);
    isa = Native.text(from);
    threads = from.getInt();
    for (int left = from.getInt(); left > 0; --left) {
      MethodMetadata method = new MethodMetadata(from);
      methods.put(method.getName(), method);
    }
    logOnAndroid();
  }

  public static Module load(String path) {
    return load(path, LOAD_MODE_FILE, 0);
  }

  public static Module load(String path, int loadMode) {
    return load(path, loadMode, 0);
  }

  public static Module load(String path, int loadMode, int numThreads) {
    return load(path, new LoadOptions().threads(numThreads));
  }

  public static Module load(String path, LoadOptions options) {
    checkReadable(path);
    return new Module(Native.loadPath(Native.bytes(path), options.toNative()));
  }

  /** Copies the buffer's remaining bytes. */
  public static Module loadFromBuffer(ByteBuffer content, LoadOptions options) {
    ByteBuffer direct =
        content.isDirect() ? content.slice() : ByteBuffer.allocateDirect(content.remaining()).put(content.duplicate());
    return new Module(Native.loadBuffer(direct, options.toNative()));
  }

  /** Maps a part of an open file, such as an asset in an APK. The caller may close the descriptor afterwards. */
  public static Module loadFromDescriptor(int descriptor, long offset, long length, LoadOptions options) {
    return new Module(Native.loadDescriptor(descriptor, offset, length, options.toNative()));
  }

  public EValue[] forward(EValue... inputs) {
    return execute("forward", inputs);
  }

  /** With no inputs, it runs on ones of the largest shape. */
  public EValue[] execute(String methodName, EValue... inputs) {
    MethodMetadata method = getMethodMetadata(methodName);
    Tensor[] tensors = inputs.length == 0 ? ones(method) : given(inputs);
    Object[] data = new Object[tensors.length];
    int size = 0;
    for (Tensor tensor : tensors) size += 3 + tensor.shape.length;
    long[] layouts = new long[size];
    for (int i = 0, at = 0; i < tensors.length; ++i) {
      data[i] = tensors[i].data;
      layouts[at++] = data[i] instanceof Buffer ? 1 : 0;
      layouts[at++] = tensors[i].dtype().toEngine();
      layouts[at++] = tensors[i].shape.length;
      for (long dim : tensors[i].shape) layouts[at++] = dim;
    }
    return outputsOf(method, handle.use(address -> Native.run(address, method.nativeName, data, layouts)));
  }

  /** Plans the method and packs its weights, which the first call would otherwise do. Returns 0, or throws. */
  public int loadMethod(String methodName) {
    prepare(getMethodMetadata(methodName).nativeName);
    return 0;
  }

  public String[] getMethods() {
    return methods.keySet().toArray(new String[0]);
  }

  public MethodMetadata getMethodMetadata(String methodName) {
    MethodMetadata method = methods.get(methodName);
    if (method != null) return method;
    throw new ExecutorchInvalidArgumentException("there is no method '" + methodName + "'. The model has " + methods.keySet());
  }

  /** The file, the precision found in it, the instruction set and the threads. It plans the default method. */
  public String describe() {
    String precision;
    try {
      precision = prepare(new byte[0]);
    } catch (ExecutorchRuntimeException failure) {
      return failure.getMessage();
    }
    if (precision.isEmpty()) precision = "precision unknown without inputs";
    return source + ": " + format + ", " + precision + ", " + isa + ", " + threads + (threads == 1 ? " thread" : " threads");
  }

  /** Puts caches and other mutable buffers back to their initial values. */
  public void resetState() {
    handle.run(Native::resetState);
  }

  /** Empty: an exception carries its whole message. */
  public String[] readLogBuffer() {
    return new String[0];
  }

  /** False: there is no ETDump. Use `sprat profile`, or Perfetto, which shows each step. */
  public boolean etdump() {
    return false;
  }

  public void destroy() {
    close();
  }

  @Override
  public void close() {
    handle.close();
  }

  static void checkReadable(String path) {
    if (path == null || !new File(path).isFile() || !new File(path).canRead()) {
      throw new IllegalArgumentException(path + ": there is no such file, or it cannot be read");
    }
  }

  private String prepare(byte[] method) {
    return Native.text(handle.<byte[]>use(address -> Native.prepare(address, method)));
  }

  private static Tensor[] given(EValue[] inputs) {
    Tensor[] tensors = new Tensor[inputs.length];
    int count = 0;
    for (EValue input : inputs) {
      if (!input.isNone()) tensors[count++] = input.tensor;
    }
    return Arrays.copyOf(tensors, count);
  }

  private static Tensor[] ones(MethodMetadata method) {
    Tensor[] tensors = new Tensor[method.inputs.length];
    for (int i = 0; i < tensors.length; ++i) {
      TensorInfo info = method.inputs[i];
      if (info.isDynamic() && Arrays.stream(info.shape()).min().orElse(-1) < 0) {
        throw new ExecutorchInvalidArgumentException("input '" + info.name() + "' has an open shape, so it must be given");
      }
      tensors[i] = Tensor.ones(info.shape(), info.dtype());
    }
    return tensors;
  }

  private static EValue[] outputsOf(MethodMetadata method, Object[] results) {
    EValue[] outputs = new EValue[results.length - 1];
    long[] layouts = (long[]) results[outputs.length];
    for (int i = 0, at = 0; i < outputs.length; ++i, at += 3 + (int) layouts[at + 2]) {
      long[] shape = Arrays.copyOfRange(layouts, at + 3, at + 3 + (int) layouts[at + 2]);
      Quantization quantization = i < method.outputs.length ? method.outputs[i].quantization() : null;
      outputs[i] = EValue.from(new Tensor(results[i], shape, DType.fromEngine(layouts[at + 1]), quantization));
    }
    return outputs;
  }

  /** By reflection, so that one jar serves every virtual machine. */
  private void logOnAndroid() {
    if (!"Dalvik".equals(System.getProperty("java.vm.name"))) return;
    try {
      Class.forName("android.util.Log").getMethod("i", String.class, String.class).invoke(null, "sprat", describe());
    } catch (ReflectiveOperationException missing) {
      throw new IllegalStateException(missing);
    }
  }
}
