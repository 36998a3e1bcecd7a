package dev.sprat.extension.llm;

import dev.sprat.ExecutorchRuntimeException;
import dev.sprat.ExecutorchRuntimeException.ExecutorchInvalidArgumentException;
import dev.sprat.LoadOptions;
import dev.sprat.TextGenerator;
import java.io.Closeable;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.Consumer;

/**
 * Generates text. Each call goes on from the last, with its cache, until `resetContext`. Methods return 0, or throw
 * and leave the text as it was. A second thread waits for the first.
 */
public class LlmModule implements Closeable {
  public static final int MODEL_TYPE_TEXT = 1;
  public static final int MODEL_TYPE_TEXT_VISION = 2;
  public static final int MODEL_TYPE_MULTIMODAL = 2;
  private static final int DEFAULT_SEQ_LEN = 128;

  private final String modulePath;
  private final String tokenizerPath;
  private final LoadOptions options;
  private final float temperature;
  private final int numBos;
  private final int numEos;
  private final ReentrantLock turn = new ReentrantLock();
  private TextGenerator generator;
  private volatile boolean closed;
  private long loadStart;
  private long loadEnd;
  private volatile boolean stopped;

  public LlmModule(String modulePath, String tokenizerPath, float temperature) {
    this(MODEL_TYPE_TEXT, modulePath, tokenizerPath, temperature);
  }

  public LlmModule(String modulePath, String tokenizerPath, float temperature, String dataPath) {
    this(MODEL_TYPE_TEXT, modulePath, tokenizerPath, temperature, dataPath);
  }

  public LlmModule(int modelType, String modulePath, String tokenizerPath, float temperature) {
    this(modelType, modulePath, tokenizerPath, temperature, listOf(null));
  }

  public LlmModule(int modelType, String modulePath, String tokenizerPath, float temperature, String dataPath) {
    this(modelType, modulePath, tokenizerPath, temperature, listOf(dataPath));
  }

  public LlmModule(
      int modelType, String modulePath, String tokenizerPath, float temperature, List<String> dataFiles) {
    this(modelType, modulePath, tokenizerPath, temperature, dataFiles, TextGenerator.AS_TOKENIZER_ASKS, 0);
  }

  public LlmModule(int modelType, String modulePath, String tokenizerPath, float temperature, String dataPath,
      int numBos, int numEos) {
    this(modelType, modulePath, tokenizerPath, temperature, listOf(dataPath), numBos, numEos);
  }

  public LlmModule(LlmModuleConfig config) {
    this(config.modelType, config.modulePath, config.tokenizerPath, config.temperature, listOf(config.dataPath),
        config.numBos, config.numEos, config.loadOptions);
  }

  public LlmModule(int modelType, String modulePath, String tokenizerPath, float temperature,
      List<String> dataFiles, int numBos, int numEos) {
    this(modelType, modulePath, tokenizerPath, temperature, dataFiles, numBos, numEos, new LoadOptions());
  }

  private LlmModule(int modelType, String modulePath, String tokenizerPath, float temperature,
      List<String> dataFiles, int numBos, int numEos, LoadOptions options) {
    if (modelType != MODEL_TYPE_TEXT) {
      throw new ExecutorchRuntimeException(ExecutorchRuntimeException.NOT_SUPPORTED, "only text models are supported");
    }
    this.modulePath = modulePath;
    this.tokenizerPath = tokenizerPath;
    this.options = new LoadOptions(options);
    dataFiles.forEach(this.options::addDataFile);
    this.temperature = temperature;
    this.numBos = numBos;
    this.numEos = numEos;
  }

  /** The first use does this otherwise. */
  public int load() {
    return inTurn(model -> {});
  }

  public int generate(String prompt, LlmCallback callback) {
    return generate(prompt, DEFAULT_SEQ_LEN, callback, true);
  }

  public int generate(String prompt, int seqLen, LlmCallback callback) {
    return generate(prompt, seqLen, callback, true);
  }

  public int generate(String prompt, LlmCallback callback, boolean echo) {
    return generate(prompt, DEFAULT_SEQ_LEN, callback, echo);
  }

  public int generate(String prompt, int seqLen, LlmCallback callback, boolean echo) {
    return generate(prompt, seqLen, callback, echo, temperature, 0, numEos);
  }

  public int generate(
      String prompt, int seqLen, LlmCallback callback, boolean echo, float temperature, int numBos, int numEos) {
    LlmGenerationConfig.Builder config = LlmGenerationConfig.create().seqLen(seqLen).echo(echo);
    config.temperature(temperature).numBos(numBos).numEos(numEos);
    return generate(prompt, config.build(), callback);
  }

  public int generate(String prompt, LlmGenerationConfig config, LlmCallback callback) {
    try {
      return inTurn(model -> {
        int known = model.length();
        boolean keep = false;
        try {
          String stats = continueText(model, prompt, config, callback);
          keep = !config.warming;
          if (keep) callback.onStats(stats);
        } finally {
          if (!keep && !closed) model.truncate(known);
        }
      });
    } catch (ExecutorchRuntimeException failure) {
      callback.onError(failure.getErrorCode(), failure.getMessage());
      throw failure;
    }
  }

  /** Adds text for the next `generate` to go on from. */
  public int prefillPrompt(String prompt) {
    return inTurn(model -> model.append(prompt, numBos, 0));
  }

  public void resetContext() {
    inTurn(TextGenerator::clear);
  }

  /** Ends the running `generate` after its next token. Any thread may call it. */
  public void stop() {
    stopped = true;
  }

  public void resetNative() {
    close();
  }

  @Override
  public synchronized void close() {
    closed = true;
    stop();
    if (generator != null) generator.close();
  }

  private int inTurn(Consumer<TextGenerator> work) {
    if (turn.isHeldByCurrentThread()) throw new IllegalStateException("a callback cannot call its own module");
    turn.lock();
    try {
      stopped = false;
      work.accept(loaded());
      return 0;
    } finally {
      turn.unlock();
    }
  }

  /** Returns the text for `onStats`. */
  private String continueText(TextGenerator model, String prompt, LlmGenerationConfig config, LlmCallback callback) {
    if (prompt.isEmpty() && model.length() == 0) {
      throw new ExecutorchRuntimeException(ExecutorchRuntimeException.INVALID_STATE,
          "the prompt is empty, and there is no text to go on from. Give one here or to prefillPrompt");
    }
    long start = System.currentTimeMillis();
    int added = model.append(prompt, config.numBos != 0 ? config.numBos : numBos, config.numEos);
    if (config.seqLen >= 0 && config.seqLen <= added) {
      throw new ExecutorchInvalidArgumentException(
          "the prompt has " + added + " tokens, so a seqLen of " + config.seqLen + " leaves room for no more. Raise it");
    }
    int promptTokens = prompt.isEmpty() ? model.length() : added;
    long limit = config.seqLen < 0 ? -1 : config.seqLen - added;
    if (config.maxNewTokens >= 0) limit = limit < 0 ? config.maxNewTokens : Math.min(limit, config.maxNewTokens);
    if (config.echo && !config.warming && !prompt.isEmpty()) callback.onResult(prompt);
    TextGenerator.Counts counts =
        model.generate(limit, config.temperature < 0 ? temperature : config.temperature, text -> {
          if (!text.isEmpty() && !config.warming) callback.onResult(text);
          return !stopped;
        });
    return LlmStats.toJson(loadStart, loadEnd, start, promptTokens, counts);
  }

  private synchronized TextGenerator loaded() {
    if (closed) throw new IllegalStateException("the module has been closed");
    if (generator == null) {
      loadStart = System.currentTimeMillis();
      generator = new TextGenerator(modulePath, tokenizerPath, options);
      loadEnd = System.currentTimeMillis();
    }
    return generator;
  }

  private static List<String> listOf(String path) {
    return path == null || path.isEmpty() ? Collections.emptyList() : Collections.singletonList(path);
  }
}
