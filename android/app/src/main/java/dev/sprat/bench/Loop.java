package dev.sprat.bench;

import dev.sprat.EValue;
import dev.sprat.Module;
import java.util.Locale;
import java.util.function.Consumer;

/** Calls a model until its thread is interrupted, and reports the mean time every hundred calls. */
final class Loop {
  private static final int CALLS = 100;

  private Loop() {}

  static void run(Module module, String shapes, Consumer<String> report) {
    EValue[] inputs = Inputs.ones(module, shapes);
    for (; ; ) {
      long start = System.nanoTime();
      for (int i = 0; i < CALLS; ++i) {
        if (Thread.interrupted()) return;
        module.forward(inputs);
      }
      report.accept(String.format(Locale.ROOT, "%.3f ms a call", (System.nanoTime() - start) / 1e6 / CALLS));
    }
  }
}
