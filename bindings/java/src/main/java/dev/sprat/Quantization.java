package dev.sprat;

/** real = (code - zeroPoint) * scale. */
public final class Quantization {
  public final float scale;
  public final int zeroPoint;
  public final int quantMin;
  public final int quantMax;

  Quantization(float scale, int zeroPoint, int quantMin, int quantMax) {
    this.scale = scale;
    this.zeroPoint = zeroPoint;
    this.quantMin = quantMin;
    this.quantMax = quantMax;
  }

  /** The nearest code, rounded as the command rounds it. NaN gives the lowest. */
  public int encode(float real) {
    double code = Math.rint(real * (1 / scale)) + zeroPoint;
    return code >= quantMin ? (int) Math.min(code, quantMax) : quantMin;
  }

  public float decode(int code) {
    return (float) ((long) code - zeroPoint) * scale;
  }
}
