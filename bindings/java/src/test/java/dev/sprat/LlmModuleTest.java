package dev.sprat;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertThrows;

import dev.sprat.extension.llm.LlmModule;
import dev.sprat.extension.llm.LlmModuleConfig;
import java.util.ArrayList;
import java.util.List;
import org.junit.Test;

public class LlmModuleTest {
  private final LlmModule module =
      new LlmModule("tests/text/data/custom_8da4w.pte", "tests/text/data/smol.json", 0);

  private String generate(String prompt) {
    StringBuilder text = new StringBuilder();
    module.generate(prompt, 30, text::append, false);
    return text.toString();
  }

  @Test
  public void startsAgainAfterAReset() {
    String first = generate("Once");
    module.resetContext();
    assertEquals(first, generate("Once"));
  }

  @Test
  public void takesLimits() {
    LlmModuleConfig config = LlmModuleConfig.create().modulePath("tests/text/data/custom_8da4w.pte")
        .tokenizerPath("tests/text/data/smol.json").loadOptions(new LoadOptions().maxNodes(3)).build();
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
