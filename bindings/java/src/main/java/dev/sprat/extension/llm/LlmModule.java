package dev.sprat.extension.llm;

import dev.sprat.ExecutorchRuntimeException;
import dev.sprat.LoadOptions;
import dev.sprat.TextGenerator;
import java.io.Closeable;
import java.util.Collections;
import java.util.List;

/** Generates text. Each call goes on from the last, until `resetContext`. Methods return 0 or throw. */
public class LlmModule implements Closeable {
  public static final int MODEL_TYPE_TEXT = 1;
  public static final int MODEL_TYPE_TEXT_VISION = 2;
  private static final int DEFAULT_SEQ_LEN = 128;

  private final String modulePath;
  private final String tokenizerPath;
  private final LoadOptions options;
  private final float temperature;
  private final int numBos;
  private final int numEos;
  private TextGenerator generator;
  private boolean closed;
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
    this(modelType, modulePath, tokenizerPath, temperature, dataFiles, 0, 0);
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
    loaded();
    return 0;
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
    return generate(prompt, seqLen, callback, echo, temperature, numBos, numEos);
  }

  public int generate(
      String prompt, int seqLen, LlmCallback callback, boolean echo, float temperature, int numBos, int numEos) {
    LlmGenerationConfig.Builder config = LlmGenerationConfig.create().seqLen(seqLen).echo(echo);
    config.temperature(temperature < 0 ? this.temperature : temperature).numBos(numBos).numEos(numEos);
    return generate(prompt, config.build(), callback);
  }

  public int generate(String prompt, LlmGenerationConfig config, LlmCallback callback) {
    try {
      TextGenerator model = loaded();
      long start = System.currentTimeMillis();
      int promptTokens = model.append(prompt, config.numBos, config.numEos);
      stopped = false;
      long limit = config.seqLen < 0 ? -1 : Math.max(config.seqLen - promptTokens, 0);
      if (config.maxNewTokens >= 0) limit = limit < 0 ? config.maxNewTokens : Math.min(limit, config.maxNewTokens);
      if (config.echo && !config.warming) callback.onResult(prompt);
      TextGenerator.Counts counts = model.generate(limit, config.temperature, text -> {
        if (!text.isEmpty() && !config.warming) callback.onResult(text);
        return !stopped;
      });
      if (config.warming) model.clear();
      else callback.onStats(stats(start, promptTokens, counts));
      return 0;
    } catch (ExecutorchRuntimeException failure) {
      callback.onError(failure.getErrorCode(), failure.getMessage());
      throw failure;
    }
  }

  /** Adds text for the next `generate` to go on from. */
  public int prefillPrompt(String prompt) {
    loaded().append(prompt, 0, 0);
    return 0;
  }

  public void resetContext() {
    loaded().clear();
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

  private synchronized TextGenerator loaded() {
    if (closed) throw new IllegalStateException("the module has been closed");
    if (generator == null) {
      loadStart = System.currentTimeMillis();
      generator = new TextGenerator(modulePath, tokenizerPath, options);
      loadEnd = System.currentTimeMillis();
    }
    return generator;
  }

  /** As in ExecuTorch, the first new token belongs to the prompt's time, and is not counted. */
  private String stats(long start, int promptTokens, TextGenerator.Counts counts) {
    long firstToken = start + Math.round(counts.prefillMs);
    return "{\"prompt_tokens\":" + promptTokens + ",\"generated_tokens\":" + Math.max(counts.newTokens - 1, 0)
        + ",\"model_load_start_ms\":" + loadStart + ",\"model_load_end_ms\":" + loadEnd
        + ",\"inference_start_ms\":" + start + ",\"inference_end_ms\":" + (firstToken + Math.round(counts.decodeMs))
        + ",\"prompt_eval_end_ms\":" + firstToken + ",\"first_token_ms\":" + firstToken
        + ",\"SCALING_FACTOR_UNITS_PER_SECOND\":1000}";
  }

  private static List<String> listOf(String path) {
    return path == null || path.isEmpty() ? Collections.emptyList() : Collections.singletonList(path);
  }
}
