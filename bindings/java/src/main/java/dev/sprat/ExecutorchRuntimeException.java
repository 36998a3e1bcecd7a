package dev.sprat;

/** A failure, with sprat's message and the nearest of ExecuTorch's error codes. */
public class ExecutorchRuntimeException extends RuntimeException {
  private static final long serialVersionUID = 1;

  public static final int OK = 0;
  public static final int INTERNAL = 1;
  public static final int INVALID_STATE = 2;
  public static final int END_OF_METHOD = 3;
  public static final int NOT_SUPPORTED = 16;
  public static final int NOT_IMPLEMENTED = 17;
  public static final int INVALID_ARGUMENT = 18;
  public static final int INVALID_TYPE = 19;
  public static final int OPERATOR_MISSING = 20;
  public static final int NOT_FOUND = 32;
  public static final int MEMORY_ALLOCATION_FAILED = 33;
  public static final int ACCESS_FAILED = 34;
  public static final int INVALID_PROGRAM = 35;
  public static final int INVALID_EXTERNAL_DATA = 36;
  public static final int OUT_OF_RESOURCES = 37;
  public static final int DELEGATE_INVALID_COMPATIBILITY = 48;
  public static final int DELEGATE_MEMORY_ALLOCATION_FAILED = 49;
  public static final int DELEGATE_INVALID_HANDLE = 50;

  /** By sprat::Code. */
  private static final int[] ENGINE = {
    NOT_FOUND, ACCESS_FAILED, INVALID_PROGRAM, INVALID_PROGRAM, OPERATOR_MISSING, INVALID_ARGUMENT,
    INVALID_ARGUMENT, MEMORY_ALLOCATION_FAILED, MEMORY_ALLOCATION_FAILED, INTERNAL
  };

  private final int errorCode;

  public ExecutorchRuntimeException(int errorCode, String details) {
    super(details);
    this.errorCode = errorCode;
  }

  public int getErrorCode() {
    return errorCode;
  }

  public String getDetailedError() {
    return getMessage();
  }

  static ExecutorchRuntimeException fromEngine(int code, String message) {
    return ENGINE[code] == INVALID_ARGUMENT
        ? new ExecutorchInvalidArgumentException(message)
        : new ExecutorchRuntimeException(ENGINE[code], message);
  }

  /** An input of the wrong count, type or shape, or an option or method that does not exist. */
  public static class ExecutorchInvalidArgumentException extends ExecutorchRuntimeException {
    private static final long serialVersionUID = 1;

    public ExecutorchInvalidArgumentException(String details) {
      super(INVALID_ARGUMENT, details);
    }
  }
}
