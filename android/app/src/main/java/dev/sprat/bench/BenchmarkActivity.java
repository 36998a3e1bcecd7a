package dev.sprat.bench;

import android.app.Activity;
import android.os.Build;
import android.os.Bundle;
import android.os.Debug;
import android.util.Log;
import java.io.File;
import java.io.IOException;
import java.util.HashMap;
import java.util.Map;

/** Times a model's calls, and then text generation if a tokenizer is given. */
public class BenchmarkActivity extends Activity {
  private static final String TAG = "sprat_bench";

  @Override
  @SuppressWarnings("deprecation") // Bundle.get, since a script may give a number as any type.
  protected void onCreate(Bundle saved) {
    super.onCreate(saved);
    if (saved != null) return;
    Map<String, Object> extras = new HashMap<>();
    Bundle given = getIntent().getExtras();
    if (given != null) given.keySet().forEach(key -> extras.put(key, given.get(key)));
    new File(getFilesDir(), Results.FILE_NAME).delete();
    new Thread(() -> measureAndWrite(extras)).start();
  }

  void measure(Benchmark benchmark) {
    benchmark.measureCalls(Debug::getPss);
    if (benchmark.hasTokenizer()) benchmark.measureGeneration();
  }

  private void measureAndWrite(Map<String, Object> extras) {
    Results results = new Results(Build.BRAND, Build.MODEL, Build.VERSION.RELEASE);
    measure(new Benchmark(extras, results, message -> Log.e(TAG, message)));
    try {
      results.writeTo(getFilesDir());
    } catch (IOException failure) {
      Log.e(TAG, "cannot write the results", failure);
    }
  }
}
