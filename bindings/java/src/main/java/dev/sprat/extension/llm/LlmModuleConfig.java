package dev.sprat.extension.llm;

/** What to load. A file is always mapped, whatever the load mode. */
public final class LlmModuleConfig {
  final String modulePath;
  final String tokenizerPath;
  final float temperature;
  final String dataPath;
  final int modelType;
  final int numBos;
  final int numEos;
  final int loadMode;

  private LlmModuleConfig(Builder builder) {
    modulePath = builder.modulePath;
    tokenizerPath = builder.tokenizerPath;
    temperature = builder.temperature;
    dataPath = builder.dataPath;
    modelType = builder.modelType;
    numBos = builder.numBos;
    numEos = builder.numEos;
    loadMode = builder.loadMode;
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
    private int loadMode;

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

    public Builder loadMode(int value) {
      loadMode = value;
      return this;
    }

    public LlmModuleConfig build() {
      return new LlmModuleConfig(this);
    }
  }
}
