// Measures how much of the calling thread's stack is left.
#include "base/stack.h"

#include "base/pages.h"

enum { RESERVE = 80 << 10, UNCHECKED_DEPTH = 12 << 10 };

typedef struct Stack {
  uintptr_t highest_seen, lowest;
  size_t size;  // 0 until it is known.
} Stack;

static _Thread_local Stack own;

Status *stack_check(void) {
  Stack *stack = &own;
  uintptr_t here = (uintptr_t)__builtin_frame_address(0);
  // Measuring the main thread's stack reads /proc, which shallow work is spared.
  stack->highest_seen = MAX(stack->highest_seen, here);
  if (stack->highest_seen - here < UNCHECKED_DEPTH) return OK;
  if (!stack->size) stack->size = thread_stack(&stack->lowest);
  // A coroutine's stack lies elsewhere, and passes.
  REQUIRE_OR(RESOURCE_EXHAUSTED, here - stack->lowest >= RESERVE,
             "The nesting is past the limit of this thread's stack, of %zu KB", stack->size >> 10);
  return OK;
}
