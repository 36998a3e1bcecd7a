package dev.sprat;

import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import java.io.File;
import java.io.FileInputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.FloatBuffer;
import java.nio.ShortBuffer;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import org.junit.Rule;
import org.junit.Test;
import org.junit.function.ThrowingRunnable;
import org.junit.rules.TemporaryFolder;

public class ModuleTest {
  private static final String ADD = "tests/cli/data/add_int8_io_xnnpack.pte";
  private static final String MOBILENET = "examples/mobilenet_v2_int8.pte";
  private static final String CONTROL = "tests/onnx/data/control.onnx";

  @Rule public final TemporaryFolder folder = new TemporaryFolder();

  private static void assertFails(Class<? extends Throwable> kind, String words, ThrowingRunnable call) {
    String message = assertThrows(kind, call).getMessage();
    assertTrue(message, message.contains(words));
  }

  private static void assertAdds(Module module) {
    TensorInfo[] infos = module.getMethodMetadata("forward").getInputs();
    float[] one = {1};
    EValue a = EValue.from(infos[0].quantize(one, infos[0].shape()));
    Tensor sum = module.forward(a, EValue.from(infos[1].quantize(one, infos[1].shape())))[0].toTensor();
    assertArrayEquals(new byte[] {-5}, sum.getDataAsByteArray());
    assertEquals(1.99, sum.dequantize()[0], 0.005);
  }

  @Test
  public void loadsFromAPathABufferAndADescriptor() throws IOException {
    byte[] content = Files.readAllBytes(Paths.get(ADD));
    assertAdds(Module.load(ADD));
    assertAdds(Module.loadFromBuffer(ByteBuffer.wrap(content), new LoadOptions()));
    File archive = folder.newFile();
    Files.write(archive.toPath(), ByteBuffer.allocate(content.length + 9).put(new byte[3]).put(content).array());
    Module fromArchive = null;
    try (FileInputStream open = new FileInputStream(archive)) {
      for (File link : new File("/proc/self/fd").listFiles()) {
        if (!link.getCanonicalFile().equals(archive.getCanonicalFile())) continue;
        fromArchive = Module.loadFromDescriptor(Integer.parseInt(link.getName()), 3, content.length, new LoadOptions());
      }
    }
    assertAdds(fromArchive);
  }

  @Test
  public void describesWhatItFound() {
    try (Module module = Module.load(MOBILENET, Module.LOAD_MODE_MMAP, 2)) {
      assertTrue(module.describe(), module.describe().matches(MOBILENET + ": pte, int8, \\w+, 2 threads"));
      assertArrayEquals(new String[] {"XnnpackBackend"}, module.getMethodMetadata("forward").getBackends());
      assertEquals(0, module.loadMethod("forward"));
    }
  }

  @Test
  public void takesOptions() {
    String external = "tests/cli/data/external.pte";
    LoadOptions options = new LoadOptions().threads(3).isa("scalar").addDataFile("tests/cli/data/external.ptd");
    try (Module module = Module.load(external, options.maxNesting(10).maxCachedPlans(1))) {
      assertTrue(module.describe(), module.describe().endsWith("scalar, 3 threads"));
      EValue x = EValue.from(Tensor.fromBlob(new float[] {1, 10}, new long[] {1, 2}));
      assertArrayEquals(new float[] {21.5f, 42.5f}, module.forward(x)[0].toTensor().getDataAsFloatArray(), 0);
    }
    Class<ExecutorchRuntimeException> failure = ExecutorchRuntimeException.class;
    assertFails(failure, "17", () -> Module.load(MOBILENET, new LoadOptions().maxNodes(17)).loadMethod("forward"));
    assertFails(failure, "1234", () -> Module.load(MOBILENET, new LoadOptions().maxBytes(1234)).forward());
    assertFails(failure, "4321", () -> Module.load(MOBILENET, new LoadOptions().maxOperations(4321)).forward());
    assertFails(failure, "z80", () -> Module.load(ADD, new LoadOptions().isa("z80")));
    assertFails(IllegalArgumentException.class, "1 or more", () -> options.maxBytes(0));
  }

  @Test
  public void takesNumbersAndSharesDirectBuffers() {
    FloatBuffer buffer = Tensor.allocateFloatBuffer(2);
    EValue x = EValue.from(Tensor.fromBlob(buffer, new long[] {2}));
    buffer.put(3).put(-1);
    try (Module module = Module.load(CONTROL)) {
      EValue[] outputs = module.forward(x, EValue.from(3));
      assertArrayEquals(new float[] {3, -1, 3, -1}, outputs[0].toTensor().getDataAsFloatArray(), 0);
      assertArrayEquals(new long[] {3, 2}, outputs[1].toTensor().shape());
    }
  }

  @Test
  public void misuseThrows() {
    assertFails(IllegalArgumentException.class, "missing.pte", () -> Module.load("missing.pte"));
    assertFails(ExecutorchRuntimeException.class, "this is text", () -> Module.load("README.md"));
    assertFails(ExecutorchRuntimeException.class, "😀", () -> Module.loadFromBuffer(ByteBuffer.wrap(Native.bytes("text 😀")), new LoadOptions()));
    assertFails(ExecutorchRuntimeException.class, "Ethos-U", () -> Module.load("tests/cli/data/add_int8_io_ethos_u55.pte").loadMethod("forward"));
    assertFails(ExecutorchRuntimeException.class, "open shape", () -> Module.load(CONTROL).forward());
    assertFails(IllegalArgumentException.class, "3 elements", () -> Tensor.fromBlob(new float[3], new long[] {2, 2}));
    assertFails(IllegalArgumentException.class, "no tensor", () -> Tensor.fromBlob(new float[0], new long[] {1L << 32, 1L << 32}));
    assertFails(IllegalArgumentException.class, "direct", () -> Tensor.fromBlob(FloatBuffer.allocate(1), new long[] {1}));

    Module module = Module.load(MOBILENET);
    EValue small = EValue.from(Tensor.zeros(new long[] {1, 3}, DType.FLOAT));
    assertFails(ExecutorchRuntimeException.ExecutorchInvalidArgumentException.class, "1x3", () -> module.forward(small));
    assertFails(ExecutorchRuntimeException.class, "backward", () -> module.execute("backward"));
    assertEquals(1, module.forward().length);
    module.destroy();
    module.close();
    assertFails(IllegalStateException.class, "closed", module::forward);
  }

  @Test(timeout = 120_000)
  public void aSecondThreadWaitsForTheFirst() throws Exception {
    try (Module module = Module.load(MOBILENET, Module.LOAD_MODE_FILE, 1)) {
      float[] alone = module.forward()[0].toTensor().getDataAsFloatArray();
      Runnable calls = () -> {
        for (int i = 0; i < 10; ++i) assertArrayEquals(alone, module.forward()[0].toTensor().getDataAsFloatArray(), 0);
      };
      CompletableFuture<Void> other = CompletableFuture.runAsync(calls);
      calls.run();
      other.get();
    }
  }

  @Test
  public void closingLetsACallFinishAndRefusesTheNext() throws Exception {
    Module module = Module.load(MOBILENET, Module.LOAD_MODE_FILE, 1);
    CountDownLatch running = new CountDownLatch(3);
    CompletableFuture<Void> other = CompletableFuture.runAsync(() -> assertFails(IllegalStateException.class, "closed", () -> {
      for (; ; running.countDown()) module.forward();
    }));
    running.await();
    module.close();
    other.get();
  }

  @Test
  public void valuesSurviveSerializing() {
    ShortBuffer halves = Tensor.allocateHalfBuffer(4).put(new short[] {0x3c00, (short) 0xc100, 1, 0x7c00});
    Tensor tensor = EValue.fromByteArray(EValue.from(Tensor.fromBlob(halves, new long[] {2, 2})).toByteArray()).toTensor();
    assertArrayEquals(new float[] {1, -2.5f, 0x1p-24f, Float.POSITIVE_INFINITY}, tensor.getDataAsFloatArray(), 0);
    assertEquals(-7, EValue.fromByteArray(EValue.from(-7).toByteArray()).toInt());
    assertEquals("é😀", EValue.fromByteArray(EValue.from("é😀").toByteArray()).toStr());
    assertTrue(EValue.fromByteArray(EValue.from(true).toByteArray()).toBool());
    assertFails(IllegalStateException.class, "not a tensor", () -> EValue.from(1.5).toTensor());
  }
}
