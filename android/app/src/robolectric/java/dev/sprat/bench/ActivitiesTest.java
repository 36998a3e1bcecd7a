package dev.sprat.bench;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertTrue;

import android.app.Activity;
import android.content.Intent;
import android.view.ViewGroup;
import android.widget.TextView;
import java.io.File;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.function.BooleanSupplier;
import org.json.JSONArray;
import org.junit.Rule;
import org.junit.Test;
import org.junit.rules.TemporaryFolder;
import org.junit.runner.RunWith;
import org.robolectric.Robolectric;
import org.robolectric.RobolectricTestRunner;
import org.robolectric.android.controller.ActivityController;
import org.robolectric.annotation.Config;
import org.robolectric.shadows.ShadowLog;
import org.robolectric.shadows.ShadowLooper;

/** The activities, in the APK that tests/bindings/test_android.py links, with a model as its asset. */
@RunWith(RobolectricTestRunner.class)
@Config(sdk = 35)
public class ActivitiesTest {
  @Rule public final TemporaryFolder folder = new TemporaryFolder();

  private static void await(BooleanSupplier done) throws InterruptedException {
    for (int tries = 0; !done.getAsBoolean(); ++tries) {
      assertTrue(ShadowLog.getLogs().toString(), tries < 12_000);
      Thread.sleep(10);
      ShadowLooper.idleMainLooper();
    }
  }

  private Intent intentFor(String model) throws Exception {
    File models = folder.newFolder();
    Files.copy(Paths.get(model), new File(models, "net_xnnpack_q8.pte").toPath());
    return new Intent().putExtra("model_dir", models.getPath()).putExtra("num_iter", 3);
  }

  /** The metrics' names, with the value of each `load_status`. */
  private static List<String> metricsOf(Class<? extends Activity> kind, Intent intent) throws Exception {
    File file = new File(Robolectric.buildActivity(kind, intent).setup().get().getFilesDir(), "benchmark_results.json");
    await(file::exists);
    JSONArray entries = new JSONArray(new String(Files.readAllBytes(file.toPath()), "UTF-8"));
    List<String> metrics = new ArrayList<>();
    for (int i = 0; i < entries.length(); ++i) {
      String name = entries.getJSONObject(i).getString("metric");
      metrics.add(name.equals("load_status") ? name + "=" + entries.getJSONObject(i).getInt("actualValue") : name);
    }
    return metrics;
  }

  private static String shownBy(Activity activity) {
    return ((TextView) activity.<ViewGroup>findViewById(android.R.id.content).getChildAt(0)).getText().toString();
  }

  private static boolean isLooping() {
    return Thread.getAllStackTraces().keySet().stream().anyMatch(thread -> thread.getName().equals("sprat_loop"));
  }

  @Test
  public void theBenchmarkWritesMinibenchsFile() throws Exception {
    assertEquals(
        Arrays.asList("avg_inference_latency(ms)", "trimmean_inference_latency(ms)", "model_load_time(ms)",
            "load_status=0", "ram_pss_usage(mb)"),
        metricsOf(BenchmarkActivity.class, intentFor("tests/cli/data/small_int8.pte")));
  }

  @Test
  public void withoutExtrasItRecordsAFailure() throws Exception {
    assertEquals(Arrays.asList("model_load_time(ms)", "load_status=-1"), metricsOf(BenchmarkActivity.class, new Intent()));
    assertTrue(ShadowLog.getLogsForTag("sprat_bench").get(0).msg.contains("model_dir"));
  }

  @Test
  public void theLlmBenchmarkGeneratesText() throws Exception {
    Intent intent = intentFor("tests/text/data/custom_8da4w.pte").putExtra("tokenizer_path", "tests/text/data/smol.json");
    assertEquals(
        Arrays.asList("load_status=0", "llm_model_load_time(ms)", "generate_time(ms)", "token_per_sec"),
        metricsOf(LlmBenchmarkActivity.class, intent.putExtra("temperature", 0f)));
  }

  @Test
  public void theLoopRunsItsAssetUntilItIsDestroyed() throws Exception {
    ActivityController<LoopActivity> loop =
        Robolectric.buildActivity(LoopActivity.class, new Intent().putExtra("threads", 1)).setup();
    await(() -> shownBy(loop.get()).endsWith("ms a call") || !isLooping());
    String first = ShadowLog.getLogsForTag("model_small").get(0).msg;
    assertTrue(first, first.matches(".*: pte, int8, \\w+, 1 thread"));
    assertTrue(isLooping());
    loop.pause().stop().destroy();
    await(() -> !isLooping());
  }

  @Test
  public void theLoopShowsWhyItCannotRun() throws Exception {
    Intent intent = new Intent().putExtra("model_path", "README.md");
    LoopActivity loop = Robolectric.buildActivity(LoopActivity.class, intent).setup().get();
    await(() -> !shownBy(loop).isEmpty());
    assertTrue(shownBy(loop), shownBy(loop).contains("this is text"));
    await(() -> !isLooping());
    assertFalse(loop.isFinishing());
  }
}
