// Reads and writes the floating-point control registers of x86-64 and aarch64.
#include "base/float_mode.h"

#if defined(__x86_64__)

// MXCSR in the low half, and above it the x87 control word, from which libc takes its rounding.
enum {
  MXCSR_FLAGS = 0x3f,
  MXCSR_DENORMALS_ARE_ZERO = 0x40,
  MXCSR_NO_TRAPS = 0x1f80,
  MXCSR_FLUSH_TO_ZERO = 0x8000,
  X87_DEFAULT = 0x37f,
};

static uint64_t read_mode(void) {
  uint32_t mxcsr;
  uint16_t x87;
  __asm__ volatile("stmxcsr %0\n\tfnstcw %1" : "=m"(mxcsr), "=m"(x87));
  return (uint64_t)x87 << 32 | mxcsr;
}

static void change_mode(uint64_t from, uint64_t to) {
  uint32_t mxcsr = (uint32_t)to;
  uint16_t x87 = (uint16_t)(to >> 32);
  __asm__ volatile("ldmxcsr %0" : : "m"(mxcsr) : "memory");
  // A flag that we raised must not trap once the client's mask is back.
  if (UNLIKELY(x87 != from >> 32)) __asm__ volatile("fnclex\n\tfldcw %0" : : "m"(x87) : "memory");
}

// The flags stay as they are, since raising one again is slow.
static uint64_t kernel_mode(uint64_t client) {
  return (uint64_t)X87_DEFAULT << 32 | MXCSR_FLUSH_TO_ZERO | MXCSR_NO_TRAPS | MXCSR_DENORMALS_ARE_ZERO |
         (client & MXCSR_FLAGS);
}

#elif defined(__aarch64__)

enum { FPCR_FLUSH_TO_ZERO = 1 << 24 };

static uint64_t read_mode(void) {
  uint64_t fpcr;
  __asm__ volatile("mrs %0, fpcr" : "=r"(fpcr));
  return fpcr;
}

static void change_mode(uint64_t from, uint64_t to) {
  if (from != to) __asm__ volatile("msr fpcr, %0" : : "r"(to) : "memory");
}

static uint64_t kernel_mode(uint64_t client) { return FPCR_FLUSH_TO_ZERO; }

#else
#error "The floating-point control register of this CPU is not known"
#endif

static _Thread_local FloatModes own;  // Its `client` is current only in kernel mode.

static void toggle(FloatModes *modes) {
  if (modes->is_in_kernel_mode) {
    change_mode(kernel_mode(modes->client), modes->client);
  } else {
    modes->client = read_mode();
    change_mode(modes->client, kernel_mode(modes->client));
  }
  modes->is_in_kernel_mode = !modes->is_in_kernel_mode;
}

void float_mode_toggle(void) { toggle(&own); }

bool float_mode_switch(bool for_kernels) {
  FloatModes *modes = &own;
  if (modes->is_in_kernel_mode == for_kernels) return false;
  toggle(modes);
  return true;
}

FloatModes float_modes_get(void) { return own.is_in_kernel_mode ? own : (FloatModes){.client = read_mode()}; }

void float_modes_set(FloatModes modes) {
  if (modes.is_in_kernel_mode && own.is_in_kernel_mode && modes.client == own.client) return;
  change_mode(read_mode(), modes.is_in_kernel_mode ? kernel_mode(modes.client) : modes.client);
  own = modes;
}
