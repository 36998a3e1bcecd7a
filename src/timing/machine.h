// The clocks that timing reads. Tests put a simulated machine in their place.
#pragma once

namespace sprat::timing {

class Machine {
 public:
  virtual ~Machine() = default;

  virtual double wall_ms() = 0;
  // Whether the next two are fine enough to time a run. Some sandboxes advance them only every 10 ms.
  virtual bool has_processor_clocks() = 0;
  // Processor time, which stands still while a thread is pre-empted: this thread's, and all threads'
  // together.
  virtual double thread_ms() = 0;
  virtual double process_ms() = 0;
  // Keeps this many threads busy for a moment, and returns how many cores they got on average.
  virtual double cores_granted(int threads) = 0;
};

Machine& this_machine();

}  // namespace sprat::timing
