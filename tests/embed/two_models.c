/* Two models take turns in one arena. */
#include <stdio.h>

#include "sprat_first.h"
#include "sprat_second.h"

static union {
  first_arena_t first;
  second_arena_t second;
} arena;

int main(void) {
  *first_input0(&arena) = first_quantize_input0(1.0f);
  *first_input1(&arena) = first_quantize_input1(1.0f);
  if (first_run(&arena) != 0) return 1;
  printf("%d\n", *first_output0(&arena));

  *second_input0(&arena) = second_quantize_input0(1.0f);
  *second_input1(&arena) = second_quantize_input1(1.0f);
  if (second_run(&arena) != 0) return 1;
  printf("%d\n", *second_output0(&arena));

  printf("%d\n", second_run((char*)&arena + 1));
  return 0;
}
