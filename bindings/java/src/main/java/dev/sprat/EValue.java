package dev.sprat;

import java.util.Arrays;

/**
 * An input or an output: a tensor, a number, a string or nothing. In the engine a number is a tensor of rank 0,
 * so such an output of type long, double or boolean is both.
 */
public final class EValue {
  private enum Kind { NONE, TENSOR, STRING, DOUBLE, INT, BOOL }

  private static final long[] SCALAR = {};

  private final Kind kind;
  /** Null for none, and the UTF-8 bytes of a string. */
  final Tensor tensor;

  private EValue(Kind kind, Tensor tensor) {
    this.kind = kind;
    this.tensor = tensor;
  }

  public static EValue optionalNone() {
    return new EValue(Kind.NONE, null);
  }

  public static EValue from(Tensor tensor) {
    if (tensor == null) throw new IllegalArgumentException("the tensor is null");
    return new EValue(Kind.TENSOR, tensor);
  }

  public static EValue from(boolean value) {
    return new EValue(Kind.BOOL, value ? Tensor.ones(SCALAR, DType.BOOL) : Tensor.zeros(SCALAR, DType.BOOL));
  }

  public static EValue from(long value) {
    return new EValue(Kind.INT, Tensor.fromBlob(new long[] {value}, SCALAR));
  }

  public static EValue from(double value) {
    return new EValue(Kind.DOUBLE, Tensor.fromBlob(new double[] {value}, SCALAR));
  }

  public static EValue from(String value) {
    byte[] bytes = Native.bytes(value);
    return new EValue(Kind.STRING, Tensor.fromBlobUnsigned(bytes, new long[] {bytes.length}));
  }

  public boolean isNone() {
    return kind == Kind.NONE;
  }

  public boolean isTensor() {
    return kind == Kind.TENSOR;
  }

  public boolean isBool() {
    return isScalar(DType.BOOL);
  }

  public boolean isInt() {
    return isScalar(DType.INT64);
  }

  public boolean isDouble() {
    return isScalar(DType.DOUBLE);
  }

  public boolean isString() {
    return kind == Kind.STRING;
  }

  public Tensor toTensor() {
    return checked(isTensor(), "a tensor");
  }

  public boolean toBool() {
    return checked(isBool(), "a boolean").getDataAsByteArray()[0] != 0;
  }

  public long toInt() {
    return checked(isInt(), "an integer").getDataAsLongArray()[0];
  }

  public double toDouble() {
    return checked(isDouble(), "a double").getDataAsDoubleArray()[0];
  }

  /** A method returns a string as a vector of unsigned bytes, which this reads too. */
  public String toStr() {
    boolean isText = !isNone() && tensor.dtype() == DType.UINT8 && tensor.shape.length == 1;
    return Native.text(checked(isText, "a string").getDataAsUnsignedByteArray());
  }

  /** A byte for the kind, and then the value as a tensor. */
  public byte[] toByteArray() {
    byte[] value = isNone() ? new byte[0] : tensor.toByteArray();
    byte[] bytes = new byte[value.length + 1];
    bytes[0] = (byte) kind.ordinal();
    System.arraycopy(value, 0, bytes, 1, value.length);
    return bytes;
  }

  public static EValue fromByteArray(byte[] bytes) {
    if (bytes.length == 0 || bytes[0] < 0 || bytes[0] >= Kind.values().length) {
      throw new IllegalArgumentException("these bytes are no EValue");
    }
    Kind kind = Kind.values()[bytes[0]];
    return new EValue(kind, kind == Kind.NONE ? null : Tensor.fromByteArray(Arrays.copyOfRange(bytes, 1, bytes.length)));
  }

  private boolean isScalar(DType dtype) {
    return !isNone() && tensor.shape.length == 0 && tensor.dtype() == dtype;
  }

  private Tensor checked(boolean holds, String wanted) {
    if (!holds) throw new IllegalStateException("the value is " + (isTensor() ? tensor : kind) + ", not " + wanted);
    return tensor;
  }
}
