package dev.sprat.extension.llm;

/** Hears of a generation, on the thread that called `generate`. */
public interface LlmCallback {
  /** The next piece of text, in whole characters. */
  void onResult(String result);

  /** Once at the end, with ExecuTorch's keys. */
  default void onStats(String stats) {}

  /** Just before `generate` throws. */
  default void onError(int errorCode, String message) {}
}
