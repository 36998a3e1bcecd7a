package dev.sprat.bench;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertTrue;

import dev.sprat.Module;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.json.JSONArray;
import org.json.JSONException;
import org.json.JSONObject;
import org.junit.Rule;
import org.junit.Test;
import org.junit.rules.TemporaryFolder;

public class BenchmarkTest {
  private static final String NETWORK = "tests/onnx/data/network.onnx";

  @Rule public final TemporaryFolder folder = new TemporaryFolder();
  private final Map<String, Object> extras = new HashMap<>();
  private final List<String> log = new ArrayList<>();

  private JSONArray measure(String source, String name) throws IOException, JSONException {
    File models = folder.newFolder();
    Files.copy(Paths.get(source), new File(models, name).toPath());
    extras.put("model_dir", models.getPath());
    extras.put("num_iter", 5);
    Results results = new Results("google", "Pixel \"8\"", "14");
    long[] pss = {0};
    Benchmark benchmark = new Benchmark(extras, results, log::add);
    benchmark.measureCalls(() -> pss[0] += 2048);
    if (benchmark.hasTokenizer()) benchmark.measureGeneration();
    results.writeTo(models);
    return new JSONArray(new String(Files.readAllBytes(new File(models, Results.FILE_NAME).toPath()), "UTF-8"));
  }

  private static double lastValue(JSONArray entries) throws JSONException {
    return entries.getJSONObject(entries.length() - 1).getDouble("actualValue");
  }

  @Test
  public void writesMinibenchsMetrics() throws IOException, JSONException {
    JSONArray entries = measure("tests/cli/data/small_int8.pte", "mobilenet_v2_xnnpack+custom_q8.pte");
    List<String> metrics = new ArrayList<>();
    for (int i = 0; i < entries.length(); ++i) metrics.add(entries.getJSONObject(i).getString("metric"));
    assertEquals(
        Arrays.asList("avg_inference_latency(ms)", "trimmean_inference_latency(ms)", "model_load_time(ms)",
            "load_status", "ram_pss_usage(mb)"),
        metrics);
    JSONObject first = entries.getJSONObject(0);
    assertTrue(first.getDouble("actualValue") > 0);
    assertEquals("mobilenet_v2", first.getJSONObject("benchmarkModel").getString("name"));
    assertEquals("xnnpack+custom", first.getJSONObject("benchmarkModel").getString("backend"));
    assertEquals("Pixel \"8\"", first.getJSONObject("deviceInfo").getString("arch"));
    assertEquals(2, lastValue(entries), 0);
  }

  @Test
  public void measuresGenerationWhenGivenATokenizer() throws IOException, JSONException {
    extras.put("tokenizer_path", "tests/text/data/smol.json");
    extras.put("temperature", 0f);
    JSONArray entries = measure("tests/text/data/custom_8da4w.pte", "llama_xnnpack_8da4w.pte");
    assertEquals(log.toString(), "token_per_sec", entries.getJSONObject(entries.length() - 1).getString("metric"));
    assertEquals(0, entries.getJSONObject(entries.length() - 4).getDouble("actualValue"), 0);
  }

  @Test
  public void anOpenShapeNeedsTheExtra() throws IOException, JSONException {
    assertEquals(-1, lastValue(measure(NETWORK, "a.onnx")), 0);
    assertTrue(log.get(0), log.get(0).contains("--es shape"));
    extras.put("shape", "1x3x16x16");
    assertEquals(5, measure(NETWORK, "a.onnx").length());
  }

  @Test
  public void aFileThatIsNoModelGivesExecuTorchsStatus() throws IOException, JSONException {
    JSONArray entries = measure("README.md", "a.pte");
    assertEquals(2, entries.length());
    assertEquals(35, lastValue(entries), 0);
  }

  @Test
  public void theTrimmedMeanDropsATenthAtEachEnd() {
    assertEquals(2, Benchmark.trimmedMean(new double[] {0, 2, 2, 2, 2, 2, 2, 2, 2, 90}), 0);
    assertEquals(3, Benchmark.trimmedMean(new double[] {3}), 0);
  }

  @Test(timeout = 60_000)
  public void theLoopReportsUntilItIsInterrupted() {
    try (Module module = Module.load(NETWORK)) {
      Loop.run(module, "1x3x8x8", line -> {
        log.add(line);
        if (log.size() == 2) Thread.currentThread().interrupt();
      });
    }
    assertEquals(2, log.size());
  }
}
