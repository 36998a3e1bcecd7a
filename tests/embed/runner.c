/* Runs the model that MODEL names, on the arena in before.bin. Writes the arena to after.bin, and prints the
 * SysTick ticks and the bytes of stack that the run took. Fails if it wrote beside the arena. If there is a
 * file named "reset", it resets the model's state first. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define PASTE(a, b) a##b
#define JOINED(a, b) PASTE(a, b)

enum { guard_words = 1024, stack_words = 4096 };
static const uint32_t paint = 0xA5C3A5C3;

static struct {
  volatile uint32_t below[guard_words];
  JOINED(MODEL, _arena_t) arena;
  volatile uint32_t above[guard_words];
} memory;

static volatile struct { uint32_t control, reload, value; }* const systick = (void*)0xE000E010;

int main(void) {
  FILE* file = fopen("before.bin", "rb");
  if (!file || fread(&memory.arena, sizeof memory.arena, 1, file) != 1 || fgetc(file) != EOF) return 2;
  for (int i = 0; i < guard_words; ++i) memory.below[i] = memory.above[i] = paint;
  if (fopen("reset", "rb")) JOINED(MODEL, _reset)(&memory.arena);
  volatile uint32_t* top;
  __asm volatile("mov %0, sp" : "=r"(top));
  for (int i = 1; i <= stack_words; ++i) top[-i] = paint;

  systick->reload = 0xFFFFFF;
  systick->value = 0;
  systick->control = 5;
  const int status = JOINED(MODEL, _run)(&memory.arena);
  const uint32_t ticks = -systick->value & 0xFFFFFF;
  const int wrapped = (systick->control >> 16 & 1) != 0;

  int used = stack_words;
  while (used > 0 && top[-used] == paint) --used;
  for (int i = 0; i < guard_words; ++i) {
    if (memory.below[i] != paint || memory.above[i] != paint) return 3;
  }
  printf("%ld %d\n", wrapped ? -1 : (long)ticks, 4 * used);
  file = fopen("after.bin", "wb");
  if (!file || fwrite(&memory.arena, sizeof memory.arena, 1, file) != 1 || fclose(file) != 0) return 4;
  return status;
}
