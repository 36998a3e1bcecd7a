package dev.sprat;

import java.util.function.Predicate;

/** A language model, its tokenizer and the text so far. `extension.llm.LlmModule` is built on it. */
public final class TextGenerator implements AutoCloseable {
  /** What one call of `generate` did. */
  public static final class Counts {
    public final long newTokens;
    public final double prefillMs;
    public final double decodeMs;

    Counts(double[] numbers) {
      newTokens = (long) numbers[0];
      prefillMs = numbers[1];
      decodeMs = numbers[2];
    }
  }

  private final Handle handle;

  public TextGenerator(String modelPath, String tokenizerPath, LoadOptions options) {
    Module.checkReadable(modelPath);
    Module.checkReadable(tokenizerPath);
    byte[] model = Native.bytes(modelPath);
    long address;
    try {
      address = Native.loadGenerator(model, options.toNative(), Native.bytes(tokenizerPath));
    } catch (UnsatisfiedLinkError absent) {
      throw new ExecutorchRuntimeException(
          ExecutorchRuntimeException.NOT_SUPPORTED, "this build of sprat leaves out text generation (SPRAT_BUILD_TEXT)");
    }
    handle = new Handle(this, address, Native::freeGenerator);
  }

  /** Adds text between so many of the tokenizer's begin and end tokens. Returns the number of tokens added. */
  public int append(String text, int beginTokens, int endTokens) {
    return handle.use(address -> Native.appendText(address, Native.bytes(text), beginTokens, endTokens));
  }

  /**
   * Continues the text, and adds to it. `onText` hears the whole characters that each token completes, which may
   * be none, and says whether to go on. A negative limit is none.
   */
  public Counts generate(long maxTokens, float temperature, Predicate<String> onText) {
    Native.Listener listener = text -> onText.test(Native.text(text));
    return new Counts(handle.use(address -> Native.generate(address, maxTokens, temperature, listener)));
  }

  public void clear() {
    handle.run(Native::clearText);
  }

  @Override
  public void close() {
    handle.close();
  }
}
