/* Adds 1.0 and 1.0 with a model whose inputs and output are int8. */
#include <stdio.h>

#include "sprat_add.h"

static add_arena_t arena;

int main(void) {
  /* An int8 input holds a code, not the number: each has its own scale and zero point. */
  *add_input0(&arena) = add_quantize_input0(1.0f);
  *add_input1(&arena) = add_quantize_input1(1.0f);
  printf("1.0 and 1.0 are stored as %d and %d\n", *add_input0(&arena), *add_input1(&arena));

  if (add_run(&arena) != 0) return 1;

  const int8_t code = *add_output0(&arena);
  const float sum = add_dequantize_output0(code);
  printf("their sum is stored as %d, which means %.4f\n", code, (double)sum);
  return sum > 1.95f && sum < 2.05f ? 0 : 1;
}
