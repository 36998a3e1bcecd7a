import dev.sprat.EValue;
import dev.sprat.Module;
import dev.sprat.Tensor;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.Arrays;

/**
 * Repeat MODEL CALLS: calls a model on an input of halves. Prints its output, and then for the second half of the
 * calls their mean microseconds and the kilobytes by which the process grew.
 */
public class Repeat {
  public static void main(String[] arguments) throws IOException {
    try (Module module = Module.load(arguments[0], Module.LOAD_MODE_MMAP, 1)) {
      long[] shape = module.getMethodMetadata("forward").getInputs()[0].shape();
      float[] pixels = new float[(int) Tensor.numel(shape)];
      Arrays.fill(pixels, 0.5f);
      int half = Integer.parseInt(arguments[1]) / 2;

      call(module, pixels, shape, half);
      long kilobytes = residentKilobytes();
      long start = System.nanoTime();
      float[] scores = call(module, pixels, shape, half);
      double microseconds = (System.nanoTime() - start) / 1e3 / half;
      System.out.println(Arrays.toString(scores));
      System.out.println(microseconds);
      System.out.println(residentKilobytes() - kilobytes);
    }
  }

  static float[] call(Module module, float[] pixels, long[] shape, int times) {
    float[] scores = null;
    for (int i = 0; i < times; ++i) {
      scores = module.forward(EValue.from(Tensor.fromBlob(pixels, shape)))[0].toTensor().getDataAsFloatArray();
    }
    return scores;
  }

  static long residentKilobytes() throws IOException {
    for (String line : Files.readAllLines(Paths.get("/proc/self/status"))) {
      if (line.startsWith("VmRSS:")) return Long.parseLong(line.replaceAll("\\D", ""));
    }
    return 0;
  }
}
