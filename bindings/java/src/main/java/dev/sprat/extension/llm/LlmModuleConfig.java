package dev.sprat.extension.llm;

import dev.sprat.LoadOptions;
import dev.sprat.Module;
import dev.sprat.TextGenerator;

/** What to load. */
public final class LlmModuleConfig {
  public static final int LOAD_MODE_FILE = Module.LOAD_MODE_FILE;
  public static final int LOAD_MODE_MMAP = Module.LOAD_MODE_MMAP;
  public static final int LOAD_MODE_MMAP_USE_MLOCK = Module.LOAD_MODE_MMAP_USE_MLOCK;
  public static final int LOAD_MODE_MMAP_USE_MLOCK_IGNORE_ERRORS = Module.LOAD_MODE_MMAP_USE_MLOCK_IGNORE_ERRORS;
  public static final int MODEL_TYPE_TEXT = LlmModule.MODEL_TYPE_TEXT;
  public static final int MODEL_TYPE_TEXT_VISION = LlmModule.MODEL_TYPE_TEXT_VISION;
  public static final int MODEL_TYPE_MULTIMODAL = LlmModule.MODEL_TYPE_MULTIMODAL;

  final String modulePath;
  final String tokenizerPath;
  final float temperature;
  final String dataPath;
  final int modelType;
  final int numBos;
  final int numEos;
  final int loadMode;
  final LoadOptions loadOptions;

  private LlmModuleConfig(Builder builder) {
    modulePath = builder.modulePath;
    tokenizerPath = builder.tokenizerPath;
    temperature = builder.temperature;
    dataPath = builder.dataPath;
    modelType = builder.modelType;
    numBos = builder.numBos;
    numEos = builder.numEos;
    loadMode = builder.loadMode;
    loadOptions = builder.loadOptions;
  }

  public static Builder create() {
    return new Builder();
  }

  public String getModulePath() {
    return modulePath;
  }

  public String getTokenizerPath() {
    return tokenizerPath;
  }

  public float getTemperature() {
    return temperature;
  }

  public String getDataPath() {
    return dataPath;
  }

  public int getModelType() {
    return modelType;
  }

  public int getNumBos() {
    return numBos == TextGenerator.AS_TOKENIZER_ASKS ? 0 : numBos;
  }

  public int getNumEos() {
    return numEos;
  }

  public int getLoadMode() {
    return loadMode;
  }

  public static final class Builder {
    private String modulePath;
    private String tokenizerPath;
    private float temperature = 0.8f;
    private String dataPath;
    private int modelType = MODEL_TYPE_TEXT;
    private int numBos = TextGenerator.AS_TOKENIZER_ASKS;
    private int numEos;
    private int loadMode = LOAD_MODE_MMAP;
    private LoadOptions loadOptions = new LoadOptions();

    public Builder modulePath(String value) {
      modulePath = value;
      return this;
    }

    public Builder tokenizerPath(String value) {
      tokenizerPath = value;
      return this;
    }

    public Builder temperature(float value) {
      temperature = value;
      return this;
    }

    public Builder dataPath(String value) {
      dataPath = value;
      return this;
    }

    public Builder modelType(int value) {
      modelType = value;
      return this;
    }

    /** Without this, a text begins as the tokenizer's post-processor asks. */
    public Builder numBos(int value) {
      numBos = value;
      return this;
    }

    public Builder numEos(int value) {
      numEos = value;
      return this;
    }

    /** A file is always mapped, whatever the mode. */
    public Builder loadMode(int value) {
      if (value < LOAD_MODE_FILE || value > LOAD_MODE_MMAP_USE_MLOCK_IGNORE_ERRORS) {
        throw new IllegalArgumentException(value + " is no load mode. Use a LOAD_MODE_ constant");
      }
      loadMode = value;
      return this;
    }

    /** Threads and limits. */
    public Builder loadOptions(LoadOptions value) {
      loadOptions = new LoadOptions(value);
      return this;
    }

    public LlmModuleConfig build() {
      if (modulePath == null || tokenizerPath == null) {
        throw new IllegalArgumentException("a configuration needs both modulePath and tokenizerPath");
      }
      return new LlmModuleConfig(this);
    }
  }
}
