package dev.sprat;

import java.nio.ByteBuffer;
import java.util.LinkedHashSet;
import java.util.Set;

/** One of a model's methods. */
public final class MethodMetadata {
  private final String name;
  private final Set<String> backends = new LinkedHashSet<>();
  final byte[] nativeName;
  final TensorInfo[] inputs;
  final TensorInfo[] outputs;

  MethodMetadata(ByteBuffer from) {
    name = Native.text(from);
    nativeName = Native.bytes(name);
    for (int left = from.getInt(); left > 0; --left) backends.add(Native.text(from));
    inputs = readTensors(from);
    outputs = readTensors(from);
  }

  private static TensorInfo[] readTensors(ByteBuffer from) {
    TensorInfo[] infos = new TensorInfo[from.getInt()];
    for (int i = 0; i < infos.length; ++i) infos[i] = new TensorInfo(from);
    return infos;
  }

  public String getName() {
    return name;
  }

  /** The delegates that the method was exported for. */
  public String[] getBackends() {
    return backends.toArray(new String[0]);
  }

  public TensorInfo[] getInputs() {
    return inputs.clone();
  }

  public TensorInfo[] getOutputs() {
    return outputs.clone();
  }
}
