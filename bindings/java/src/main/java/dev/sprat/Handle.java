package dev.sprat;

import java.lang.ref.PhantomReference;
import java.lang.ref.ReferenceQueue;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.LongConsumer;
import java.util.function.LongFunction;

/** A native object that has one user at a time while others wait, and is never freed under that user. */
final class Handle extends PhantomReference<Object> {
  private static final ReferenceQueue<Object> FORGOTTEN = new ReferenceQueue<>();
  private static final Set<Handle> OPEN = ConcurrentHashMap.newKeySet();

  private final long address;
  private final LongConsumer free;
  private Thread user;
  private boolean closed;

  /** Also frees the objects whose owners were dropped without being closed. */
  Handle(Object owner, long address, LongConsumer free) {
    super(owner, FORGOTTEN);
    this.address = address;
    this.free = free;
    OPEN.add(this);
    for (Object other; (other = FORGOTTEN.poll()) != null; ) ((Handle) other).close();
  }

  <T> T use(LongFunction<T> work) {
    enter();
    try {
      return work.apply(address);
    } finally {
      leave();
    }
  }

  void run(LongConsumer work) {
    use(given -> {
      work.accept(given);
      return null;
    });
  }

  private synchronized void enter() {
    if (user == Thread.currentThread()) throw new IllegalStateException("a callback cannot call its own module");
    boolean interrupted = false;
    while (user != null && !closed) {
      try {
        wait();
      } catch (InterruptedException later) {
        interrupted = true; // As with a lock, the thread learns of it afterwards.
      }
    }
    if (interrupted) Thread.currentThread().interrupt();
    if (closed) throw new IllegalStateException("the module has been closed");
    user = Thread.currentThread();
  }

  private synchronized void leave() {
    user = null;
    notifyAll();
    if (closed) free.accept(address);
  }

  /** A call that is running finishes first. */
  synchronized void close() {
    if (closed) return;
    closed = true;
    OPEN.remove(this);
    notifyAll();
    if (user == null) free.accept(address);
  }
}
