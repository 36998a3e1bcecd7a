package dev.sprat.bench;

/** Times text generation alone. */
public class LlmBenchmarkActivity extends BenchmarkActivity {
  @Override
  void measure(Benchmark benchmark) {
    benchmark.measureGeneration();
  }
}
