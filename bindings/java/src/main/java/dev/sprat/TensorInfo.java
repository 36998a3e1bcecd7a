package dev.sprat;

import java.nio.ByteBuffer;

/** What the file says about an input or an output. */
public final class TensorInfo {
  private final String name;
  private final int dtype;
  private final long[] shape;
  private final boolean dynamic;
  private final Quantization quantization;

  TensorInfo(ByteBuffer from) {
    name = Native.text(from);
    dtype = from.getInt();
    shape = new long[from.getInt()];
    for (int axis = 0; axis < shape.length; ++axis) shape[axis] = from.getLong();
    dynamic = from.getInt() != 0;
    Quantization read = new Quantization(from.getFloat(), from.getInt(), from.getInt(), from.getInt());
    quantization = read.scale == 0 ? null : read;
  }

  public String name() {
    return name;
  }

  public DType dtype() {
    return DType.fromEngine(dtype);
  }

  /** If it is dynamic, each dimension is an upper bound, or -1 where the file gives none. */
  public long[] shape() {
    return shape.clone();
  }

  public boolean isDynamic() {
    return dynamic;
  }

  /** Null unless it holds codes whose scale the file gives. */
  public Quantization quantization() {
    return quantization;
  }

  /** The codes of real values, as a tensor for this quantized input. */
  public Tensor quantize(float[] reals, long[] shape) {
    if (quantization == null) throw new IllegalStateException("'" + name + "' has no scale");
    Tensor.checkSize(reals.length, shape);
    return Tensor.filled(shape, dtype(), index -> quantization.encode(reals[index]), quantization);
  }
}
