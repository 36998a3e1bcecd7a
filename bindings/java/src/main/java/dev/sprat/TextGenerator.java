package dev.sprat;

import java.util.function.Predicate;

/** A language model, its tokenizer and the text so far. `extension.llm.LlmModule` is built on it. */
public final class TextGenerator implements AutoCloseable {
  /** As a number of begin tokens: those that the tokenizer's post-processor asks for. */
  public static final int AS_TOKENIZER_ASKS = -1;

  /** What one call of `generate` did. */
  public static final class Counts {
    public final long newTokens;
    /** Those of the text so far that the model had to read, since its cache lacked them. */
    public final long readTokens;
    public final double prefillMs;
    public final double decodeMs;
    public final double modelMs;
    public final double samplingMs;
    // Of the model's last call, counted from the start.
    public final double lastCallStartMs;
    public final double lastCallEndMs;

    Counts(double[] numbers) {
      newTokens = (long) numbers[0];
      prefillMs = numbers[1];
      decodeMs = numbers[2];
      modelMs = numbers[3];
      samplingMs = numbers[4];
      lastCallStartMs = numbers[5];
      lastCallEndMs = numbers[6];
      readTokens = (long) numbers[7];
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

  /**
   * Adds text and so many end tokens. The begin tokens go only before the first text. Returns the number of tokens
   * added, or throws and adds none.
   */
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

  /** Of the text so far, in tokens. */
  public int length() {
    return handle.use(Native::textLength);
  }

  /** Forgets all but the first tokens. */
  public void truncate(int length) {
    handle.run(address -> Native.truncateText(address, length));
  }

  public void clear() {
    truncate(0);
  }

  @Override
  public void close() {
    handle.close();
  }
}
