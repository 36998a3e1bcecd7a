package dev.sprat.bench;

import android.app.Activity;
import android.content.pm.PackageManager;
import android.content.res.AssetFileDescriptor;
import android.os.Bundle;
import android.util.Log;
import android.widget.TextView;
import dev.sprat.LoadOptions;
import dev.sprat.Module;
import java.io.IOException;

/** Runs the app's own model, or the extra `model_path`, without end, for simpleperf and Perfetto. */
public class LoopActivity extends Activity {
  private TextView status;
  private Thread worker;
  private String tag = "sprat";

  @Override
  protected void onCreate(Bundle saved) {
    super.onCreate(saved);
    status = new TextView(this);
    status.setKeepScreenOn(true);
    status.setFitsSystemWindows(true);
    setContentView(status);
    worker = new Thread(this::loop, "sprat_loop");
    worker.start();
  }

  @Override
  protected void onDestroy() {
    worker.interrupt();
    super.onDestroy();
  }

  private void loop() {
    try {
      tag = getPackageManager().getApplicationInfo(getPackageName(), PackageManager.GET_META_DATA)
          .metaData.getString("log_tag");
      try (Module module = load()) {
        report(module.describe());
        Loop.run(module, getIntent().getStringExtra("shape"), this::report);
      }
    } catch (IOException | PackageManager.NameNotFoundException | RuntimeException failure) {
      report(failure.toString());
    }
  }

  private Module load() throws IOException {
    LoadOptions options = new LoadOptions().threads(getIntent().getIntExtra("threads", 0));
    String path = getIntent().getStringExtra("model_path");
    if (path != null) return Module.load(path, options);
    try (AssetFileDescriptor asset = getAssets().openFd("model.bin")) {
      int descriptor = asset.getParcelFileDescriptor().getFd();
      return Module.loadFromDescriptor(descriptor, asset.getStartOffset(), asset.getLength(), options);
    }
  }

  private void report(String text) {
    Log.i(tag, text);
    runOnUiThread(() -> status.setText(text));
  }
}
