package dev.sprat.extension.llm;

import dev.sprat.LoadOptions;

/** What to load. */
public final class LlmModuleConfig {
  final String modulePath;
  final String tokenizerPath;
  final float temperature;
  final String dataPath;
  final int modelType;
  final int numBos;
  final int numEos;
  final LoadOptions loadOptions;

  private LlmModuleConfig(Builder builder) {
    modulePath = builder.modulePath;
    tokenizerPath = builder.tokenizerPath;
    temperature = builder.temperature;
    dataPath = builder.dataPath;
    modelType = builder.modelType;
    numBos = builder.numBos;
    numEos = builder.numEos;
    loadOptions = builder.loadOptions;
  }

  public static Builder create() {
    return new Builder();
  }

  public static final class Builder {
    private String modulePath;
    private String tokenizerPath;
    private float temperature = 0.8f;
    private String dataPath;
    private int modelType = LlmModule.MODEL_TYPE_TEXT;
    private int numBos;
    private int numEos;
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
      return this;
    }

    /** Threads and limits. */
    public Builder loadOptions(LoadOptions value) {
      loadOptions = new LoadOptions(value);
      return this;
    }

    public LlmModuleConfig build() {
      return new LlmModuleConfig(this);
    }
  }
}
