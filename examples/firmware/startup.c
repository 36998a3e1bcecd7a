/* Starts a Cortex-M under QEMU, with files and the exit status through semihosting. A real board's SDK brings
 * its own. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

extern char data_image[], data_start[], data_end[], bss_start[], bss_end[], stack_top[];
void initialise_monitor_handles(void);
int main(void);

void reset(void) {
  *(volatile uint32_t*)0xE000ED88 |= 0xF << 20; /* CPACR: turn on the FPU, and Helium with it. */
  __asm volatile("dsb; isb");
  memcpy(data_start, data_image, (size_t)(data_end - data_start));
  memset(bss_start, 0, (size_t)(bss_end - bss_start));
  initialise_monitor_handles();
  exit(main());
}

static void fault(void) { _exit(99); }

/* newlib's exit calls this. */
void _fini(void) {}

__attribute__((section(".vectors"), used)) static const struct {
  void* stack;
  void (*handlers[6])(void);
} vectors = {stack_top, {reset, fault, fault, fault, fault, fault}};
