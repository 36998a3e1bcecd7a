package dev.sprat;

/** Element types, in the order of ExecuTorch's codes. */
public enum DType {
  UINT8, INT8, INT16, INT32, INT64, HALF, FLOAT, DOUBLE, COMPLEX_HALF, COMPLEX_FLOAT, COMPLEX_DOUBLE, BOOL,
  QINT8, QUINT8, QINT32, BFLOAT16, QINT4X2, QINT2X4, BITS1X8, BITS2X4, BITS4X2, BITS8, BITS16;

  /** By sprat::DType. Its wider unsigned types have no name here. */
  private static final DType[] ENGINE = {
    FLOAT, HALF, BFLOAT16, DOUBLE, INT8, UINT8, INT16, BITS16, INT32, null, INT64, null, BOOL
  };

  public static DType fromJniCode(int code) {
    if (code < 0 || code >= values().length) throw new IllegalArgumentException("no DType has code " + code);
    return values()[code];
  }

  static DType fromEngine(long number) {
    if (number >= ENGINE.length || ENGINE[(int) number] == null) {
      throw new ExecutorchRuntimeException(
          ExecutorchRuntimeException.NOT_SUPPORTED, "Java has no tensors of uint32 or uint64");
    }
    return ENGINE[(int) number];
  }

  int toEngine() {
    for (int number = 0; number < ENGINE.length; ++number) {
      if (ENGINE[number] == this) return number;
    }
    throw new IllegalArgumentException(this + " tensors are not supported");
  }
}
