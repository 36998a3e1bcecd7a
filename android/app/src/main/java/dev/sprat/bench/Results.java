package dev.sprat.bench;

import java.io.File;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.StandardCopyOption;
import java.util.Locale;
import java.util.StringJoiner;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Minibench's benchmark_results.json. */
final class Results {
  static final String FILE_NAME = "benchmark_results.json";
  private static final Pattern NAME = Pattern.compile("(\\w+)_([\\w+]+)_(\\w+)");

  private final String device;
  private final StringJoiner metrics = new StringJoiner(",", "[", "]");
  private String model;

  Results(String brand, String product, String release) {
    device = "{\"device\":" + quoted(brand) + ",\"arch\":" + quoted(product) + ",\"os\":"
        + quoted("Android " + release) + ",\"totalMem\":0,\"availMem\":0}";
    setModel("");
  }

  void setModel(String fileName) {
    String stem = fileName.replaceFirst("\\.[^.]*$", "");
    Matcher parts = NAME.matcher(stem);
    boolean named = parts.matches();
    model = "{\"name\":" + quoted(named ? parts.group(1) : stem) + ",\"backend\":"
        + quoted(named ? parts.group(2) : "") + ",\"quantization\":" + quoted(named ? parts.group(3) : "") + "}";
  }

  void add(String metric, double value) {
    metrics.add("{\"benchmarkModel\":" + model + ",\"metric\":" + quoted(metric) + ",\"actualValue\":"
        + (Double.isFinite(value) ? value : 0.0) + ",\"targetValue\":0.0,\"deviceInfo\":" + device + "}");
  }

  /** Scripts poll for the file, so it appears whole. */
  void writeTo(File folder) throws IOException {
    File partial = new File(folder, FILE_NAME + ".partial");
    Files.write(partial.toPath(), metrics.toString().getBytes(StandardCharsets.UTF_8));
    Files.move(partial.toPath(), new File(folder, FILE_NAME).toPath(), StandardCopyOption.ATOMIC_MOVE);
  }

  private static String quoted(String text) {
    StringBuilder out = new StringBuilder("\"");
    for (char letter : text.toCharArray()) {
      boolean plain = letter >= ' ' && letter != '"' && letter != '\\';
      out.append(plain ? String.valueOf(letter) : String.format(Locale.ROOT, "\\u%04x", (int) letter));
    }
    return out.append('"').toString();
  }
}
