package dev.sprat;

/** real = (code - zeroPoint) * scale. */
public final class Quantization {
  public final float scale;
  public final int zeroPoint;
  public final int min;
  public final int max;

  Quantization(float scale, int zeroPoint, int min, int max) {
    this.scale = scale;
    this.zeroPoint = zeroPoint;
    this.min = min;
    this.max = max;
  }

  /** The nearest code, rounded as the command rounds it. NaN gives the lowest. */
  public int encode(float real) {
    double code = Math.rint(real * (1 / scale)) + zeroPoint;
    return code >= min ? (int) Math.min(code, max) : min;
  }

  public float decode(int code) {
    return (float) ((long) code - zeroPoint) * scale;
  }
}
