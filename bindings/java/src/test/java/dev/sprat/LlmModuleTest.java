package dev.sprat;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import dev.sprat.extension.llm.LlmCallback;
import dev.sprat.extension.llm.LlmGenerationConfig;
import dev.sprat.extension.llm.LlmModule;
import dev.sprat.extension.llm.LlmModuleConfig;
import java.io.File;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;
import java.util.function.ToIntFunction;
import org.junit.Rule;
import org.junit.Test;
import org.junit.rules.TemporaryFolder;

/** What is expected is what ExecuTorch's LlmModule.kt, jni_layer_llama.cpp and stats.h do. */
public class LlmModuleTest {
  private static final String MODEL = "tests/text/data/custom_8da4w.pte";
  private static final String TOKENIZER = "tests/text/data/smol.json";

  @Rule public final TemporaryFolder folder = new TemporaryFolder();
  private final LlmModule module = new LlmModule(MODEL, TOKENIZER, 0);

  private static Map<String, Double> statsOf(Consumer<LlmCallback> call) {
    Map<String, Double> stats = new LinkedHashMap<>();
    call.accept(new LlmCallback() {
      @Override
      public void onResult(String piece) {}

      @Override
      public void onStats(String json) {
        for (String pair : json.replaceAll("[{}\"]", "").split(",")) {
          stats.put(pair.split(":")[0], Double.parseDouble(pair.split(":")[1]));
        }
      }
    });
    return stats;
  }

  private static int promptTokens(Consumer<LlmCallback> call) {
    return statsOf(call).get("prompt_tokens").intValue();
  }

  /** With the token `<s>`, which a post-processor may ask for. */
  private LlmModuleConfig.Builder withBeginToken(boolean asked) throws IOException {
    String json = new String(Files.readAllBytes(Paths.get(TOKENIZER)), StandardCharsets.UTF_8);
    String processor = asked ? "{\"type\":\"BertProcessing\",\"cls\":[\"<s>\",1],\"sep\":[\"<|im_end|>\",2]}" : "null";
    json = json.replace("<|im_start|>", "<s>").replaceFirst("(\"post_processor\":) ?null", "$1" + processor);
    File file = folder.newFile();
    Files.write(file.toPath(), json.getBytes(StandardCharsets.UTF_8));
    return LlmModuleConfig.create().modulePath(MODEL).tokenizerPath(file.getPath()).temperature(0);
  }

  private String generate(String prompt) {
    StringBuilder text = new StringBuilder();
    module.generate(prompt, 30, text::append, false);
    return text.toString();
  }

  @Test
  public void keepsItsCacheBetweenCalls() {
    for (String model : Arrays.asList(MODEL, "tests/text/data/decoders/builder_llama/model.onnx")) {
      try (TextGenerator generator = new TextGenerator(model, TOKENIZER, new LoadOptions())) {
        for (int turn = 0; turn < 4; turn++) {
          if (turn == 3) generator.clear();
          int added = generator.append("123", 0, 0);
          // The last token of an answer is read with the next turn.
          assertEquals(added + (turn % 3 == 0 ? 0 : 1), generator.generate(4, 0, text -> true).readTokens);
        }
      }
    }
  }

  @Test
  public void startsAgainAfterAReset() {
    String first = generate("Once");
    module.resetContext();
    assertEquals(first, generate("Once"));
  }

  /** Each digit is one token. */
  @Test
  public void theBeginTokenGoesInOnceAfterAReset() throws IOException {
    LlmGenerationConfig config = LlmGenerationConfig.create().maxNewTokens(1).build();
    List<ToIntFunction<LlmModule>> routes = Arrays.asList(
        model -> promptTokens(callback -> model.generate("12", 4, callback)),
        model -> promptTokens(callback -> model.generate("12", config, callback)),
        model -> promptTokens(callback -> model.generate("12", 4, callback, false, 0, 0, 0)),
        model -> promptTokens(callback -> model.generate("12", 4, callback, false, 0, 1, 0)));
    for (LlmModuleConfig.Builder builder : Arrays.asList(withBeginToken(false).numBos(1), withBeginToken(true))) {
      try (LlmModule model = new LlmModule(builder.build())) {
        for (ToIntFunction<LlmModule> route : routes) {
          assertEquals(3, route.applyAsInt(model));
          assertEquals(2, route.applyAsInt(model));
          model.resetContext();
        }
        model.prefillPrompt("1");
        model.prefillPrompt("2");
        assertEquals(3, promptTokens(callback -> model.generate("", config, callback)));
        model.resetContext();
        assertEquals(3, promptTokens(callback -> model.generate("<s>12", config, callback)));
      }
    }
    try (LlmModule model = new LlmModule(withBeginToken(true).numBos(0).build())) {
      assertEquals(2, routes.get(0).applyAsInt(model));
    }
  }

  @Test
  public void aRefusedPromptChangesNothing() {
    String tooLong = String.join("", Collections.nCopies(70, "1"));
    String expected = generate("Once");
    module.resetContext();
    List<String> heard = new ArrayList<>();
    Class<ExecutorchRuntimeException> refusal = ExecutorchRuntimeException.class;
    assertEquals(ExecutorchRuntimeException.INVALID_ARGUMENT,
        assertThrows(refusal, () -> module.generate(tooLong, heard::add)).getErrorCode());
    assertEquals(ExecutorchRuntimeException.INVALID_STATE,
        assertThrows(refusal, () -> module.generate("", heard::add)).getErrorCode());
    assertThrows(refusal, () -> module.prefillPrompt(tooLong));
    assertThrows(refusal, () -> module.generate("123", 3, heard::add));
    assertThrows(refusal, () -> module.generate("1", 9, heard::add, false, Float.NaN, 0, 0));
    module.generate("1", LlmGenerationConfig.create().warming(true).build(), heard::add);
    assertEquals(Collections.emptyList(), heard);
    assertEquals(expected, generate("Once"));
  }

  @Test
  public void aSecondThreadWaitsForTheFirst() throws Exception {
    String first = generate("1");
    String second = generate("2");
    module.resetContext();
    CompletableFuture<String> later = new CompletableFuture<>();
    Thread other = new Thread(() -> later.complete(generate("2")));
    StringBuilder text = new StringBuilder();
    module.generate("1", 30, piece -> {
      if (other.getState() == Thread.State.NEW) other.start();
      while (other.isAlive() && other.getState() != Thread.State.WAITING) Thread.yield();
      text.append(piece);
    }, false);
    other.join();
    assertEquals(first, text.toString());
    assertEquals(second, later.getNow(null));
  }

  @Test
  public void statsHaveEveryKey() {
    Map<String, Double> stats = statsOf(callback -> module.generate("Once", 30, callback));
    assertEquals("prefill_token_per_sec decode_token_per_sec prompt_tokens generated_tokens model_load_start_ms "
            + "model_load_end_ms inference_start_ms inference_end_ms model_execution_start_ms model_execution_end_ms "
            + "prompt_eval_end_ms first_token_ms aggregate_sampling_time_ms aggregate_model_execution_time_ms "
            + "SCALING_FACTOR_UNITS_PER_SECOND",
        String.join(" ", stats.keySet()));
    assertTrue(stats.get("decode_token_per_sec") > 0);
    assertTrue(stats.get("inference_start_ms") <= stats.get("model_execution_start_ms"));
    assertTrue(stats.get("model_execution_end_ms") <= stats.get("inference_end_ms"));
  }

  @Test
  public void configsHaveTheirDefaults() {
    LlmGenerationConfig call = LlmGenerationConfig.create().build();
    assertEquals(Arrays.asList(true, -1, false, -1, 0.8f, 0, 0), Arrays.asList(call.isEcho(), call.getMaxNewTokens(),
        call.isWarming(), call.getSeqLen(), call.getTemperature(), call.getNumBos(), call.getNumEos()));
    LlmModuleConfig load = LlmModuleConfig.create().modulePath("m").tokenizerPath("t").build();
    assertEquals(Arrays.asList("m", "t", 0.8f, null, LlmModuleConfig.MODEL_TYPE_TEXT, 0, 0, LlmModuleConfig.LOAD_MODE_MMAP),
        Arrays.asList(load.getModulePath(), load.getTokenizerPath(), load.getTemperature(), load.getDataPath(),
            load.getModelType(), load.getNumBos(), load.getNumEos(), load.getLoadMode()));
    assertThrows(IllegalArgumentException.class, () -> LlmModuleConfig.create().build());
    assertThrows(IllegalArgumentException.class, () -> LlmModuleConfig.create().loadMode(4));
  }

  @Test
  public void takesLimits() {
    LlmModuleConfig config = LlmModuleConfig.create().modulePath(MODEL)
        .tokenizerPath(TOKENIZER).loadOptions(new LoadOptions().maxNodes(3)).build();
    assertThrows(ExecutorchRuntimeException.class, () -> new LlmModule(config).generate("Once", piece -> {}));
  }

  @Test
  public void stopsWhenAsked() {
    List<String> pieces = new ArrayList<>();
    module.generate("Once", 30, piece -> {
      pieces.add(piece);
      module.stop();
    }, false);
    assertEquals(1, pieces.size());
  }

  @Test
  public void misuseAndACallbacksExceptionAreThrown() {
    assertThrows(ArithmeticException.class, () -> module.generate("Once", piece -> {
      throw new ArithmeticException();
    }, false));
    assertThrows(IllegalStateException.class, () -> module.generate("Once", piece -> generate("again"), false));
    module.close();
    assertThrows(IllegalStateException.class, () -> generate("Once"));
  }
}
