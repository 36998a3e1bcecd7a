package dev.sprat.extension.llm;

import dev.sprat.TextGenerator;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.StringJoiner;

/** The text for `onStats`, with ExecuTorch's keys in its order. Moments are milliseconds since 1970. */
final class LlmStats {
  private LlmStats() {}

  static String toJson(long loadStart, long loadEnd, long start, int promptTokens, TextGenerator.Counts counts) {
    // As in ExecuTorch, the first new token belongs to the prompt's time, and is not counted.
    long generated = Math.max(counts.newTokens - 1, 0);
    long firstToken = start + Math.round(counts.prefillMs);
    Map<String, Number> stats = new LinkedHashMap<>();
    stats.put("prefill_token_per_sec", rate(counts.readTokens, counts.prefillMs));
    stats.put("decode_token_per_sec", rate(generated, counts.decodeMs));
    stats.put("prompt_tokens", promptTokens);
    stats.put("generated_tokens", generated);
    stats.put("model_load_start_ms", loadStart);
    stats.put("model_load_end_ms", loadEnd);
    stats.put("inference_start_ms", start);
    stats.put("inference_end_ms", start + Math.round(counts.prefillMs + counts.decodeMs));
    stats.put("model_execution_start_ms", start + Math.round(counts.lastCallStartMs));
    stats.put("model_execution_end_ms", start + Math.round(counts.lastCallEndMs));
    stats.put("prompt_eval_end_ms", firstToken);
    stats.put("first_token_ms", firstToken);
    stats.put("aggregate_sampling_time_ms", Math.round(counts.samplingMs));
    stats.put("aggregate_model_execution_time_ms", Math.round(counts.modelMs));
    stats.put("SCALING_FACTOR_UNITS_PER_SECOND", 1000);
    StringJoiner json = new StringJoiner(",", "{", "}");
    stats.forEach((key, value) -> json.add("\"" + key + "\":" + value));
    return json.toString();
  }

  private static double rate(long tokens, double ms) {
    return ms > 0 ? 1000.0 * tokens / ms : 0;
  }
}
