package dev.sprat;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.List;

/** How to load and run a model. Each setter returns this object, and what is not set keeps its default. */
public final class LoadOptions {
  // 0 stands for the default.
  private int threads;
  private long maxNodes;
  private long maxBytes;
  private long maxOperations;
  private int maxNesting;
  private int maxCachedPlans;
  private boolean fp16;
  private String isa = "";
  private String rounding = "litert";
  private final List<String> dataFiles = new ArrayList<>();

  public LoadOptions() {}

  public LoadOptions(LoadOptions other) {
    threads = other.threads;
    maxNodes = other.maxNodes;
    maxBytes = other.maxBytes;
    maxOperations = other.maxOperations;
    maxNesting = other.maxNesting;
    maxCachedPlans = other.maxCachedPlans;
    fp16 = other.fp16;
    isa = other.isa;
    rounding = other.rounding;
    dataFiles.addAll(other.dataFiles);
  }

  /** 0 is one for each physical core. */
  public LoadOptions threads(int count) {
    threads = count;
    return this;
  }

  /** An instruction set as the command names it, such as "neon". */
  public LoadOptions isa(String name) {
    isa = withoutZeros(name);
    return this;
  }

  /** Lets float layers use fp16 arithmetic on cores that have it: faster, and good to about three digits. */
  public LoadOptions fp16(boolean enabled) {
    fp16 = enabled;
    return this;
  }

  /** A file that holds the model's weights, such as a .ptd. */
  public LoadOptions addDataFile(String path) {
    dataFiles.add(withoutZeros(path));
    return this;
  }

  /** Whose bits the integer layers of a .tflite file give: "litert" or "tflite-micro". */
  public LoadOptions rounding(String name) {
    rounding = withoutZeros(name);
    return this;
  }

  public LoadOptions maxNodes(long count) {
    maxNodes = positive(count);
    return this;
  }

  /** Of one tensor, of the working memory, and of the packed weights. */
  public LoadOptions maxBytes(long count) {
    maxBytes = positive(count);
    return this;
  }

  /** Multiply-adds and elements visited in one run. */
  public LoadOptions maxOperations(long count) {
    maxOperations = positive(count);
    return this;
  }

  /** Of subgraphs, calls and blocks. */
  public LoadOptions maxNesting(int depth) {
    maxNesting = (int) positive(depth);
    return this;
  }

  public LoadOptions maxCachedPlans(int count) {
    maxCachedPlans = (int) positive(count);
    return this;
  }

  /** The numbers as longs in the machine's order, then the two names and each path with a zero byte. */
  byte[] toNative() {
    StringBuilder texts = new StringBuilder(isa).append('\0').append(rounding).append('\0');
    for (String path : dataFiles) texts.append(path).append('\0');
    byte[] rest = Native.bytes(texts.toString());
    long[] numbers = {threads, maxNodes, maxBytes, maxOperations, maxNesting, maxCachedPlans, fp16 ? 1 : 0};
    ByteBuffer out = ByteBuffer.allocate(Long.BYTES * numbers.length + rest.length).order(ByteOrder.nativeOrder());
    for (long number : numbers) out.putLong(number);
    return out.put(rest).array();
  }

  private static long positive(long limit) {
    if (limit < 1) throw new IllegalArgumentException("a limit is 1 or more, not " + limit);
    return limit;
  }

  private static String withoutZeros(String text) {
    if (text.indexOf('\0') >= 0) throw new IllegalArgumentException("a name cannot hold a zero character");
    return text;
  }
}
