package dev.sprat;

import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;

/** The functions of libsprat_jni. Text is UTF-8, and options are as `LoadOptions.toNative` gives them. */
final class Native {
  static {
    System.loadLibrary("sprat_jni");
  }

  private Native() {}

  static native long loadPath(byte[] path, byte[] options);

  static native long loadBuffer(ByteBuffer direct, byte[] options);

  static native long loadDescriptor(int descriptor, long offset, long length, byte[] options);

  static native void freeModule(long module);

  static native void resetState(long module);

  /** In the machine's byte order, as the constructor of Module reads it. */
  static native byte[] describe(long module);

  /** Plans a method. Returns its precision, or nothing if that needs real inputs. */
  static native byte[] prepare(long module, byte[] method);

  /**
   * A tensor is an array or a direct buffer, and a layout: whether it is a buffer, the engine's dtype, the
   * rank and the dimensions. Returns the outputs' arrays, and then their layouts.
   */
  static native Object[] run(long module, byte[] method, Object[] data, long[] layouts);

  /** Hears of each token, with the text that it completes, and says whether to go on. */
  interface Listener {
    boolean onToken(byte[] text);
  }

  static native long loadGenerator(byte[] path, byte[] options, byte[] tokenizer);

  static native void freeGenerator(long generator);

  static native int textLength(long generator);

  static native void truncateText(long generator, int length);

  /** Adds to the text so far. Returns the number of tokens added. */
  static native int appendText(long generator, byte[] text, int beginTokens, int endTokens);

  /** Continues the text so far. Returns the fields of `TextGenerator.Counts`. */
  static native double[] generate(long generator, long mostTokens, float temperature, Listener listener);

  /** Called by the native code, with the number of a sprat::Code. */
  static void fail(int code, byte[] message) {
    throw ExecutorchRuntimeException.fromEngine(code, text(message));
  }

  static byte[] bytes(String text) {
    return text.getBytes(StandardCharsets.UTF_8);
  }

  static String text(byte[] bytes) {
    return new String(bytes, StandardCharsets.UTF_8);
  }

  static String text(ByteBuffer from) {
    byte[] bytes = new byte[from.getInt()];
    from.get(bytes);
    return text(bytes);
  }
}
