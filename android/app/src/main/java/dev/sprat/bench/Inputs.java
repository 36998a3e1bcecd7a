package dev.sprat.bench;

import dev.sprat.EValue;
import dev.sprat.Module;
import dev.sprat.Tensor;
import dev.sprat.TensorInfo;
import java.util.Arrays;

/** Inputs of ones, as Minibench makes them. */
final class Inputs {
  private Inputs() {}

  /** `shapes` is null, or such as "1x128,1x128", for the dynamic inputs in order. The last serves the rest. */
  static EValue[] ones(Module module, String shapes) {
    String[] given = shapes == null ? new String[0] : shapes.split(",");
    TensorInfo[] infos = module.getMethodMetadata("forward").getInputs();
    EValue[] inputs = new EValue[infos.length];
    for (int i = 0, next = 0; i < infos.length; ++i) {
      long[] shape = infos[i].shape();
      if (infos[i].isDynamic() && given.length > 0) {
        String[] dims = given[Math.min(next++, given.length - 1)].trim().split("x");
        shape = Arrays.stream(dims).mapToLong(Long::parseLong).toArray();
      } else if (infos[i].isDynamic() && Arrays.stream(shape).min().orElse(-1) < 0) {
        throw new IllegalArgumentException(
            "input '" + infos[i].name() + "' has an open shape; add --es shape 1x3x224x224 or the like");
      }
      inputs[i] = EValue.from(Tensor.ones(shape, infos[i].dtype()));
    }
    return inputs;
  }
}
