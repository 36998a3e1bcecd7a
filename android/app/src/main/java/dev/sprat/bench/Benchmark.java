package dev.sprat.bench;

import dev.sprat.EValue;
import dev.sprat.ExecutorchRuntimeException;
import dev.sprat.Module;
import dev.sprat.extension.llm.LlmCallback;
import dev.sprat.extension.llm.LlmModule;
import java.io.File;
import java.util.Arrays;
import java.util.Map;
import java.util.function.Consumer;
import java.util.function.LongSupplier;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Minibench's measurements, from its intent extras. A failure is logged, and recorded as `load_status`. */
final class Benchmark {
  private static final int SEQUENCE_LENGTH = 128;

  private final Map<String, Object> extras;
  private final Results results;
  private final Consumer<String> log;

  Benchmark(Map<String, Object> extras, Results results, Consumer<String> log) {
    this.extras = extras;
    this.results = results;
    this.log = log;
  }

  void measureCalls(LongSupplier pssKilobytes) {
    long pssBefore = pssKilobytes.getAsLong();
    long start = System.nanoTime();
    try (Module module = Module.load(findModel())) {
      EValue[] inputs = Inputs.ones(module, text("shape", null));
      // ExecuTorch packs weights while it loads, and sprat in the first call, so that excess counts as loading.
      module.forward(inputs);
      double untilFirstResult = millisecondsSince(start);
      for (int i = (int) number("num_warm_up_iter", 10); i > 0; --i) module.forward(inputs);
      double[] times = new double[Math.max((int) number("num_iter", 50), 1)];
      for (int i = 0; i < times.length; ++i) {
        long begin = System.nanoTime();
        module.forward(inputs);
        times[i] = millisecondsSince(begin);
      }
      Arrays.sort(times);
      results.add("avg_inference_latency(ms)", Arrays.stream(times).average().orElse(0));
      results.add("trimmean_inference_latency(ms)", trimmedMean(times));
      results.add("model_load_time(ms)", Math.max(untilFirstResult - times[times.length / 2], 0));
      results.add("load_status", 0);
      results.add("ram_pss_usage(mb)", (pssKilobytes.getAsLong() - pssBefore) / 1024.0);
    } catch (RuntimeException failure) {
      results.add("model_load_time(ms)", millisecondsSince(start));
      record(failure);
    }
  }

  boolean hasTokenizer() {
    return extras.containsKey("tokenizer_path");
  }

  void measureGeneration() {
    long start = System.nanoTime();
    float temperature = (float) number("temperature", 0.8);
    try (LlmModule module = new LlmModule(findModel(), text("tokenizer_path", null), temperature)) {
      module.load();
      double loading = millisecondsSince(start);
      StringBuilder stats = new StringBuilder();
      start = System.nanoTime();
      module.generate(text("prompt", "The ultimate answer"), SEQUENCE_LENGTH, new LlmCallback() {
        @Override
        public void onResult(String piece) {}

        @Override
        public void onStats(String json) {
          stats.append(json);
        }
      });
      double generating = millisecondsSince(start);
      double decoding = stat(stats, "inference_end_ms") - stat(stats, "prompt_eval_end_ms");
      results.add("load_status", 0);
      results.add("llm_model_load_time(ms)", loading);
      results.add("generate_time(ms)", generating);
      results.add("token_per_sec", stat(stats, "generated_tokens") * 1000 / decoding);
    } catch (RuntimeException failure) {
      record(failure);
    }
  }

  /** Of sorted times, without the fastest and the slowest tenth. */
  static double trimmedMean(double[] sorted) {
    return Arrays.stream(sorted, sorted.length / 10, sorted.length * 9 / 10).average().orElse(sorted[0]);
  }

  /** The first by name. */
  private String findModel() {
    String folder = text("model_dir", "");
    File[] models = new File(folder).listFiles((parent, name) -> name.matches("(?i).*\\.(b?pte|onnx|tflite|ptl?)"));
    if (models == null || models.length == 0) {
      throw new IllegalArgumentException("model_dir '" + folder + "' holds no .pte, .onnx, .tflite or .pt file");
    }
    Arrays.sort(models);
    results.setModel(models[0].getName());
    return models[0].getPath();
  }

  private void record(RuntimeException failure) {
    log.accept(failure.toString());
    boolean coded = failure instanceof ExecutorchRuntimeException;
    results.add("load_status", coded ? ((ExecutorchRuntimeException) failure).getErrorCode() : -1);
  }

  private String text(String name, String absent) {
    return extras.containsKey(name) ? String.valueOf(extras.get(name)) : absent;
  }

  private double number(String name, double absent) {
    return extras.containsKey(name) ? Double.parseDouble(text(name, null)) : absent;
  }

  private static double stat(CharSequence json, String key) {
    Matcher found = Pattern.compile("\"" + key + "\":(\\d+)").matcher(json);
    return found.find() ? Double.parseDouble(found.group(1)) : Double.NaN;
  }

  private static double millisecondsSince(long start) {
    return (System.nanoTime() - start) / 1e6;
  }
}
