package dev.sprat;

import java.lang.reflect.Array;
import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.DoubleBuffer;
import java.nio.FloatBuffer;
import java.nio.IntBuffer;
import java.nio.LongBuffer;
import java.nio.ShortBuffer;
import java.util.Arrays;
import java.util.function.IntUnaryOperator;

/**
 * A dense row-major array. One that is made from an array copies it. One that is made from a direct buffer
 * shares it, so the buffer can be filled again for each call. Shorts hold float16.
 */
public final class Tensor {
  private static final int MAX_RANK = 8;

  /** A primitive array, or a direct buffer whose capacity is the number of elements. */
  final Object data;

  final long[] shape;
  private final DType dtype;
  private final Quantization quantization;

  Tensor(Object data, long[] shape, DType dtype, Quantization quantization) {
    this.data = data;
    this.shape = shape;
    this.dtype = dtype;
    this.quantization = quantization;
  }

  public static Tensor fromBlob(byte[] data, long[] shape) {
    return of(data.clone(), data.length, shape, DType.INT8);
  }

  public static Tensor fromBlob(ByteBuffer data, long[] shape) {
    return sharing(data, ByteOrder.nativeOrder(), shape, DType.INT8);
  }

  public static Tensor fromBlob(short[] data, long[] shape) {
    return of(data.clone(), data.length, shape, DType.HALF);
  }

  public static Tensor fromBlob(ShortBuffer data, long[] shape) {
    return sharing(data, data.order(), shape, DType.HALF);
  }

  public static Tensor fromBlob(int[] data, long[] shape) {
    return of(data.clone(), data.length, shape, DType.INT32);
  }

  public static Tensor fromBlob(IntBuffer data, long[] shape) {
    return sharing(data, data.order(), shape, DType.INT32);
  }

  public static Tensor fromBlob(long[] data, long[] shape) {
    return of(data.clone(), data.length, shape, DType.INT64);
  }

  public static Tensor fromBlob(LongBuffer data, long[] shape) {
    return sharing(data, data.order(), shape, DType.INT64);
  }

  public static Tensor fromBlob(float[] data, long[] shape) {
    return of(data.clone(), data.length, shape, DType.FLOAT);
  }

  public static Tensor fromBlob(FloatBuffer data, long[] shape) {
    return sharing(data, data.order(), shape, DType.FLOAT);
  }

  public static Tensor fromBlob(double[] data, long[] shape) {
    return of(data.clone(), data.length, shape, DType.DOUBLE);
  }

  public static Tensor fromBlob(DoubleBuffer data, long[] shape) {
    return sharing(data, data.order(), shape, DType.DOUBLE);
  }

  public static Tensor fromBlobUnsigned(byte[] data, long[] shape) {
    return of(data.clone(), data.length, shape, DType.UINT8);
  }

  public static Tensor fromBlobUnsigned(ByteBuffer data, long[] shape) {
    return sharing(data, ByteOrder.nativeOrder(), shape, DType.UINT8);
  }

  public static Tensor zeros(long[] shape, DType dtype) {
    return filled(shape, dtype, index -> 0, null);
  }

  public static Tensor ones(long[] shape, DType dtype) {
    int one = dtype == DType.HALF ? 0x3c00 : dtype == DType.BFLOAT16 ? 0x3f80 : 1;
    return filled(shape, dtype, index -> one, null);
  }

  public static ByteBuffer allocateByteBuffer(int count) {
    return ByteBuffer.allocateDirect(count).order(ByteOrder.nativeOrder());
  }

  public static ShortBuffer allocateHalfBuffer(int count) {
    return allocateByteBuffer(Math.multiplyExact(count, 2)).asShortBuffer();
  }

  public static IntBuffer allocateIntBuffer(int count) {
    return allocateByteBuffer(Math.multiplyExact(count, 4)).asIntBuffer();
  }

  public static LongBuffer allocateLongBuffer(int count) {
    return allocateByteBuffer(Math.multiplyExact(count, 8)).asLongBuffer();
  }

  public static FloatBuffer allocateFloatBuffer(int count) {
    return allocateByteBuffer(Math.multiplyExact(count, 4)).asFloatBuffer();
  }

  public static DoubleBuffer allocateDoubleBuffer(int count) {
    return allocateByteBuffer(Math.multiplyExact(count, 8)).asDoubleBuffer();
  }

  public static long numel(long[] shape) {
    if (shape.length > MAX_RANK) throw new IllegalArgumentException("a tensor has 8 dimensions at most");
    long count = 1;
    for (long dim : shape) {
      if (dim < 0 || dim > Integer.MAX_VALUE || (count *= dim) > Integer.MAX_VALUE) {
        throw new IllegalArgumentException("no tensor has shape " + Arrays.toString(shape));
      }
    }
    return count;
  }

  public long numel() {
    return numel(shape);
  }

  public long[] shape() {
    return shape.clone();
  }

  public DType dtype() {
    return dtype;
  }

  /** The scale and zero point of a quantized output, or of {@link TensorInfo#quantize}. Otherwise null. */
  public Quantization quantization() {
    return quantization;
  }

  /** The real values of a float or a quantized tensor. */
  public float[] dequantize() {
    if (quantization == null) return getDataAsFloatArray();
    float[] reals = new float[(int) numel()];
    int mask = dtype == DType.UINT8 ? 0xff : dtype == DType.BITS16 ? 0xffff : -1;
    for (int i = 0; i < reals.length; ++i) reals[i] = quantization.decode(Array.getInt(data, i) & mask);
    return reals;
  }

  public byte[] getDataAsByteArray() {
    require(dtype == DType.INT8 || dtype == DType.BOOL, "bytes");
    return bytes();
  }

  public short[] getDataAsShortArray() {
    require(width(dtype) == 2, "shorts");
    if (data instanceof short[]) return ((short[]) data).clone();
    short[] values = new short[(int) numel()];
    whole(((ShortBuffer) data).duplicate()).get(values);
    return values;
  }

  public int[] getDataAsIntArray() {
    require(dtype == DType.INT32, "ints");
    if (data instanceof int[]) return ((int[]) data).clone();
    int[] values = new int[(int) numel()];
    whole(((IntBuffer) data).duplicate()).get(values);
    return values;
  }

  public long[] getDataAsLongArray() {
    require(dtype == DType.INT64, "longs");
    if (data instanceof long[]) return ((long[]) data).clone();
    long[] values = new long[(int) numel()];
    whole(((LongBuffer) data).duplicate()).get(values);
    return values;
  }

  public double[] getDataAsDoubleArray() {
    require(dtype == DType.DOUBLE, "doubles");
    if (data instanceof double[]) return ((double[]) data).clone();
    double[] values = new double[(int) numel()];
    whole(((DoubleBuffer) data).duplicate()).get(values);
    return values;
  }

  public byte[] getDataAsUnsignedByteArray() {
    require(dtype == DType.UINT8, "unsigned bytes");
    return bytes();
  }

  /** Also of float16 and bfloat16 tensors. */
  public float[] getDataAsFloatArray() {
    if (dtype == DType.HALF || dtype == DType.BFLOAT16) {
      short[] bits = getDataAsShortArray();
      float[] reals = new float[bits.length];
      for (int i = 0; i < reals.length; ++i) {
        reals[i] = dtype == DType.HALF ? fromHalf(bits[i]) : Float.intBitsToFloat(bits[i] << 16);
      }
      return reals;
    }
    require(dtype == DType.FLOAT, "floats");
    if (data instanceof float[]) return ((float[]) data).clone();
    float[] values = new float[(int) numel()];
    whole(((FloatBuffer) data).duplicate()).get(values);
    return values;
  }

  public void copyDataInto(ByteBuffer target) {
    target.put(getDataAsByteArray());
  }

  public void copyDataInto(ShortBuffer target) {
    target.put(getDataAsShortArray());
  }

  public void copyDataInto(IntBuffer target) {
    target.put(getDataAsIntArray());
  }

  public void copyDataInto(LongBuffer target) {
    target.put(getDataAsLongArray());
  }

  public void copyDataInto(FloatBuffer target) {
    target.put(getDataAsFloatArray());
  }

  public void copyDataInto(DoubleBuffer target) {
    target.put(getDataAsDoubleArray());
  }

  public void copyDataIntoUnsigned(ByteBuffer target) {
    target.put(getDataAsUnsignedByteArray());
  }

  /** The dtype's code, the rank, the dimensions as ints, and the elements, all big-endian. */
  public byte[] toByteArray() {
    ByteBuffer out = ByteBuffer.allocate(2 + 4 * shape.length + Math.multiplyExact((int) numel(), width(dtype)));
    out.put((byte) dtype.ordinal()).put((byte) shape.length);
    for (long dim : shape) out.putInt((int) dim);
    if (dtype == DType.FLOAT) copyDataInto(out.asFloatBuffer());
    else if (dtype == DType.DOUBLE) copyDataInto(out.asDoubleBuffer());
    else if (dtype == DType.INT64) copyDataInto(out.asLongBuffer());
    else if (dtype == DType.INT32) copyDataInto(out.asIntBuffer());
    else if (width(dtype) == 2) copyDataInto(out.asShortBuffer());
    else out.put(dtype == DType.UINT8 ? getDataAsUnsignedByteArray() : getDataAsByteArray());
    return out.array();
  }

  public static Tensor fromByteArray(byte[] bytes) {
    ByteBuffer in = ByteBuffer.wrap(bytes);
    if (bytes.length < 2 || bytes[1] < 0 || bytes.length < 2 + 4 * bytes[1]) {
      throw new IllegalArgumentException("these bytes are no tensor");
    }
    DType dtype = DType.fromJniCode(in.get());
    long[] shape = new long[in.get()];
    for (int axis = 0; axis < shape.length; ++axis) shape[axis] = in.getInt();
    checkSize(in.remaining() / width(dtype), shape);
    Tensor tensor = zeros(shape, dtype);
    if (tensor.data instanceof float[]) in.asFloatBuffer().get((float[]) tensor.data);
    else if (tensor.data instanceof double[]) in.asDoubleBuffer().get((double[]) tensor.data);
    else if (tensor.data instanceof long[]) in.asLongBuffer().get((long[]) tensor.data);
    else if (tensor.data instanceof int[]) in.asIntBuffer().get((int[]) tensor.data);
    else if (tensor.data instanceof short[]) in.asShortBuffer().get((short[]) tensor.data);
    else in.get((byte[]) tensor.data);
    return tensor;
  }

  @Override
  public String toString() {
    return "Tensor(" + Arrays.toString(shape) + ", dtype=" + dtype + ")";
  }

  /** Each element is a whole number, or for 16-bit floats their bits. */
  static Tensor filled(long[] shape, DType dtype, IntUnaryOperator element, Quantization quantization) {
    long[] own = shape.clone();
    int count = (int) numel(own);
    Object data;
    if (dtype == DType.FLOAT) {
      float[] values = new float[count];
      for (int i = 0; i < count; ++i) values[i] = element.applyAsInt(i);
      data = values;
    } else if (dtype == DType.DOUBLE) {
      double[] values = new double[count];
      for (int i = 0; i < count; ++i) values[i] = element.applyAsInt(i);
      data = values;
    } else if (dtype == DType.INT64) {
      long[] values = new long[count];
      for (int i = 0; i < count; ++i) values[i] = element.applyAsInt(i);
      data = values;
    } else if (dtype == DType.INT32) {
      int[] values = new int[count];
      for (int i = 0; i < count; ++i) values[i] = element.applyAsInt(i);
      data = values;
    } else if (width(dtype) == 2) {
      short[] values = new short[count];
      for (int i = 0; i < count; ++i) values[i] = (short) element.applyAsInt(i);
      data = values;
    } else {
      byte[] values = new byte[count];
      for (int i = 0; i < count; ++i) values[i] = (byte) element.applyAsInt(i);
      data = values;
    }
    return new Tensor(data, own, dtype, quantization);
  }

  static void checkSize(int count, long[] shape) {
    if (count != numel(shape)) {
      throw new IllegalArgumentException("shape " + Arrays.toString(shape) + " does not have " + count + " elements");
    }
  }

  private static int width(DType dtype) {
    return new int[] {4, 2, 2, 8, 1, 1, 2, 2, 4, 4, 8, 8, 1}[dtype.toEngine()];
  }

  private static Tensor of(Object data, int count, long[] shape, DType dtype) {
    long[] own = shape.clone();
    checkSize(count, own);
    return new Tensor(data, own, dtype, null);
  }

  private static Tensor sharing(Buffer data, ByteOrder order, long[] shape, DType dtype) {
    if (!data.isDirect() || order != ByteOrder.nativeOrder()) {
      throw new IllegalArgumentException("the buffer must be direct and in native order, as Tensor.allocate makes it");
    }
    return of(data, data.capacity(), shape, dtype);
  }

  private static <T extends Buffer> T whole(T buffer) {
    buffer.clear();
    return buffer;
  }

  private void require(boolean holds, String wanted) {
    if (holds) return;
    String advice = quantization == null ? "" : ". Call dequantize() for its real values";
    throw new IllegalStateException("a tensor of " + dtype + " does not hold " + wanted + advice);
  }

  private byte[] bytes() {
    if (data instanceof byte[]) return ((byte[]) data).clone();
    byte[] values = new byte[(int) numel()];
    whole(((ByteBuffer) data).duplicate()).get(values);
    return values;
  }

  private static float fromHalf(short bits) {
    int exponent = bits >> 10 & 31;
    int fraction = bits & 1023;
    float size = Math.scalb((float) (exponent == 0 ? 2 * fraction : fraction + 1024), exponent - 25);
    if (exponent == 31) size = fraction == 0 ? Float.POSITIVE_INFINITY : Float.NaN;
    return bits < 0 ? -size : size;
  }
}
